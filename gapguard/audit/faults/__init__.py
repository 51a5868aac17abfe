"""One record for each way to find a fault. In a look they run in this order, and each sees the mends before it."""

from typing import Any

from gapguard.audit.faults import classes, coverage, emptiness, geometry, grouping, masks, rendering, strays
from gapguard.audit.faults.record import Fault

_FILES = (rendering, masks, grouping, geometry, emptiness, classes, strays, coverage)

FAULTS: tuple[Fault[Any], ...] = tuple(fault for file in _FILES for fault in file.FAULTS)
