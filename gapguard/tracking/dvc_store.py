"""Reading other versions of a folder from DVC's cache or remote, without touching the working tree."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from dvc.api import DVCFileSystem
from dvc.exceptions import DvcException, NotDvcRepoError
from dvc.fs import localfs
from dvc.repo import Repo
from dvc_data.hashfile.hash import file_md5

from gapguard.cache import Cache
from gapguard.data.index import Index, key_of_hash
from gapguard.data.tree import is_junk, normal_name
from gapguard.errors import GapguardError, UsageError
from gapguard.files import absolute, inside
from gapguard.progress import in_threads, track
from gapguard.results import digest
from gapguard.tracking import git

_GIT, _MD5, _DVC_2 = "sha", "md5", "md5-dos2unix"  # the last is blind to line ends


class Stored(NamedTuple):
    place: str  # from the root of the Git repository
    algorithm: str
    hash: str | None


StoredFiles = dict[str, Stored]  # by a file's name in a dataset


def dvc_root(folder: Path) -> Path:
    try:
        return Path(Repo.find_root(str(folder)))
    except NotDvcRepoError:
        raise UsageError(f"{folder} is not in a DVC repository. Run `gapguard init` first.") from None


class LocalFiles:
    """Files on this disk, hashed once in each way that a version names them, unless DVC or the cache knows them."""

    def __init__(self, files: Mapping[str, Path], known: Cache | None = None) -> None:
        self.files, self._cache = files, known
        self.hashes = cache(self._hashes)

    def _hashes(self, algorithm: str) -> dict[str, str]:
        found = _known_to_dvc(self.files, algorithm) if self._cache else {}
        rest = {name: path for name, path in self.files.items() if name not in found}
        if not self._cache:
            return {name: _hash(algorithm, path) for name, path in rest.items()}
        with Index(self._cache) as index:
            keys = {name: key_of_hash(path, algorithm) for name, path in rest.items()}
            found |= {name: each.decode() for name, each in zip(keys, index.get([*keys.values()]), strict=True) if each}
            new = [name for name in rest if name not in found]
            hashes = in_threads(lambda name: _hash(algorithm, rest[name]), new)
            for name, value in track(zip(new, hashes, strict=True), "Hashing", len(new)):
                found[name] = value
                if key := keys[name]:
                    index.put(key, value.encode())
        return found

    def differing(self, listing: StoredFiles) -> list[str]:
        """The names that only one side has, or that have other bytes."""
        same = {
            name for name, each in listing.items() if each.hash and self.hashes(each.algorithm).get(name) == each.hash
        }
        return sorted((listing.keys() | self.files.keys()) - same)

    def by_content(self, listing: StoredFiles) -> dict[str, Path]:
        """A file here for each listed one whose bytes are here, under whatever name."""
        algorithms = {each.algorithm for each in listing.values()}
        known = {(way, value): name for way in algorithms for name, value in self.hashes(way).items()}
        names = {name: known.get((each.algorithm, each.hash or "")) for name, each in listing.items()}
        return {name: self.files[ours].absolute() for name, ours in names.items() if ours}


def _known_to_dvc(files: Mapping[str, Path], algorithm: str) -> dict[str, str]:
    """It notes the hash of each file that it adds, checks out or asks the status of."""
    with _reading_the_project(), Repo(str(dvc_root(Path.cwd()))) as repo:
        names = {str(path): name for name, path in files.items()}
        noted = repo.state.get_many(names, localfs, {})
        return {names[path]: found.value for path, _, found in noted if found and found.name == algorithm}


def _hash(algorithm: str, path: Path) -> str:
    if algorithm != _GIT:
        return file_md5(str(path), name=algorithm)
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha1(b"blob %d\0" % path.stat().st_size)).hexdigest()


class Revision:
    """One commit of the DVC project at `root`, which may be a subfolder of its Git repository."""

    def __init__(self, root: Path, commit: str) -> None:
        self._commit, self._root, self._top = commit, root, git.top_level(root)
        with _reading_the_project(), Repo(str(root)) as repo:  # only the working tree knows where the data is now
            self._cache = repo.cache.local
            config = {"cache": {"dir": repo.cache.local_cache_dir}, "remote": repo.config["remote"]}
            config |= {"core": {"remote": name}} if (name := repo.config["core"].get("remote")) else {}
        whole = Repo(str(self._top), rev=commit, subrepos=True, uninitialized=True, config=config)
        self._system = DVCFileSystem(whole, subrepos=True, repo_factory=partial(Repo, config=config))

    def _place(self, path: Path) -> PurePosixPath | None:
        relative = inside(path, self._top)
        return None if relative is None else PurePosixPath("/", relative.as_posix())

    def find(self, path: Path, with_pointers: bool = False) -> dict[str, Stored]:
        """Every file under a path of the working tree, by its path from there."""
        folder = self._place(path)
        if folder is None:
            return {}
        outputs = self._outputs(folder)
        if any(not out.hash_info for out in outputs):
            raise UsageError(
                f"{self._commit[:8]} records no version of {path}. On that branch, run `dvc repro` and "
                "`dvc push`, and commit dvc.lock."
            )
        with self._naming_what_is_missing(path.as_posix()):
            for out in outputs:  # for one that it cannot get, DVC finds nothing, as for a path that never existed
                self._system.ls(out.fs_path)
            found = self._system.find(str(folder), detail=True, dvcfiles=with_pointers)
        files = {}
        for place, details in found.items():
            name = f"/{place.lstrip('/')}/".removeprefix(f"{folder}/".replace("//", "/")).rstrip("/") or "."
            hashes = details.get("fs_info") or details
            algorithm = next((each for each in (_GIT, _DVC_2) if hashes.get(each)), _MD5)
            if ".." not in name.split("/"):
                files[name] = Stored(place, algorithm, hashes.get(algorithm))
        return files

    def listing(self, path: Path) -> StoredFiles:
        found = self.find(path).items()
        return {normal_name(name): each for name, each in found if not any(map(is_junk, name.split("/")))}

    def files_hash(self, path: Path) -> str:
        """Of a folder's names and bytes, however it is tracked. It reads none of the files."""
        return digest({name: each.hash for name, each in self.listing(path).items()})

    def may_differ_from(self, other: "Revision", path: Path) -> bool:
        """By Git alone: whether the path, or any record of a version, has changed."""
        records = ":/*.dvc", ":/*dvc.lock", f":(literal){absolute(path)}"
        return git.git(self._root, "diff", "--quiet", other._commit, self._commit, "--", *records) is None

    def _outputs(self, folder: PurePosixPath) -> list[Any]:
        try:
            with _reading_the_project(f" at {self._commit[:8]}"):
                outputs = list(self._system.info(str(self._place(self._root)))["repo"].index.outs)
        except FileNotFoundError:  # the project is newer than this commit
            return []
        return [
            out for out in outputs if folder.is_relative_to(out.fs_path) or folder in PurePosixPath(out.fs_path).parents
        ]

    def fetch(self, listing: StoredFiles, at_hand: LocalFiles, scratch: Path) -> dict[str, Path]:
        """A local file for each name. What the working tree or the cache has is not fetched."""
        here = at_hand.by_content(listing)

        def local(numbered: tuple[int, str]) -> Path:
            number, name = numbered
            place, algorithm, value = listing[name]
            if algorithm == _MD5 and value and Path(self._cache.oid_to_path(value)).is_file():
                return Path(self._cache.oid_to_path(value))
            with self._naming_what_is_missing(place.lstrip("/")):
                self._system.get_file(place, str(scratch / str(number)))
            return scratch / str(number)

        rest = [name for name in listing if name not in here]
        files = track(in_threads(local, enumerate(rest)), f"Reading {self._commit[:8]}", len(rest))
        return here | dict(zip(rest, files, strict=True))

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


@contextmanager
def _reading_the_project(when: str = "") -> Iterator[None]:
    try:
        yield
    except DvcException as error:
        raise UsageError(f"DVC cannot read this project{when}. Fix this, and run it again:\n{error}") from None


def _owners(repo: Any, path: Path) -> set[Any]:
    """The stages and .dvc files whose outputs hold `path`, or lie in it."""
    return {
        out.stage
        for out in repo.index.outs
        if Path(out.fs_path).is_relative_to(path) or path.is_relative_to(out.fs_path)
    }


def is_tracked(path: Path) -> bool:
    """By DVC or by Git."""
    with _reading_the_project(), Repo(str(dvc_root(Path.cwd()))) as repo:
        return bool(_owners(repo, absolute(path)) or git.ask(Path.cwd(), "ls-files", "--", f":(literal){path}"))


def staleness(root: Path, path: Path) -> tuple[list[str], list[str]]:
    """The stages behind `path` that are out of date, and the .dvc files that no longer match it."""
    with _reading_the_project(), Repo(str(root)) as repo:
        stages: list[str] = []
        pointers: list[str] = []
        for stage in _owners(repo, absolute(path)):
            # An import is pinned: that its source has moved on makes nothing stale.
            status = {}
            if not stage.is_data_source or stage.deps:
                status = repo.status(targets=[stage.addressing], with_deps=True, check_updates=False)
            stages += [name for name, changes in status.items() if any(map(_outdates_its_stage, changes))]
            # `status` says only "not in cache" where the recorded version was never pulled, so ask directly.
            if any(out.workspace_status() for out in stage.outs):
                (pointers if stage.is_data_source else stages).append(stage.addressing)
    return sorted(set(stages)), sorted(pointers)


def _outdates_its_stage(change: Any) -> bool:
    return change == "changed command" or (isinstance(change, dict) and "changed deps" in change)
