"""Data versions, checks, advice, recipes and studies as MLflow runs. Each kind has its own experiment."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from gapguard.files import absolute, inside
from gapguard.params import TrainParams, flatten
from gapguard.results import digest, plain, to_json
from gapguard.tracking import git
from gapguard.tracking.lock import SCORES, DataVersion
from gapguard.tracking.store import Run, Store
from gapguard.tracking.versions import Version
from gapguard.training.mixture import Mixture

if TYPE_CHECKING:
    from gapguard.report.results import CheckResult

CANDIDATE_TAG = "gapguard.candidate_digest"
FILES_TAG = "gapguard.files_hash"
VERDICT_TAG = "gapguard.verdict"

_COMMIT_TAG = "mlflow.source.git.commit"
_COMMITTED_TAG = "gapguard.committed"
_CAUSE_TAG, _CHECK_TAG = "gapguard.cause", "gapguard.check_run"
_NOTE_TAG = "mlflow.note.content"
_REPORT = "report.html"


def checks_experiment(experiment: str) -> str:
    return f"{experiment}-checks"


def gap_metrics(result: dict[str, Any]) -> Iterator[tuple[str, float | None]]:
    """`gap/<space>/<name>`. A measure that exists both within and across is `<name>_cross` for the latter."""
    for space, measures in result["measures"].items():
        for name, measure in measures.items():
            yield f"gap/{space}/{name}", measure["mean"]
            if "/" not in name:
                yield f"gap_std/{space}/{name}", measure["std"]
    for space, measures in (result["cross"] or {}).items():
        for name, measure in measures.items():
            stem, slash, label = name.partition("/")
            suffix = "_cross" if name in result["measures"].get(space, ()) else ""
            yield f"gap/{space}/{stem}{suffix}{slash}{label}", measure["mean"]


def track_version(store: Store, project: Path, experiment: str, version: Version, artifacts: dict[str, bytes]) -> str:
    results, train = version.results, version.results["train"]
    metrics = {
        **{name: train[name] for name in SCORES},
        **{f"rw_only/{name}": results["train_real"][name] for name in SCORES},
        **{f"class_f1/{label}": score["f1"] for label, score in train["classes"].items() if score["boxes"]},
        "images/real": train["real_images"],
        "images/synthetic": train["added_images"],
        **dict(gap_metrics(results["measure"])),
        **{name: value for name, value in results["predictions"].items() if name != "schema_version"},
    }
    commit = version.commit.sha if version.commit else None
    commit_tags = {_COMMIT_TAG: commit, _COMMITTED_TAG: str(version.committed).lower()} if commit else {}
    # Without a prefix, which is all that a column's heading would have room for.
    tags = _hash_tags(version.inputs) | commit_tags | {"verdict": "no check", "cause": "none"}
    # The Compare page plots the parameters that differ, and between two releases these alone do.
    data = {f"data.{role}.version": each.hash[:7] for role, each in version.inputs.items()}
    run_id = store.write(
        experiment,
        Run(
            version.key,
            f"{train['added_images']:,} images, {version.inputs['synthetic'].hash[:7]}",
            [(name, value, 0) for name, value in metrics.items()],
            params=version.settings | flatten({"model": train["model"]}) | data,
            tags=tags,
            inputs=_dataset_inputs(project, version.inputs, commit),
            artifacts=artifacts | {f"{name}.json": to_json(result).encode() for name, result in results.items()},
            started=version.commit.time if version.commit else None,
        ),
    )
    # A version is first tracked before it is committed; once it is, its run names the commit that holds it.
    if version.committed and store.client.get_run(run_id).data.tags.get(_COMMITTED_TAG) != "true":
        for name, value in commit_tags.items():
            store.client.set_tag(run_id, name, value)
    # Set apart, so that the runs of an earlier gapguard get them too.
    store.client.set_tag(run_id, CANDIDATE_TAG, version.synthetic_digest)
    store.client.set_tag(run_id, "recipe", _recipe_of(version))
    _show_check_in_version(store, experiment, version.synthetic_digest, run_id)
    return run_id


def show_releases(store: Store, run_id: str, chart: bytes) -> None:
    """The chart of the releases up to that run's."""
    store.attach(run_id, [("releases.png", chart)])


def versions_page(store: Store, experiment: str) -> str:
    """The UI's route to the versions. It shows no metric or tag of itself, so the route names a saved view."""
    columns = [f"tags.`{name}`" for name in ("verdict", "cause", "recipe")]
    columns += [f"metrics.`{name}`" for name in ("f1", "transfer", "rw_only/f1", "gap/latent/bce")]
    experiment_id = store.experiment(experiment)
    store.client.set_experiment_tag(
        experiment_id, "mlflow.sharedViewState.gapguard", json.dumps({"selectedColumns": columns})
    )
    return f"#/experiments/{experiment_id}/runs?workflowType=machine_learning&viewStateShareKey=gapguard"


def _recipe_of(version: Version) -> str:
    train = {key.removeprefix("train."): value for key, value in version.settings.items()}
    weights = {key.removeprefix("weights."): value for key, value in train.items() if key.startswith("weights.")}
    recipe = {"real_share": train.get("real_share"), "real_finish": train.get("real_finish", 0.0), "weights": weights}
    return Mixture.of(TrainParams.model_validate(recipe)).describe()


def _show_check_in_version(store: Store, experiment: str, candidate: str, run_id: str) -> None:
    """The check and the pipeline run in either order, so each calls this."""
    check = store.find(checks_experiment(experiment), CANDIDATE_TAG, candidate)
    if check is None or store.client.get_run(run_id).data.tags.get(_CHECK_TAG) == check.info.run_id:
        return
    if any(each.path == _REPORT for each in store.client.list_artifacts(check.info.run_id)):
        with tempfile.TemporaryDirectory(prefix="gapguard-") as folder:
            store.client.log_artifact(run_id, store.client.download_artifacts(check.info.run_id, _REPORT, folder))
    shown = {"verdict": check.data.tags[VERDICT_TAG], "cause": check.data.tags.get(_CAUSE_TAG, "none")}
    for name, value in {**shown, _CHECK_TAG: check.info.run_id}.items():
        store.client.set_tag(run_id, name, value)


def track_check(store: Store, project: Path, experiment: str, result: CheckResult, artifacts: dict[str, bytes]) -> str:
    metrics: list[tuple[str, float | None, int]] = []
    if trend := result.latent_bce:
        metrics += [("gap/latent/bce", point.bce, round(100 * point.share)) for point in trend.trend]
        metrics += [("bce/delta", trend.delta, 0), ("bce/excess_delta", trend.excess_delta, 0)]
    if trial := result.trial:
        metrics += [(f"trial/{name}", getattr(trial, name), 0) for name in ("f1_baseline", "f1_candidate", "delta")]
        metrics += [("trial/smoothed_delta", trial.smoothed.delta, 0)]
        metrics += [("amount/delta", trial.amount.delta, 0)] if trial.amount else []
    for what, each in (("transfer", result.transfer), ("agreement", result.agreement)):
        metrics += [(f"{what}/{name}", getattr(each, name), 0) for name in ("baseline", "candidate", "delta") if each]
    tags = {
        VERDICT_TAG: result.verdict,
        _NOTE_TAG: artifacts.get("comment.md", b"").decode()[:5000],
    }
    tags |= {"gapguard.audit": result.audit.outcome} if result.audit else {}
    tags |= {_CAUSE_TAG: result.cause} if result.cause else {}
    tags |= {CANDIDATE_TAG: result.release.candidate_digest} if result.release else {}
    tags |= {FILES_TAG: result.files_hash} if result.files_hash else {}
    tags |= {_COMMIT_TAG: head} if (head := git.head(project)) else {}
    branch = git.ask(project, "branch", "--show-current")
    name = f"{result.verdict}: {branch or 'release'} {result.release.digest[:7] if result.release else 'unchanged'}"
    params = flatten({"model": plain(result.model) or {}, "release": plain(result.release) or {}})
    run = Run(digest(result, result.files_hash), name, metrics, params, tags, artifacts=artifacts)
    run_id = store.write(checks_experiment(experiment), run)
    if result.release and (version := store.find(experiment, CANDIDATE_TAG, result.release.candidate_digest)):
        _show_check_in_version(store, experiment, result.release.candidate_digest, version.info.run_id)
    return run_id


def track_study(
    store: Store,
    project: Path,
    experiment: str,
    result: dict[str, Any],
    artifacts: dict[str, bytes],
    inputs: dict[str, DataVersion],
) -> None:
    """From a study's JSON: one parent run with the figures, and a child an arm, with the amount as the step."""
    rows = sorted((*result["references"], *result["ranking"]), key=lambda row: row["amount"])
    key = digest(result["data"], result["model"], rows)
    params = flatten({"model": result["model"], "train.engine": result["engine"], "study.seeds": result["seeds"]})
    shared = {role: inputs[role] for role in ("real", "synthetic") if role in inputs}
    name = f"study of {(shared['synthetic'].hash if shared else result['data']['synthetic'])[:7]}"
    parent = store.write(f"{experiment}-study", Run(key, name, [], params, _hash_tags(shared), artifacts=artifacts))
    baseline = [row for row in rows if row["arm"] == "rw+vw"]
    for arm in dict.fromkeys(row["arm"] for row in rows):
        own = [row for row in rows if row["arm"] == arm]
        metrics = [
            (metric, value, row["amount"])
            for row in (baseline + own if own[0]["amount"] else own)
            for metric, value in {
                "f1": row["test_f1"],
                "val/f1": row["val_f1"],
                **{f"gap/{measure}": values["mean"] for measure, values in row["measures"].items()},
            }.items()
        ]
        used = shared | ({arm: inputs[arm]} if arm in inputs else {})
        tags = {"mlflow.parentRunId": parent} | _hash_tags(used)
        run = Run(digest(key, arm), arm, metrics, params, tags, _dataset_inputs(project, used, git.head(project)))
        store.write(f"{experiment}-study", run)


def track_recipe(store: Store, experiment: str, result: dict[str, Any], artifacts: dict[str, bytes]) -> None:
    """From a recipe's JSON: one run with the page, and under it one for each recipe that was tried."""
    sources, best, worth = [each["name"] for each in result["sources"]], result["best"], result["worth"]
    metrics = {
        "f1": best["test_f1"],
        "val/f1": best["f1"],
        "rw_only/f1": (result["real_only"] or {}).get("test_f1"),
        "rw_only/val_f1": (result["real_only"] or {}).get("f1"),
        "gain": (result["gain"] or {}).get("delta"),
        "worth": worth["real_images"],
        **{f"source/{each['name']}": each["delta"] for each in result["sources"]},
    }

    def write(key: str, recipe: dict[str, Any], values: dict[str, float | None], **more: Any) -> str:
        name = Mixture(**recipe).describe(sources)
        params = flatten({"model": result["model"], "train": recipe}) | {"recipe": name}
        run = Run(key, name, [(metric, value, 0) for metric, value in values.items()], params, **more)
        return store.write(f"{experiment}-recipes", run)

    note = {_NOTE_TAG: f"{result['summary']} {worth['reason']}"}
    parent = write(digest(result), best["recipe"], metrics, tags=note, artifacts=artifacts)
    for each in result["search"]:
        values = {"search/f1": fmean(each["f1_by_seed"]), "search/seeds": len(each["f1_by_seed"])}
        write(digest(result, each), each["recipe"], dict(values), tags={"mlflow.parentRunId": parent})


def track_advice(
    store: Store,
    project: Path,
    experiment: str,
    result: dict[str, Any],
    artifacts: dict[str, bytes],
    inputs: dict[str, DataVersion],
) -> None:
    """From the JSON of `advise`: one run with the page, and with the versions of its data if DVC has them."""
    gain = result["gain"]
    metrics = {
        "gain": gain["delta"],
        **{f"val/{name}": gain[name][1] for name in ("f1", "map50")},
        **{f"as_rendered/val_{name}": gain[name][0] for name in ("f1", "map50")},
        **{f"change/{each['factor']}": each["delta"] for each in result["changes"]},
    }
    name = ", ".join(gain["factors"]) if gain["advised"] else "nothing found"
    run = Run(
        digest(result, inputs),
        name,
        [(metric, value, 0) for metric, value in metrics.items()],
        flatten({"model": result["model"], "train.real_share": result["real_share"], "changes": name}),
        _hash_tags(inputs) | {_NOTE_TAG: result["summary"]},
        _dataset_inputs(project, inputs, git.head(project)),
        artifacts,
    )
    store.write(f"{experiment}-advice", run)


def _hash_tags(inputs: dict[Any, DataVersion]) -> dict[str, str]:
    return {f"gapguard.{role}.dvc_hash": version.hash for role, version in inputs.items()}


def _dataset_inputs(project: Path, inputs: dict[str, DataVersion], commit: str | None) -> list[Any]:
    from mlflow.entities import Dataset, DatasetInput, InputTag

    from gapguard.tracking.dataset_source import SOURCE_TYPE, DvcDatasetSource
    from gapguard.tracking.dvc_store import dvc_root

    entities = []
    for role, version in inputs.items():
        root = dvc_root(project)
        path = (inside(project / version.path, root) or absolute(project / version.path)).as_posix()
        source = DvcDatasetSource(git.origin(project) or str(root), commit, path, version.hash)
        dataset = Dataset(role, version.hash, SOURCE_TYPE, source.to_json())
        entities.append(DatasetInput(dataset, [InputTag("mlflow.data.context", "training")]))
    return entities
