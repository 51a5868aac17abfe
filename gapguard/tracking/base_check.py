"""`check --base`: the working tree's VW data against the merge base's, under the base's own rules."""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gapguard.cache import Cache
from gapguard.data.dataset import Dataset
from gapguard.data.findings import Finding
from gapguard.data.load import load_folder, load_tree
from gapguard.data.split import ensure_split
from gapguard.data.tree import Tree
from gapguard.errors import UsageError
from gapguard.gate.result import CheckResult
from gapguard.params import PARAMS_FILE, Params, flatten, has_section, load_params, parse_params
from gapguard.progress import in_threads
from gapguard.tracking import git
from gapguard.tracking.dvc_store import Revision, dvc_root, staleness

_FROM_THE_BASE = ("data", "contract", "model", "train", "gate")


def check_against_base(
    revision: str, params_file: Path | None, overrides: Sequence[str], with_trial: bool
) -> CheckResult:
    """Runs in the current folder, which the paths in the parameters are relative to."""
    project = Path.cwd()
    commit = git.merge_base(project, revision)
    root = dvc_root(project)
    ours = load_params(params_file, overrides)
    theirs = _params_at(commit, params_file or PARAMS_FILE, overrides)
    notes = [] if theirs else [f"{revision} has no gapguard parameters yet, so the working tree's are used."]
    params = ours.model_copy(update={name: getattr(theirs or ours, name) for name in _FROM_THE_BASE})
    ignored = _changed_settings(params, ours)

    folder = Path(ours.data.synthetic)
    stale_pointers = _require_current(root, folder)
    base = Revision(root, commit)
    synthetic_path, real_path = (
        _in_repository(root, params.data.synthetic),
        _in_repository(root, params.data.real),
    )
    if synthetic_path is None:
        raise UsageError(
            f"data.synthetic, {params.data.synthetic}, is outside the repository, so Git has no earlier version "
            "of it. Bring it in with `gapguard init`, or compare folders with --baseline and --release."
        )
    synthetic_files, real_files = _hash_files(folder, params), _hash_files(Path(ours.data.real), params)
    real_at_base = _hashes(base, real_path) if real_path else {}
    if not real_at_base:
        notes.append(f"{revision} holds no version of {params.data.real}, so the working tree's RW data is used.")
    elif real_files and _differs(real_at_base, real_files):
        ignored.append(f"{params.data.real} has changed; the base's version was used.")

    if synthetic_files and _hashes(base, synthetic_path) == {name: md5 for name, (md5, _) in synthetic_files.items()}:
        if stale_pointers:
            raise UsageError(
                f"{folder} still holds the base's data, not this branch's. Run `dvc checkout`, or `dvc pull`."
            )
        return CheckResult(
            "pass", [f"{folder} is unchanged since {revision}.", *notes], base=commit, ignored_changes=ignored
        )

    at_hand = dict((*real_files.values(), *synthetic_files.values()))
    cache = Cache(params.cache.max_gb)

    def at_base(path: str, shown: str) -> Dataset:
        scratch = Path(tempfile.mkdtemp(prefix="gapguard-base-"))
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)  # the report may still draw these files
        tree = Tree(Path(shown).as_posix(), base.fetch(path, at_hand, scratch))
        return load_tree(tree, Path(shown), params.data, cache)

    if real_path and real_at_base:
        real = at_base(real_path, params.data.real)
    else:
        real = load_folder(Path(params.data.real), params.data, cache)
    accepted = at_base(synthetic_path, ours.data.synthetic)
    if not accepted.samples:
        notes.append(f"This is the first release: {revision} has no VW data, so the baseline is RW train alone.")

    from gapguard.gate.check import check_release
    from gapguard.gate.release import Release

    release = Release([accepted], [load_folder(folder, params.data, cache)])
    result = check_release(
        ensure_split(real, params.data, params.contract.duplicate_tolerance), release, params, with_trial
    )
    unrecorded = [
        Finding(
            "unrecorded_data",
            "warning",
            f"{folder} differs from {name}. Run `dvc add` before you commit.",
            (name,),
        )
        for name in stale_pointers
    ]
    return replace(
        result,
        reasons=result.reasons + notes,
        findings=result.findings + unrecorded,
        base=commit,
        ignored_changes=ignored,
    )


def _params_at(commit: str, file: Path, overrides: Sequence[str]) -> Params | None:
    content = git.read_at(Path.cwd(), commit, os.path.relpath(file))
    name = f"{file} at {commit[:8]}"
    return parse_params(content, name, overrides) if content and has_section(content, name) else None


def _changed_settings(base: Params, ours: Params) -> list[str]:
    before, after = (flatten(params.model_dump(mode="json", by_alias=True)) for params in (base, ours))
    return [
        f"{key} has changed from {before.get(key)} to {after.get(key)}; the base's value was used."
        for key in sorted(before.keys() | after.keys())
        if (key in before, before.get(key)) != (key in after, after.get(key)) and key != "data.synthetic"
    ]


def _require_current(root: Path, folder: Path) -> list[str]:
    """Returns the .dvc files that the folder has drifted from, which is normal before `dvc add`."""
    stages, pointers = staleness(root, Path(os.path.abspath(folder)))  # noqa: PTH100 - links must stay links
    if stages:
        raise UsageError(f"{folder} is a stale stage output. Run:\n  dvc repro {' '.join(stages)}")
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Check data.synthetic, or run:\n  dvc pull")
    return pointers


def _in_repository(root: Path, path: str) -> str | None:
    relative = Path(os.path.relpath(path, root))
    return None if ".." in relative.parts else relative.as_posix()


def _hash_files(folder: Path, params: Params) -> dict[str, tuple[str, Path]]:
    def md5(path: Path) -> tuple[str, Path]:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "md5").hexdigest(), path.absolute()

    tree = Tree.from_folder(folder, params.data.link_roots) if folder.is_dir() else Tree("", {})
    files = {name: path for name, path in tree.files.items() if not name.endswith(".dvc")}
    # A refused link is a change too, though it has no content to hash.
    refused = {finding.files[0]: ("refused", folder) for finding in tree.findings}
    return dict(zip(files, in_threads(md5, files.values()), strict=True)) | refused


def _hashes(base: Revision, path: str) -> dict[str, str | None]:
    return {name: md5 for name, (_, md5) in base.listing(path).items()}


def _differs(at_base: dict[str, str | None], ours: dict[str, tuple[str, Path]]) -> bool:
    return at_base.keys() != ours.keys() or any(md5 and md5 != ours[name][0] for name, md5 in at_base.items())
