"""Bringing back the exact version of a folder that an MLflow run names."""

import json
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException
from dvc.repo import Repo

from gapguard.data.dvcignore import dvcignore_of
from gapguard.data.inventory import md5_of
from gapguard.errors import GapguardError
from gapguard.files import new_folder, require_empty
from gapguard.tracking import git
from gapguard.tracking.dvc_store import LocalFiles, Revision
from gapguard.tracking.lock import LOCK_FILE, folder_hash

Files = Iterator[tuple[str, Any]]  # a name in the folder, and the open file


def restore_version(repository: str, revision: str | None, path: str, hash: str, target: Path) -> None:
    """By hash, since a pipeline tracks a version before the commit that holds it exists."""
    require_empty(target)
    with tempfile.TemporaryDirectory(prefix="gapguard-", ignore_cleanup_errors=True) as scratch:
        for root in _projects(repository, Path(scratch, "clone")):
            for files in _candidates(root, revision, path, hash, Path(scratch)):
                with suppress(FileNotFoundError, DvcException, GapguardError), new_folder(target) as folder:
                    _copy(files(), folder, hash)
                    return
    raise GapguardError(
        f"Version {hash} of {path}, seen at {revision}, is in neither the cache nor the remote of {repository}. "
        f"Where the data is, commit its .dvc files with {LOCK_FILE}, and run `git push` and `dvc push`."
    )


def _projects(repository: str, clone: Path) -> list[Path]:
    """A source does not say in which subfolder its project lies, and the hash will tell."""
    if Path(repository, ".dvc").is_dir():
        return [Path(repository).resolve()]
    if git.origin(Path.cwd()) == repository:  # this clone has the cache and the credentials
        clone = git.top_level(Path.cwd())
    elif git.git(clone.parent, "clone", "--quiet", "--", repository, str(clone)) is None:
        raise GapguardError(f"Git cannot clone {repository}. Check your access to it, or load this inside a clone.")
    marks = git.ask(clone, "ls-files", "-z", "--cached", "--others", "--exclude-standard", ":(glob)**/.dvc/config")
    return [(clone / mark).parent.parent.resolve() for mark in (marks or "").split("\0") if mark]


def _candidates(root: Path, revision: str | None, path: str, hash: str, scratch: Path) -> Iterator[Callable[[], Files]]:
    """DVC stores a list of the files only for a folder that is one output. Others are put together from a commit."""
    if not re.fullmatch(r"[0-9a-f]{32}\.dir", hash):
        return
    yield partial(_from_objects, root, hash)
    recording = git.ask(root, "log", "--all", "--reverse", "--format=%H", f"-S{hash}", "--", f"*{LOCK_FILE}") or ""
    for commit in dict.fromkeys(filter(None, [*recording.split(), revision and git.commit_named(root, revision)])):
        yield partial(_from_commit, root, commit, root / path, scratch)
    yield partial(_from_working_tree, root / path)


def _copy(files: Files, folder: Path, expected: str) -> None:
    hashes = {}
    for name, source in files:
        file = folder / name
        with source:
            if not file.resolve().is_relative_to(folder):
                raise FileNotFoundError(name)
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("wb") as copy:
                shutil.copyfileobj(source, copy)
        hashes[name] = md5_of(file)
    if folder_hash(hashes) != expected:
        raise FileNotFoundError(expected)


def _from_objects(root: Path, hash: str) -> Files:
    with Repo(str(root)) as repo:

        def opened(md5: str) -> Any:
            store = repo.cache.local if repo.cache.local.exists(md5) else repo.cloud.get_remote_odb()
            return store.fs.open(store.oid_to_path(md5), "rb")

        with opened(hash) as listing:
            entries = json.load(listing)
        yield from ((entry["relpath"], opened(entry["md5"])) for entry in entries)


def _from_commit(root: Path, commit: str, folder: Path, scratch: Path) -> Files:
    version = Revision(root, commit)
    files = version.fetch(version.find(folder, with_pointers=True), LocalFiles({}), scratch)
    return ((name, file.open("rb")) for name, file in files.items())


def _from_working_tree(folder: Path) -> Files:
    is_ignored = dvcignore_of(folder)
    files = (file for file in folder.rglob("*") if file.is_file() and not is_ignored(file))
    return ((file.relative_to(folder).as_posix(), file.open("rb")) for file in files)
