"""Writes that either finish or leave nothing behind."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from gapguard.errors import UsageError


def absolute(path: Path) -> Path:
    """Unlike `resolve`, it leaves links as they are."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def inside(path: Path, folder: Path) -> Path | None:
    """The way from `folder` down to `path`, if there is one. `os.path.relpath` raises for another drive."""
    path, folder = absolute(path), absolute(folder)
    return path.relative_to(folder) if path.is_relative_to(folder) else None


def write_file(path: Path, content: bytes | str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def add_file(path: Path, content: bytes) -> bool:
    """Whether it was new. One that exists is left alone."""
    if path.exists():
        return False
    write_file(path, content)
    return True


def write_files(folder: Path, contents: Mapping[str, bytes], replacing: Iterable[str] = ()) -> None:
    """`replacing` names files that an earlier run may have left, and that would now mislead."""
    for name, content in contents.items():
        write_file(folder / name, content)
    for name in set(replacing) - set(contents):
        (folder / name).unlink(missing_ok=True)


def require_empty(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UsageError(f"{path} already exists. Choose another folder.")


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill, which becomes `path` when the block ends well."""
    require_empty(path)
    path = path.resolve()
    # A fixed name, so that the next run clears what a killed one left.
    partial = path.with_name(f".{path.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        yield partial
        if path.exists():
            path.rmdir()
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def require_outside(output: Path, datasets: Iterable[Path]) -> None:
    for dataset in datasets:
        if output.resolve().is_relative_to(dataset.resolve()):
            raise UsageError(f"{output} is inside the dataset {dataset}. Choose a folder outside it.")
