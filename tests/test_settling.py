"""A repair goes on until the audit accepts what is left."""

from pathlib import Path

import pytest
import toy

from gapguard import api
from gapguard.audit.mending import relabelled
from gapguard.audit.result import Audit, AuditSummary, Diagnosis, JudgedSource, Mend
from gapguard.repair.settling import settled


@pytest.fixture
def samples():
    return api.load_dataset(toy.write_yolo(Path("release"), toy.scenes(10, 3))).samples


def faulty(kind, afters, inherited=False):
    fault = Diagnosis(kind, "release", 1.0, None, [each.file for each in afters], inherited)
    mends = {each.file: Mend(each, each, after, kind, []) for each, after in afters.items()}
    return Audit(AuditSummary("faulty", [fault]), mends)


def sound(kept, blindness=None):
    outcome = "blind" if blindness else "clean"
    return Audit(AuditSummary(outcome, sources=[JudgedSource("release", len(kept), 0, outcome, blindness)]))


def test_a_fault_that_shows_only_after_the_first_mend_is_mended_too(samples):
    moved = {each: relabelled(each, [box._replace(xyxyn=(0, 0, 0.5, 0.5)) for box in each.boxes]) for each in samples}
    seen = []

    def judge(kept):
        seen.append(kept)
        return faulty("hidden", {kept[0]: None}) if len(kept) == 10 else sound(kept)

    audit = settled(faulty("loose", moved), samples, judge)

    assert seen == [list(moved.values()), list(moved.values())[1:]]
    assert [fault.kind for fault in audit.summary.faults] == ["loose", "hidden"]
    assert [(mend.before, mend.after) for mend in audit.mends.values()] == list((moved | {samples[0]: None}).items())


@pytest.mark.parametrize(
    ("kind", "lost", "blindness", "left_out"),
    [
        ("hidden", 6, "no edges", 10),
        ("hidden", 6, None, 6),
        ("hidden", 3, "no edges", 3),
        ("missing", 6, "no edges", 6),
    ],
)
def test_the_rest_of_a_source_goes_only_if_most_was_on_nothing_and_it_cannot_be_seen(
    samples, kind, lost, blindness, left_out
):
    audit = settled(faulty(kind, dict.fromkeys(samples[:lost])), samples, lambda kept: sound(kept, blindness))
    assert [mend.after for mend in audit.mends.values()] == [None] * left_out


def test_a_fault_that_the_accepted_data_has_too_ends_the_rounds(samples):
    first = faulty("missing", {samples[0]: None})
    assert settled(first, samples, lambda kept: faulty("hidden", {kept[0]: None}, inherited=True)) == first
