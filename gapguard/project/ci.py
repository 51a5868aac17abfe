"""The CI files that `init` adds, at the root of the Git repository, the only place where they are looked for."""

import json
import re
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from gapguard.files import add_file
from gapguard.project import TEMPLATES
from gapguard.tracking import git

CI_FILES = {"github": Path(".github/workflows/gapguard.yml"), "gitlab": Path(".gitlab/gapguard.yml")}

_ACTION = Path(".github/actions/gapguard")


def add_ci(system: str) -> Iterator[str]:
    top = git.top_level(Path.cwd())
    folder = Path.cwd().relative_to(top).as_posix()
    up = "../" * len(Path(folder).parts)
    job = (TEMPLATES / f"{system}.yml").read_text(encoding="utf-8")
    # The template is for a project at the root, where each of its paths begins with `"./`.
    prefix = "" if folder == "." else json.dumps(f"{folder}/")[1:-1]
    job = job.replace('"./"', json.dumps(folder)).replace('"./', f'"{prefix}')
    path = CI_FILES[system]
    if (top / path).exists() and prefix and json.dumps(folder).encode() not in (top / path).read_bytes():
        name = "-".join(["gapguard", *re.findall(r"\w+", folder)])  # the file is another project's
        path = path.with_stem(name)
        job = re.sub(r"(?m)^(name: |)gapguard\b|(?<=needs: \[)gapguard|(?<=\.gitlab/)gapguard", rf"\g<1>{name}", job)
    if add_file(top / path, job.encode()):
        yield f"Added {up}{path.as_posix()}. Its first lines say what it needs."
    # A copy, since a wheel does not say which repository it came from.
    if _ACTION.as_posix().encode() in (top / path).read_bytes() and add_file(
        top / _ACTION / "action.yml", (files("gapguard.action") / "action.yml").read_bytes()
    ):
        yield f"Added the action that it uses, in {up}{_ACTION.as_posix()}."
