"""The pipeline's definition: the one source of this repository's dvc.yaml and of what `init` writes.

Each stage names only the parameters that change its result.
"""

from collections.abc import Sequence
from typing import Any, get_args

from gapguard.params import RECIPE_KEYS, Method, Params
from gapguard.tracking.lock import DETECTOR, RESULTS, VERSION_FILES

REAL, _SYNTHETIC = "${gapguard.data.real}", "${gapguard.data.synthetic}"
_OUT = RESULTS.as_posix()
_CHECKED = f"{_OUT}/contract_holds"


def _keys(section: str, *but: str) -> list[str]:
    """A new parameter outdates every stage that reads its section, unless it is left out here."""
    return [f"{section}.{key}" for key in Params().model_dump(by_alias=True)[section] if key not in but]


_PATHS = ["data.real", "data.synthetic"]
_READING = [*_keys("data", "real", "synthetic", "link_roots"), "contract.duplicate_tolerance"]
_MODEL = _keys("model", "device")
_TRAINING = _keys("train", *RECIPE_KEYS, "timeout_s")
_RECIPE = [f"train.{key}" for key in RECIPE_KEYS]
_TRANSFER = ["train.weights", "gate.trial_steps", "gate.seed"]
_STUDY = _keys("study", "seeds")
_METHODS = list(get_args(Method))


def _stage(command: str, deps: Sequence[str] = (), params: Sequence[str] = (), **outputs: Any) -> dict[str, Any]:
    script = f"stages/gap_{command.split()[0]}.py"
    stage = {
        "cmd": " ".join(["python", script, *command.split()[1:]]),
        "deps": [script, *deps],
        "params": [f"gapguard.{key}" for key in params],
    }
    return {key: value for key, value in stage.items() if value} | outputs


def _in_git(path: str, **options: Any) -> dict[str, Any]:
    """Small results live in Git, so that `gapguard history` needs no remote."""
    return {f"{_OUT}/{path}": {"cache": False, **options}}


def _results(name: str, **plot: str) -> dict[str, Any]:
    """The full result doubles as the plot: any other kind of output in Git would turn off DVC's run cache."""
    return {"metrics": [_in_git(f"metrics/{name}.json")], "plots": [_in_git(f"{name}.json", **plot)]}


def demo_stages() -> dict[str, Any]:
    return {
        f"gap_demo_{part}": _stage(f"demo {part}", params=[key], outs=[f"data/demo/{part}"])
        for part, key in (("real", "demo.seed"), ("synthetic", "demo"), ("releases", "demo.seed"))
    }


def pipeline_stages(has_real: bool) -> dict[str, Any]:
    real = [REAL] * has_real
    both = [_CHECKED, *real, _SYNTHETIC]
    return {
        "gap_validate": _stage(
            "validate",
            [*real, _SYNTHETIC],
            [*_keys("data"), "contract"],
            # With `persist`, DVC hashes the parameters only after the stage has quoted the numbers in data.classes.
            outs=[_CHECKED, f"{_OUT}/validate.json", {f"{_OUT}/data_docs": {"persist": True}}],
        ),
        "gap_measure": _stage(
            "measure",
            both,
            [*_PATHS, *_READING, *_MODEL, "measures"],
            **_results("measure", template="stages/gap_scatter.json", x="first", y="second", title="Latent PCA"),
        ),
        "gap_train_real": _stage(
            "train real",
            [_CHECKED, *real],
            [*_READING, *_MODEL, *_TRAINING],
            **_results("train_real", x="confidence", y="f1", title="real only"),
        ),
        "gap_train": _stage(
            f"train both {DETECTOR.as_posix()}",
            both,
            [*_PATHS, *_READING, *_MODEL, *_TRAINING, *_RECIPE],
            outs=[DETECTOR.as_posix()],
            **_results("train", x="confidence", y="f1", title="real + synthetic"),
        ),
        "gap_measure_predictions": _stage(
            "measure predictions",
            both,
            [*_READING, *_MODEL, "measures.network", *_TRAINING, *_TRANSFER],
            metrics=[_in_git("metrics/predictions.json")],
        ),
        "gap_track": _stage(
            "track",
            [path.as_posix() for path in VERSION_FILES.values()],
            always_changed=True,
        ),
        "gap_recipe": _stage(
            "recipe", both, [*_READING, *_MODEL, *_TRAINING, "recipe"], outs=[f"{_OUT}/recipe_report"]
        ),
        "gap_track_recipe": _stage("track recipe", [f"{_OUT}/recipe_report"], always_changed=True),
    }


def advice_stages() -> dict[str, Any]:
    """They need labelled real data to score on."""
    trial = ["train.batch", "train.views", "train.freeze", "gate.engine", "gate.trial_steps", "gate.seed"]
    outs = [f"{_OUT}/advice_report", f"{_OUT}/advised"]
    return {
        "gap_advise": _stage(
            "advise",
            [_CHECKED, REAL, _SYNTHETIC],
            [*_READING, *_MODEL, *_RECIPE, *trial, *_keys("augment", "size")],
            outs=outs,
        ),
        "gap_track_advice": _stage("track advice", outs, always_changed=True),
    }


def study_stages() -> dict[str, Any]:
    """The paper's augmentations mix real data with synthetic data, so they need labelled real data to train on."""
    both = [_CHECKED, REAL, _SYNTHETIC]
    augmenting = [*_READING, "augment.size", "study.amounts"]
    studying = [*_READING, *_MODEL, "measures", *_TRAINING, *_RECIPE, *_STUDY]
    return {
        "gap_vae": _stage("vae", both, [*_READING, "augment.size", "augment.vae"], outs=[f"{_OUT}/vae.safetensors"]),
        "gap_augment": {
            "foreach": [method for method in _METHODS if method != "mfda"],
            "do": _stage(
                "augment ${item}",
                both,
                [*augmenting, "augment.${item}"],
                outs=[f"{_OUT}/augmented/${{item}}"],
            ),
        },
        "gap_augment_mfda": _stage(
            "augment mfda",
            [*both, f"{_OUT}/vae.safetensors"],
            [*augmenting, "augment.mfda"],
            outs=[f"{_OUT}/augmented/mfda"],
        ),
        "gap_study_references": _stage("study references", both, studying, outs=[f"{_OUT}/study/references.json"]),
        "gap_study": {
            "foreach": list(_METHODS),
            "do": _stage(
                "study ${item}",
                [*both, f"{_OUT}/augmented/${{item}}"],
                studying,
                outs=[f"{_OUT}/study/${{item}}.json"],
            ),
        },
        "gap_report": _stage(
            "report",
            [REAL, _SYNTHETIC, f"{_OUT}/augmented", f"{_OUT}/study"],
            outs=[f"{_OUT}/study_report"],
            metrics=[_in_git("metrics/study.json")],
            plots=[
                _in_git(
                    "plots/study.csv",
                    template="stages/gap_lines.json",
                    x="amount",
                    y="val_f1",
                    title="F1 against amount",
                )
            ],
        ),
        "gap_track_study": _stage("track study", [f"{_OUT}/study_report"], always_changed=True),
    }
