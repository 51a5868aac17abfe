"""Results for a person at a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gapguard.data.findings import Finding, condense, counted, name_some
from gapguard.data.inventory import CODES
from gapguard.report import advice_text, recipe_text, text
from gapguard.report.text import (
    describe_calibration,
    describe_model,
    describe_release,
    describe_repair,
    figure,
    further_findings,
    printable,
    span,
)
from gapguard.report.trial_text import figures

if TYPE_CHECKING:
    from gapguard.data.contract import Validation
    from gapguard.gap.gauge import GapResult
    from gapguard.measures.values import Measure
    from gapguard.report.advice_result import AdviceResult
    from gapguard.report.history_result import History
    from gapguard.report.results import AuditResult, CheckResult
    from gapguard.search.ranking import StudyResult
    from gapguard.search.recipe_result import RecipeResult
    from gapguard.training.evaluation import TrainResult

_COLOURS = {"pass": "green", "warn": "yellow", "block": "red", "warning": "yellow", "error": "red"}
_OUTCOME_COLOURS = {"clean": "green", "blind": "yellow", "faulty": "red"}
_CLOSER = {"lower": "lower", "higher": "higher", "zero": "nearer 0", None: ""}
_FILES_SHOWN = 5


def say(*parts: str | tuple[str, str]) -> None:
    """Each part is text, or text and a style. Nothing in the text is read as markup."""
    styled = (part if isinstance(part, tuple) else (part, "") for part in parts)
    Console().print(Text.assemble(*((printable(words), style) for words, style in styled)), soft_wrap=True)


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]], text_columns: Sequence[int] = (0,)) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="left" if index in text_columns else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    console.width = console.width if console.is_terminal else 120
    console.print(table)


def show_findings(findings: Sequence[Finding]) -> None:
    for finding in findings:
        say(
            (f"{finding.severity} ", _COLOURS[finding.severity]),
            (f"{finding.code}: ", "bold"),
            finding.message,
        )


def show_validation(name: str, result: Validation) -> None:
    splits = ", ".join(f"{count:,} {split}" for split, count in result.splits.items())
    say((name, "bold"), f": {result.format}, {result.images:,} images ({splits}), {result.boxes:,} boxes")
    say(f"Classes: {name_some(result.classes, 20) or 'none'}")
    show_findings(condense(result.findings))
    if not result.passed:
        say(("The contract is broken.", "red"))
    elif left_out := sum(len(finding.files) for finding in result.findings if finding.code in CODES.values()):
        say((f"The contract holds for what was read, which leaves out {counted(left_out, 'file')}.", "yellow"))
    else:
        say(("The contract holds.", "green"))


def _measure_cells(measure: Measure | None) -> list[str]:
    if measure is None:
        return ["", ""]
    margin = f" ± {(measure.interval[1] - measure.interval[0]) / 2:.1g}" if measure.interval else ""
    return [figure(measure.mean, ".5g") + margin, "" if measure.std is None else figure(measure.std, ".3g")]


def show_measures(result: GapResult) -> None:
    cross = result.cross or {}
    rows = []
    notes: dict[str, str | None] = {}
    for space in dict.fromkeys([*result.measures, *cross]):
        within, across = result.measures.get(space, {}), cross.get(space, {})
        names = dict.fromkeys([*within, *across])
        one_class = len({name.partition("/")[2] for name in names if "/" in name}) == 1
        for name in sorted(names, key=lambda name: (name.startswith("object"), name.partition("/")[2])):
            if one_class and "/" in name:
                continue  # it would repeat the rows for all objects
            sides = [within.get(name), across.get(name)][: 2 if result.cross else 1]
            closer = next((side.closer for side in sides if side and side.closer), None)
            rows.append([space, name, *(cell for side in sides for cell in _measure_cells(side)), _CLOSER[closer]])
            notes |= {f"{space} {name}": side.reason for side in sides if side and side.mean is None}
    against = f" against {result.reference_images:,}" if result.cross else ""
    some = f"A sample of {result.sampled_images:,} of " if result.sampled_images else ""
    say(
        f"{some}{result.images:,} training images{against}"
        + (f"; {describe_model(result.model)}" if result.model else "")
    )
    headings = [
        "Space",
        "Measure",
        "Within",
        "std",
        *(["Across", "std"] if result.cross else []),
        "Closer is",
    ]
    _table(headings, rows, (0, 1, len(headings) - 1))
    if any("±" in cell for row in rows for cell in row):
        say("± is the 95% margin of a mean over sampled pairs or images. Other means are exact.")
    for name, reason in notes.items():
        say(f"{name}: {reason}")


def show_training(result: TrainResult) -> None:
    say(
        (f"F1 {result.f1:.3f}", "bold"),
        f" on the real {result.scored_on} split, from {result.real_images:,} real images and "
        f"{result.added_images:,} added ones",
        "" if result.real_only_f1 is None else f"; real data alone has {result.real_only_f1:.3f}",
    )
    backbone = "" if result.engine == "command" else f"; {describe_model(result.model)}"
    say(f"{result.engine} engine, {result.steps:,} steps of {result.batch}{backbone}")
    scores = [("all", result), *(result.classes.items() if len(result.classes) > 1 else ())]
    _table(
        ["Class", "Boxes", "F1", "Precision", "Recall", "mAP50", "mAP50-95"],
        (
            [name, s.boxes, *(f"{v:.3f}" for v in (s.f1, s.precision, s.recall, s.map50, s.map50_95))]
            for name, s in scores
        ),
    )


def show_check(result: CheckResult) -> None:
    summary = f"  {describe_release(result.release)}" if result.release else ""
    say((result.verdict.upper(), f"bold {_COLOURS[result.verdict]}"), summary)
    say(result.reasons[0])
    if result.advice:
        say(("What to do: ", "bold"), " ".join(result.advice))
    for command in result.commands:
        say((f"  {command}", "cyan"))
    if len(result.sources) > 1:
        _table(text.SOURCE_HEADINGS, text.source_rows(result), (0, 2, 3))
    if result.latent_bce:
        say(*figures(result.latent_bce))
        _table(
            ["Release applied", "Images", "Latent BCE", "With accepted synthetic data instead"],
            (
                [f"{p.share:.0%}", f"{p.images:,}", f"{p.bce:.6f}", figure(p.expected, ".6f")]
                for p in result.latent_bce.trend
            ),
            (),
        )
    for headings, *rows in text.f1_tables(result):
        _table(headings, rows, (0, 4))
    for line in (*result.further_reasons, *result.ignored_changes):
        say(f"- {line}")
    show_findings(further_findings(result))
    if others := further_findings(result, inherited=True):
        say(f"--report and --json list {counted(len(others), 'warning')} about files that the release leaves alone.")
    if files := text.files_to_look_at(result):
        say((f"Files to look at ({len(files):,}; --report and --json list them all):", "bold"))
        for each in files[:_FILES_SHOWN]:
            say(f"  {each.file}: {each.why}")


def show_audit(result: AuditResult) -> None:
    say((result.outcome.upper(), f"bold {_OUTCOME_COLOURS[result.outcome]}"))
    had = (each.message for each in result.accepted_faults if not each.facts.sided_with)
    for line in (*result.reasons, *(f"Already in the baseline: {message}" for message in had)):
        say(f"- {line}")
    if len(result.sources) > 1:
        rows = ([each.name, f"{each.images:,}", f"{each.boxes:,}", each.outcome] for each in result.sources)
        _table(["Source", "Images", "Boxes", "Labels"], rows, (0, 3))
    if result.repair:
        say(describe_repair(result.repair))
        say(
            ("What to do: ", "bold"),
            "Look at the copy. Move the dataset out of the way, put the copy there, and check again.",
        )
    elif files := list(dict.fromkeys(file for fault in result.faults for file in fault.files)):
        say((f"Files to look at ({len(files):,}; --report and --json list them all):", "bold"))
        for file in files[:_FILES_SHOWN]:
            say(f"  {file}")


def show_recipe(result: RecipeResult) -> None:
    say((result.summary, "bold"))
    if result.real_only:
        say(result.worth.reason)
    say(("What to do: ", "bold"), recipe_text.advice(result))
    for line in recipe_text.params_lines(result.best.recipe):
        say((f"  {line}", "cyan"))
    if result.best.f1 is not None:
        _table(*recipe_text.confirmed_table(result))
    say(recipe_text.method(result))
    _table(*recipe_text.source_table(result), (0, 4))
    if result.best.f1 is not None:
        say(recipe_text.SEE_ADVISE)


def show_advice(result: AdviceResult) -> None:
    say((result.summary, "bold"))
    for number, each in enumerate(advice_text.worth_making(result), 1):
        say(f"{number}. {each.advice}")
    _table(*advice_text.changes_table(result), (0, 1, 6))
    for line in (*result.notes, advice_text.method(result)):
        say(line)
    if result.render_next:
        say(("What to render next", "bold"), " (--report shows crops):")
        _table(*recipe_text.render_table(result.render_next))


def show_study(result: StudyResult) -> None:
    say((result.recommendation.reason, "bold"))
    say(f"{result.engine} engine, {result.seeds} seeds; {describe_model(result.model)}")
    _table(
        ["Arm", "Added", "F1, real val", "Change", "95% interval", "F1, real test"],
        (
            [
                row.arm,
                row.amount,
                f"{row.val_f1:.3f}",
                f"{row.delta:+.3f}",
                span(row.interval),
                figure(row.test_f1, ".3f"),
            ]
            for row in (*result.ranking, *result.references)
        ),
    )
    say("A method's change is from the control, which adds as many repeated images. The others' is from rw+vw.")
    _table(
        ["Measure", "Seconds", "Spearman, val F1", "Spearman, test F1", "Sensitivity"],
        (
            [
                s.name,
                f"{s.seconds:.3f}",
                figure(s.spearman_val, "+.2f"),
                figure(s.spearman_test, "+.2f"),
                figure(s.sensitivity, ".1f"),
            ]
            for s in result.measures
        ),
    )


def show_history(history: History) -> None:
    rows = [
        [
            entry.commit[:8] + ("" if entry.comparable or index == 0 else " *"),
            entry.date,
            entry.subject[:40],
            f"{entry.synthetic_images:,}",
            figure(entry.latent_bce, ".6f"),
            figure(entry.transfer, ".3f"),
            figure(entry.f1, ".3f"),
            entry.verdict or "–",
        ]
        for index, entry in enumerate(history.releases)
    ]
    for each in reversed(history.unrecorded):
        rows.insert(
            each.position, [each.commit[:8], each.date, each.subject[:40], "no results", *"–––", each.verdict or "–"]
        )
    _table(["Commit", "Date", "Subject", "Images", "Latent BCE", "Transfer", "F1", "Verdict"], rows, (0, 1, 2, 7))
    if not all(entry.comparable for entry in history.releases[1:]):
        say("* The real data, the model or a setting changed here, so it is not compared with the release before.")
    for each in history.unrecorded:
        say((each.missing, "yellow"))
    for flag in history.slow_decline:
        say(("Slow decline: ", "bold yellow"), flag)
    say(describe_calibration(history))
