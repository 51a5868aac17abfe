"""The audit's records as Markdown tables."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.audit.faults import FAULTS
from benchmarks.audit.frames import FRAME_FAULTS
from benchmarks.harness import table
from gapguard.results import parse_stored

Records = Sequence[dict[str, Any]]


def read(files: Sequence[Path]) -> Records:
    return [parse_stored(line, str(file)) for file in files for line in file.read_bytes().splitlines()]


def _with_share(records: Records, share: float) -> Records:
    return [each for each in records if each["share"] == share and each["name"] not in FRAME_FAULTS]


def _faulty(records: Records) -> Records:
    return [each for each in records if each["outcome"] == "faulty"]


def _named(records: Records) -> Records:
    """Those whose first fault, which heads the verdict, is of the right kind."""
    return [each for each in _faulty(records) if each["faults"][0][0] in FAULTS[each["name"]].kinds]


def _frames_named(records: Records) -> Records:
    return [each for each in records if any(kind in FRAME_FAULTS[each["name"]].kinds for kind, *_ in each["faults"])]


def _part(some: Records, among: Records) -> str:
    return f"{len(some)} of {len(among)}, {len(some) / max(len(among), 1):.1%}"


def _mean(records: Records, key: str) -> str:
    values = [each[key] for each in records if each.get(key) is not None]
    return f"{np.mean(values):.2f}" if values else "–"


def _ratio(records: Records, part: str, whole: str) -> str:
    return f"{sum(each[part] for each in records) / max(sum(each[whole] for each in records), 1):.2f}"


def target_table(records: Records) -> str:
    whole, quarter, clean = (_with_share(records, share) for share in (1, 0.25, 0))
    found = _faulty([*whole, *quarter])
    geometric = [each for each in found if FAULTS[each["name"]].geometric]
    changed = [each for each in clean if each["outcome"] == "clean" and each["touched"]]
    misread = [each for each in clean if each["outcome"] != "faulty" and each["faults"]]
    frames = [(each, FRAME_FAULTS[each["name"]]) for each in records if each["name"] in FRAME_FAULTS]
    broken_frames, looks = ([each for each, fault in frames if fault.broken == broken] for broken in (True, False))
    nameable = [each for each, fault in frames if fault.kinds]
    rows = [
        ["Found, with a fault on every image", _part(_faulty(whole), whole), "95%"],
        ["Found, with a fault on a quarter", _part(_faulty(quarter), quarter), "85%"],
        ["The right kind, of those found", _part(_named(found), found), "90%"],
        ["Clean releases called faulty", _part(_faulty(clean), clean), "2%"],
        ["Clean releases called blind", _part([each for each in clean if each["outcome"] == "blind"], clean), ""],
        ["Clean releases whose look is given a fault's name", _part(misread, clean), ""],
        [
            "Sources with broken frames blocked",
            _part([each for each in broken_frames if each["blocks"]], broken_frames),
            "95%",
        ],
        ["Renderer faults named rightly", _part(_frames_named(nameable), nameable), "90%"],
        ["Changes of look that are called faulty", _part(_faulty(looks), looks), ""],
        ["Releases called clean that a repair changes", str(len(changed)), "0"],
        ["IoU with the true boxes, after repair of a geometric fault", _mean(geometric, "iou"), "0.90"],
        ["Share of such faulty images that the repair keeps", _ratio(geometric, "bad_kept", "bad"), ""],
        [
            "AUROC for the bad images of a quarter",
            _mean(quarter, "auroc"),
            f"ObjectLab's {_mean(quarter, 'peer_auroc')}",
        ],
        ["Precision of the listed files", _ratio(quarter, "listed_and_bad", "listed"), "0.90"],
        ["Recall of the listed files", _ratio(quarter, "listed_and_bad", "bad"), "0.90"],
    ]
    return table(["What", "Result", "Target"], rows)


def setting_table(records: Records) -> str:
    def accepted(record: dict[str, Any]) -> str:
        words = record["setting"].split()
        return "None" if words[-1] == "first" else "The same source" if words[-1] == "itself" else "Another source"

    rows = []
    for name in ("The same source", "Another source", "None"):
        own = [each for each in records if accepted(each) == name]
        rows.append(
            [name, *(_part(_faulty(part), part) for part in (_with_share(own, share) for share in (1, 0.25, 0)))]
        )
    return table(["Accepted synthetic data", "Found, every image", "Found, a quarter", "Clean, called faulty"], rows)


def fault_table(records: Records) -> str:
    rows = []
    for name, fault in FAULTS.items():
        own = [each for each in records if each["name"] == name]
        parts = [_with_share(own, share) for share in (1, 0.25)]
        counts = [f"{len(_faulty(part))} of {len(part)}" for part in parts]
        iou = _mean(_faulty(own), "iou") if fault.geometric else ""
        rows.append([name, *counts, str(len(_named(own))), iou, _mean(own, "auroc"), _mean(own, "peer_auroc")])
    return table(["Fault", "Every image", "A quarter", "Named", "IoU", "AUROC", "ObjectLab's"], rows)


def frame_table(records: Records) -> str:
    rows = []
    for name, fault in FRAME_FAULTS.items():
        for share in fault.shares:
            own = [each for each in records if (each["name"], each["share"]) == (name, share)]
            blocked, named = sum(each["blocks"] for each in own), len(_frames_named(own)) if fault.kinds else ""
            rows.append([name, f"{share:.0%}", str(len(own)), str(blocked), str(named)])
    return table(["Frames", "Share", "Releases", "Blocked", "Named"], rows)


def change_table(before: Records, after: Records) -> str:
    def found(record: dict[str, Any]) -> str:
        faults = "".join(f", {kind} in {share:.0%}" for kind, share, _ in record["faults"])
        return f"{record['outcome']}{faults}; {record['touched']} touched"

    old = {each["title"]: found(each) for each in before}
    rows = [[each["title"], old.get(each["title"], "–"), found(each)] for each in after]
    changed = [row for row in rows if row[1] != row[2]]
    return table(["Release", "Before", "Now"], changed) if changed else f"All {len(after)} releases are as before."
