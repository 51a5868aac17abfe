"""What a sample of windows still finds: faults in the labels of 16 px boxes, in all frames or in a few."""

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from pathlib import Path

from benchmarks.harness import Row, params
from benchmarks.scale import sets
from benchmarks.scale.cost import cost_of
from benchmarks.scale.faults import FAULTS, faulty_rows, write_faulty
from gapguard import api

FEW, MANY, RARE, RUNS = 2000, 20_000, 0.02, 10


def _audit(count: int, kind: str, share: float, in_a_stretch: bool = False, seed: int = 0) -> tuple[bool, list[str]]:
    """Whether it would block, mostly naming frames that have the fault, and the kinds that it names."""
    rows, sound = faulty_rows(count, share, in_a_stretch, seed), sets.release(count)
    with tempfile.TemporaryDirectory(dir=sets.HOME) as folder:
        faulty = write_faulty(Path(folder, "release"), sound, kind, rows)
        settings = params(*sets.settings(), f"data.link_roots=[{json.dumps(str(sound))}]")
        audit = api.audit(faulty, sets.real(), settings, baseline=[sets.accepted()])
    faults = [each for each in audit.faults if each.blocks]
    named = [int(Path(file).stem) in rows for fault in faults for file in fault.files]
    return 2 * sum(named) > len(named), [fault.kind for fault in faults]


def small_boxes() -> Iterator[Row]:
    for kind in FAULTS:
        found, kinds = sets.once(f"all {kind}", partial(_audit, FEW, kind, 1.0))
        yield Row(f"Every box {kind}", "found" if found else "missed", result=", ".join(kinds), target="found")
    trial = cost_of(FEW).trial
    f1 = f"F1 {trial['f1_baseline']:.2f}, then {trial['f1_candidate']:.2f}"
    yield Row("The trial", "blind" if trial["blind"] else trial["outcome"], result=f1, target="not blind")


def rare_faults() -> Iterator[Row]:
    """The kinds take turns, and each run has other frames at fault."""
    for where, in_a_stretch in (("scattered", False), ("in one stretch", True)):
        runs = [
            (kind, sets.once(f"{where} {seed}", partial(_audit, MANY, kind, RARE, in_a_stretch, seed))[0])
            for seed, kind in zip(range(100, 100 + RUNS), cycle(FAULTS), strict=False)
        ]
        missed = ", ".join(f"missed {kind}" for kind, found in runs if not found)
        count = f"{sum(found for _, found in runs)} of {RUNS}"
        yield Row(f"A fault in {RARE:.0%} of {MANY:,} frames, {where}", count, result=missed, target="9 of 10")
    kinds = sets.once("sound", partial(_audit, MANY, "loose", 0.0))[1]
    yield Row("The same frames without a fault", ", ".join(kinds) or "clean", target="clean")
