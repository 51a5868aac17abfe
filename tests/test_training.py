from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import toy
from conftest import quick

from gapguard import api
from gapguard.data.dataset import Box, corners
from gapguard.errors import BadDataError
from gapguard.models import soft_labels, yolo
from gapguard.models.architecture import Head, new_model
from gapguard.models.backbone import Backbone
from gapguard.models.evaluation import trainer_for
from gapguard.models.feature_maps import FeatureMaps
from gapguard.models.mix import Mix
from gapguard.models.runtime import side_by_side
from gapguard.models.scoring import match, score
from gapguard.models.soft_labels import encode_targets, weighted_loss
from gapguard.models.views import View


def test_the_cached_engine_learns_two_classes_matched_by_name(tmp_path):
    real = toy.write_real(tmp_path / "real", ("car", "bus"), (4, 4, 20))
    added = toy.write_yolo(tmp_path / "added", toy.scenes(40, 1, classes=("car", "bus")), ("bus", "car"))
    result = api.train(real, quick("train.steps=150"), add=[added])
    assert min(result.classes[label].f1 for label in ("car", "bus")) > 0.7
    assert (result.scored_on, result.steps, result.added_images) == ("test", 150, 40)


def test_cars_reach_the_promised_f1(public_data):
    params = api.load_params(None, [f"model.backbone={toy.BACKBONE}"])
    assert api.train(public_data / "cars/real", params, add=[public_data / "cars/synthetic/town1"]).f1 >= 0.75


@pytest.mark.parametrize("engine", ["cached", "ultralytics"])
@pytest.mark.parametrize("kind", ["timm", "checkpoint"])
def test_both_engines_are_seeded_and_run_the_steps_asked_for(real, yolov8n, monkeypatch, tmp_path, engine, kind):
    dataset = api.load_dataset(real)
    steps, stock_loss = [], yolo.v8DetectionLoss.loss
    monkeypatch.setattr(yolo.v8DetectionLoss, "loss", lambda *arguments: steps.append(1) or stock_loss(*arguments))

    def weights(seed, cache):
        monkeypatch.setenv("GAPGUARD_CACHE_DIR", str(tmp_path / cache))
        params = quick(f"train.engine={engine}", "train.steps=7", "train.batch=4", f"train.seed={seed}")
        params = (
            params if kind == "timm" else params.model_copy(update={"model": quick(f"model.backbone={yolov8n}").model})
        )
        trainer = trainer_for(dataset, Backbone.of(params))
        state = trainer.weights(Mix.of(dataset.split("train"), (), None), params.train, "")
        return np.concatenate([array.ravel() for array in state.values()])

    first, again, other = weights(0, "a"), weights(0, "b"), weights(1, "a")
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert len(steps) == 21
    assert {path.name for path in Path.cwd().iterdir()} <= {"a", "b"}


def test_weight_one_is_the_stock_loss(params, synthetic):
    backbone, samples = Backbone.of(params), api.load_dataset(synthetic).samples[:4]
    model = new_model(backbone.weights, ["bus", "car"], backbone.channels, 0)
    outputs = Head(model).train()([level.float() for level in backbone(np.stack([s.pixels() for s in samples]))])

    def batch(weight):
        rows = [
            encode_targets([s.boxes[0]._replace(weight=weight)], corners(s.boxes[:1]), ["bus", "car"]) for s in samples
        ]
        rows = torch.from_numpy(np.concatenate(rows))
        return {"batch_idx": torch.arange(4.0), "cls": rows[:, 0], "bboxes": rows[:, 1:]}

    stock = yolo.v8DetectionLoss(model)(outputs, batch(1.0))[0]
    assert torch.equal(weighted_loss(model)(outputs, batch(1.0))[0], stock)
    assert not torch.allclose(weighted_loss(model)(outputs, batch(0.5))[0], stock)


@pytest.fixture
def faded_buses(tmp_path):
    """Cars at full weight, buses at 0.3."""
    classes = ("bus", "car")
    dataset = api.load_dataset(toy.write_yolo(tmp_path / "set", toy.scenes(16, 1, classes=classes), classes))
    return dataset.with_samples(
        replace(sample, boxes=tuple(box._replace(weight=0.3 if box.label == "bus" else 1.0) for box in sample.boxes))
        for sample in dataset.samples
    )


def test_lower_weights_lower_the_learnt_confidence(faded_buses, params):
    samples, trainer = faded_buses.samples, trainer_for(faded_buses, Backbone.of(params))
    [found] = trainer.detect(Mix.of(samples, (), None), params.train, [samples], "")
    matches = match(found, samples, trainer.classes)
    bus, car = (matches.confidence[matches.hit[:, 0] & (matches.label == label)].mean() for label in (0, 1))
    assert bus < 0.6 * car


def test_weights_scale_the_stock_trainers_targets_through_mosaic(faded_buses, monkeypatch):
    most_boxes, weighted, unweighted = [], [], []
    assign = soft_labels._WeightedAssigner.__call__

    def record(self, scores, boxes, anchors, labels, *truth):
        assigned = assign(self, scores, boxes, anchors, labels, *truth)
        most_boxes.append(labels.shape[1])
        weighted.append(assigned[2].sum(dim=(0, 1)))
        unweighted.append(self._assigner(scores, boxes, anchors, labels.floor(), *truth)[2].sum(dim=(0, 1)))
        return assigned

    monkeypatch.setattr(soft_labels._WeightedAssigner, "__call__", record)
    params = quick("train.engine=ultralytics", "train.steps=13")  # the last 10 epochs go without mosaic
    trainer_for(faded_buses, Backbone.of(params)).weights(Mix.of(faded_buses.samples, (), None), params.train, "")
    assert max(most_boxes[:3]) > 2  # more than any one image has
    assert (sum(weighted[:3]) / sum(unweighted[:3])).tolist() == pytest.approx([0.3, 1.0], abs=1e-4)


def test_scores_match_pycocotools(tmp_path):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    classes, random = ("bus", "car"), np.random.default_rng(0)
    samples = api.load_dataset(toy.write_yolo(tmp_path, toy.scenes(30, 1, classes=classes), classes)).samples
    samples = [
        replace(s, boxes=(*s.boxes, Box("car", (0, 0, 0.6, 0.6), crowd=True))) if i % 4 == 0 else s
        for i, s in enumerate(samples)
    ]
    detections, truth, listed = [], [], []

    def entry(image, xyxyn, label):
        x1, y1, x2, y2 = np.array(xyxyn) * 100
        return {"image_id": image, "category_id": int(label), "bbox": [x1, y1, x2 - x1, y2 - y1], "area": 1}

    for image, sample in enumerate(samples):
        rows = [
            [
                *(box.xyxyn + random.normal(0, 0.03, 4)),
                random.random(),
                classes.index(box.label) ^ (random.random() < 0.2),
            ]
            for box in sample.objects
            for _ in range(random.integers(0, 4))
        ]
        detections.append(np.array(rows).reshape(-1, 6))
        listed += [entry(image, row[:4], row[5]) | {"score": row[4]} for row in rows]
        for box in sample.boxes:
            truth.append(
                entry(image, box.xyxyn, classes.index(box.label)) | {"id": len(truth) + 1, "iscrowd": int(box.crowd)}
            )
    reference = COCO()
    reference.dataset = {
        "info": {},
        "images": [{"id": i} for i in range(30)],
        "annotations": truth,
        "categories": [{"id": 0}, {"id": 1}],
    }
    reference.createIndex()
    evaluation = COCOeval(reference, reference.loadRes(listed), "bbox")
    for step in (evaluation.evaluate, evaluation.accumulate, evaluation.summarize):
        step()
    whole = [each for each in evaluation.evalImgs if each and each["aRng"] == evaluation.params.areaRng[0]]
    kept = [
        hit > 0
        for each in whole
        for hit, confidence, ignored in zip(each["dtMatches"][0], each["dtScores"], each["dtIgnore"][0], strict=True)
        if confidence >= 0.5 and not ignored
    ]
    ours = score(match(detections, samples, classes))
    assert (ours.map50_95, ours.map50) == pytest.approx(tuple(evaluation.stats[:2]), abs=1e-9)
    assert ours.f1 == pytest.approx(2 * sum(kept) / (len(kept) + sum(not each["iscrowd"] for each in truth)))


@pytest.mark.parametrize(("share", "expected"), [(None, 16 / 40), (0.75, 0.75)])
def test_real_share_fixes_what_is_sampled(real, synthetic, share, expected):
    train = api.load_dataset(real).split("train")
    drawn = Counter(sample for sample, _ in Mix.of(train, api.load_dataset(synthetic).samples, share).draw(1000, 0))
    assert sum(drawn[sample] for sample in train) / 1000 == pytest.approx(expected, abs=0.01)
    assert np.ptp([drawn[sample] for sample in train]) <= 2


def test_views_keep_boxes_on_their_objects(synthetic):
    for sample in api.load_dataset(synthetic).samples[:6]:
        for number in range(6):
            view = View.numbered(sample, number, 128, (128, 96))
            pixels, (xyxyn, visible) = view.render(sample.pixels()).astype(int), view.boxes()
            for x1, y1, x2, y2 in (xyxyn[visible] * (128, 96, 128, 96)).round().astype(int):
                inside = pixels[y1 + 2 : y2 - 2, x1 + 2 : x2 - 2]
                assert (inside[..., 0] > inside[..., 1] + 50).all()


def test_feature_maps_stay_within_their_memory(params, synthetic):
    views = [View.whole(sample, 96) for sample in api.load_dataset(synthetic).samples]
    bounded, roomy = FeatureMaps(Backbone.of(params), 200_000), FeatureMaps(Backbone.of(params))
    assert all(map(torch.equal, bounded.batch(views), roomy.batch(views)))
    assert bounded.held_bytes <= 200_000 < roomy.held_bytes


def test_added_data_with_no_class_in_common_is_refused(real, tmp_path, params):
    toy.put(toy.write_yolo(tmp_path, toy.scenes(2, 0)) / "classes.txt", "vehicle")
    with pytest.raises(BadDataError, match=r"vehicle.*data\.classes"):
        api.train(real, params, add=[tmp_path])


def test_seeds_trained_side_by_side_equal_those_trained_alone(real, monkeypatch, tmp_path):
    dataset = api.load_dataset(real)
    mix, threads = Mix.of(dataset.split("train"), (), None), torch.get_num_threads()

    def train(cache, *batches):
        monkeypatch.setenv("GAPGUARD_CACHE_DIR", str(tmp_path / cache))
        trainer = trainer_for(dataset, Backbone.of(quick()))

        def weights(seed):
            state = trainer.weights(mix, quick("train.steps=6", f"train.seed={seed}").train, "")
            return np.concatenate([array.ravel() for array in state.values()])

        return [each for seeds in batches for each in side_by_side(weights, seeds, torch.device("cpu"))]

    assert np.array_equal(train("together", [0, 1, 2]), train("alone", [0], [1], [2]))
    assert torch.get_num_threads() == threads
