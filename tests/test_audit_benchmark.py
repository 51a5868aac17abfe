from pathlib import Path
from types import SimpleNamespace

import pytest
import toy

from benchmarks.audit import scores, trials
from benchmarks.audit.families import Setting
from benchmarks.audit.faults import FAULTS, inject
from gapguard import api
from gapguard.workspace import Workspace

REPOSITORY = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    classes = ("car", "bus")
    return api.load_dataset(toy.write_yolo(tmp_path_factory.mktemp("run"), toy.scenes(60, 3, classes=classes), classes))


def test_the_quick_run_names_the_releases_that_changed():
    before = scores.read([REPOSITORY / "benchmarks/audit/quick.jsonl"])
    after = [before[0] | {"outcome": "faulty", "faults": [["loose", 0.5, False]]}, *before[1:]]
    assert sorted(each["name"] for each in before if each["share"]) == sorted(FAULTS)
    assert scores.change_table(before, before).endswith("as before.")
    [row] = scores.change_table(before, after).splitlines()[2:]
    assert before[0]["title"] in row and "faulty, loose in 50%" in row


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_on_a_quarter_changes_no_other_image(run, name):
    faulty = inject(FAULTS[name], run.samples, 0.25, run.classes)
    touched = [row for row, sample in enumerate(faulty) if sample is not run.samples[row]]
    assert len(touched) == 15 and (touched[0] == 45) == FAULTS[name].in_a_row
    assert any(faulty[row].digest != run.samples[row].digest for row in touched)


def test_a_record_scores_the_products_audit_and_its_peer(real, synthetic, params):
    family = SimpleNamespace(real=api.load_dataset(real), workspace=Workspace(params))
    release = api.load_dataset(toy.write_yolo(Path("release"), toy.scenes(60, 3))).samples
    setting = Setting("toy", api.load_dataset(synthetic).samples, release)
    record = trials.record(family, trials.Trial("50% cut off", 0.25, setting))

    assert (record["faults"][0][0], record["bad"], record["listed_and_bad"]) == ("cut_off", 15, 15)
    assert record["iou"] > 0.9 and record["auroc"] == 1 and record["peer_auroc"] > 0.6
