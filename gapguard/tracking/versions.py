"""A data version: what the pipeline recorded for it, in the working tree or at a commit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gapguard.params import flatten
from gapguard.results import digest, parse_stored
from gapguard.tracking import git
from gapguard.tracking.lock import CORE_STAGES, LOCK_FILE, VERSION_FILES, DataVersion, Lock

_PATHS_AND_CHECKS = ("data.real", "data.synthetic", "data.link_roots", "contract")


@dataclass(frozen=True)
class Version:
    inputs: dict[str, DataVersion]
    settings: dict[str, Any]
    results: dict[str, dict[str, Any]]
    commit: git.Commit | None
    committed: bool  # whether that commit holds this version, or is only the one before it

    @property
    def conditions(self) -> str:
        """Equal for versions whose figures can be compared: they differ in their VW data alone."""
        train = self.results["train"]
        scoring = ["as deployed"] if train.get("as_deployed") else []
        return digest(self.inputs["real"].hash, self.settings, train["model"], *scoring)

    @property
    def key(self) -> str:
        return digest(self.conditions, self.inputs["synthetic"].hash)


def _read(read: Callable[[Path], bytes | None], commit: git.Commit | None, committed: bool) -> Version | None:
    lock = Lock(read(Path(LOCK_FILE)) or b"")
    inputs = lock.inputs("gap_train")
    contents = {name: read(path) for name, path in VERSION_FILES.items()}
    # Stages that saw different data do not describe one version.
    if len(inputs) < 2 or inputs != lock.inputs("gap_measure") or None in contents.values():
        return None
    results = {name: parse_stored(content or b"", str(VERSION_FILES[name])) for name, content in contents.items()}
    settings = {
        key: value
        for key, value in flatten(lock.settings(CORE_STAGES)).items()
        if not key.startswith(_PATHS_AND_CHECKS)
    }
    return Version(inputs, settings, results, commit, committed)


def working_version(project: Path) -> Version | None:
    def read(path: Path) -> bytes | None:
        return (project / path).read_bytes() if (project / path).exists() else None

    head = git.head(project)
    committed = head is not None and git.read_at(project, head, LOCK_FILE) == read(Path(LOCK_FILE))
    return _read(read, git.Commit(head, 0, "") if head else None, committed)


def committed_versions(project: Path) -> list[Version]:
    """Oldest first, each at the commit that brought it."""
    git.require_repository(project)
    versions: list[Version] = []
    for commit in git.commits_touching(project, LOCK_FILE):
        version = _read(partial(git.read_at, project, commit.sha), commit, committed=True)
        if version and not (versions and versions[-1].key == version.key):
            versions.append(version)
    return versions
