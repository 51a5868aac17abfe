"""The audit's arithmetic, on simulated witnesses: no model runs here."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from gapguard.audit import close_up
from gapguard.audit.boxes import Boxes
from gapguard.audit.fitting import Noise, Sightings, best_fit
from gapguard.measures.boxes import displaced, iou, offsets, paired_iou
from gapguard.report.audit_text import describe_move

IMAGES, ASPECT = 200, 16 / 9
FRAMES = [SimpleNamespace(facts=SimpleNamespace(width=160, height=90))] * IMAGES


def truth():
    random = np.random.default_rng(0)
    low, sides = random.uniform(0.15, 0.33, (2 * IMAGES, 2)), random.uniform(0.05, 0.12, (2 * IMAGES, 2))
    low[::2, 0] += 0.3
    return Boxes.placed(FRAMES, np.hstack([low, low + sides]), np.arange(2 * IMAGES) // 2, np.zeros(2 * IMAGES, int))


def witness(boxes, bias=0.0, biased=False):
    """It misses a fifth of the objects, and errs by 4% of a side in place and 8% in size."""
    random = np.random.default_rng(1)
    found = boxes.at(displaced(boxes.xyxyn, random.normal(0, [0.04, 0.04, 0.08, 0.08], (len(boxes), 4)) + bias))
    seen = random.random(len(boxes)) > 0.2
    return Sightings.of(found[seen], np.ones(seen.sum()), IMAGES, Noise(0.045, 0.1, 0.01, biased))


# Each takes left, top, width and height, and gives what a faulty exporter makes of them.
EXPORTERS = {
    "y_flipped": ("y is flipped", lambda x, y, w, h: (x, 1 - y - h, w, h)),
    "x_flipped": ("x is flipped", lambda x, y, w, h: (1 - x - w, y, w, h)),
    "xy_swapped": ("x and y are swapped", lambda x, y, w, h: (y / ASPECT, x * ASPECT, h / ASPECT, w * ASPECT)),
    "corner_as_centre": ("a corner was written for the centre", lambda x, y, w, h: (x - w / 2, y - h / 2, w, h)),
    "corner_as_size": ("the far corner was written for the size", lambda x, y, w, h: (x, y, x + w, y + h)),
    "letterbox": ("with letterbox padding", lambda x, y, w, h: (x, (y * 90 + 35) / 160, w, h * 90 / 160)),
    "resolution": ("at 0.75 times the scale", lambda x, y, w, h: (0.75 * x, 0.75 * y, 0.75 * w, 0.75 * h)),
    "shifted": ("% left, as a share of their size", lambda x, y, w, h: (x - 0.3 * w, y, w, h)),
    "loose": ("too loose, at 1.", lambda x, y, w, h: (x - 0.3 * w, y - 0.3 * h, 1.6 * w, 1.6 * h)),
    "tight": ("too tight, at 0.", lambda x, y, w, h: (x + 0.2 * w, y + 0.2 * h, 0.6 * w, 0.6 * h)),
    "cut_off": ("cut off on the top", lambda x, y, w, h: (x, y + 0.4 * h, w, 0.6 * h)),
}
FITTED = ("shifted", "loose", "tight", "cut_off")


def exported(boxes, exporter, faulty):
    x, y, w, h = exporter(*boxes.xyxyn[:, :2].T, *(boxes.xyxyn[:, 2:] - boxes.xyxyn[:, :2]).T)
    return boxes.at(np.where(faulty[boxes.image, None], np.column_stack([x, y, x + w, y + h]), boxes.xyxyn))


@pytest.mark.parametrize("every", [1, 4])
@pytest.mark.parametrize("kind", EXPORTERS)
def test_a_fault_is_named_and_undone_on_the_images_that_have_it(kind, every):
    (words, exporter), true, faulty = EXPORTERS[kind], truth(), np.arange(IMAGES) % every == 0
    if kind == "xy_swapped":  # so that the swapped boxes stay in the image
        true = true.at(true.xyxyn * 0.7)
    labels = exported(true, exporter, faulty)
    fit = best_fit(labels, witness(true))
    undone = paired_iou(fit.correction.applied(labels).xyxyn, true.xyxyn)[faulty[true.image]]

    assert fit.correction.kind == kind and words in describe_move(fit.correction)
    assert fit.share == pytest.approx(1 / every, abs=0.04)
    assert np.mean(fit.faulty == faulty) >= 0.96
    assert undone.mean() > (0.93 if kind in FITTED else 0.9999)


@pytest.mark.parametrize("lag", [-2, 1])
def test_labels_of_a_neighbouring_frame_are_found(lag):
    true = truth()
    labels = Boxes.placed(FRAMES, np.roll(true.xyxyn, 2 * lag, axis=0), true.image, true.label)
    correction = best_fit(labels, witness(true)).correction
    assert (correction.kind, correction.frames) == ("frame_lag", -lag)
    assert describe_move(correction).endswith("late" if lag > 0 else "early")


def test_a_growing_fault_is_a_drift_and_a_steady_one_at_the_end_of_a_run_is_not():
    true, everywhere = truth(), np.ones(IMAGES, bool)
    growing = exported(true, lambda x, y, w, h: (x + 0.8 * w * true.progress, y, w, h), everywhere)
    steady = exported(true, EXPORTERS["shifted"][1], np.arange(IMAGES) >= 150)
    fit = best_fit(growing, witness(true))

    assert (fit.correction.kind, best_fit(steady, witness(true)).correction.kind) == ("drifting", "shifted")
    assert paired_iou(fit.mended(growing).xyxyn, true.xyxyn).mean() > 0.95


def test_sound_labels_gain_nothing_even_beside_a_witness_that_may_be_biased():
    true = truth()
    assert best_fit(true, witness(true)).gain < 8
    assert best_fit(true, witness(true, bias=0.1, biased=True), distant=False).gain < 8
    assert best_fit(true, witness(true, bias=0.1)).gain > 100


def test_offsets_and_overlaps_agree_with_their_definitions():
    first, second = truth().xyxyn[:50], truth().xyxyn[50:100]
    assert displaced(second, offsets(first, second)) == pytest.approx(first)
    assert paired_iou(first, second) == pytest.approx(np.diag(iou(first, second)))


def test_the_close_ups_regression_is_scikit_learns():
    random = np.random.default_rng(0)
    features, moves = random.normal(3, 1, (60, 200)), random.normal(size=(60, 4))
    classes = np.eye(3)[np.arange(60) % 3, :2]  # a third are decoys
    weights = close_up.solve(*(torch.tensor(each).float() for each in (features, moves, classes)), None).numpy()

    centred = np.column_stack([features - features.mean(axis=0), np.ones(60)])
    ridge, objects = Ridge(0.3 * (centred[:, :-1] ** 2).sum(axis=1).mean(), fit_intercept=False), classes.any(axis=1)
    expected = [
        ridge.fit(centred[objects], moves[objects]).predict(centred),
        ridge.fit(centred, classes).predict(centred),
    ]
    assert features @ weights[:-1] + weights[-1] == pytest.approx(np.hstack(expected), abs=1e-3)
