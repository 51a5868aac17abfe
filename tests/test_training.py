from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import toy
from conftest import backbone_of, quick

from gapguard import api
from gapguard.api import Detections, Recipe
from gapguard.data.dataset import Box, corners
from gapguard.errors import BadDataError
from gapguard.features import yolo
from gapguard.features.feature_maps import FeatureMaps
from gapguard.features.views import View
from gapguard.scoring.matching import match, score
from gapguard.training.engines import soft_labels
from gapguard.training.engines.soft_labels import encode_targets, weighted_loss
from gapguard.training.engines.yolov8 import Head
from gapguard.training.experiment import Experiment
from gapguard.workspace import Workspace


def experiment_on(dataset, params):
    return Experiment(Workspace(params), dataset), Recipe.pooled("", dataset.split("train"))


def weights_of(dataset, params):
    experiment, recipe = experiment_on(dataset, params)
    return np.concatenate([array.ravel() for array in experiment.engine.weights(recipe, params.train.seed).values()])


@pytest.mark.parametrize("engine", ["cached", "light"])
def test_the_fast_engines_learn_two_classes_matched_by_name(tmp_path, engine):
    real = toy.write_real(tmp_path / "real", ("car", "bus"), (4, 4, 20))
    added = toy.write_yolo(tmp_path / "added", toy.scenes(40, 1, classes=("car", "bus")), ("bus", "car"))
    result = api.train(real, quick("train.steps=150", f"train.engine={engine}"), add=[added], compare=False)
    assert min(result.classes[label].f1 for label in ("car", "bus")) > 0.7
    assert (result.scored_on, result.steps, result.added_images) == ("test", 150, 40)


def test_photographs_of_cars_are_learnt(public_data):
    """`benchmarks.models` gives this figure for `cached` too, in ten times as long."""
    params = api.load_params(None, [toy.ON_RESNET, "train.engine=light"])
    trained = api.train(public_data / "cars/real", params, add=[public_data / "cars/synthetic/town1"], compare=False)
    assert trained.f1 >= 0.75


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
        return weights_of(dataset, params)

    first, again, other = weights(0, "a"), weights(0, "b"), weights(1, "a")
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert len(steps) == 21
    assert {path.name for path in Path.cwd().iterdir()} <= {"a", "b"}


def test_weight_one_is_the_stock_loss(params, synthetic):
    backbone, samples = backbone_of(params), api.load_dataset(synthetic).samples[:4]
    model = experiment_on(replace(api.load_dataset(synthetic), classes=("bus", "car")), params)[0].engine.model(0, None)
    outputs = Head(model, (1, 2, 3)).train()(
        [level.float() for level in backbone(np.stack([s.pixels() for s in samples]))]
    )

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


@pytest.mark.parametrize("engine", ["cached", "light"])
def test_lower_weights_lower_the_learnt_confidence(faded_buses, engine):
    experiment, recipe = experiment_on(faded_buses, quick(f"train.engine={engine}"))
    [[[matches]]] = experiment.matches([recipe], [0], faded_buses.samples)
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
    weights_of(faded_buses, params)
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
                *(box.xyxyn + random.normal(0, 0.03, 4)).clip(0, 1),
                random.random(),
                classes.index(box.label) ^ (random.random() < 0.2),
            ]
            for box in sample.objects
            for _ in range(random.integers(0, 4))
        ]
        detections.append(Detections.of(rows))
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
    recipe = Recipe.pooled("", train, api.load_dataset(synthetic).samples, share)
    drawn = Counter(sample for sample, _ in recipe.mix(recipe.phases[0]).draw(1000, 0))
    assert sum(drawn[sample] for sample in train) / 1000 == pytest.approx(expected, abs=0.01)
    assert np.ptp([drawn[sample] for sample in train]) <= 2


def test_views_keep_boxes_on_their_objects(synthetic):
    for sample in api.load_dataset(synthetic).samples[:6]:
        for number in range(6):
            view = View.numbered(sample, number, 128, (128, 96))
            pixels, (_, xyxyn) = view.render(sample.pixels()).astype(int), view.objects()
            for x1, y1, x2, y2 in (xyxyn * (128, 96, 128, 96)).round().astype(int):
                inside = pixels[y1 + 2 : y2 - 2, x1 + 2 : x2 - 2]
                assert (inside[..., 0] > inside[..., 1] + 50).all()


def test_feature_maps_take_memory_only_where_the_cache_loses_them(params, synthetic, fresh_cache):
    views = [View.whole(sample, 96) for sample in api.load_dataset(synthetic).samples]
    bounded, roomy = FeatureMaps(backbone_of(quick("cache.max_gb=0.0003")), 200_000), FeatureMaps(backbone_of(params))
    for ours, theirs in zip(bounded.batch(views), roomy.batch(views), strict=True):
        assert torch.allclose(ours, theirs, atol=1e-4) and ours.any()
    assert roomy.held_bytes == 0 < bounded.held_bytes <= 200_000


def test_added_data_with_no_class_in_common_is_refused(real, tmp_path, params):
    toy.put(toy.write_yolo(tmp_path, toy.scenes(2, 0)) / "classes.txt", "vehicle")
    with pytest.raises(BadDataError, match=r"vehicle.*data\.classes"):
        api.train(real, params, add=[tmp_path])


@pytest.mark.parametrize("engine", ["cached", "light"])
def test_seeds_trained_side_by_side_equal_those_trained_alone(real, monkeypatch, tmp_path, two_cores, engine):
    dataset, threads = api.load_dataset(real), torch.get_num_threads()

    def train(cache, *batches):
        monkeypatch.setenv("GAPGUARD_CACHE_DIR", str(tmp_path / cache))
        experiment, recipe = experiment_on(dataset, quick("train.steps=12", f"train.engine={engine}"))
        found = (experiment.matches([recipe], seeds, dataset.split("val"))[0][0] for seeds in batches)
        return [matches.confidence.tolist() for by_seed in found for matches in by_seed]

    together = train("together", [0, 1, 2])
    assert together == train("alone", [0], [1], [2]) and together[0] != together[1]
    assert torch.get_num_threads() == threads


def test_equal_steps_are_equal_schedules_whatever_the_size_of_the_set(real, monkeypatch, fresh_cache):
    dataset, preprocess = api.load_dataset(real), yolo.DetectionTrainer.preprocess_batch

    def schedule(samples):
        steps = []

        def record(trainer, batch):
            rates = [(group["lr"], group["weight_decay"]) for group in trainer.optimizer.param_groups]
            mosaic = trainer.train_loader.dataset.transforms.transforms[0].transforms[0]
            steps.append((rates, trainer.accumulate, mosaic.p == 1))
            return preprocess(trainer, batch)

        monkeypatch.setattr(yolo.DetectionTrainer, "preprocess_batch", record)
        params = quick("train.engine=ultralytics", "train.steps=24", "train.epochs=12", "train.batch=2")
        weights_of(dataset.with_samples(replace(sample, split="train") for sample in samples), params)
        return steps

    small, large = schedule(dataset.samples[:4]), schedule(dataset.samples)
    assert small == large
    assert [mosaic for *_, mosaic in small] == [True] * 4 + [False] * 20


@pytest.mark.parametrize("kind", ["timm", "checkpoint"])
@pytest.mark.parametrize("freeze", [True, False])
def test_the_backbone_learns_only_when_it_is_not_frozen(real, yolov8n, kind, freeze):
    backbone = f"model.backbone={yolov8n if kind == 'checkpoint' else toy.BACKBONE}"
    params = quick(backbone, "train.engine=ultralytics", "train.steps=8", f"train.freeze={freeze}")
    experiment, recipe = experiment_on(api.load_dataset(real), params)
    trained, fresh = experiment.engine.fit(recipe, 0).network, experiment.engine.model(0, None, not freeze)
    first_layers = (next(model.model[0].parameters()) for model in (trained, fresh))
    assert torch.equal(*first_layers) == freeze


def test_overlapping_detections_are_one_object_to_count_and_to_draw():
    car, nested, as_a_bus = [0.1, 0.1, 0.5, 0.5, 0.9, 0], [0.1, 0.1, 0.3, 0.4, 0.8, 0], [0.1, 0.1, 0.5, 0.45, 0.7, 1]
    rider, neighbour, faint = [0.2, 0.1, 0.3, 0.3, 0.6, 1], [0.4, 0.1, 0.8, 0.5, 0.5, 0], [0.6, 0.6, 0.9, 0.9, 0.1, 0]
    found = Detections.of([faint, neighbour, rider, as_a_bus, nested, car])
    assert found.objects(0.4).rows.tolist() == [car, rider, neighbour]


def test_each_dataset_among_the_subfolders_is_a_source(real):
    toy.write_yolo(Path("set"), toy.scenes(1, 0))
    toy.write_yolo(Path("set/town2"), toy.scenes(1, 1))
    assert [sample.source for sample in api.load_dataset("set").samples] == ["set", "set/town2"]
    assert {sample.source for sample in api.load_dataset(real).samples} == {real.as_posix()}
