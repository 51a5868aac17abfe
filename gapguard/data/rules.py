"""The data contract: each rule is one Great Expectations expectation, and what to say when it fails."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gapguard.data.findings import Severity, name_some
from gapguard.params import ContractParams

_MIN_IMAGES_FOR_A_SHARE = 10
_MOSTLY = 0.5
_NO_SLIVER = ("sliver", "==", False)


@dataclass(frozen=True)
class Rule:
    code: str
    severity: Severity
    table: str
    expectation: str
    kwargs: dict[str, Any]
    problem: str
    mend: str
    only_where: tuple[str, str, Any] | None = None  # column, comparison, value
    place: str = "{place}"  # how the message names a row, by its columns
    named: int = 2  # rows
    settings: tuple[str, ...] = ()  # that `mend` advises, but for data.classes, which applies at once


def _between(column: str, **bounds: Any) -> tuple[str, dict[str, Any]]:
    return "expect_column_values_to_be_between", {"column": column, **bounds}


def _null(column: str) -> tuple[str, dict[str, Any]]:
    return "expect_column_values_to_be_null", {"column": column}


def _among(column: str, values: Sequence[Any]) -> tuple[str, dict[str, Any]]:
    return "expect_column_values_to_be_in_set", {"column": column, "value_set": list(values)}


def contract_rules(params: ContractParams, classes: Sequence[str] | None, needs_labels: bool) -> list[Rule]:
    """`classes` are the real data's, where there is real data to hold the other datasets to."""
    rules = [
        Rule(
            "unreadable_image",
            "error",
            "images",
            *_null("problem"),
            "Images that cannot be read",
            "Export them again.",
            place="{place} ({problem})",
        ),
        Rule(
            "leakage",
            "error",
            "images",
            *_null("leak"),
            "Training images that are copies of held-out real images",
            "Move them out of the training data, and leave the held-out images: they inflate every score.",
            place="{leak}",
            named=10,
        ),
        Rule(
            "blank_frame",
            "error",
            "images",
            *_among("boxes_on_blank", [False]),
            "Blank frames that have boxes",
            "Render them again: a detector would learn to see objects in nothing.",
        ),
        Rule(
            "empty_box",
            "error",
            "boxes",
            *_between("side_px", min_value=0, strict_min=True),
            "Boxes without a positive width and height",
            "Correct them.",
            only_where=_NO_SLIVER,
        ),
        Rule(
            "box_outside",
            "error",
            "boxes",
            *_among("centre_inside", [True]),
            "Boxes that lie mostly outside their image",
            "Check the exporter for shifted boxes, or clip them to the image.",
            only_where=_NO_SLIVER,
        ),
        Rule(
            "rescaled_image",
            "warning",
            "images",
            *_among("rescaled", [False]),
            "16-bit images that use only a part of their range were stretched to fill it",
            "Your trainer may read them as nearly blank: rescale them to 8 bits.",
        ),
        Rule(
            "box_clipped",
            "warning",
            "boxes",
            *_between("overshoot_px", max_value=params.edge_tolerance_px),
            f"Boxes more than {params.edge_tolerance_px:g} px outside their image were clipped",
            "Check that they are neither loose nor shifted.",
            only_where=("centre_inside", "==", True),
        ),
        Rule(
            "repeated_box",
            "warning",
            "images",
            *_between("repeated_boxes", max_value=0),
            "Images that have the same box twice",
            "Check that the exporter writes each object once.",
        ),
        Rule(
            "orphan_label",
            "warning",
            "labels",
            *_among("has_image", [True]),
            "Label files without an image",
            "Add their images.",
        ),
        Rule(
            "unlabelled_images",
            "warning",
            "datasets",
            *_between("unlabelled_share", max_value=params.warn_unlabelled_share),
            "Many images have no boxes",
            "If they are not backgrounds, their labels are missing, or in a format that is not read.",
        ),
        Rule(
            "blank_frame",
            "warning",
            "images",
            *_between("contrast", min_value=params.min_contrast),
            "Blank frames",
            "Render them again.",
            only_where=("boxes_on_blank", "==", False),
        ),
        Rule(
            "transparent_frame",
            "warning",
            "images",
            *_between("transparent", max_value=_MOSTLY),
            "Frames that are mostly transparent",
            "Trainers ignore transparency, and see whatever colour lies under it: paste in the backgrounds.",
        ),
        Rule(
            "duplicate",
            "warning",
            "images",
            *_null("duplicate_of"),
            "Exact duplicates",
            "Each counts as often as it is there; check the renderer's seed.",
            place="{place} ({duplicate_of})",
        ),
        Rule(
            "near_duplicate",
            "warning",
            "images",
            *_null("near_duplicate_of"),
            "Near duplicates",
            "They add little; check that the scene changes between frames.",
            place="{place} ({near_duplicate_of})",
        ),
    ]
    if needs_labels:
        rules.append(
            Rule(
                "labels_missing",
                "error",
                "datasets",
                *_between("unlabelled_share", max_value=params.max_unlabelled_share),
                "Labels are empty, missing, or in a format that is not read",
                "Export them again; for a set of backgrounds, raise contract.max_unlabelled_share.",
                only_where=("images", ">=", _MIN_IMAGES_FOR_A_SHARE),
                settings=("contract.max_unlabelled_share",),
            )
        )
    if classes:
        rules.append(
            Rule(
                "unknown_class",
                "error",
                "boxes",
                *_among("class", classes),
                "Boxes of a class that the real data lacks",
                f"Rename it to one of {name_some(classes, 8)} with data.classes, or drop it there. "
                "To have it learnt, merge real images of it first.",
                place="{place} ({class})",
            )
        )
    return rules + [
        Rule(
            f"custom_{number}",
            own.severity,
            own.table,
            own.type,
            own.kwargs,
            f"{own.type} {own.kwargs} does not hold",
            "Fix the data, or contract.expectations.",
            settings=("contract.expectations",),
        )
        for number, own in enumerate(params.expectations, 1)
    ]
