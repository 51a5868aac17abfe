"""`check --base`: the working tree's synthetic data against the merge base's, under the base's own rules."""

import atexit
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from gapguard.cache import Cache
from gapguard.data.dataset import Dataset, Sample
from gapguard.data.findings import Finding, errors
from gapguard.data.load import PULL, load_tree
from gapguard.data.release import Release
from gapguard.data.release_findings import findings_of_new_real
from gapguard.data.tree import Tree
from gapguard.data.waivers import WAIVERS_FILE, Waiver
from gapguard.errors import GapguardError, UsageError
from gapguard.files import inside
from gapguard.params import Params
from gapguard.report import base_text
from gapguard.report.check_text import advice_on_settings, check_result, unchanged_result
from gapguard.report.next_steps import Options
from gapguard.report.results import CheckResult
from gapguard.results import digest
from gapguard.tracking import git
from gapguard.tracking.dvc_store import LocalFiles, Revision, StoredFiles, dvc_root, is_tracked, staleness
from gapguard.tracking.lock import folder_hash
from gapguard.training.mixture import Mixture
from gapguard.workflows.base_params import differences, rules_of_the_base, with_new_classes
from gapguard.workspace import Workspace


class _Versions:
    """One dataset at the base, at HEAD and in the working tree. At the base it may have had another path."""

    def __init__(self, base: Revision, head: Revision, was: str, path: str, params: Params) -> None:
        self.path, self._base, self._head = Path(path), base, head
        self.at_base = base.listing(Path(was))
        self.at_head: StoredFiles | None = None
        with suppress(GapguardError):  # never recorded or never pulled, or DVC cannot read that commit
            self.at_head = self.at_base if head is base and was == path else head.listing(self.path)
        self.tree = Tree(self.path.as_posix(), {})
        if self.path.is_dir():
            self.tree = Tree.from_folder(self.path, params.data.link_roots, self.at_head or ())
        self.local = LocalFiles(self.tree.every_file, Cache(params.cache.max_gb))

    @cached_property
    def is_changed(self) -> bool:
        return bool(self.tree.findings or self.local.differing(self.at_base))  # a refused link is a change too

    @cached_property
    def is_changed_at_head(self) -> bool:
        if self.at_head is None:
            return self._head.may_differ_from(self._base, self.path)
        # The same bytes have other hashes after `dvc cache migrate`, or a move from Git to DVC.
        return _contents(self.at_head) != _contents(self.at_base) and (
            self.is_changed or bool(self.local.differing(self.at_head))
        )

    @cached_property
    def committed_but_absent(self) -> list[str]:
        """What the branch brings, and the working tree does not hold."""
        known = set(_contents(self.at_base).values())
        new = {name: each for name, each in (self.at_head or {}).items() if (each.algorithm, each.hash) not in known}
        return [self.tree.shown(name) for name in sorted(new.keys() - self.local.by_content(new).keys())]

    @property
    def files_hash(self) -> str:
        """As `Revision.files_hash` will be, once the working tree's files are committed."""
        algorithm = next((each.algorithm for each in (self.at_head or {}).values()), "md5")
        return digest(self.local.hashes(algorithm))

    def accepted(self, workspace: Workspace) -> Dataset:
        scratch = Path(tempfile.mkdtemp(prefix="gapguard-base-"))
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)  # the report may still draw these files
        return self._load(Tree(self.tree.name, self._base.fetch(self.at_base, self.local, scratch)), workspace)

    def proposed(self, workspace: Workspace, like: Sequence[Sample] = ()) -> Dataset:
        return self._load(self.tree, workspace, like)

    def _load(self, tree: Tree, workspace: Workspace, like: Sequence[Sample] = ()) -> Dataset:
        md5s = {self.local.files[name].absolute(): md5 for name, md5 in self.local.hashes("md5").items()}
        return load_tree(tree, self.path, workspace.params.data, workspace.cache, md5s, workspace.is_on_ray, like)


def _contents(listing: StoredFiles) -> dict[str, tuple[str, str | None]]:
    return {name: (each.algorithm, each.hash) for name, each in listing.items()}


def check_against_base(
    revision: str,
    ours: Params,
    params_file: Path | None,
    overrides: Sequence[str],
    with_trial: bool,
    settings: Sequence[str] = (),
) -> CheckResult:
    """Runs in the current folder, which the paths in the parameters are relative to.

    `settings` are the options for the commands that the result suggests.
    """
    commit = git.merge_base(Path.cwd(), revision)
    root = dvc_root(Path.cwd())
    params, lacks_params = rules_of_the_base(commit, ours, params_file, overrides)
    if inside(Path(params.data.synthetic), root) is None:
        raise UsageError(
            f"data.synthetic, {params.data.synthetic}, is outside the repository, so Git has no earlier version "
            "of it. Bring it in with `gapguard init`, or compare folders with --baseline and --release."
        )
    base = Revision(root, commit)
    head = base if (tip := git.head(root) or commit) == commit else Revision(root, tip)
    synthetic, moved = _synthetic_data(base, head, params, ours)
    stale_pointers = _require_current(root, synthetic)
    real = _real_data(base, head, params, ours)
    only_ours = str(real.path) if real and not real.at_base else None
    notes = partial(base_text.what_the_base_lacks, revision, lacks_params, only_ours)
    new_real = real and real.at_base and (real.is_changed_at_head or (real.path.is_dir() and real.is_changed))

    if not synthetic.is_changed:
        if stale_pointers or synthetic.is_changed_at_head:
            raise _not_this_branchs(synthetic.path)
        if not (moved or new_real):
            result = unchanged_result(synthetic.path, revision, notes())
            return replace(result, base=commit, ignored_changes=base_text.changed_settings(differences(params, ours)))

    workspace, trusted, accepted = _load_base(real, synthetic, params, ours)
    params = workspace.params
    release = Release([accepted], [synthetic.proposed(workspace, accepted.samples)])
    if release.is_empty and synthetic.committed_but_absent:
        raise _not_this_branchs(synthetic.path)

    ignored = base_text.changed_settings(differences(params, ours), params.data.real if new_real else None)
    findings = moved + [base_text.stale_pointer(synthetic.path, name) for name in stale_pointers]
    if stale_pointers and synthetic.committed_but_absent:
        findings.append(base_text.absent_files(synthetic.committed_but_absent))
    if real and new_real:
        findings.append(_real_not_judged(real))
        if real.is_changed and real.tree.every_file:
            proposed = workspace.load(real.proposed(workspace), real=True)
            findings += findings_of_new_real(trusted, proposed, release, params.contract, workspace.cache)

    files_hash, pointer = synthetic.files_hash, _pointer(root, synthetic.path)
    del synthetic, real, base, head  # their listings of a large set take hundreds of MB
    from gapguard.gate.check import judge_release

    # Its amount only warns, so a pull request may bring the recipe that cures it.
    judgement = judge_release(trusted, release, workspace, Mixture.of(ours.train) if with_trial else None, findings)
    # A CI job's HEAD is not its reader's.
    words = [*settings, "--base", commit[:12] if "HEAD" in revision else revision]
    remarks = advice_on_settings(judgement, revision) + notes(synthetic=not accepted.samples)
    result = check_result(judgement, Options(words, words), remarks)
    return replace(result, base=commit, ignored_changes=ignored, files_hash=files_hash, pointer=pointer)


def _pointer(root: Path, folder: Path) -> str | None:
    file = inside(Path(f"{folder}.dvc"), git.top_level(root))
    return file.as_posix() if file and Path(f"{folder}.dvc").exists() else None


def accepted_at(
    revision: str, ours: Params, params_file: Path | None, overrides: Sequence[str]
) -> tuple[Workspace, Dataset, Dataset]:
    """The rules, the real data and the synthetic data that `check_against_base` judges by."""
    commit = git.merge_base(Path.cwd(), revision)
    params, _ = rules_of_the_base(commit, ours, params_file, overrides)
    base = Revision(dvc_root(Path.cwd()), commit)
    real = _real_data(base, base, params, ours)
    return _load_base(real, _Versions(base, base, params.data.synthetic, ours.data.synthetic, params), params, ours)


def _real_data(base: Revision, head: Revision, params: Params, ours: Params) -> _Versions | None:
    """A pull request that no longer names real data is still judged by the base's."""
    was = params.data.real or ours.data.real
    return _Versions(base, head, was, ours.data.real or was, params) if was else None


def _load_base(
    real: _Versions | None, synthetic: _Versions, params: Params, ours: Params
) -> tuple[Workspace, Dataset, Dataset]:
    workspace = Workspace(params)
    accepted = synthetic.accepted(workspace)
    source = (real.accepted(workspace) if real.at_base else real.path) if real else None
    trusted = workspace.load(source, real=True)
    workspace.params = with_new_classes(params, ours, trusted, accepted)
    return workspace, trusted, accepted


def _synthetic_data(base: Revision, head: Revision, params: Params, ours: Params) -> tuple[_Versions, list[Finding]]:
    """If data.synthetic has moved, whichever of its two folders has changed: a trainer may read either."""
    was, now = params.data.synthetic, ours.data.synthetic
    new = _Versions(base, head, was, now, params)
    if Path(was) == Path(now):
        return new, []
    old = _Versions(base, head, was, was, params)
    old_changed = bool((old.at_head and old.is_changed_at_head) or (old.tree.every_file and old.is_changed))
    if old_changed and (new.is_changed or new.is_changed_at_head):
        raise UsageError(
            f"data.synthetic has moved from {was} to {now}, and both differ from the base. "
            f"Change one of them in a pull request, or move {was} out of the repository."
        )
    judged = old if old_changed else new
    return judged, [base_text.moved_data(was, now, judged.path)]


def _require_current(root: Path, data: _Versions) -> list[str]:
    """Returns the .dvc files that the folder has drifted from, which is normal before `dvc add`."""
    stages, pointers = staleness(root, data.path)
    # Data that DVC and Git no longer know of was deleted on purpose, and that is a release too.
    if not data.tree.every_file and not data.path.is_dir() and (not data.at_base or is_tracked(data.path)):
        rebuild = f"\nIf it was never pushed: dvc repro {' '.join(stages)}" if stages else ""
        raise UsageError(f"{data.path} is not a folder. Check data.synthetic, or run:\n  {PULL}{rebuild}")
    if stages:
        raise UsageError(f"{data.path} is a stale stage output. Run:\n  dvc repro {' '.join(stages)}")
    return pointers


def _not_this_branchs(folder: Path) -> UsageError:
    return UsageError(
        f"{folder} still holds the base's data, not this branch's. To drop the release, run `dvc add` and commit. "
        f"To judge it, restore any .dvc file that differs from HEAD, and run `dvc checkout`, or:\n  {PULL}"
    )


def _real_not_judged(real: _Versions) -> Finding:
    names = real.local.differing(real.at_base) if real.tree.every_file else []
    files = tuple(dict.fromkeys([*map(real.tree.shown, names), *real.committed_but_absent]))
    content = folder_hash(real.local.hashes("md5")) if names else digest(_contents(real.at_head or {}))
    return base_text.changed_real_data(real.path, files, content, was_read=bool(names))


def saw_the_errors(waiver: Waiver, findings: Sequence[Finding]) -> bool | None:
    """Whether the files at fault are as they were in the commit that brought the waiver. None if none did."""
    commit = git.ask(Path.cwd(), "log", "-1", "--format=%H", f"-S{waiver.digest}", "--", str(WAIVERS_FILE))
    if not commit:
        return None
    then = Revision(dvc_root(Path.cwd()), commit)
    files = {Path(name) for finding in errors(findings) for name in finding.files}
    try:
        for folder in {file.parent for file in files if file.is_file()}:
            ours = LocalFiles({file.name: file for file in files if file.parent == folder and file.is_file()})
            if ours.files.keys() & set(ours.differing(then.listing(folder))):
                return False
    except GapguardError:
        return False
    return True
