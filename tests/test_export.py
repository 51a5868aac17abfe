import json
from pathlib import Path

import pytest
import toy
from conftest import backbone_of, gapguard, quick
from warm import python

from gapguard import api, pipeline
from gapguard.scoring.matching import match, score

STOCK = """
import json, sys
absent = ("gapguard", "timm")  # as if neither were installed
sys.modules |= dict.fromkeys([*absent, *(name for name in sys.modules if name.startswith(absent))])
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
        output = json.loads(python("-c", STOCK, file, *(each.path for each in samples)).splitlines()[-1])
        return output["names"], [api.Detections.of(rows) for rows in output["rows"]]

    return predict


@pytest.mark.parametrize(
    "settings",
    [
        ["train.engine=cached"],
        ["train.engine=cached", "model.backbone={yolov8n}", "train.steps=12"],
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
    trained, dataset = api.train(real, params, export="out/best.pt", compare=False), api.load_dataset(real)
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


def test_an_export_overwrites_nothing(real):
    refused = gapguard("train", "--real", real, "--export", toy.put("best.pt", "A week of training"))
    assert (refused.exit_code, "exists" in refused.stderr, Path("best.pt").read_text()) == (
        2,
        True,
        "A week of training",
    )


@pytest.mark.parametrize(
    ("config", "channels"), [("yolov8n-p2.yaml", 3), ("yolov3-tiny.yaml", 3), ("yolo26n.yaml", 3), ("yolov8n.yaml", 1)]
)
def test_other_kinds_of_checkpoint_measure_train_and_export(real, by_stock_ultralytics, config, channels):
    import torch
    from ultralytics.nn.tasks import DetectionModel

    model = DetectionModel(config, ch=channels, verbose=False).eval()
    torch.save({"model": model, "train_args": {}}, "own.pt")
    settings = ["model.backbone=own.pt", "model.precision=fp32", "train.steps=2"]
    dataset, backbone = api.load_dataset(real), backbone_of(quick(*settings))
    pixels = dataset.samples[0].pixels()[None]
    maps = backbone(pixels)
    assert [96 // each.shape[-1] for each in (*maps[:2], maps[-1])] == [8, 16, 32]

    seen = pixels if channels == 3 else pixels @ [[0.299], [0.587], [0.114]]
    with torch.no_grad():
        last = model.model[: len(model.yaml["backbone"])](torch.tensor(seen).permute(0, 3, 1, 2).float() / 255)
    assert (maps[-1].cpu() - last).abs().max() <= 1e-3 * last.abs().max()

    assert api.train(dataset, quick(*settings, "train.engine=light")).steps == 2
    api.train(dataset, quick(*settings), export="best.pt")
    assert by_stock_ultralytics("best.pt", dataset.samples[:1])[0] == ["car"]


def test_the_stage_has_its_output_also_when_the_engine_exports_nothing(real, synthetic):
    params = quick(f"data.real={real}", f"data.synthetic={synthetic}", "train.engine=light", "train.steps=2")
    pipeline.train(params, "both", "kept")
    assert list(toy.snapshot("kept")) == ["README.md"] and Path("results/gapguard/train.json").exists()
