"""A large set: each file is read once, and networks see a sample. A small model.sample makes these sets large."""

import builtins
import hashlib
import io
import logging
import os
import shutil
import sys
import tracemalloc
from collections import Counter
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import toy
from conftest import gapguard, quick
from PIL import Image
from toy import put, scenes, write_yolo

from gapguard import api, progress
from gapguard.audit import thresholds
from gapguard.audit.steering import smallest_sure_share, steered_sample
from gapguard.data import index
from gapguard.data.sampling import drawn
from gapguard.gate.transfer import measure_transfer
from gapguard.training.team import Team
from gapguard.workspace import Workspace

SAMPLE, FRAMES = "model.sample=80", 450


@pytest.fixture(scope="module")
def frames():
    return scenes(FRAMES, 7)


@pytest.fixture(scope="module")
def large(tmp_path_factory, frames):
    return write_yolo(tmp_path_factory.mktemp("large"), frames)


def with_fault(frames, fault, rows=range(FRAMES)):
    named = enumerate(frames.items())
    return write_yolo(Path("faulty"), {name: (a, fault(b) if row in rows else b) for row, (name, (a, b)) in named})


@pytest.fixture
def opened(monkeypatch):
    """How often each PNG file is opened. Files count as settled at once."""
    counts, real_open = Counter(), io.open

    def counting(file, *arguments, **options):
        counts.update([Path(file).name] if str(file).endswith(".png") else [])
        return real_open(file, *arguments, **options)

    for module in (io, builtins):
        monkeypatch.setattr(module, "open", counting)
    monkeypatch.setattr(index, "_SETTLED_NS", 0)
    return counts


def test_each_image_is_read_once_and_then_only_when_it_changes(fresh_cache, opened):
    root = write_yolo(Path("set"), scenes(12, 1))
    opened.clear()
    first = api.validate(root)
    assert list(opened.values()) == [1] * 12
    opened.clear()
    assert api.validate(root).findings == first.findings and not opened

    image = root / "images/f1_003.png"
    content, status = image.read_bytes(), image.stat()
    image.write_bytes(content[:-40] + bytes(40))  # neither its size nor its date shows it
    os.utime(image, ns=(status.st_atime_ns, status.st_mtime_ns))
    opened.clear()
    assert toy.codes(api.validate(root).findings, "error") and set(opened) == {image.name}


def test_a_damaged_index_changes_no_result(fresh_cache, opened, synthetic):
    def facts():
        return [(each.md5, each.facts.packed) for each in api.load_dataset(synthetic).samples]

    known, [file] = facts(), fresh_cache.glob("*/index/files")
    file.write_bytes(file.read_bytes().replace(known[0][0].encode(), known[1][0].encode()))
    assert facts() == known
    file.write_bytes(b"not a table" * 500)
    assert facts() == known == facts()
    assert known[0][0] == hashlib.md5((synthetic / "images/f1_000.png").read_bytes()).hexdigest()


def test_a_large_jpeg_has_the_facts_of_its_whole_upright_picture():
    pixels = cv2.resize(scenes(1, 1)["f1_000"][0], (1281, 721))
    exif = Image.Exif()
    exif[274] = 6
    put("set/labels/turned.txt", "0 0.5 0.5 0.2 0.2\n")
    put("set/images/plain.png", pixels)
    Image.fromarray(np.rot90(pixels)).save("set/images/turned.jpg", exif=exif, quality=95)
    plain, turned = (each.facts for each in sorted(api.load_dataset("set").samples, key=lambda each: each.name))
    assert (turned.width, turned.height) == (plain.width, plain.height) == (1281, 721)
    assert turned.brightness == pytest.approx(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).mean(), abs=0.5)
    assert np.abs(turned.thumbnail - plain.thumbnail.astype(int)).max() <= 3


def test_a_loaded_image_takes_under_10_kb_whatever_its_pixels(fresh_cache):
    def bytes_an_image(scale):
        bigger = {name: (cv2.resize(a, None, fx=scale, fy=scale), b) for name, (a, b) in scenes(60, scale).items()}
        root = write_yolo(Path(str(scale)), bigger)
        tracemalloc.start()
        dataset = api.load_dataset(root)
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return held / len(dataset)

    bytes_an_image(2)  # for the imports
    assert bytes_an_image(8) <= 1.2 * bytes_an_image(1) < 10_000


def test_a_sample_is_in_proportion_follows_from_content_and_grows(frames):
    write_yolo(Path("set/cars"), frames)
    write_yolo(Path("set/mixed"), scenes(800 - FRAMES, 8, classes=("car", "bus")), ("car", "bus"))
    samples = api.load_dataset("set").samples
    sample = drawn(samples, 160)
    for trait in (
        lambda each: each.source,
        lambda each: int(each.path.stem[-3:]) // 200,
        lambda each: any(box.label == "bus" for box in each.objects),
    ):
        ours, whole = Counter(map(trait, sample)), Counter(map(trait, samples))
        assert {key: 5 * count for key, count in ours.items()} == pytest.approx(whole, abs=25)
    assert drawn(samples, 320)[:160] == sample and not set(drawn(samples, 160, skip=160)) & set(sample)
    moved = api.load_dataset(shutil.move("set", "elsewhere")).samples[::-1]
    assert {each.md5 for each in drawn(moved, 160)} == {each.md5 for each in sample}


def test_the_sample_is_steered_to_an_odd_stretch(frames):
    named = enumerate(frames.items())
    root = write_yolo(Path("set"), {name: (a // 4 if 300 <= row < 312 else a, b) for row, (name, (a, b)) in named})
    seen, _ = steered_sample(api.load_dataset(root).samples, (), 80)
    assert sum(300 <= int(each.path.stem[-3:]) < 312 for each in seen) >= 10 and len(seen) < 100


def test_the_smallest_sure_fault_is_met_19_times_in_20():
    share, random = smallest_sure_share(200, 240), np.random.default_rng(0)
    needed = thresholds.LEAST_SHARE * 240
    met = [np.mean(random.binomial(200, each, 20_000) >= needed) for each in (share - 0.01, share)]
    assert met[0] < 0.95 <= met[1]


def test_a_check_says_what_it_saw_and_caches_no_more(real, synthetic, large, fresh_cache):
    folders = "--real", real, "--baseline", synthetic, "--release", large
    result = gapguard("check", *folders, "--set", SAMPLE, "--no-track", "--json", "--report", "report").json
    sampled, [source] = result["sampled"], result["audit"]["sources"]
    assert result["verdict"] == "pass" and source["seen"] <= sampled["images"] < sampled["of"] / 2 == FRAMES / 2
    for page in ("comment.md", "report.html"):
        text = Path("report", page).read_text()
        assert f"saw {sampled['images']} of the release" in text and f"under {sampled['smallest_fault']:.0%}" in text

    stored = sum(1 for _ in fresh_cache.glob("v1/*/*"))
    whole = api.check(real, large, quick("model.sample=null"), baseline=[synthetic], trial=False)
    assert (whole.sampled.images, whole.audit.outcome) == (FRAMES, "clean")
    assert sum(1 for _ in fresh_cache.glob("v1/*/*")) > stored + FRAMES
    low, high = result["latent_bce"]["interval"]
    assert low < whole.latent_bce.delta < high


def test_a_sources_own_transfer_is_not_trained_again_when_another_is_added(real, large, fresh_cache, caplog):
    workspace = Workspace(quick("model.sample=40"))
    team = Team.of(workspace.load(real, real=True), workspace.params.train)
    samples = [replace(each, source="abc"[row // 150]) for row, each in enumerate(workspace.load(large).samples)]
    measure_transfer(team, samples[:300], workspace)
    caplog.clear()
    with caplog.at_level(logging.INFO, "gapguard"):
        assert list(measure_transfer(team, samples, workspace)[1]) == ["a", "b", "c"]
    assert [name for name in "abc" if f"Training {name}:" in caplog.text] == ["c"]


def test_measures_of_a_sample_have_intervals_that_hold_the_whole(real, large):
    part, whole = (
        api.measure(large, quick(f"model.sample={each}"), against=real, spaces=["latent"]) for each in (60, "null")
    )
    assert (part.images, part.sampled_images, whole.sampled_images) == (FRAMES, 120, None)
    for side in ("measures", "cross"):
        ours, exact = (getattr(each, side)["latent"]["bce"] for each in (part, whole))
        assert ours.interval[0] < exact.mean < ours.interval[1] and not ours.exact


def wrong_frames(root, frames):
    found = {each.path.stem: [box[1:] for box in toy.pixel_boxes(each)] for each in api.load_dataset(root).samples}
    return {name for name, boxes in found.items() if not np.allclose(boxes, sorted(b[1:] for b in frames[name][1]))}


def test_a_fault_of_a_whole_source_is_mended_in_frames_that_no_network_saw(real, synthetic, frames, caplog):
    with caplog.at_level(logging.INFO, "gapguard"):
        audit = api.audit(with_fault(frames, toy.flipped), real, quick(SAMPLE), baseline=[synthetic], repair="out")
    assert [each.kind for each in audit.faults] == ["y_flipped"] and "that were seen" in audit.faults[0].message
    assert "could have hidden" in audit.reasons[-1]
    assert len(api.load_dataset("out")) == FRAMES and not wrong_frames("out", frames)
    assert sum(int(each.split()[1]) for each in caplog.messages if each.startswith("Auditing")) < FRAMES / 2


def test_a_fault_of_some_frames_is_mended_in_all_of_them(real, synthetic, frames):
    faulty = with_fault(frames, toy.flipped, range(0, FRAMES, 4))
    wrong = wrong_frames(faulty, frames)
    audit = api.audit(faulty, real, quick(SAMPLE), baseline=[synthetic], repair="out")
    assert audit.faults[0].share == pytest.approx(0.25, abs=0.1)
    kept = {each.path.stem for each in api.load_dataset("out").samples}
    assert len(wrong_frames("out", frames)) < 0.1 * len(wrong) and len(frames.keys() - wrong - kept) < 0.05 * FRAMES


def test_labels_that_lag_throughout_go_back_to_their_frames(real, synthetic, frames):
    names = list(frames)
    late = {name: (frames[name][0], frames[names[max(row - 1, 0)]][1]) for row, name in enumerate(names)}
    audit = api.audit(write_yolo(Path("late"), late), real, quick(SAMPLE), baseline=[synthetic], repair="out")
    assert [each.kind for each in audit.faults] == ["frame_lag"]
    assert len(api.load_dataset("out")) >= FRAMES - 2 and not wrong_frames("out", frames)


def test_progress_is_a_bar_in_a_terminal_and_a_line_now_and_then_elsewhere(monkeypatch, caplog):
    clock = iter(range(0, 10**6, 2))
    with monkeypatch.context() as patch, caplog.at_level(logging.INFO, "gapguard"):
        patch.setattr(progress.time, "monotonic", lambda: next(clock))
        assert list(progress.track(range(40), "Reading")) == list(range(40))
    assert [" ".join(each.split()) for each in caplog.messages] == [
        "Reading: 15 of 40, 0.50/s, 00:50 left",
        "Reading: 30 of 40, 0.50/s, 00:20 left",
    ]
    monkeypatch.setattr(sys, "stderr", terminal := io.StringIO())
    terminal.isatty = lambda: True
    for _ in progress.track(range(8), "Reading"):
        progress.time.sleep(0.1)
    assert "/8 [00:00<00:00" in terminal.getvalue() and "/s]" in terminal.getvalue()
