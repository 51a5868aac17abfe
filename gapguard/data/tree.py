"""A dataset folder as a list of files.

Readers reach files only through this list, so no path in an annotation can lead outside the folder.
"""

import csv
import hashlib
import json
import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from gapguard.data.dvcignore import dvcignore_of
from gapguard.data.findings import Finding, Severity
from gapguard.data.images import IMAGE_SUFFIXES

MAX_ANNOTATION_BYTES = 64_000_000  # for a file about one image
MAX_INDEX_BYTES = 1_000_000_000  # for a file about many; COCO's own is 470 MB

_DVC_OBJECT = re.compile(r"(/files/md5|/\.dvc/cache)/[0-9a-f]{2}/[0-9a-f]{30}$")
# What file managers, editors, Git and DVC leave in any folder.
_JUNK = re.compile(
    r"__MACOSX|@eaDir|Thumbs\.db|desktop\.ini|\.DS_Store|\._.*|\.ipynb_checkpoints"
    r"|\.git(ignore|attributes|keep)?|\.keep|\.dvcignore|.*\.dvc"
)

MALFORMED = (csv.Error, LookupError, TypeError, ValueError, AttributeError, RecursionError, OverflowError)


class AnnotationError(Exception):
    """Ends the reading of one file or line, and becomes a finding."""

    def __init__(self, message: str, code: str = "bad_annotation") -> None:
        super().__init__(message)
        self.code = code


class Tree:
    def __init__(self, name: str, every_file: dict[str, Path], hidden: Collection[str] = ()) -> None:
        """Readers see `files`, which has neither the `hidden` ones nor names that begin with a dot."""
        self.name = normal_name(name)
        self.every_file = dict(sorted(every_file.items()))
        self.files = {n: path for n, path in self.every_file.items() if n not in hidden and "/." not in f"/{n}"}
        self.findings: list[Finding] = []
        self.opened: set[str] = set()
        self.hashes: dict[str, str] = {}  # of what it or any of its parts has read, which then need not be read again

    @classmethod
    def from_folder(cls, root: Path, link_roots: Sequence[str] = (), versioned: Collection[str] = ()) -> "Tree":
        """.dvcignore is honoured, but not for `versioned` names: a checkout brings those all the same."""
        links = cls(root.as_posix(), {})
        allowed = [root.resolve(), *(Path(folder).resolve() for folder in link_roots)]
        kept, is_ignored = {part for name in versioned for part in ancestors(name)}, dvcignore_of(root)
        files: dict[str, Path] = {}
        for name, path in links._walk(
            root.absolute(), "", allowed, (), lambda name, path: name not in kept and is_ignored(path)
        ):
            while name in files:  # two spellings of one accent
                name = posixpath.join(posixpath.dirname(name), f"another {posixpath.basename(name)}")
            files[name] = path
        tree = cls(links.name, files)
        tree.findings = links.findings
        return tree

    def _walk(
        self, folder: Path, prefix: str, allowed: list[Path], above: tuple[Path, ...], skip: Callable[[str, Path], bool]
    ) -> Iterator[tuple[str, Path]]:
        above = (*above, folder.resolve())
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            name, path = prefix + normal_name(entry.name), Path(entry.path)
            if is_junk(entry.name) or skip(name, path):
                continue
            if entry.is_symlink():
                target = Path(os.path.realpath(path))
                if not target.exists():
                    self.report("broken_link", name, "links to nothing. Run `dvc checkout`, or point it at its file.")
                    continue
                if not (any(map(target.is_relative_to, allowed)) or _DVC_OBJECT.search(target.as_posix())):
                    mend = "Copy the target in, or list its folder in data.link_roots."
                    self.report("link_outside", name, f"links outside the dataset. {mend}")
                    self.findings[-1] = replace(self.findings[-1], settings=("data.link_roots",))
                    continue
                if target in above:
                    continue
            if entry.is_dir():
                yield from self._walk(path, f"{name}/", allowed, above, skip)
            elif entry.is_file():
                yield name, path

    def without(self, names: Collection[str]) -> "Tree":
        """The other files, with nothing found or opened yet."""
        part = Tree(self.name, self.files, names)
        part.hashes = self.hashes
        return part

    def shown(self, name: str) -> str:
        return f"{self.name}/{name}"

    def report(
        self, code: str, name: str, problem: str, severity: Severity = "error", line: int = 0, record: Any = None
    ) -> None:
        """`record` is the part at fault of a file about many images."""
        file = self.shown(name)
        place = f"{file}, line {line}" if line else file
        faults = () if record is None else ((file, repr(record)),)
        self.findings.append(Finding(code, severity, normal_name(f"{place}: {problem}"), (file,), faults))

    @contextmanager
    def reading(
        self, name: str, line: int = 0, expected: str = "the format", image: Any = None, record: Any = None
    ) -> Iterator[None]:
        """Turn a fault in one file into a finding, so that the other files are still read."""
        about = "" if image is None else f"for the image '{image}', "
        try:
            yield
        except AnnotationError as error:
            self.report(error.code, name, f"{about}{error}", line=line, record=record)
        except UnicodeDecodeError:
            self.report("bad_encoding", name, "is not UTF-8 text. Save it as UTF-8.")
        except OSError as error:
            self.report("bad_annotation", name, f"cannot be opened ({error.strerror}). Check its permissions.")
        except MALFORMED as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            problem = f"{about}does not follow {expected}: {cause}. Export it again."
            self.report("bad_annotation", name, problem, line=line, record=record)

    def read(self, name: str, limit: int = MAX_ANNOTATION_BYTES) -> bytes:
        self.opened.add(name)
        if self.files[name].stat().st_size > limit:
            raise AnnotationError(f"is larger than the limit of {limit // 10**6:,} MB. Split it.", "too_large")
        content = self.files[name].read_bytes()
        self.hashes[name] = hashlib.md5(content, usedforsecurity=False).hexdigest()
        return content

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
    return bool(_JUNK.fullmatch(part))


def normal_name(name: str) -> str:
    """macOS writes accents as two characters, and annotation files as one. Bytes that are no UTF-8 are spelt out."""
    return unicodedata.normalize("NFC", name).encode(errors="backslashreplace").decode()


def path_parts(reference: str) -> list[str]:
    return [normal_name(part) for part in re.split(r"[\\/]", reference.strip()) if part not in ("", ".", "..")]


def stem(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0]


def ancestors(folder: str) -> list[str]:
    """`a/b`, `a`, and the root."""
    parts = folder.split("/") if folder else []
    return ["/".join(parts[:depth]) for depth in range(len(parts), -1, -1)]
