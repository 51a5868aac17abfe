"""Reports as sets of files. Each HTML page is self-contained, and escapes every value."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
from markupsafe import Markup

from gapguard.data.drawing import before_and_after, close_up, thumbnail
from gapguard.data.images import encode_jpeg
from gapguard.measures.pca import project
from gapguard.report import (
    advice_figures,
    advice_text,
    ci_files,
    comment,
    factor_text,
    figures,
    recipe_figures,
    recipe_text,
    text,
    trial_text,
)
from gapguard.results import to_json

if TYPE_CHECKING:
    from gapguard.audit.result import Mend
    from gapguard.data.dataset import Sample
    from gapguard.report.advice_result import AdviceResult
    from gapguard.report.results import AuditResult, CheckResult
    from gapguard.search.ranking import StudyResult
    from gapguard.search.recipe_result import RecipeResult

CHECK_PICTURES = ("trend.png", "trial.png", "pca.png")

_THUMBNAILS, _CROPS_A_FAULT = 8, 6


def _data_uri(content: bytes) -> str:
    kind = "png" if content.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _render(template: str, **values: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gapguard.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else text.printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": text.figure, "span": text.span, "data_uri": _data_uri}
    return environment.get_template(template).render(text=text, **values).encode()


def check_files(result: CheckResult, failed: bool) -> dict[str, bytes]:
    pictures = {}
    if result.latent_bce:
        pictures["trend"] = figures.trend_figure(result.latent_bce)
    if result.trial:
        pictures["trial"] = figures.trial_figure(result.trial)
    if result.exhibits:
        real, kept, removed, added = result.exhibits.vectors
        points = project({"real": real, "accepted synthetic": kept, "release": added}, {"removed": removed})
        pictures["pca"] = figures.pca_figure(points)
    page = _render(
        "check.html",
        result=result,
        findings=text.further_findings(result),
        inherited=text.further_findings(result, inherited=True),
        trend=trial_text.figures(result.latent_bce),
        factors=factor_text,
        pictures=pictures,
        galleries=_galleries(result),
        audit=result.audit,
        crops=_crops(result.audit, result.exhibits.mends, result.exhibits.samples)
        if result.audit and result.exhibits
        else [],
    )
    listed = result.explanation.files if result.explanation else []
    return {
        "report.html": page,
        "comment.md": comment.markdown(result).encode(),
        "junit.xml": ci_files.junit(result, failed).encode(),
        "annotations.txt": ci_files.annotations(result, failed).encode(),
        "result.json": to_json(result).encode(),
        "files.txt": "".join(f"{text.printable(each.file)}\n" for each in listed).encode(),
        **{f"{name}.png": picture for name, picture in pictures.items()},
    }


def _galleries(result: CheckResult) -> dict[str, list[tuple[str, bytes]]]:
    if not result.explanation or not result.exhibits:
        return {}
    explanation, samples = result.explanation, result.exhibits.samples

    def gallery(entries: Sequence[tuple[str, str]]) -> list[tuple[str, bytes]]:
        return [
            (f"{samples[file].name}{note}", encode_jpeg(thumbnail(samples[file], 260), 85))
            for file, note in entries[:_THUMBNAILS]
        ]

    return {
        "pulls": gallery([(each.name, f": {each.effect:+.1e}") for each in explanation.images]),
        "uncovered": gallery([(file, "") for file in explanation.uncovered_real]),
    }


def audit_files(result: AuditResult, mends: dict[str, Mend], samples: Sequence[Sample]) -> dict[str, bytes]:
    files = dict.fromkeys(file for fault in result.faults for file in fault.files)
    return {
        "report.html": _render(
            "audit.html", audit=result, crops=_crops(result, mends, {each.file: each for each in samples})
        ),
        "result.json": to_json(result).encode(),
        "files.txt": "".join(f"{text.printable(file)}\n" for file in files).encode(),
    }


def _crops(result: AuditResult, mends: dict[str, Mend], samples: dict[str, Sample]) -> list[list[tuple[str, bytes]]]:
    """For each fault, images from all through its list, so that the plainest do not stand for the rest."""

    def shown(file: str, cause: str) -> tuple[str, bytes]:
        before, mend = samples[file], mends.get(file)
        if mend and cause == "labels":
            picture = before_and_after(before, mend.after, [xyxyn for _, xyxyn in mend.found])
        else:
            picture = np.hstack([thumbnail(each, 260) for each in (before, mend and mend.after) if each])
        fate = "" if mend is None else ": repaired" if mend.after else ": set aside"
        return before.name + fate, encode_jpeg(picture, 88)

    return [
        [shown(file, each.cause) for file in each.files[:: max(len(each.files) // _CROPS_A_FAULT, 1)][:_CROPS_A_FAULT]]
        for each in result.faults
    ]


def recipe_files(result: RecipeResult) -> dict[str, bytes]:
    drawn = {"search.png": recipe_figures.search_figure, "worth.png": recipe_figures.worth_figure}
    pictures = {name: draw(result) for name, draw in drawn.items() if result.best.f1 is not None}
    return {
        "report.html": _render("recipe.html", result=result, words=recipe_text, pictures=pictures),
        "result.json": to_json(result).encode(),
        **pictures,
    }


def advice_files(result: AdviceResult) -> dict[str, bytes]:
    crops = [
        [(sample.name, encode_jpeg(close_up(sample, box), 88)) for sample, box in each.members[:_THUMBNAILS]]
        for each in result.render_next
    ]
    gains = advice_figures.gains_figure(result)
    page = _render(
        "advice.html",
        result=result,
        words=advice_text,
        gains=gains,
        examples=[[encode_jpeg(picture, 90) for picture in each.pictures] for each in result.changes],
        distributions=[each.property and advice_figures.distributions_figure(each) for each in result.changes],
        missed=recipe_text.render_table(result.render_next),
        crops=crops,
    )
    return {"report.html": page, "result.json": to_json(result).encode(), "gains.png": gains}


def study_files(result: StudyResult) -> dict[str, bytes]:
    pictures = {
        "pca.png": figures.study_pca_figure(result),
        "f1_by_amount.png": figures.amount_figure(result),
        "moments.png": figures.moments_figure(result),
    }
    strips = {method: encode_jpeg(strip, 88) for method, strip in result.sequences.items()}
    return {
        "report.html": _render("study.html", result=result, pictures=pictures, strips=strips),
        "result.json": to_json(result).encode(),
        **pictures,
        **{f"sequence_{method}.jpg": strip for method, strip in strips.items()},
    }
