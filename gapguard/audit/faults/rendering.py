"""What a renderer can do to all its frames. Each is a fault only against the accepted data and real data."""

from collections.abc import Callable

import cv2
import numpy as np

from gapguard.audit import thresholds
from gapguard.audit.corrections import Move
from gapguard.audit.evidence import Evidence
from gapguard.audit.faults.record import Fault
from gapguard.audit.mending import Changes, Remedy, with_retouch
from gapguard.audit.result import Correction, Facts, Kind
from gapguard.data.duplicates import repeats
from gapguard.features.appearance import Appearance


def _undone_by(retouch: str, kind: Kind, labels_move: str | None = None) -> Fault[list[np.ndarray]]:
    """A turned frame is broken if its labels were not turned with it, which `labels_move` would have done."""

    def gains(evidence: Evidence) -> list[np.ndarray]:
        return [evidence.appearance.gains(trusted, retouch) for trusted in evidence.witnesses.appearances]

    def counts(gains: list[np.ndarray], evidence: Evidence) -> bool:
        nearest, real = (
            gains[0],
            gains[-1],
        )  # real data must not object, or it is the accepted data that needs the retouch
        is_better = np.mean(nearest > 0) >= thresholds.MOST_FRAMES and np.median(nearest) >= thresholds.NEARER
        if len(nearest) < thresholds.FEWEST_ACCEPTED or not is_better or np.median(real) < -thresholds.NEARER / 2:
            return False
        if not labels_move:
            return True
        labels = evidence.labels.of_some_images(thresholds.FIRST_LOOK_IMAGES)
        frames = [with_retouch(sample, retouch) for sample in evidence.samples]
        as_they_are, turned = (evidence.presence(each, frames) for each in (labels, Move(labels_move).applied(labels)))
        return (as_they_are - turned).sum() > thresholds.MIN_PRESENCE_GAIN * len(labels)

    def undo(_: object, evidence: Evidence) -> Remedy:
        if not (
            labels_move or evidence.witnesses.accepted
        ):  # the real data's light alone can make right colours seem swapped
            return Remedy(kind, np.ones(evidence.images), {})
        changes: Changes = {row: with_retouch(sample, retouch) for row, sample in enumerate(evidence.samples)}
        return Remedy(kind, np.ones(len(changes)), changes, Correction(retouch), Facts(throughout=True))

    return Fault("frames", gains, counts, undo, "frames" if labels_move else "look")


def _symptom(kind: Kind, of: Callable[[Appearance], np.ndarray], margin: float = thresholds.MUCH) -> Fault[np.ndarray]:
    """`of` gives how much of it each frame has, from 0 to 1. Nothing undoes it."""

    def counts(own: np.ndarray, evidence: Evidence) -> bool:
        usual, rate = (np.ma.masked_invalid(each).mean() for each in (of(evidence.usual_look), own))
        return len(own) >= thresholds.FEWEST_ACCEPTED and bool(rate >= (usual or 0) + margin)

    def name(own: np.ndarray, _: Evidence) -> Remedy:
        return Remedy(kind, (own > 0).astype(float), {})

    return Fault("frames", lambda evidence: of(evidence.appearance), counts, name, "look")


def _in_all(holds: Callable[[Evidence], bool], kind: Kind) -> Fault[bool]:
    def name(_: bool, evidence: Evidence) -> Remedy:
        return Remedy(kind, np.ones(evidence.images), {})

    return Fault(
        "frames", holds, lambda held, each: held and len(each.appearance.some) >= thresholds.FEWEST_ALONE, name, "look"
    )


def _gamma(evidence: Evidence) -> float:
    """Brightness says nothing where there is no background."""
    is_plain = np.median(evidence.appearance.numbers["plain"]) > thresholds.PLAIN
    return 1.0 if is_plain else evidence.gamma


def _is_linear(evidence: Evidence) -> bool:
    is_lit = np.median(evidence.appearance.numbers["highlights"]) >= thresholds.NIGHT_HIGHLIGHTS
    return bool(is_lit and 1 / _gamma(evidence) >= thresholds.WRONG_GAMMA)


def _is_faded(evidence: Evidence) -> bool:
    has_no_shadows = np.median(evidence.appearance.numbers["shadows"]) >= thresholds.FADED_SHADOWS
    return bool(has_no_shadows and _gamma(evidence) >= thresholds.WRONG_GAMMA)


def _stands_still(frames: Appearance) -> np.ndarray:
    return np.full(len(frames.samples), len(frames.some) >= thresholds.FEWEST_ALONE and frames.edges[1] >= 0.5)


def _has_an_overlay(evidence: Evidence) -> bool:
    usual = evidence.usual_look.edges[0].any(axis=0)
    new = evidence.appearance.edges[0] & (cv2.dilate(usual.astype(np.uint8), np.ones((5, 5))) == 0)
    return new.sum(axis=(1, 2)).min() >= thresholds.OVERLAY_PX and not _stands_still(evidence.appearance).any()


FAULTS = (
    _undone_by("flip_frames", "upside_down", "flip_y"),
    _undone_by("mirror_frames", "mirrored", "flip_x"),
    _symptom("no_background", lambda frames: frames.numbers["plain"] > thresholds.PLAIN),
    _symptom("untextured", lambda frames: frames.numbers["magenta"], thresholds.MAGENTA),
    _symptom("untextured", lambda frames: frames.numbers["grey"]),
    _symptom("unconverged", lambda frames: frames.numbers["noise"] > thresholds.NOISE, 0.5),
    _symptom("repeated_seed", lambda frames: repeats(frames.samples)),
    _symptom("frozen_camera", _stands_still),
    _in_all(_has_an_overlay, "overlay"),
    _in_all(_is_linear, "linear_light"),
    _in_all(_is_faded, "gamma_twice"),
    _undone_by("swap_red_blue", "red_blue_swapped"),
)
