from pathlib import Path
from types import SimpleNamespace

import pytest
import toy

from benchmarks.audit import scores, trials
from benchmarks.audit.families import Setting
from benchmarks.audit.faults import FAULTS, inject
from benchmarks.releases.families import UNSEEN
from gapguard import api
from gapguard.workspace import Workspace

REPOSITORY = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    classes = ("car", "bus")
    return api.load_dataset(toy.write_yolo(tmp_path_factory.mktemp("run"), toy.scenes(60, 3, classes=classes), classes))


def test_the_manuals_tables_are_what_the_records_give():
    records = scores.read([REPOSITORY / f"benchmarks/audit/records/{name}.jsonl" for name in UNSEEN])
    manual = (REPOSITORY / "docs/audit.md").read_text(encoding="utf-8")
    assert scores.target_table(records) in manual and scores.setting_table(records) in manual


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
