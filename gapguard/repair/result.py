"""What a repair wrote. It imports no model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Repair:
    folder: str
    changes: str  # the file that lists them
    unchanged: int
    mended: int
    left_out: int  # images that were set aside
    added_boxes: int
    set_aside: str | None = None  # the folder that holds them, and any labels or frames that were overwritten
