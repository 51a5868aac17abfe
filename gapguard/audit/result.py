"""What an audit finds. It imports no model."""

from dataclasses import dataclass, field
from typing import Literal

from gapguard.data.dataset import Sample
from gapguard.data.detections import Detections

Outcome = Literal["clean", "faulty", "blind"]
Kind = Literal[
    "shifted",
    "loose",
    "tight",
    "cut_off",
    "drifting",
    "frame_lag",
    "y_flipped",
    "x_flipped",
    "xy_swapped",
    "resolution",
    "letterbox",
    "corner_as_centre",
    "corner_as_size",
    "misplaced",
    "missing",
    "hidden",
    "class_dropped",
    "wrong_class",
]


@dataclass(frozen=True)
class Correction:
    """docs/audit.md explains each name and its values."""

    name: str
    values: tuple[float, ...] = ()
    onset: float | None = None
    classes: dict[str, str] = field(default_factory=dict)  # as labelled: as it should be


@dataclass(frozen=True)
class Fault:
    kind: Kind
    source: str
    share: float  # of the source's judged images
    correction: Correction | None
    files: list[str]  # the most suspect first
    message: str
    inherited: bool = False  # the accepted data has as much of it


@dataclass(frozen=True)
class SourceAudit:
    name: str
    images: int
    boxes: int
    outcome: Outcome
    blindness: str | None
    judged_as: str = ""  # the `source` of its faults: its own name, or that of the small sources together


@dataclass(frozen=True)
class ImageScore:
    file: str
    score: float  # from 0 to 1; higher is more suspect


@dataclass(frozen=True)
class Mend:
    """What to do with one faulty image."""

    before: Sample
    so_far: Sample  # with the mends of earlier faults
    after: Sample | None  # None: it is set aside
    why: Kind
    found: list[tuple[str, list[float]]]  # the class and corners of objects at issue, by the witnesses


@dataclass(frozen=True)
class Repair:
    folder: str
    changes: str  # the file that lists them
    unchanged: int
    mended: int
    left_out: int  # images that were set aside
    added_boxes: int
    set_aside: str | None = None  # the folder that holds them, and any labels that were overwritten


@dataclass(frozen=True)
class AuditResult:
    outcome: Outcome
    reasons: list[str]
    faults: list[Fault] = field(default_factory=list)
    sources: list[SourceAudit] = field(default_factory=list)
    images: list[ImageScore] = field(default_factory=list)
    accepted_faults: list[Fault] = field(default_factory=list)
    repair: Repair | None = None


@dataclass(frozen=True)
class Audit:
    """The result, with what a repair and a page need. Both are by file."""

    result: AuditResult
    mends: dict[str, Mend] = field(default_factory=dict)
    detections: dict[str, Detections] = field(default_factory=dict)


def brings_faults(audit: AuditResult) -> bool:
    return any(not fault.inherited for fault in audit.faults)
