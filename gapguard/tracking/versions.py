"""A data version: what the pipeline recorded for it, in the working tree or at a commit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from gapguard.files import inside
from gapguard.params import flatten
from gapguard.results import digest, parse_stored
from gapguard.tracking import git
from gapguard.tracking.lock import CORE_STAGES, LOCK_FILE, VERSION_FILES, DataVersion, Lock, recorded_hash

_PATHS_AND_CHECKS = ("data.real", "data.synthetic", "data.link_roots", "contract", "model.sample")


@dataclass(frozen=True)
class Version:
    inputs: dict[str, DataVersion]
    settings: dict[str, Any]
    results: dict[str, dict[str, Any]]
    commit: git.Commit | None
    committed: bool  # whether that commit holds this version, or is only the one before it

    @property
    def conditions(self) -> str:
        """Equal for versions whose figures can be compared: they differ in their synthetic data alone."""
        train = self.results["train"]
        scoring = ["as deployed"] if train.get("as_deployed") else []
        return digest(
            self.inputs["real"].hash if "real" in self.inputs else None, self.settings, train["model"], *scoring
        )

    @property
    def synthetic_digest(self) -> str:
        """Of the images and boxes, as a check names its candidate."""
        return self.results["measure"]["synthetic_digest"]

    @property
    def key(self) -> str:
        return digest(self.conditions, self.inputs["synthetic"].hash)


def _read(read: Callable[[Path], bytes | None], commit: git.Commit | None, committed: bool) -> Version | None:
    lock = Lock(read(Path(LOCK_FILE)) or b"")
    inputs = lock.inputs("gap_train")
    contents = {name: read(path) for name, path in VERSION_FILES.items()}
    # Stages that saw different data do not describe one version.
    roles = 2 if lock.settings(("gap_train",)).get("data.real") else 1
    if len(inputs) < roles or inputs != lock.inputs("gap_measure") or None in contents.values():
        return None
    results = {name: parse_stored(content or b"", str(VERSION_FILES[name])) for name, content in contents.items()}
    settings = {
        key: value
        for key, value in flatten(lock.settings(CORE_STAGES)).items()
        if not key.startswith(_PATHS_AND_CHECKS) and (key, value) != ("model.window", None)
    }
    return Version(inputs, settings, results, commit, committed)


def working_version(project: Path) -> Version | None:
    def read(path: Path) -> bytes | None:
        return (project / path).read_bytes() if (project / path).exists() else None

    head = git.head(project)
    committed = head is not None and git.read_at(project, head, LOCK_FILE) == read(Path(LOCK_FILE))
    return _read(read, git.Commit(head, 0, "") if head else None, committed)


def versions_up_to(working: Version, project: Path, synthetic: Path) -> list[Version]:
    earlier = committed_versions(project, synthetic)[0] if working.commit else []
    if earlier and earlier[-1].key == working.key:
        return earlier
    return [*earlier, replace(working, commit=git.Commit("working", 0, ""))]


def committed_versions(project: Path, synthetic: Path) -> tuple[list[Version], list[tuple[int, git.Commit]]]:
    """Oldest first, each at the commit that brought it.

    Also the commits whose synthetic data never got results, each with the number of versions before it.
    """
    git.require_repository(project)
    folder = inside(project / synthetic, project)
    records = (
        [folder.as_posix(), *(f"{each.as_posix()}.dvc" for each in (folder, *folder.parents[:-1]))] if folder else []
    )
    versions: list[Version] = []
    unrecorded: dict[str, tuple[int, git.Commit]] = {}
    data_before = None
    for commit in git.commits_touching(project, LOCK_FILE, *records):
        read = partial(git.read_at, project, commit.sha)
        version, named = _read(read, commit, committed=True), _named_hash(read, synthetic)
        # Data in several .dvc files, or in Git, has no one hash, but Git knows when it changed.
        data = named or digest(git.ask(project, "--literal-pathspecs", "ls-tree", commit.sha, "--", *records[:2]))
        if version and named not in (None, version.inputs["synthetic"].hash):
            version = None
        if version and not (versions and versions[-1].key == version.key):
            versions.append(version)
            unrecorded.pop(data, None)  # a later run has caught up
        elif data != data_before and not (version and named) and b"gap_validate" in (read(Path("dvc.yaml")) or b""):
            unrecorded[data] = len(versions), commit
        data_before = data
    return versions, list(unrecorded.values())


def _named_hash(read: Callable[[Path], bytes | None], folder: Path) -> str | None:
    """By the folder's own .dvc file, or the stage that writes it."""
    if pointer := read(Path(f"{folder}.dvc")):
        return recorded_hash(YAML(typ="safe").load(pointer)["outs"][0])
    output = Lock(read(Path(LOCK_FILE)) or b"").output(folder)
    return output.hash if output else None
