"""`gapguard init`: every step looks before it acts, so that a second run changes nothing."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import permutations
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from gapguard.data.scale import fitting_scale, longest_side
from gapguard.data.tree import Tree
from gapguard.errors import GapguardError, UsageError
from gapguard.files import add_file, inside, new_folder, require_outside, write_file
from gapguard.params import PARAMS_FILE, Params, load_params
from gapguard.project import TEMPLATES
from gapguard.project.ci import CI_FILES, add_ci
from gapguard.project.stages import REAL, advice_stages, demo_stages, pipeline_stages, study_stages
from gapguard.project.survey import Minutes, Survey, box_samples, minutes, survey
from gapguard.project.yaml_files import YamlFile, add_missing, assign, quote_class_numbers
from gapguard.tracking import git
from gapguard.tracking.store import ARTIFACTS, DATABASE
from gapguard.workspace import Workspace


@dataclass(frozen=True)
class Setup:
    changes: list[str]
    found: Survey | None  # the demo's data is made later
    minutes: Minutes
    commands: list[str]


def initialise(datasets: dict[str, Path] | None, ci: str | None, overrides: Sequence[str]) -> Setup:
    """Works in the current folder, with the demo if there are no `datasets`."""
    if ci is not None and ci not in CI_FILES:
        raise UsageError(f"--ci takes {' or '.join(CI_FILES)}, not '{ci}'.")
    # Whatever can be refused is refused before the first change.
    if load_params(None, overrides).model.precision == "auto":  # bf16 is several times slower on a runner without it
        overrides = [*overrides, "model.precision=fp32"]
    workspace = Workspace(load_params(None, overrides))
    pipeline, parameters = YamlFile(Path("dvc.yaml")), YamlFile(PARAMS_FILE)
    places = (
        _places(datasets, workspace) if datasets else {role: Path("data/demo", role) for role in ("real", "synthetic")}
    )
    _refuse_to_drop_data(parameters, places, is_demo=not datasets)
    shapes, found = None, None
    if datasets:
        real, synthetic = workspace.load(datasets.get("real"), real=True), workspace.load(datasets["synthetic"])
        shapes = real if real.samples else synthetic
        if not _sets_imgsz(parameters, overrides):
            scale = fitting_scale(*box_samples(real, synthetic).values(), least=workspace.params.model.imgsz)
            window = workspace.params.model.window or scale.window or "null"
            overrides = [*overrides, f"model.imgsz={scale.imgsz}", f"model.window={window}"]
            if scale.window and workspace.params.augment.size == Params().augment.size:
                size = min(longest_side(shapes.samples), scale.imgsz)
                overrides = [*overrides, f"augment.size={size}"]  # or the objects would vanish
        if workspace.params.train.real_share == "auto" and real.labelled("val") and not real.labelled("train"):
            overrides = [*overrides, "train.real_share=0"]
        workspace = Workspace(load_params(None, overrides))
        found = survey(real, synthetic, workspace)
    _add_parameters(parameters, _pinned(workspace, places))
    stages = ({} if datasets else demo_stages()) | pipeline_stages("real" in places)
    stages |= advice_stages() if not found or found.val_scenes > 1 else {}
    stages |= study_stages() if not found or found.can_study else {}
    pipeline.document["stages"] = pipeline.document.get("stages") or {}
    for name, stage in stages.items():
        _complete(pipeline.document["stages"].setdefault(name, stage), stage)

    changes = list(_set_up_git_and_dvc())
    for role, source in (datasets or {}).items():
        changes += _track(source, places[role], workspace.params)
    for file in (parameters, pipeline):
        if (text := file.new_text()) is not None:
            write_file(file.path, text)
            changes.append(f"Added gapguard's part of {file.path}.")
    scripts = [each for each in files("gapguard.stages").iterdir() if each.name.startswith("gap_")]
    if [each for each in scripts if add_file(Path("stages", each.name), each.read_bytes())]:
        changes.append("Added the stage scripts to stages/.")
    changes += _ignore([f"/{DATABASE}", f"/{ARTIFACTS}/", "/gapguard-report/", "/dvc_plots/"])
    changes += add_ci(ci) if ci else ()
    estimate = minutes(
        shapes, bool(found and found.real), sum(found.synthetic.splits.values()) if found else 0, workspace
    )
    commands = ["dvc repro gap_track", 'git add . && git commit -m "Add gapguard"']
    if found and found.errors:
        against = ["--real", str(places["real"])] if "real" in places else []
        commands = [shlex.join(["gapguard", "validate", str(places["synthetic"]), *against])]
    return Setup(changes, found, estimate, commands)


def _refuse_to_drop_data(parameters: YamlFile, places: dict[str, Path], is_demo: bool) -> None:
    named = (parameters.document.get("gapguard") or {}).get("data") or {}
    if named.get("real") and "real" not in places:
        raise UsageError(f"{PARAMS_FILE} names the real data {named['real']}. Give it with --real.")
    others = [str(named[role]) for role in places if named.get(role) and Path(str(named[role])) != places[role]]
    if is_demo and others:
        raise UsageError(
            f"{PARAMS_FILE} is set up for {' and '.join(others)}, which --demo would replace. "
            "Try the demo in an empty folder."
        )


def _sets_imgsz(parameters: YamlFile, overrides: Sequence[str]) -> bool:
    in_file = (parameters.document.get("gapguard") or {}).get("model") or {}
    return "imgsz" in in_file or any("imgsz" in each for each in overrides)


def _places(datasets: dict[str, Path], workspace: Workspace) -> dict[str, Path]:
    """A dataset in the project stays where it is. One outside gets a copy, since DVC versions only what is inside."""
    require_outside(PARAMS_FILE, datasets.values())
    places = {}
    for role, source in datasets.items():
        dataset = workspace.load(source)
        relative = inside(source, Path.cwd())
        places[role] = relative or Path("data", role)
        if places[role] != relative and places[role].exists():
            copied = {sample.digest for sample in workspace.load(places[role]).samples}
            if not copied >= {sample.digest for sample in dataset.samples}:
                raise UsageError(
                    f"{places[role]} exists, and holds other data than {source}. Move it, or name it instead."
                )
    if any(a.is_relative_to(b) for a, b in permutations(places.values(), 2)):
        raise UsageError("--real and --synthetic must be two folders, neither inside the other.")
    return places


def _pinned(workspace: Workspace, places: dict[str, Path]) -> Params:
    from gapguard.features.weights import classifier_weights

    params = workspace.params
    paths = {"real": None} | {role: place.as_posix() for role, place in places.items()}
    network = params.measures.network or classifier_weights(None).name
    return params.model_copy(
        update={
            "data": params.data.model_copy(update=paths),
            "model": workspace.backbone.pinned_params,
            "measures": params.measures.model_copy(update={"network": network}),
        }
    )


def _add_parameters(file: YamlFile, params: Params) -> None:
    """DVC needs every key that a stage names to be in the file."""
    quote_class_numbers(file)
    add_missing(file.document, YAML().load((TEMPLATES / "params.yaml").read_bytes()))
    assign(file.document["gapguard"], params.model_dump(mode="json", by_alias=True))


def _complete(stage: dict[str, Any], today: dict[str, Any]) -> None:
    """A stage of an earlier gapguard, or of a project that had no real data, would not run again when these change."""
    stage, today = stage.get("do", stage), today.get("do", today)
    named = tuple(f"{key}." for key in stage.get("params", ()))
    if new := [key for key in today.get("params", ()) if not f"{key}.".startswith(named)]:
        stage.setdefault("params", []).extend(new)
    if REAL in today.get("deps", ()) and REAL not in stage.get("deps", ()):
        stage.setdefault("deps", []).append(REAL)


def _run(*command: str) -> None:
    done = subprocess.run(
        command, capture_output=True, text=True, check=False, env={"DVC_NO_ANALYTICS": "1", **os.environ}
    )
    if done.returncode:
        raise GapguardError(f"`{' '.join(command[-3:])}` failed. Fix this, and run init again:\n{done.stderr.strip()}")


def _set_up_git_and_dvc() -> Iterator[str]:
    from gapguard.tracking.dvc_store import dvc_root

    if git.ask(Path.cwd(), "rev-parse", "--git-dir") is None:
        _run("git", "init", "--initial-branch=main")
        yield "Made a Git repository."
    try:
        dvc_root(Path.cwd())
    except UsageError:
        in_subfolder = git.ask(Path.cwd(), "rev-parse", "--show-prefix")
        _run(sys.executable, "-m", "dvc", "init", *(["--subdir"] if in_subfolder else []))
        yield "Set up DVC."


def _track(source: Path, place: Path, params: Params) -> Iterator[str]:
    from gapguard.tracking.dvc_store import is_tracked

    if not place.exists():
        with new_folder(place) as folder:
            for path in Tree.from_folder(source, params.data.link_roots).every_file.values():
                copy = folder / path.relative_to(source.absolute())
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
        yield f"Copied {source} to {place}."
    if not is_tracked(place):
        _run(sys.executable, "-m", "dvc", "add", "--", str(place))
        yield f"DVC now tracks {place}."


def _ignore(patterns: Sequence[str]) -> Iterator[str]:
    path = Path(".gitignore")
    content = path.read_bytes() if path.exists() else b""
    if missing := [pattern.encode() for pattern in patterns if pattern.encode() not in content.splitlines()]:
        write_file(path, b"\n".join([*([content.rstrip(b"\n")] if content else []), *missing, b""]))
        yield "Git now ignores the local MLflow store and reports."
