"""A change to the gate's rule, or to the records, must bring the published figures with it."""

from pathlib import Path

import pytest

from benchmarks.releases import scores
from benchmarks.releases.families import DEVELOPMENT, UNSEEN
from benchmarks.releases.records import Records

REPOSITORY = Path(__file__).parent.parent
MANUAL = (REPOSITORY / "docs/accuracy.md").read_text(encoding="utf-8")
README = (REPOSITORY / "README.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def families():
    folder = REPOSITORY / "benchmarks/releases/records"
    return [scores.Results.of(Records(folder / f"{name}.jsonl")) for name in (*DEVELOPMENT, *UNSEEN)]


def test_the_records_are_whole(families):
    for family in families:
        wanted = family.records.wanted(truth_seeds=3, fine_tune=family.name == "cars")
        lacking = {job.kind for job in wanted if job not in family.records.found}
        assert lacking <= ({"repair"} if family.name in ("ships", "demo") else set())


@pytest.mark.parametrize("table", [scores.verdict_table, scores.predictor_table, scores.truth_table])
def test_the_manuals_tables_are_what_the_records_give(families, table):
    assert table(families) in MANUAL


def test_so_is_the_fine_tunes(families):
    assert scores.fine_tune_table(families[0]) in MANUAL


@pytest.mark.parametrize(("predictor", "label"), [(scores.GATE, "The gate"), ("BCE trend", "the paper's rule")])
def test_the_readme_repeats_them(families, predictor, label):
    [row] = [line for line in scores.predictor_table(families).splitlines() if line.startswith(f"| {predictor} |")]
    spearman, bad, good = row.strip("| ").split(" | ")[1:]

    assert " | ".join([label, bad.split(",")[0], good.split(",")[0], spearman]) in README
