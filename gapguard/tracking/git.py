"""The few things that gapguard asks Git."""

import subprocess
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from gapguard.errors import GapguardError, UsageError
from gapguard.files import absolute


@dataclass(frozen=True)
class Commit:
    sha: str
    time: int  # seconds since 1970
    subject: str


def git(folder: Path, *arguments: str) -> bytes | None:
    """The output, or None if the command failed."""
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)
    except FileNotFoundError:
        raise GapguardError("Git is not installed. Install it, and run this again.") from None
    return done.stdout if done.returncode == 0 else None


def ask(folder: Path, *arguments: str) -> str | None:
    output = git(folder, *arguments)
    return None if output is None else output.decode(errors="replace").strip()


def require_repository(folder: Path) -> None:
    if head(folder) is None:
        raise UsageError(f"{folder} is not in a Git repository that has a commit. Run this in your project.")


def head(folder: Path) -> str | None:
    return ask(folder, "rev-parse", "--verify", "--quiet", "HEAD")


def top_level(folder: Path) -> Path:
    return absolute(folder / (ask(folder, "rev-parse", "--show-cdup") or ""))


def commit_named(folder: Path, revision: str) -> str | None:
    """A fresh clone knows `main` only as `origin/main`, so that is tried too."""
    names = (revision, f"origin/{revision}")
    found = (ask(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{n}^{{commit}}") for n in names)
    return next(filter(None, found), None)


def is_shallow(folder: Path) -> bool:
    return ask(folder, "rev-parse", "--is-shallow-repository") == "true"


def merge_base(folder: Path, revision: str) -> str:
    require_repository(folder)
    commit = commit_named(folder, revision)
    base = ask(folder, "merge-base", "HEAD", commit) if commit else None
    if base:
        return base
    fetch = f"git fetch {'--unshallow ' if is_shallow(folder) else ''}origin '+refs/heads/*:refs/remotes/origin/*'"
    if is_shallow(folder):
        raise UsageError(f"This clone is too shallow to find where it left {revision}. Run:\n  {fetch}")
    if commit is None:
        raise UsageError(f"Git has no revision '{revision}'. Check its name, or run:\n  {fetch}")
    raise UsageError(f"{revision} and HEAD share no history. Name the branch that this one will be merged into.")


def read_at(folder: Path, commit: str, path: Path | str) -> bytes | None:
    return git(folder, "cat-file", "blob", f"{commit}:./{Path(path).as_posix()}")


def commits_touching(folder: Path, *paths: str) -> list[Commit]:
    """Oldest first, along the first parents: what was on this branch, and not the work in between."""
    options = "--first-parent", "--reverse", "--no-show-signature", "--format=%H %ct %s"
    log = ask(folder, "--literal-pathspecs", "log", *options, "--", *paths)
    rows = ([*line.split(" ", 2), ""] for line in (log or "").split("\n") if line)
    return [Commit(row[0], int(row[1]), row[2]) for row in rows]


def origin(folder: Path) -> str | None:
    url = ask(folder, "config", "--get", "remote.origin.url")
    return without_credentials(url) if url else None


def without_credentials(url: str) -> str:
    scheme, separator, rest = url.partition("://")
    if not separator:
        return url  # a path, or `git@host:path`, which holds no secret
    user = "git@" if scheme == "ssh" and rest.startswith("git@") else ""
    # Cut at the last @, since a password may hold any character.
    address = urlsplit(f"//{rest.rpartition('@')[2]}")
    return f"{scheme}://{user}{address.netloc}{address.path}"
