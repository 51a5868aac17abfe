"""What a check finds, as values. It imports no model, so that an unchanged dataset passes at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gapguard.audit.result import Mend
from gapguard.data.dataset import Sample
from gapguard.data.release import Release, ReleaseSummary
from gapguard.gap.result import Differences
from gapguard.gate.rules import Rule
from gapguard.gate.stages import Stages

if TYPE_CHECKING:
    import numpy as np

    from gapguard.features.backbone import ModelIdentity


@dataclass(frozen=True)
class Exhibits:
    """What the report draws: the images by file, the latent vectors by role, and the mends by file."""

    samples: dict[str, Sample]
    vectors: Sequence[np.ndarray]
    mends: dict[str, Mend] = field(default_factory=dict)


@dataclass(frozen=True)
class Sampled:
    """How many of the frames that a release brings, or else removes, the networks saw."""

    images: int
    of: int
    smallest_fault: float | None  # the share of a source's frames below which a fault could have hidden


@dataclass(frozen=True)
class SourceRuling:
    name: str
    images: int  # that the release adds or changes in it; or removes, if it brings none at all
    rule: Rule
    only_together: bool  # no source alone earns the release's verdict
    can_merge: bool


@dataclass(frozen=True)
class Judgement:
    """The last four are None if training would see the same data as before, and no file is at fault."""

    rule: Rule
    stages: Stages
    sources: list[SourceRuling]
    release: Release
    summary: ReleaseSummary
    differences: Differences | None = None
    model: ModelIdentity | None = None
    exhibits: Exhibits | None = None
    sampled: Sampled | None = None
