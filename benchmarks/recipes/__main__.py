"""How good `recipe` is: run what FILE lacks, and print its tables. All of it takes about an hour.

The default recipe was chosen among five mixes on the val splits, and the learning curve's power on cars, ships and the
demo. Ships are paired with the demo's renders. Engines other than light are unmeasured.
"""

from benchmarks.recipes import trials
from benchmarks.recipes.tables import tables
from benchmarks.recording import recorded
from gapguard.demo.ships import KINDS

JOBS = [
    *(
        (kind, family, images)
        for kind in ("mix", "scrambled", "held_back")
        for family in trials.FAMILIES
        for images in (10, None)
    ),
    *(("left_out", kind, 1) for kind in KINDS),
    *(("default", family, images) for family in trials.FAMILIES for images in (10, None)),
]


if __name__ == "__main__":
    print(*tables(recorded(trials, JOBS, __doc__)), sep="\n\n")
