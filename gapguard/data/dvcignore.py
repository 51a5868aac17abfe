"""The files that .dvcignore keeps out of every version, and so out of the dataset."""

from collections.abc import Callable
from pathlib import Path

from gapguard.files import absolute


def dvcignore_of(root: Path) -> Callable[[Path], bool]:
    """Whether DVC leaves out a file or folder under `root`. A root that is left out whole was named on purpose."""
    root = absolute(root)
    project = next((folder for folder in (root, *root.parents) if (folder / ".dvc").is_dir()), None)
    if project is None:
        return lambda _: False
    from dvc.fs import localfs
    from dvc.ignore import DvcIgnoreFilter

    rules = DvcIgnoreFilter(localfs, str(project))

    def is_ignored(path: Path) -> bool:
        return rules.is_ignored_dir(str(path)) if path.is_dir() else rules.is_ignored_file(str(path))

    above = (folder for folder in (root, *root.parents) if folder.is_relative_to(project))
    return (lambda _: False) if any(map(is_ignored, above)) else is_ignored
