"""What a project's real data can be used for. Everything that trains or scores asks here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from gapguard.data.dataset import Dataset, Sample, in_content_order
from gapguard.data.findings import errors
from gapguard.data.inventory import NOT_JUDGED
from gapguard.params import TrainParams
from gapguard.training.mixture import Mixture

Kind = Literal["mixed", "synthetic only", "unlabelled"]

UNMEASURED = "F1 was not measured, since there are no labelled real images."
_MOST_PHOTOGRAPHS = 300


@dataclass(frozen=True)
class Team:
    kind: Kind
    real: Dataset  # without its test split, so that nothing can decide on it
    train: tuple[Sample, ...]  # the real images that the recipe trains on
    val: tuple[Sample, ...]  # and those that score it
    spent: frozenset[str] = frozenset()  # the hashes of the real images that synthetic images were made from

    @classmethod
    def of(cls, real: Dataset, train: TrainParams, synthetic: Sequence[Sample] = ()) -> "Team":
        mixture, rest = Mixture.of(train), real.with_samples(each for each in real.samples if each.split != "test")
        if not _may_have_labels(real):
            return cls("unlabelled", rest, (), ())
        spent = frozenset(md5 for sample in synthetic for md5 in sample.made_from)
        mixed = cls("mixed", rest, real.labelled("train"), real.labelled("val"), spent)
        return mixed if mixed.train and (mixture.real_share != 0 or mixture.real_finish) else mixed.without_real()

    def without_real(self) -> "Team":
        """What is not trained on can score, unless it is part of a synthetic image."""
        unseen = tuple(each for each in self.train if each.md5 not in self.spent)
        return Team("synthetic only", self.real, (), unseen + self.val)

    def scored_by_agreement(self, synthetic: Sequence[Sample]) -> "Team":
        """Without labels, the photographs score one detector against another."""
        photographs = tuple(in_content_order(self.real.samples)[:_MOST_PHOTOGRAPHS])
        return Team("unlabelled", with_classes(self.real, synthetic), (), photographs)


def _may_have_labels(real: Dataset) -> bool:
    """Files that give no box, or were not read, are a fault and not a choice to go without."""
    is_unread = real.unreadable or errors(real.findings) or any(file.role in NOT_JUDGED for file in real.inventory)
    return bool(is_unread) or any(sample.annotation for sample in real.samples)


def with_classes(real: Dataset, synthetic: Sequence[Sample]) -> Dataset:
    """Real data names the classes, unless it has none."""
    used = sorted({box.label for sample in synthetic for box in sample.objects})
    return real if real.classes else replace(real, classes=tuple(used))
