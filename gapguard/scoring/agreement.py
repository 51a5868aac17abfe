"""A score for images without labels: one detector's objects stand in for the labels of another's."""

from collections.abc import Sequence
from dataclasses import replace

from gapguard.data.dataset import Box, Sample
from gapguard.data.detections import Detections
from gapguard.scoring.matching import Matches, match

_FOUND = (
    0.35  # the confidence from which a detection is a label; at 0.5, a head from synthetic data alone may have none
)


def agreement(
    by_seed: Sequence[Sequence[Detections]], samples: Sequence[Sample], classes: Sequence[str]
) -> list[Matches]:
    """Each seed's detections against the next seed's."""

    def labelled_by(sample: Sample, detections: Detections) -> Sample:
        found = detections.objects(_FOUND)
        pairs = zip(found.label, found.xyxyn, strict=True)
        return replace(sample, boxes=tuple(Box(classes[label], tuple(xyxyn)) for label, xyxyn in pairs))

    pairs = zip(by_seed, [*by_seed[1:], by_seed[0]], strict=True)
    return [match(ours, list(map(labelled_by, samples, theirs)), classes) for ours, theirs in pairs]
