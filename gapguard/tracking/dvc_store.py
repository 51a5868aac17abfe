"""Reading other versions of a folder from DVC's cache or remote, without touching the working tree."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from dvc.api import DVCFileSystem
from dvc.exceptions import DvcException, NotDvcRepoError
from dvc.repo import Repo

from gapguard.data.tree import is_junk, normal_name
from gapguard.errors import GapguardError, UsageError
from gapguard.files import new_folder
from gapguard.progress import in_threads, track


def dvc_root(folder: Path) -> Path:
    try:
        return Path(Repo.find_root(str(folder)))
    except NotDvcRepoError:
        raise UsageError(f"{folder} is not in a DVC repository. Run `gapguard init` first.") from None


class Revision:
    """One commit of a DVC repository. Paths are relative to the repository's root."""

    def __init__(self, root: Path, commit: str) -> None:
        self._commit = commit
        self._system = DVCFileSystem(str(root), rev=commit)

    def listing(self, path: str) -> dict[str, tuple[str, str | None]]:
        """For each file under `path`, by its name in a dataset: where it is, and its md5 if DVC holds it."""
        folder = PurePosixPath("/", path)
        outputs = [
            out
            for out in self._system.repo.index.outs
            if (place := PurePosixPath("/", *self._system.repo.fs.relparts(out.fs_path, self._system.repo.root_dir)))
            and (place.is_relative_to(folder) or folder.is_relative_to(place))
        ]
        if any(not out.hash_info for out in outputs):
            raise UsageError(
                f"{self._commit[:8]} records no version of {path}. On that branch, run `dvc repro` and "
                "`dvc push`, and commit dvc.lock."
            )
        with self._naming_what_is_missing(path):
            found = self._system.find(str(folder), detail=True)
            if outputs and not found:  # DVC lists nothing, as it does for a path that never existed
                for out in outputs:
                    self._system.ls(out.fs_path)
        files = {}
        for place, details in found.items():
            parts = PurePosixPath("/", place).relative_to(folder).parts
            if ".." not in parts and not any(map(is_junk, parts)) and not place.endswith(".dvc"):
                md5 = details.get("md5") or details.get("md5-dos2unix")
                files[normal_name("/".join(parts))] = place, md5
        return files

    def fetch(self, path: str, at_hand: dict[str, Path], scratch: Path) -> dict[str, Path]:
        """A local file for each name. What the working tree (`at_hand`, by md5) or the cache has is not fetched."""
        cache = self._system.repo.cache.local

        def local(numbered: tuple[int, tuple[str, str | None]]) -> Path:
            number, (place, md5) = numbered
            if md5 and md5 in at_hand:
                return at_hand[md5]
            if md5 and Path(cache.oid_to_path(md5)).is_file():
                return Path(cache.oid_to_path(md5))
            with self._naming_what_is_missing(place.lstrip("/")):
                self._system.get_file(place, str(scratch / str(number)))
            return scratch / str(number)

        listing = self.listing(path)
        files = track(in_threads(local, enumerate(listing.values())), f"Reading {path} at the base", len(listing))
        return dict(zip(listing, files, strict=True))

    @contextmanager
    def _naming_what_is_missing(self, path: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each remote's client raises its own kinds, and none names the file
            if isinstance(error, OSError) and error.errno == 28:  # a full disk is not a missing object
                raise
            raise GapguardError(
                f"{path} at {self._commit[:8]} is in neither DVC's cache nor its remote ({type(error).__name__}). "
                f"Check the remote's credentials; or, on a machine that has the data, run:\n  dvc push --all-commits"
            ) from None


def _owners(repo: Any, path: Path) -> set[Any]:
    """The stages and .dvc files whose outputs hold `path`, or lie in it."""
    return {
        out.stage
        for out in repo.index.outs
        if Path(out.fs_path).is_relative_to(path) or path.is_relative_to(out.fs_path)
    }


def is_tracked(path: Path) -> bool:
    with Repo(str(dvc_root(path.parent))) as repo:
        return bool(_owners(repo, path))


def staleness(root: Path, path: Path) -> tuple[list[str], list[str]]:
    """The stages behind `path` that are out of date, and the .dvc files that no longer match it."""
    with Repo(str(root)) as repo:
        stages: list[str] = []
        pointers: list[str] = []
        for stage in _owners(repo, path):
            status = repo.status(targets=[stage.addressing], with_deps=True)
            stages += [name for name, changes in status.items() if any(map(_outdates_its_stage, changes))]
            # `status` says only "not in cache" where the recorded version was never pulled, so ask directly.
            if any(out.workspace_status() for out in stage.outs):
                (pointers if stage.is_data_source else stages).append(stage.addressing)
    return sorted(set(stages)), sorted(pointers)


def _outdates_its_stage(change: Any) -> bool:
    return change == "changed command" or (isinstance(change, dict) and "changed deps" in change)


def restore_version(repository: str, revision: str | None, path: str, hash: str, target: Path) -> None:
    """By hash, since a pipeline tracks a version before the commit that holds it exists."""
    from gapguard.tracking import git
    from gapguard.tracking.lock import find_project

    project = find_project(Path.cwd())
    if project and git.origin(project) == repository:  # this clone has the cache and the credentials
        repository = str(dvc_root(project))
    local = Path(repository, ".dvc").is_dir()
    try:
        with Repo(repository) if local else Repo.open(repository) as repo, new_folder(target) as folder:
            with _open_object(repo, hash) as listing:
                entries = json.load(listing)
            for entry in entries:
                file = folder / entry["relpath"]
                if not file.resolve().is_relative_to(folder):
                    raise FileNotFoundError(entry["relpath"])
                file.parent.mkdir(parents=True, exist_ok=True)
                with _open_object(repo, entry["md5"]) as source, file.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
    except (FileNotFoundError, DvcException):
        raise GapguardError(
            f"Version {hash} of {path}, seen at {revision}, is in neither the cache nor the remote of {repository}. "
            f"Where the data is, run `dvc add {path}` and `dvc push`."
        ) from None


def _open_object(repo: Any, md5: str) -> Any:
    store = repo.cache.local if repo.cache.local.exists(md5) else repo.cloud.get_remote_odb()
    return store.fs.open(store.oid_to_path(md5), "rb")
