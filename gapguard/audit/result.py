"""What an audit finds, as values. It imports no model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from gapguard.data.dataset import Sample
from gapguard.data.detections import Detections
from gapguard.results import NOT_IN_JSON

AuditOutcome = Literal["clean", "faulty", "blind"]
Blindness = Literal["no boxes", "no objects", "no edges", "few found", "too few", "nothing trusted"]
Kind = str  # docs/audit.md lists them
Cause = Literal["labels", "frames"]
Nature = Literal["labels", "frames", "look"]  # a change of look lies in the frames too, but may be meant


@dataclass(frozen=True)
class Correction:
    """docs/audit.md explains each name and its values."""

    name: str
    values: tuple[float, ...] = ()
    onset: float | None = None
    classes: dict[str, str] = field(default_factory=dict)  # as labelled: as it should be


@dataclass(frozen=True)
class Facts:
    """What a message about a fault needs, beyond its kind and its correction."""

    rate: float = 0.0  # of the boxes or objects
    label: str = ""  # the class that most objects at issue have
    classes: dict[str, str] = field(default_factory=dict)  # as labelled: as it should be
    can_mend: bool = False
    sided_with: str | None = None  # the source that real data sides with, against this one
    throughout: bool = False  # whether its correction is the same for every image of the source
    seen: int | None = None  # how many of the source's images, if they are a sample


@dataclass(frozen=True)
class Diagnosis:
    kind: Kind
    source: str
    share: float  # of the source's judged images
    correction: Correction | None
    files: list[str]  # the most suspect first
    inherited: bool = False  # the accepted data has as much of it
    cause: Cause = "labels"
    may_be_meant: bool = False
    facts: Facts = field(default_factory=Facts, repr=False, metadata=NOT_IN_JSON)

    @property
    def blocks(self) -> bool:
        return not (self.inherited or self.may_be_meant)


@dataclass(frozen=True)
class JudgedSource:
    name: str
    images: int
    boxes: int
    outcome: AuditOutcome
    blind_because: Blindness | None = field(default=None, repr=False, metadata=NOT_IN_JSON)
    judged_as: str = ""  # the `source` of its faults: its own name, or that of the small sources together
    seen: int = 0  # of its images; `boxes` counts theirs


@dataclass(frozen=True)
class ImageScore:
    file: str
    score: float  # from 0 to 1; higher is more suspect


@dataclass(frozen=True)
class AuditSummary:
    outcome: AuditOutcome
    faults: Sequence[Diagnosis] = ()
    sources: Sequence[JudgedSource] = ()
    images: Sequence[ImageScore] = ()
    accepted_faults: Sequence[Diagnosis] = ()
    smallest_fault: float | None = None  # as a share of a source, that it would have been sure to meet

    @property
    def brings_faults(self) -> bool:
        return any(fault.blocks for fault in self.faults)


@dataclass(frozen=True)
class Mend:
    """What to do with one faulty image."""

    before: Sample
    so_far: Sample  # with the mends of earlier faults
    after: Sample | None  # None: it is set aside
    why: Kind
    found: list[tuple[str, list[float]]]  # the class and corners of objects at issue, by the witnesses


@dataclass(frozen=True)
class Audit:
    """The summary, with what a repair and a page need. Both are by file."""

    summary: AuditSummary
    mends: dict[str, Mend] = field(default_factory=dict)
    detections: dict[str, Detections] = field(default_factory=dict)
