"""How good `advise` is: run what FILE lacks, and print its tables. All of it takes about three hours of one core.

It was developed on cars, ships, duckietown and the demo's seed 0, by their val splits. Scores are on test.
"""

from benchmarks.advice import trials
from benchmarks.advice.tables import tables
from benchmarks.recording import recorded

_SEED = 7  # `advise` was developed on seed 0

JOBS = [
    *(("wrong", name, _SEED) for name in trials.WRONG),
    *(("right", _SEED + run) for run in range(10)),
    *(("public", family, source) for family, sources in trials.SOURCES.items() for source in sources),
    *(("stock", family, trials.SOURCES[family][0]) for family in ("cars", "duckietown", "lego")),
]

if __name__ == "__main__":
    print(*tables(recorded(trials, JOBS, __doc__)), sep="\n\n")
