"""A release: the synthetic data before and after, and which images and files it adds, removes and changes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from typing import TypeVar

from gapguard.data.dataset import Dataset, Sample, training_samples
from gapguard.data.findings import Finding
from gapguard.data.inventory import NOT_JUDGED, File
from gapguard.results import NOT_IN_JSON, digest

Item = TypeVar("Item")


@dataclass(frozen=True)
class ReleaseSummary:
    digest: str  # of the change and the faults that it brings, so that a waiver covers exactly this one
    baseline_digest: str
    candidate_digest: str
    baseline_images: int
    candidate_images: int
    added: int
    replaced: int
    relabelled: int
    removed: int
    changed_files: int = 0  # new, gone, or with other bytes
    not_judged: int = 0
    first_digest: str = field(default="", repr=False, metadata=NOT_IN_JSON)  # as the earliest waivers name it


class Release:
    """Images are told apart by content, so that renaming or moving them changes nothing."""

    def __init__(self, baseline: Sequence[Dataset], candidate: Sequence[Dataset]) -> None:
        self.baseline, self.candidate = tuple(baseline), tuple(candidate)
        self.before, self.after = training_samples(baseline), training_samples(candidate)
        old_files = {sample.file for sample in self.before}
        after = sorted(self.after, key=lambda sample: sample.file not in old_files)  # a copy is the new one
        self.unchanged, gone, new = _pair_off(self.before, after, attrgetter("digest"))
        self.relabelled, self.removed, self.added = _pair_off(gone, new, attrgetter("md5"))

    @property
    def changed(self) -> list[Sample]:
        """What the release brings: new images, and old ones with new labels."""
        return self.added + self.relabelled

    @property
    def is_empty(self) -> bool:
        """Whether training sees the same images and boxes. Files may differ all the same."""
        return not (self.changed or self.removed)

    @property
    def sources(self) -> dict[str, int]:
        """How many images each one brings or, if the release brings none, loses."""
        return dict(sorted(Counter(sample.source for sample in self.changed or self.removed).items()))

    def only(self, sources: Collection[str]) -> "Release":
        """With the images of every other source as the baseline has them."""
        part, earlier = copy(self), {sample.md5: sample for sample in self.before}
        part.added, part.relabelled, part.removed = (
            [sample for sample in samples if sample.source in sources]
            for samples in (self.added, self.relabelled, self.removed)
        )
        part.unchanged = self.unchanged + [sample for sample in self.removed if sample.source not in sources]
        part.unchanged += [earlier[sample.md5] for sample in self.relabelled if sample.source not in sources]
        part.after = (*part.unchanged, *part.changed)
        return part

    @cached_property
    def _files(self) -> tuple[list[File], list[File]]:
        before, after = ([file for each in side for file in each.inventory] for side in (self.baseline, self.candidate))
        _, before, after = _pair_off(before, after, id)  # a dataset on both sides need not be hashed
        _, gone, new = _pair_off(before, after, attrgetter("name", "md5"))
        return gone, new

    @property
    def new_files(self) -> list[File]:
        """Those with a new name or new bytes."""
        return self._files[1]

    @property
    def gone_files(self) -> list[File]:
        return _pair_off(*self._files, attrgetter("name"))[1]

    @cached_property
    def not_judged(self) -> list[File]:
        """New bytes that nothing looked at. Such files that the baseline had may be moved."""
        folders = {sample.path.parent for sample in self.added}
        unseen = [
            file
            for file in _pair_off(*self._files, attrgetter("role", "md5"))[2]
            if file.role in NOT_JUDGED and not (file.role == "leftover" and file.path.parent in folders)
        ]
        reshaped = {each.annotation for each in _pair_off(self.before, self.unchanged, _with_shapes)[2]}
        files = (file for dataset in self.candidate for file in dataset.inventory if file.shown in reshaped)
        return unseen + [replace(file, role="reshaped") for file in files]

    def summary(self, faults: Sequence[Finding] = ()) -> ReleaseSummary:
        """`faults` are the errors that it brings, and what was not judged."""
        replaced = len(_pair_off(self.removed, self.added, attrgetter("name"))[0])
        contents = sorted((finding.code, repr(content)) for finding in faults for _, content in finding.faults)
        broken = sorted(file for dataset in self.candidate for file in dataset.unreadable)
        return ReleaseSummary(
            digest=digest(content_digest(self.changed), content_digest(self.removed), "faults", contents),
            baseline_digest=content_digest(self.before),
            candidate_digest=content_digest(self.after),
            baseline_images=len(self.before),
            candidate_images=len(self.after),
            added=len(self.added) - replaced,
            replaced=replaced,
            relabelled=len(self.relabelled),
            removed=len(self.removed) - replaced,
            changed_files=len(self.new_files) + len(self.gone_files),
            not_judged=len(self.not_judged),
            first_digest=digest(_first_digest(self.changed), _first_digest(self.removed), broken),
        )


def content_digest(samples: Sequence[Sample]) -> str:
    return digest(sorted(sample.digest for sample in samples))


def _first_digest(samples: Sequence[Sample]) -> str:
    """In it, VOC's difficult boxes count as objects."""
    return content_digest(
        [
            replace(sample, boxes=tuple(box._replace(crowd=False) for box in sample.boxes))
            if (sample.annotation or "").lower().endswith(".xml")
            else sample
            for sample in samples
        ]
    )


def _with_shapes(sample: Sample) -> Hashable:
    return sample.digest, sample.shapes


def _pair_off(
    before: Sequence[Item], after: Sequence[Item], key: Callable[[Item], Hashable]
) -> tuple[list[Item], list[Item], list[Item]]:
    """Those after that have a partner before; those before without; those after without."""
    waiting = defaultdict(list)
    for item in before:
        waiting[key(item)].append(item)
    paired, new = [], []
    for item in after:
        if partners := waiting.get(key(item)):
            partners.pop()
            paired.append(item)
        else:
            new.append(item)
    return paired, [item for items in waiting.values() for item in items], new
