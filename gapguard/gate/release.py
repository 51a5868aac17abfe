"""A release: the VW data before and after, and which images it adds, removes and relabels."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gapguard.data.dataset import Dataset, Sample, training_samples
from gapguard.results import digest


@dataclass(frozen=True)
class ReleaseSummary:
    digest: str  # of the change, so that a waiver covers exactly this one
    baseline_digest: str
    candidate_digest: str
    baseline_images: int
    candidate_images: int
    added: int
    replaced: int
    relabelled: int
    removed: int


class Release:
    """Images are told apart by content, so that renaming or moving them changes nothing."""

    def __init__(self, baseline: Sequence[Dataset], candidate: Sequence[Dataset]) -> None:
        self.baseline, self.candidate = tuple(baseline), tuple(candidate)
        self.before, self.after = training_samples(baseline), training_samples(candidate)
        self.unchanged, gone, new = _pair_off(self.before, self.after, lambda sample: sample.digest)
        self.relabelled, self.removed, self.added = _pair_off(gone, new, lambda sample: sample.md5)

    @property
    def changed(self) -> list[Sample]:
        """What the release brings: new images, and old ones with new labels."""
        return self.added + self.relabelled

    @property
    def is_empty(self) -> bool:
        return not (self.changed or self.removed)

    def summary(self) -> ReleaseSummary:
        replaced = len(_pair_off(self.removed, self.added, lambda sample: sample.name)[0])
        broken = sorted(file for dataset in self.candidate for file in dataset.unreadable)
        return ReleaseSummary(
            digest=digest(content_digest(self.changed), content_digest(self.removed), broken),
            baseline_digest=content_digest(self.before),
            candidate_digest=content_digest(self.after),
            baseline_images=len(self.before),
            candidate_images=len(self.after),
            added=len(self.added) - replaced,
            replaced=replaced,
            relabelled=len(self.relabelled),
            removed=len(self.removed) - replaced,
        )


def content_digest(samples: Sequence[Sample]) -> str:
    return digest(sorted(sample.digest for sample in samples))


def _pair_off(
    before: Sequence[Sample], after: Sequence[Sample], key: Callable[[Sample], str]
) -> tuple[list[Sample], list[Sample], list[Sample]]:
    """Those after that have a partner before; those before without; those after without."""
    waiting = defaultdict(list)
    for sample in before:
        waiting[key(sample)].append(sample)
    old_files = {sample.file for sample in before}
    paired, new = [], []
    for sample in sorted(after, key=lambda sample: sample.file not in old_files):  # a copy is the new one
        if waiting[key(sample)]:
            waiting[key(sample)].pop()
            paired.append(sample)
        else:
            new.append(sample)
    return paired, [sample for samples in waiting.values() for sample in samples], new
