"""What a release brings that is wrong or unseen, apart from what the baseline had already."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from gapguard.cache import Cache
from gapguard.data.contract import check_contract
from gapguard.data.dataset import Dataset, Sample
from gapguard.data.findings import NOT_JUDGED, Finding, errors
from gapguard.data.inventory import CODES, unread_findings
from gapguard.data.release import Release, content_digest
from gapguard.params import ContractParams


def faults_among(findings: Iterable[Finding]) -> list[Finding]:
    """Those that keep a release from passing."""
    return [finding for finding in findings if finding.severity == "error" or finding.code == NOT_JUDGED]


def contract_findings(real: Dataset, release: Release, params: ContractParams, cache: Cache) -> list[Finding]:
    """The candidate's findings. Errors that the baseline had too, in the same file and content, only warn."""
    changed, unseen = set(release.changed), {file.shown for file in release.not_judged}
    parts = [real]
    for dataset in release.candidate:
        others = (finding for finding in dataset.findings if finding.code not in CODES.values())
        left_out = unread_findings(file for file in dataset.inventory if file.shown not in unseen)
        dataset = replace(dataset, findings=(*others, *left_out))
        brought = [sample for sample in dataset.samples if sample in changed]
        if 0 < len(brought) < len(dataset):  # apart, so that old images do not dilute its share of empty labels
            parts.append(dataset.with_samples(sample for sample in dataset.samples if sample not in changed))
            dataset = Dataset(
                f"the release in {dataset.name}", dataset.root, dataset.format, tuple(brought), dataset.classes
            )
        parts.append(dataset)
    findings = _against(parts, [real, *release.baseline], changed, params, cache)
    touched = {file.shown for file in release.new_files} | {file for s in changed for file in (s.file, s.annotation)}
    touched |= {part.name for part in parts if not changed.isdisjoint(part.samples)}
    return [
        replace(each, inherited=True) if each.severity == "warning" and touched.isdisjoint(each.files) else each
        for each in findings
    ]


def findings_of_new_real(
    real: Dataset, proposed: Dataset, release: Release, params: ContractParams, cache: Cache
) -> list[Finding]:
    """The errors that new real data brings. What was held out stays so, wherever it has been moved."""
    still_held = {sample.md5 for sample in proposed.samples if sample.split in ("val", "test")}
    released = [sample for sample in real.split("val") + real.split("test") if sample.md5 not in still_held]
    known = {sample.digest for sample in real.samples}
    changed = {sample for sample in proposed.samples if sample.digest not in known}
    parts = [proposed.with_samples([*proposed.samples, *released]), *release.candidate]
    return errors(_against(parts, [real, *release.candidate], changed, params, cache))


def _against(
    after: Sequence[Dataset], before: Sequence[Dataset], changed: set[Sample], params: ContractParams, cache: Cache
) -> list[Finding]:
    """Each side begins with its real data."""
    findings = check_contract(after, after[0], params, cache, apart={sample.file for sample in changed})
    if not errors(findings):
        return findings
    had, has = _Faults(before, set()), _Faults(after, changed)
    old = Counter(
        fault for finding in errors(check_contract(before, before[0], params, cache)) for fault in had.of(finding)
    )
    judged = []
    for finding in findings:
        if finding.severity == "error":
            faults = Counter(has.of(finding))
            new = tuple((file, content) for _, file, content in (faults - old).elements())
            old -= faults
            if new:
                finding = replace(finding, files=tuple(dict.fromkeys(file for file, _ in new)), faults=new)
            else:
                finding = finding.as_inherited()
        judged.append(finding)
    return judged


class _Faults:
    def __init__(self, datasets: Sequence[Dataset], changed: set[Sample]) -> None:
        self._files = {file.shown: file for dataset in datasets for file in dataset.inventory}
        self._brought = {each.name: [sample for sample in each.samples if sample in changed] for each in datasets}
        self._read = {finding for dataset in datasets for finding in dataset.findings}

    def of(self, finding: Finding) -> list[tuple[str, str, Hashable]]:
        """Each fault's kind, file and content. Where a finding names no part of a file, that is the whole file."""
        # One file can fail a reader in several ways. The contract's messages count and list other files too.
        kind = finding.message if finding in self._read and not finding.faults else finding.code
        parts = {file for file, _ in finding.faults}
        wholes = ((file, self._content(file)) for file in finding.files if file not in parts)
        return [(kind, file, content) for file, content in (*finding.faults, *wholes)]

    def _content(self, name: str) -> Hashable:
        if name in self._brought:
            return content_digest(self._brought[name])
        return self._files[name].md5 if name in self._files else name
