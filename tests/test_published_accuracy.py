"""A change to the gate's rule, or to the records, must bring the published figures with it."""

from pathlib import Path

import pytest

from benchmarks.releases import scores
from benchmarks.releases.families import PUBLISHED
from benchmarks.releases.records import Records

REPOSITORY = Path(__file__).parent.parent
MANUAL = (REPOSITORY / "docs/accuracy.md").read_text(encoding="utf-8")
README = (REPOSITORY / "README.md").read_text(encoding="utf-8")


def replayed(half):
    folder = REPOSITORY / "benchmarks/releases/records"
    return [scores.Results.of(Records(folder / f"{name}.jsonl"), half) for name in PUBLISHED]


def headline(families, predictor):
    [row] = [line for line in scores.predictor_table(families).splitlines() if line.startswith(f"| {predictor} |")]
    spearman, harmful, harmless = row.split(" | ")[-4:-1]
    return spearman, harmful.split(",")[0], harmless.split(",")[0]


@pytest.fixture(scope="module")
def held_out():
    return replayed("held-out")


def test_the_manuals_tables_are_what_the_records_give(held_out):
    assert scores.predictor_table(held_out) in MANUAL
    assert scores.truth_table(held_out) in MANUAL
    assert scores.stock_table(held_out[0]) in MANUAL


@pytest.mark.parametrize(("predictor", "label"), [(scores.GATE, "The gate"), ("BCE trend", "the paper's rule")])
def test_the_readme_repeats_them(held_out, predictor, label):
    assert " | ".join([label, *headline(held_out, predictor)]) in README


def test_the_redesigns_are_set_beside_the_gates_own_figures():
    spearman, harmful, harmless = headline(replayed("development"), scores.GATE)

    assert f"as the gate does | {spearman.split()[0]} | {harmful} | {harmless} |" in MANUAL
