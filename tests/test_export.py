import json
import sys
from pathlib import Path

import pytest
import toy
from conftest import gapguard, quick, run

from gapguard import api, pipeline
from gapguard.scoring.matching import match, score

STOCK = """
import json, sys
sys.modules["gapguard"] = sys.modules["timm"] = None  # as if neither were installed
from ultralytics import YOLO

model = YOLO(sys.argv[1])
found = [model.predict(file, conf=0.001, verbose=False)[0].boxes for file in sys.argv[2:]]
rows = [[[*box, *rest] for box, *rest in zip(b.xyxyn.tolist(), b.conf.tolist(), b.cls.tolist())] for b in found]
print(json.dumps({"names": list(model.names.values()), "rows": rows}))
"""


@pytest.fixture
def by_stock_ultralytics(monkeypatch, tmp_path):
    monkeypatch.setenv("YOLO_OFFLINE", "true")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))

    def predict(file, samples):
        output = json.loads(run(sys.executable, "-c", STOCK, file, *(each.path for each in samples)).splitlines()[-1])
        return output["names"], [api.Detections.of(rows) for rows in output["rows"]]

    return predict


@pytest.mark.parametrize(
    "settings",
    [
        ["train.engine=cached"],
        ["train.engine=cached", "model.backbone={yolov8n}"],
        ["train.engine=ultralytics", "train.steps=12"],
        ["train.engine=ultralytics", "train.steps=12", "train.freeze=false"],
    ],
    ids=["cached", "checkpoint", "frozen", "fine-tuned"],
)
def test_stock_ultralytics_finds_what_gapguard_found(real, yolov8n, by_stock_ultralytics, settings):
    from gapguard.training.experiment import Experiment
    from gapguard.workspace import Workspace

    # At 64 px the images are scaled down and padded, and both must be done as Ultralytics does them.
    params = quick("model.precision=fp32", "model.imgsz=64", *(each.format(yolov8n=yolov8n) for each in settings))
    trained, dataset = api.train(real, params, export="out/best.pt"), api.load_dataset(real)
    test = dataset.split("test")
    names, theirs = by_stock_ultralytics("out/best.pt", test)
    [ours] = Experiment(Workspace(params), dataset, alone=True, as_deployed=True).detections(
        api.Recipe.pooled("", dataset.split("train")), test
    )

    assert score(match(theirs, test, names)).f1 == pytest.approx(trained.f1, abs=0.02)
    for mine, other in zip(ours, theirs, strict=True):  # the checkpoint is in half precision, as Ultralytics' are
        assert other.confidence[0] == pytest.approx(mine.confidence[0], rel=0.05)


@pytest.mark.parametrize(
    ("file", "engine", "message"),
    [("best.pt", "light", "exports no detector"), ("best.onnx", "cached", ".pt"), ("{real}/a.pt", "cached", "inside")],
)
def test_an_export_that_cannot_be_made_is_refused_before_training(real, fresh_cache, file, engine, message):
    refused = gapguard("train", "--real", real, "--export", file.format(real=real), "--set", f"train.engine={engine}")
    assert (refused.exit_code, message in refused.stderr, "Training" in refused.stderr) == (2, True, False)


def test_the_stage_has_its_output_also_when_the_engine_exports_nothing(real, synthetic):
    params = quick(f"data.real={real}", f"data.synthetic={synthetic}", "train.engine=light", "train.steps=2")
    pipeline.train(params, "both", "kept")
    assert list(toy.snapshot("kept")) == ["README.md"] and Path("results/gapguard/train.json").exists()
