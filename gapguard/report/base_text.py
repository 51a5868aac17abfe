"""What `check --base` says about the two revisions, beside its verdict."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from gapguard.data.findings import NOT_JUDGED, Finding, counted, name_some
from gapguard.data.load import PULL
from gapguard.params import RECIPE_KEYS

_BY_BOTH = "; the amount was judged by the new value, and the content by the old."
_USE = {"data.synthetic": ".", **{f"train.{key}": _BY_BOTH for key in RECIPE_KEYS}}


def changed_settings(changes: Mapping[str, tuple[object, object]], new_real: str | None = None) -> list[str]:
    """`changes` has each key's value at the base and now. `new_real` names the real data, if that has changed too."""
    lines = [
        f"{key} has changed from {old} to {new}"
        + _USE.get(".".join(key.split(".")[:2]), "; the base's value was used.")
        for key, (old, new) in changes.items()
    ]
    return [*lines, f"{new_real} has changed; the base's version was used."] if new_real else lines


def what_the_base_lacks(revision: str, params: bool, real: str | None, synthetic: bool = False) -> list[str]:
    lacks = {
        f"{revision} has no gapguard parameters yet, so the working tree's are used.": params,
        f"{revision} holds no version of {real}, so the working tree's real data is used.": real,
        f"This is the first release: {revision} has no synthetic data.": synthetic,
    }
    return [note for note, holds in lacks.items() if holds]


def moved_data(was: str, now: str, judged: Path) -> Finding:
    message = f"data.synthetic has moved from {was} to {now}. {judged} was judged; check that training reads it."
    return Finding(NOT_JUDGED, "warning", message, (now,), ((now, now),))


def stale_pointer(folder: Path, name: str) -> Finding:
    message = f"{folder} differs from {name}. Run `dvc add` before you commit."
    return Finding("unrecorded_data", "warning", message, (name,))


def absent_files(files: Sequence[str]) -> Finding:
    message = (
        f"Not judged: {counted(len(files), 'file')} of this branch that the working tree lacks: "
        f"{name_some(files, 2)}. Run `dvc add` to drop them, or `dvc checkout` to have them judged."
    )
    return Finding(NOT_JUDGED, "warning", message, tuple(files), tuple(zip(files, files, strict=True)))


def changed_real_data(folder: Path, files: tuple[str, ...], content: str, was_read: bool) -> Finding:
    how = "Only the contract was checked on them" if was_read else f"Run `{PULL}` to have the contract checked on them"
    message = f"Not judged: the changes to the real data in {folder} ({counted(len(files), 'file')}). {how}."
    return Finding(NOT_JUDGED, "warning", message, files, ((str(folder), content),))
