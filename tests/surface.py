"""gapguard's public surface, as one line for each thing that a user's program can rely on.

`python tests/surface.py`, in an empty folder, prints the part that the manual shows.
A release keeps that in tests/released.
"""

import dataclasses
import importlib
import inspect
import json
import pkgutil
import re
import sys
import typing
from importlib.metadata import entry_points
from pathlib import Path

import toy
import typer
from conftest import gapguard as command

import gapguard
from gapguard import api, pipeline
from gapguard.cli import app
from gapguard.params import Params, flatten

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def _signature(name, function):
    """Required arguments share a line, so that one more of them changes it."""
    arguments = inspect.signature(function).parameters.values()
    yield f"{name}({', '.join(each.name for each in arguments if each.default is each.empty)})"
    for position, each in enumerate(arguments):
        default = "Params()" if each.default == Params() else repr(each.default)
        place = f"argument {position}" if each.kind in _POSITIONAL else "keyword"
        yield f"{name} {place} {each.name}" + ("" if each.default is each.empty else f"={default}")


def _attributes(path, hint, names, above=()):
    """What can be read from a value of that type, wherever its classes live."""
    for inner in typing.get_args(hint):
        yield from _attributes(path, inner, names, above)
    if not (isinstance(hint, type) and hint.__module__.startswith("gapguard")) or hint in above:
        return
    if dataclasses.is_dataclass(hint) or hasattr(hint, "_fields"):
        for field, inner in typing.get_type_hints(hint, localns=names).items():
            yield f"{path}.{field}"
            yield from _attributes(f"{path}.{field}", inner, names, (*above, hint))
        for member in dir(hint):
            if not member.startswith("_") and not hasattr(tuple, member):
                yield f"{path}.{member}"


def names_for_type_hints():
    modules = (each.name for each in pkgutil.walk_packages(gapguard.__path__, "gapguard."))
    names = {"np": importlib.import_module("numpy")}
    importlib.import_module("mlflow")  # before its plugins, as in any program
    for module in modules:
        if not module.startswith(("gapguard.stages", "gapguard.__main__")) and "ray" not in module:
            found = vars(importlib.import_module(module))
            names |= {name: value for name, value in found.items() if name[0].isupper() and name not in names}
    return names


def python_surface():
    names = names_for_type_hints()
    for module in (api, pipeline):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path
            if inspect.isfunction(value):
                yield from _signature(path, value)
                returned = typing.get_type_hints(value, localns=names | vars(module))["return"]
                yield from _attributes(f"{path}()", returned, names)
            else:
                yield from _attributes(path, value, names)


def command_surface():
    group = typer.main.get_command(app)
    for name, each in {"": group, **group.commands}.items():
        yield f"gapguard {name} needs {[option.name for option in each.params if option.required]}"
        for option in each.params:
            traits = "flag" if getattr(option, "is_flag", False) else "values" if option.multiple else "value"
            for word in (*option.opts, *option.secondary_opts):
                yield f"gapguard {name} {word} {traits}={option.default!r}"


def params_surface():
    for key, default in flatten(Params().model_dump(mode="json", by_alias=True)).items():
        yield f"params {key}={json.dumps(default)}"
    for section, field in Params.model_fields.items():
        for key in getattr(field.annotation, "model_fields", ()):
            yield f"params attribute {section}.{key}"


def plugin_surface():
    for group in ("mlflow.dataset_source", "mlflow.run_context_provider"):
        for point in entry_points(group=group):
            if point.value.startswith("gapguard"):
                yield f"{group} {point.name} ({point.load().__name__})"


def key_paths(path, value):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            is_measure = isinstance(inner, dict) and "mean" in inner  # they all have the same keys
            yield from key_paths(f"{path}.{'*' if is_measure else key}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from key_paths(f"{path}[]", inner)


def json_surface(real, synthetic):
    """The keys that each command prints. What only some verdicts hold is covered by the result's fields."""
    release = toy.write_yolo(Path("release"), toy.scenes(8, 2))
    toy.put(release / "labels/f2_000.txt", "0 48 32 9 9")
    both = ["--real", real, "--synthetic", synthetic]
    settings = [*toy.QUICK, "train.steps=2", "gate.trial_steps=2", "study.steps=2", "study.amounts=[10]"]
    settings += [f"measures.network={toy.RESNET}"]  # which is in the released keys
    gate = ["check", "--real", real, "--baseline", synthetic, "--no-track", "--release"]
    for name, arguments in {
        "validate": ["validate", release],
        "error": ["validate", "nowhere"],
        "measure": ["measure", synthetic, "--against", real],
        "augment": ["augment", "mixup", *both, "--count", "10", "--out", "mixed"],
        "train": ["train", "--real", real],
        "check": [*gate, toy.write_yolo(Path("clean"), toy.scenes(8, 2))],
        "check, waived": [*gate, release, "--no-trial", "--accept", "Known"],
        "study": ["study", *both, "--method", "mixup", "--no-track", "--set", "study.seeds=2"],
        "init": ["init", *both],
    }.items():
        paths = key_paths(f"json {name}: ", command(*arguments, "--json", settings=settings).json)
        paths = (path for path in paths if name != "init" or ".sources." not in path)  # the folders' own names
        # The explanation's lists are full or empty by the chance of a training.
        yield from (path for path in paths if ": .explanation." not in path or "[]" not in path)


def documented(lines, repository):
    """A Python name counts if the manual has each of its parts as code. Stage scripts call `pipeline`."""
    text = "".join(
        page.read_text(encoding="utf-8") for page in (repository / "README.md", *repository.glob("docs/*.md"))
    )
    words = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.S))))
    paths = {line: re.match(r"gapguard\.api\.((?:\w|\.|\(\))+)", line) for line in lines}
    return [line for line, path in paths.items() if not path or words >= set(re.findall(r"\w+", path[1]))]


if __name__ == "__main__":
    datasets = toy.write_real(Path("real")), toy.write_yolo(Path("synthetic"), toy.scenes(24, 1))
    parts = python_surface(), command_surface(), params_surface(), plugin_surface(), json_surface(*datasets)
    lines = sorted({line for part in parts for line in part})
    sys.stdout.writelines(f"{line}\n" for line in documented(lines, Path(__file__).parent.parent))
