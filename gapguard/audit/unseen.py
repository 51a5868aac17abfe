"""Mends for the frames that a sample left out. A rule for a whole source needs no network; any other fault does."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from gapguard.audit import thresholds
from gapguard.audit.boxes import Boxes
from gapguard.audit.corrections import Move
from gapguard.audit.fitting import Fit
from gapguard.audit.glimpses import seen_thoroughly
from gapguard.audit.mending import Changes, as_mended, changes_for, renamed, with_retouch
from gapguard.audit.result import Audit, Diagnosis, Mend
from gapguard.audit.steering import RUN
from gapguard.data.dataset import Sample, by_source, natural_order
from gapguard.data.retouching import RETOUCHES
from gapguard.data.windows import Cutter
from gapguard.progress import batches, track

_FRAMES_A_VISIT, _WHOLE_FRAMES_A_VISIT = 240, 60  # a whole frame's feature maps can take 30 MB of the cache
_OF_UNBOXED_OBJECTS = ("missing", "class_dropped")


def with_unseen_frames(
    audit: Audit, judged: Sequence[Sample], visit: Callable[[Sequence[Sample]], Audit], cutter: Cutter | None
) -> Audit:
    """`visit` audits all the frames that it is given."""
    mends, sources = dict(audit.mends), by_source(judged)
    for source in (each for each in audit.summary.sources if each.seen < each.images):
        frames = sorted(sources[source.name], key=natural_order)
        sampled = {each.file: mends.pop(each.file) for each in frames if each.file in mends}
        kinds, own = {mend.why for mend in sampled.values()}, dict[str, Mend]()
        faults = [each for each in audit.summary.faults if each.source == source.judged_as and sampled]
        for fault in sorted(filter(_holds_throughout, faults), key=_turn):
            now = as_mended(frames, own)
            for row, after in _in_every_frame(fault, now, sampled).items():
                own[now[row].file] = Mend(now[row], now[row], after, fault.kind, [])
        if partial := [each for each in faults if each.kind in kinds and not _holds_throughout(each)]:
            own |= {mend.before.file: mend for mend in _visited(as_mended(frames, own), partial, visit, cutter)}
        mends |= {each.file: replace(own[each.file], before=each) for each in frames if each.file in own}
    return replace(audit, mends=mends)


def _holds_throughout(fault: Diagnosis) -> bool:
    is_hopeless = fault.share == 1 and not (fault.facts.can_mend or fault.may_be_meant)
    return fault.facts.throughout or is_hopeless


def _turn(fault: Diagnosis) -> bool:
    """Boxes were fitted to frames that had been retouched."""
    return not (fault.correction and fault.correction.name in RETOUCHES)


def _in_every_frame(fault: Diagnosis, frames: Sequence[Sample], sampled: dict[str, Mend]) -> Changes:
    if not (correction := fault.correction):
        return dict.fromkeys(range(len(frames)))
    if correction.name in RETOUCHES:
        return {row: with_retouch(frame, correction.name) for row, frame in enumerate(frames)}
    if names := correction.classes:
        touched = (row for row, frame in enumerate(frames) if any(box.label in names for box in frame.boxes_as_written))
        return {row: renamed(frames[row], names) for row in touched}
    # The sample tells whether the rule also holds for boxes that the exporter clipped.
    clipped = [mend.after is not None for mend in sampled.values() if _touches_an_edge(mend.before)]
    holds_at_edges = bool(clipped) and np.mean(clipped) >= thresholds.SURE
    fit = Fit(Move(correction.name, correction.values), 1.0, np.full(len(frames), np.inf), 0.0, 0.0, 0.0)
    return changes_for(fit, frames, lambda boxes: np.full(len(boxes), holds_at_edges))[0]


def _touches_an_edge(frame: Sample) -> bool:
    return bool(Boxes.listed([frame], [frame.objects], ()).at_edge.any())


def _visited(
    frames: Sequence[Sample],
    faults: Sequence[Diagnosis],
    visit: Callable[[Sequence[Sample]], Audit],
    cutter: Cutter | None,
) -> Iterator[Mend]:
    """Each visit has runs from all through the source, and frames that have the faults, so that a rare one counts."""
    wholly = any(fault.kind in _OF_UNBOXED_OBJECTS for fault in faults)
    size = _WHOLE_FRAMES_A_VISIT if wholly and cutter else _FRAMES_A_VISIT
    known = {file for fault in faults for file in fault.files[: size // 4 // len(faults) + 1]}
    examples, runs, count = (
        [each for each in frames if each.file in known],
        batches(frames, RUN),
        -(-len(frames) // size),
    )
    for first in track(range(count), "Visiting every frame"):
        own = {frame.file: frame for run in runs[first::count] for frame in run}
        shown = [*own.values(), *(each for each in examples if each.file not in own)]
        for file, mend in visit([seen_thoroughly(frame, cutter, wholly) for frame in shown]).mends.items():
            if file in own:  # the next frame of a visit may not be the next of the run, so no labels are handed on
                yield replace(mend, after=None) if mend.why == "frame_lag" else mend
