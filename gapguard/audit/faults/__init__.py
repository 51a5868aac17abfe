"""One record for each way to find a fault. In a look they run in this order, and each sees the mends before it."""

from typing import Any

from gapguard.audit.faults import classes, coverage, geometry, strays
from gapguard.audit.faults.record import Fault

FAULTS: tuple[Fault[Any], ...] = (*geometry.FAULTS, *classes.FAULTS, *strays.FAULTS, *coverage.FAULTS)
