"""Which frames of a large source the audit sees: runs from all through it, and those that cheap numbers find odd."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import bdtrc

from gapguard.audit import thresholds
from gapguard.audit.corrections import LAGS
from gapguard.data.dataset import Sample, in_content_order, natural_order
from gapguard.data.sampling import box_sizes, drawn

RUN = 8  # frames in a row, so that labels which lag behind their frames still show

_EVEN_SHARE, _ODD_SHARE = 0.7, 0.16  # of a sample: from all through the source, and of each kind of odd frames
_ODDEST = 0.01  # of a source
_FAR, _FEWEST_FAR = 5.0, 0.005  # deviations, and the share of the frames that must lie so far out
_STRETCHES = (0.005, 0.01, 0.02, 0.04)  # of a source; a longer one is met by the runs
_MOST_COUNTED = 8  # boxes of a frame, whose mean is the steadier for their number
_BOX_FIT = np.s_[:4]  # the columns about boxes; the rest are about the frame


@dataclass(frozen=True)
class Stratum:
    """Frames that were seen, by their files, and the share of the source that they were drawn from."""

    files: frozenset[str]
    share: float


@dataclass(frozen=True)
class Coverage:
    """What the frames of a case stand for, if they are a sample."""

    of: dict[str, int] = field(default_factory=dict)  # the size of each source that was sampled
    steered: frozenset[str] = frozenset()  # the files that were seen only for being odd
    odd: tuple[Stratum, ...] = ()
    places: dict[str, int] = field(default_factory=dict)  # by name: how far into its run each frame lies

    def can_hand_on(self, donor: str | None, name: str) -> bool:
        """Whether labels may move between two frames: the next in a sample may lie far away."""
        return not donor or abs(self.places.get(donor, 0) - self.places.get(name, 0)) <= max(LAGS)

    def __add__(self, other: "Coverage") -> "Coverage":
        return Coverage(
            self.of | other.of, self.steered | other.steered, self.odd + other.odd, self.places | other.places
        )


def steered_sample(source: Sequence[Sample], accepted: Sequence[Sample], size: int) -> tuple[list[Sample], Coverage]:
    """A larger size adds to a smaller. Frames are odd only if the `accepted` data has clearly fewer like them."""
    run = sorted(source, key=natural_order)
    rows = {sample: row for row, sample in enumerate(run)}
    starts = (rows[each] // RUN * RUN for each in drawn(source, max(round(_EVEN_SHARE * size / RUN), 1)))
    even = dict.fromkeys(sample for start in starts for sample in run[start : start + RUN])
    count, odd, steered = round(_ODD_SHARE * size), [], dict[Sample, None]()
    for group in _odd_frames(_deviations(run), _deviations(accepted), count):
        seen = in_content_order(run[row] for row in group)[:count]
        odd.append(Stratum(frozenset(each.file for each in seen), len(group) / len(run)))
        steered |= dict.fromkeys(each for each in seen if each not in even)
    places = {each.name: rows[each] for each in (*even, *steered)}
    files = frozenset(each.file for each in steered)
    return [*even, *steered], Coverage({run[0].source: len(run)}, files, tuple(odd), places)


def smallest_sure_share(even: int, seen: int) -> float:
    """Of a source: a fault of so many frames is, 19 times in 20, in enough of the `even` ones to count."""
    enough = max(np.ceil(thresholds.LEAST_SHARE * seen), thresholds.FEWEST_IMAGES)
    shares = np.arange(1, 101) / 100
    return float(min(shares[bdtrc(enough - 1, even, shares) >= 0.95], default=1))


def _deviations(samples: Sequence[Sample]) -> np.ndarray:
    """Frames × numbers, each from the frames' median and in their usual distance from it. 0 where it is unknown."""
    if not samples:
        return np.empty((0, 4))
    counts = np.array([len(sample.objects) for sample in samples])
    frames = np.array([(each.facts.brightness, each.facts.contrast, each.facts.sharpness) for each in samples])
    of_boxes = np.column_stack([[sample.facts.box_fit for sample in samples], box_sizes(samples)])
    numbers = np.ma.masked_invalid(np.column_stack([of_boxes, np.log(frames + 0.01), np.sqrt(counts)]))
    numbers -= np.ma.median(numbers, axis=0)
    numbers[:, : of_boxes.shape[1]] *= np.sqrt(counts.clip(1, _MOST_COUNTED))[:, None]
    usual = np.ma.maximum(1.48 * np.ma.median(np.abs(numbers), axis=0), np.abs(numbers).mean(axis=0))
    return (numbers / (usual + 1e-9)).filled(0)


def _odd_frames(ours: np.ndarray, accepted: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """The rows of each kind of odd frames that the source has."""
    most = max(round(_ODDEST * len(ours)), count)
    for oddness, least in ((_misfit, 0.0), (_strangeness, _FAR)):
        own = oddness(ours)
        rows = np.argsort(-own, kind="stable")[:most]
        rows = rows[own[rows] > least]
        if len(rows) >= max(_FEWEST_FAR * len(ours), thresholds.FEWEST_IMAGES):
            usual = np.mean(oddness(accepted) >= own[rows[-1]]) if len(accepted) >= 1 / _FEWEST_FAR else 0
            if usual < thresholds.AS_MUCH * len(rows) / len(ours):
                yield rows
    if (stretch := _oddest_stretch(ours)) is not None:
        yield stretch


def _misfit(deviations: np.ndarray) -> np.ndarray:
    """Of boxes to their frames. More edges inside them than usual is no sign of a fault."""
    fit = deviations[:, _BOX_FIT]
    return fit[:, 0].clip(max=0) ** 2 + (fit[:, 1:] ** 2).sum(axis=1)


def _strangeness(deviations: np.ndarray) -> np.ndarray:
    return np.abs(deviations[:, _BOX_FIT.stop :]).max(axis=1)


def _oddest_stretch(deviations: np.ndarray) -> np.ndarray | None:
    """By its mean, against those of other stretches as long: the frames of a video are alike anyway."""
    sums, best = np.vstack([0 * deviations[:1], deviations.clip(-_FAR, _FAR).cumsum(axis=0)]), (_FAR, 0, 0)
    for length in {max(round(share * len(deviations)), RUN) for share in _STRETCHES if len(deviations) > RUN}:
        means = (sums[length:] - sums[:-length]) / length
        distances = np.abs(means - np.median(means, axis=0))
        scores = (distances / np.maximum(1.48 * np.median(distances, axis=0), length**-0.5)).max(axis=1)
        best = max(best, (float(scores.max()), int(scores.argmax()), length))
    _, start, length = best
    return np.arange(start, start + length) if length else None
