"""The files that a trainer's command runs, so that a result is not reused once they change."""

import os
import re
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

_IMPORT = re.compile(rb"^[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))", re.MULTILINE)


def files_behind(command: Sequence[str]) -> list[Path]:
    """Those that it names, the package after `-m`, and what these import from the project. Nothing is imported."""
    named = [Path(word.rpartition("=")[2]) for word in command]
    waiting = [file for file in named if os.path.isfile(file)]  # noqa: PTH113 - a long word is no error
    folders = [*(str(file.parent.absolute()) for file in waiting), str(Path.cwd())]
    folders += filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    PathFinder.invalidate_caches()
    for option, module in pairwise(command):
        if option == "-m" and (package := module.partition(".")[0]).isidentifier():
            waiting += _files_of(PathFinder.find_spec(package, folders) or find_spec(package))
    files: dict[Path, None] = {}
    followed: set[str] = set()
    while waiting:
        if (file := waiting.pop()) not in files:
            files[file] = None
            for name in sorted(_imported_by(file) - followed):
                followed.add(name)
                waiting += _files_of(PathFinder.find_spec(name, folders))
    return list(files)


def _imported_by(file: Path) -> set[str]:
    statements = _IMPORT.findall(file.read_bytes()) if file.suffix == ".py" else []
    names = (name.split() for statement in statements for name in b"".join(statement).decode().split(","))
    return {words[0].partition(".")[0] for words in names if words}


def _files_of(module: ModuleSpec | None) -> list[Path]:
    if module and module.submodule_search_locations:
        return [file for folder in module.submodule_search_locations for file in sorted(Path(folder).rglob("*.py"))]
    return [Path(module.origin)] if module and module.origin and module.has_location else []
