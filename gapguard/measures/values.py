"""The value of one measure."""

from dataclasses import dataclass
from typing import Literal

Closer = Literal["lower", "higher", "zero"]
Interval = tuple[float, float]


@dataclass(frozen=True)
class Measure:
    """`mean` is None only with a `reason`. The fields from `std` to `pairs` belong to pairwise measures."""

    mean: float | None
    closer: Closer | None = None  # the direction in which images are more alike
    exact: bool = True  # of the mean
    interval: Interval | None = None  # 95%, for a mean that was sampled
    std: float | None = None
    std_exact: bool | None = None
    skew: float | None = None
    kurtosis: float | None = None  # excess; this and skew are None where all pairs are equal
    eq1: float | None = None
    pairs: int | None = None  # how many were evaluated one by one
    reason: str | None = None


def unavailable(reason: str) -> Measure:
    return Measure(None, reason=reason)
