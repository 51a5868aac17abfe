"""One box around several objects, and several boxes for the parts of one."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gapguard.audit import thresholds
from gapguard.audit.boxes import Boxes, paired_overlap
from gapguard.audit.counts import Count
from gapguard.audit.evidence import Evidence
from gapguard.audit.faults.record import Fault, is_frequent, set_aside_as
from gapguard.measures.boxes import areas


def _merged(labels: Boxes, evidence: Evidence) -> Count:
    """Boxes that hold two objects or more, each more like an object than the whole."""
    found = evidence.found[evidence.found.confidence >= thresholds.MIN_CONFIDENCE].boxes
    wholes, parts = labels.pairs(found)
    outer, inner = labels.xyxyn[wholes], found.xyxyn[parts]
    holds = paired_overlap(outer, inner) >= thresholds.PART_INSIDE * areas(inner)
    holds &= areas(inner) <= thresholds.PART_SHARE * areas(outer)
    gain = evidence.presence(found[parts[holds]]) - evidence.presence(labels[wholes[holds]])
    held = np.bincount(wholes[holds], gain > thresholds.CLEARLY_MORE_PRESENT, len(labels))
    suspicion = np.bincount(labels.image, held, len(evidence.samples)).clip(max=1)
    return Count("merged", (held >= 2).sum(), len(labels), suspicion, found[parts[holds][gain > 0]])


def _split(labels: Boxes, evidence: Evidence) -> Count:
    """Boxes that touch others of their class, and are less like an object than the box around them all."""
    (first, second), grown = labels.pairs(labels), labels.xyxyn + thresholds.TOUCHING * np.array([-1, -1, 1, 1])
    touch = (paired_overlap(grown[first], grown[second]) > 0) & (labels.label[first] == labels.label[second])
    clusters = connected_components(coo_array((touch[touch], (first[touch], second[touch])), [len(labels)] * 2))[1]
    parts = labels[in_company := np.bincount(clusters)[clusters] > 1]
    _, firsts, whole = np.unique(clusters[in_company], return_index=True, return_inverse=True)
    wholes = parts[firsts]
    np.minimum.at(wholes.xyxyn[:, :2], whole, parts.xyxyn[:, :2])
    np.maximum.at(wholes.xyxyn[:, 2:], whole, parts.xyxyn[:, 2:])
    is_part = evidence.presence(wholes)[whole] - evidence.presence(parts) > thresholds.CLEARLY_MORE_PRESENT
    suspicion = np.bincount(parts.image, np.where(is_part, 1, 0.2), len(evidence.samples)).clip(max=1)
    return Count("split", is_part.sum(), len(labels), suspicion, wholes[np.unique(whole[is_part])])


def _found_by(count: Callable[[Boxes, Evidence], Count]) -> Fault[Count]:
    def in_some_images(evidence: Evidence) -> Count | None:
        some = evidence.labels.of_some_images(thresholds.SECOND_FIT_IMAGES)
        return count(some, evidence) if len(some) else None

    undo = set_aside_as(lambda some, _: some.name)
    return Fault("first", in_some_images, is_frequent, lambda _, each: undo(count(each.labels, each), each))


FAULTS = (_found_by(_merged), _found_by(_split))
