"""`explanation.labels`: the audit's faults under five broad names, for the programs that read them there."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from gapguard.audit.result import Audit, Fault
from gapguard.results import NOT_IN_JSON

Broad = Literal["shifted", "loose", "tight", "missing", "wrong_class"]

_BROAD: dict[str, Broad] = {name: name for name in get_args(Broad)} | {"cut_off": "tight", "class_dropped": "missing"}


@dataclass(frozen=True)
class Suspect:
    file: str
    faults: list[Broad]
    detections: list[list[float]]  # the corners of the objects at issue


@dataclass(frozen=True)
class LabelAudit:
    objects: int  # the release's boxes
    shares: dict[Broad, float]  # of its images
    accepted_shares: dict[Broad, float]
    widespread: list[Broad]
    suspects: list[Suspect]
    _sentences: list[str] = field(default_factory=list, repr=False, metadata=NOT_IN_JSON)

    def describe(self) -> list[str]:
        return self._sentences


def summarise(audited: Audit) -> LabelAudit:
    audit = audited.result
    images = sum(source.images for source in audit.sources)
    shares = _totals(audit.faults, [len(fault.files) / images for fault in audit.faults])
    suspects: dict[str, Suspect] = {}
    for fault in audit.faults:
        for file in fault.files:
            mend = audited.mends.get(file)
            places = [list(box.xyxyn) for box in mend.after.objects] if mend and mend.after else []
            found = places or [xyxyn for _, xyxyn in (mend.found if mend else ())]
            suspects.setdefault(file, Suspect(file, [], found)).faults.append(_broad(fault))
    return LabelAudit(
        sum(source.boxes for source in audit.sources),
        shares,
        _totals(audit.accepted_faults, [fault.share for fault in audit.accepted_faults]),
        sorted((name for name in shares if shares[name]), key=lambda name: -shares[name]),
        list(suspects.values()),
        audit.reasons[: len(audit.faults)],
    )


def _broad(fault: Fault) -> Broad:
    return _BROAD.get(fault.kind, "shifted")


def _totals(faults: Sequence[Fault], shares: Sequence[float]) -> dict[Broad, float]:
    pairs = list(zip(map(_broad, faults), shares, strict=True))
    return {name: min(float(sum(share for its, share in pairs if its == name)), 1.0) for name in get_args(Broad)}
