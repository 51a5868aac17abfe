"""The keys that `--json` prints, from the result types: each type once, under the first path that leads to it."""

import dataclasses
import typing

import surface

from gapguard import api
from gapguard.project.setup import Setup
from gapguard.report.history_result import History

RESULTS = {
    "audit": api.AuditResult,
    "check": api.CheckResult,
    "recipe": api.RecipeResult,
    "advise": api.AdviceResult,
    "train": api.TrainResult,
    "validate": api.Validation,
    "measure": api.GapResult,
    "augment": api.AugmentResult,
    "study": api.StudyResult,
    "history": History,
    "init": Setup,
}


def keys_by_path():
    names, seen = surface.names_for_type_hints(), set()

    def walk(path, hint):
        for inner in typing.get_args(hint):
            yield from walk(path, inner)
        if dataclasses.is_dataclass(hint) and hint not in seen:
            seen.add(hint)
            hints = typing.get_type_hints(hint, localns=names)
            keys = [field.name for field in dataclasses.fields(hint) if field.metadata.get("json", True)]
            yield path, set(keys)
            for key in keys:
                yield from walk(f"{path}.{key}", hints[key])

    return {path: keys for command, hint in RESULTS.items() for path, keys in walk(command, hint)}
