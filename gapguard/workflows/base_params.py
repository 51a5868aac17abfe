"""The settings of `check --base`. They come from the base, so that a pull request cannot loosen its own gate."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from gapguard.data.dataset import Dataset
from gapguard.data.tree import normal_name
from gapguard.errors import UsageError
from gapguard.files import absolute, inside
from gapguard.params import PARAMS_FILE, Params, flatten, has_section, parse_params
from gapguard.tracking import git

_FROM_THE_BASE = ("data", "contract", "model", "train", "gate")


def rules_of_the_base(commit: str, ours: Params, file: Path | None, overrides: Sequence[str]) -> tuple[Params, bool]:
    """The parameters to judge by, and whether the base has none. `ours` are from that file and those overrides."""
    path, top = file or PARAMS_FILE, git.top_level(Path.cwd())
    place = inside(absolute(path), top)
    content = git.read_at(top, commit, place) if place else None
    name = f"{path} at {commit[:8]}"
    theirs = parse_params(content, name, overrides) if content and has_section(content, name) else None
    if theirs and not path.exists():
        raise UsageError(
            f"{path} has been deleted. Restore it:\n  git checkout {commit[:12]} -- {shlex.quote(str(path))}"
        )
    return ours.model_copy(update={name: getattr(theirs or ours, name) for name in _FROM_THE_BASE}), not theirs


def with_new_classes(params: Params, ours: Params, real: Dataset, accepted: Dataset) -> Params:
    """A pull request may say what to do with a class that the base never saw: that changes only what it brings."""
    known = {*real.classes, *(box.label for sample in accepted.samples for box in sample.boxes_as_written)}
    new = {old: name for old, name in ours.data.classes.items() if normal_name(old) not in known}
    return params.model_copy(update={"data": params.data.model_copy(update={"classes": new | params.data.classes})})


def differences(base: Params, ours: Params) -> dict[str, tuple[object, object]]:
    before, after = (flatten(params.model_dump(mode="json", by_alias=True)) for params in (base, ours))
    return {
        key: (before.get(key), after.get(key))
        for key in sorted(before.keys() | after.keys())
        if (key in before, before.get(key)) != (key in after, after.get(key))
    }
