"""A dataset folder as a list of files.

Readers reach files only through this list, so no path in an annotation can lead outside the folder.
"""

import json
import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from gapguard.data.findings import Finding, Severity
from gapguard.data.images import IMAGE_SUFFIXES

MAX_ANNOTATION_BYTES = 64_000_000  # for a file about one image
MAX_INDEX_BYTES = 1_000_000_000  # for a file about many; COCO's own is 470 MB

_DVC_OBJECT = re.compile(r"(/files/md5|/\.dvc/cache)/[0-9a-f]{2}/[0-9a-f]{30}$")
_JUNK = ("__MACOSX", "@eaDir")


class AnnotationError(Exception):
    """Ends the reading of one file or line, and becomes a finding."""

    def __init__(self, message: str, code: str = "bad_annotation") -> None:
        super().__init__(message)
        self.code = code


class Tree:
    def __init__(self, name: str, files: dict[str, Path], findings: list[Finding] | None = None) -> None:
        self.name = name
        self.files = dict(sorted(files.items()))
        self.findings = [] if findings is None else findings

    @classmethod
    def from_folder(cls, root: Path, link_roots: Sequence[str] = ()) -> "Tree":
        tree = cls(root.as_posix(), {})
        allowed = [root.resolve(), *(Path(folder).resolve() for folder in link_roots)]
        tree.files = dict(sorted(tree._walk(root, "", allowed, ())))
        return tree

    def _walk(
        self, folder: Path, prefix: str, allowed: list[Path], above: tuple[Path, ...]
    ) -> Iterator[tuple[str, Path]]:
        above = (*above, folder.resolve())
        for entry in os.scandir(folder):
            name, path = prefix + normal_name(entry.name), Path(entry.path)
            if is_junk(entry.name):
                continue
            if entry.is_symlink():
                target = Path(os.path.realpath(path))
                if not target.exists():
                    self.report("broken_link", name, "links to nothing. Run `dvc checkout`, or remove it.")
                    continue
                if not (any(map(target.is_relative_to, allowed)) or _DVC_OBJECT.search(target.as_posix())):
                    mend = "Copy the target in, or list its folder in data.link_roots."
                    self.report("link_outside", name, f"links outside the dataset. {mend}")
                    continue
                if target in above:
                    continue
            if entry.is_dir():
                yield from self._walk(path, f"{name}/", allowed, above)
            elif entry.is_file():
                yield name, path

    def within(self, folder: str) -> "Tree":
        """The files under one subfolder, under the same names."""
        files = {name: path for name, path in self.files.items() if name.startswith(f"{folder}/")}
        return Tree(self.name, files, self.findings)

    def shown(self, name: str) -> str:
        return f"{self.name}/{name}"

    def report(self, code: str, name: str, problem: str, severity: Severity = "error", line: int = 0) -> None:
        place = f"{self.shown(name)}, line {line}" if line else self.shown(name)
        self.findings.append(Finding(code, severity, f"{place}: {problem}", (self.shown(name),)))

    @contextmanager
    def reading(self, name: str, line: int = 0, expected: str = "the format") -> Iterator[None]:
        """Turn a fault in one file into a finding, so that the other files are still read."""
        try:
            yield
        except AnnotationError as error:
            self.report(error.code, name, str(error), line=line)
        except UnicodeDecodeError:
            self.report("bad_encoding", name, "is not UTF-8 text. Save it as UTF-8.")
        except OSError as error:
            self.report("bad_annotation", name, f"cannot be opened ({error.strerror}). Check its permissions.")
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError, OverflowError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            self.report("bad_annotation", name, f"does not follow {expected}: {cause}. Export it again.", line=line)

    def read(self, name: str, limit: int = MAX_ANNOTATION_BYTES) -> bytes:
        if self.files[name].stat().st_size > limit:
            raise AnnotationError(f"is larger than the limit of {limit // 10**6:,} MB. Split it.", "too_large")
        return self.files[name].read_bytes()

    def lines(self, name: str) -> list[str]:
        return self.read(name).decode("utf-8-sig").splitlines()

    def json(self, name: str, limit: int = MAX_ANNOTATION_BYTES) -> Any:
        return json.loads(self.read(name, limit))

    def peek(self, name: str, size: int = 4096) -> bytes:
        with self.files[name].open("rb") as file:
            return file.read(size)

    def ending(self, *suffixes: str) -> list[str]:
        return [name for name in self.files if name.lower().endswith(suffixes)]

    @cached_property
    def images(self) -> list[str]:
        return self.ending(*IMAGE_SUFFIXES)

    @cached_property
    def folders(self) -> set[str]:
        return {folder for parent in set(map(posixpath.dirname, self.files)) for folder in ancestors(parent)}

    @cached_property
    def _folded(self) -> dict[str, str]:
        return {name.casefold(): name for name in (*self.folders, *self.files)}

    @cached_property
    def _images_by_stem(self) -> dict[str, list[str]]:
        images = defaultdict(list)
        for name in self.images:
            images[stem(name).casefold()].append(name)
        return images

    def find(self, name: str) -> str | None:
        """The file or folder of that name; Windows tools are careless of case."""
        return name if name in self.files else self._folded.get(name.casefold())

    def locate(self, reference: str, folder: str) -> str | None:
        """Re-anchor a path from another machine: its longest tail that exists in `folder` or above it."""
        parts = path_parts(reference)
        for start in range(len(parts)):
            for base in ancestors(folder):
                if found := self.find(posixpath.join(base, *parts[start:])):
                    return found
        return None

    def images_with_stem(self, image_stem: str) -> list[str]:
        return self._images_by_stem.get(normal_name(image_stem).casefold(), [])


def is_junk(part: str) -> bool:
    return part.startswith(".") or part in _JUNK


def normal_name(name: str) -> str:
    """macOS writes accents as two characters, and annotation files as one."""
    return unicodedata.normalize("NFC", name)


def path_parts(reference: str) -> list[str]:
    return [part for part in re.split(r"[\\/]", normal_name(reference.strip())) if part not in ("", ".", "..")]


def stem(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0]


def ancestors(folder: str) -> list[str]:
    """`a/b`, `a`, and the root."""
    parts = folder.split("/") if folder else []
    return ["/".join(parts[:depth]) for depth in range(len(parts), -1, -1)]
