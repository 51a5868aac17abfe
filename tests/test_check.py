import json
import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
import toy
from conftest import backbone_of, gapguard, quick, run, trial_of, unaudited
from toy import codes, put, scenes, write_yolo

from gapguard import api
from gapguard.data import dataset as dataset_module
from gapguard.data.release import Release
from gapguard.features.latents import embed
from gapguard.measures.bce import leave_one_out

HOSTILE = "<img src=x onerror=document.title='owned'> [a](b) @all"


def loose(boxes):
    return [
        (c, 1.4 * x1 - 0.4 * x2, 1.4 * y1 - 0.4 * y2, 1.4 * x2 - 0.4 * x1, 1.4 * y2 - 0.4 * y1)
        for c, x1, y1, x2, y2 in boxes
    ]


def check(real, synthetic, *options, release="release"):
    return gapguard("check", "--real", real, "--baseline", synthetic, "--release", release, "--no-track", *options)


def dullest(samples, params):
    latents = embed(samples, backbone_of(params))
    return samples[leave_one_out(latents.vectors, latents.bce_sums).argmin()]


@pytest.fixture
def stuck(synthetic, params):
    """Every frame is nearly the same dull one, which lowers latent BCE."""
    sample = dullest(api.load_dataset(synthetic).samples, params)
    frames = {f"s{i}": (sample.pixels() + i % 7, toy.pixel_boxes(sample)) for i in range(60)}
    return write_yolo(Path("release"), frames)


def test_a_clean_release_passes_and_the_baseline_is_trained_once(real, synthetic):
    write_yolo(Path("release"), scenes(16, 2, grain=4))
    result = check(real, synthetic, "--json")
    assert (result.exit_code, result.json["verdict"], result.json["trial"]["outcome"]) == (0, "pass", "clear")
    assert result.json["latent_bce"].keys() >= {
        "baseline",
        "candidate",
        "delta",
        "interval",
        "excess_delta",
        "trend",
        "flagged",
    }
    assert [point["share"] for point in result.json["latent_bce"]["trend"]] == [0, 0.25, 0.5, 0.75, 1]
    again = check(real, synthetic, "--json")
    assert (again.json, "Training" in again.stderr) == (result.json, False)


def added(accepted, release):
    accepted = api.load_dataset(accepted)
    return Release([accepted], [accepted, api.load_dataset(release)])


@pytest.mark.parametrize(
    ("relabel", "cause", "errors"),
    [(toy.shifted, "misplaced", set()), (loose, "loose", set()), (lambda _: [], "missing", {"labels_missing"})],
)
def test_broken_labels_are_blocked_and_named_before_any_trial(real, synthetic, whole_witness, relabel, cause, errors):
    params = quick(toy.ON_RESNET)
    result = api.check(real, write_yolo(Path("release"), scenes(90, 3), relabel=relabel), params, baseline=[synthetic])
    [fault] = result.audit.faults
    assert (result.verdict, fault.kind, result.trial, len(fault.files) >= 80) == ("block", cause, None, True)
    assert (result.cause, result.reasons[len(errors)]) == ("contract" if errors else "labels", fault.message)
    assert result.audit.accepted_faults == []
    assert all(each.file.startswith("release") for each in result.explanation.files)
    assert codes(result.findings, "error") == errors


def test_the_trial_finds_harm_and_blames_the_content(real, synthetic):
    release = write_yolo(Path("release"), scenes(90, 3, grain=4), relabel=toy.shifted)
    trial = trial_of(real, added(synthetic, release), quick("train.real_share=0.5"))
    assert (trial.outcome, trial.control.cause) == ("harm", "content")


def test_a_tiny_faulty_release_gets_a_stress_test(real):
    write_yolo(Path("accepted"), scenes(120, 1))
    write_yolo(Path("release"), scenes(10, 4, grain=4), relabel=toy.shifted)
    trial = trial_of(real, added("accepted", "release"), quick("train.real_share=0.5"))
    assert trial.outcome != "harm"
    assert trial.stress_test.smoothed.delta < trial.smoothed.delta - 0.03


@unaudited
def test_a_falling_trend_comes_first_and_blocks_when_worse_than_growth(real, synthetic, stuck):
    blocked = check(real, synthetic, "--no-trial", "--json")
    assert (blocked.exit_code, blocked.json["verdict"], blocked.json["trial"]) == (1, "block", None)
    assert blocked.json["reasons"][0].startswith("Flagged: latent BCE falls")
    assert blocked.json["explanation"]["folders"][0]["name"] == "release/images"
    assert "Release applied" in check(real, synthetic, "--no-trial").stdout


def test_a_flag_without_an_excess_counts_only_by_the_papers_rule(real, params):
    sample = dullest(api.load_dataset(real).split("train"), params)
    stuck = write_yolo(Path("release"), {f"s{i}": (sample.pixels(), toy.pixel_boxes(sample)) for i in range(30)})
    first = ["check", "--real", real, "--release", stuck, "--no-trial", "--no-track", "--json"]
    ours, papers = (gapguard(*first, *more).json for more in ([], ["--set", "gate.rule=paper"]))
    assert (ours["latent_bce"]["flagged"], ours["cause"]) == (True, "frames"), ours["reasons"]
    assert (ours["verdict"], papers["verdict"], papers["cause"]) == ("warn", "block", "content")


@unaudited
def test_a_waiver_covers_exactly_one_release(real, synthetic, stuck):
    assert check(real, synthetic, "--no-trial", "--accept", "A still life, on purpose").exit_code == 0
    later = check(real, synthetic, "--no-trial", "--strict", "--json")
    assert (later.exit_code, later.json["waiver"]["reason"]) == (0, "A still life, on purpose")
    (stuck / "labels/s0.txt").write_text("")
    assert check(real, synthetic, "--no-trial").exit_code == 1


@pytest.mark.parametrize("fault", ["0 x", "0 0.5 0.5 0 0"], ids=["rejected row", "empty box"])
@unaudited
def test_a_waiver_covers_no_fault_that_came_later(real, synthetic, fault):
    def append(file, row):
        put(file, Path(file).read_text() + f"{row}\n")

    def exit_code(*options):
        return check(real, synthetic, "--replaces", "--no-trial", *options).exit_code

    shutil.copytree(synthetic, "release")
    append("release/labels/f1_000.txt", fault)
    assert (exit_code("--accept", "Known"), exit_code()) == (0, 0)
    append("release/labels/f1_001.txt", fault)
    assert exit_code() == 1
    shutil.copy(synthetic / "labels/f1_000.txt", "release/labels")
    assert exit_code() == 1


@pytest.mark.parametrize("content", ["<<<<<<< HEAD", '{"schema_version": 1, "waivers": [{"digest": []}]}'])
@unaudited
def test_a_malformed_waiver_file_costs_neither_the_verdict_nor_the_report(real, synthetic, stuck, content):
    waivers = put("gapguard-waivers.json", content)
    assert check(real, synthetic, "--no-trial", "--report", "out").exit_code == 1
    assert "No waiver applies: gapguard-waivers.json" in Path("out/comment.md").read_text()
    assert (check(real, synthetic, "--no-trial", "--accept", "Known").exit_code, waivers.read_text()) == (2, content)


@unaudited
def test_errors_already_in_the_baseline_only_warn(real, params):
    put(write_yolo(Path("old"), scenes(12, 5)) / "labels/f5_000.txt", "0 0.5 0.5 0 0")
    write_yolo(Path("release"), scenes(12, 6))
    tolerated = api.check(real, "release", params, baseline=["old"], trial=False)
    assert (codes(tolerated.findings, "warning"), codes(tolerated.findings, "error")) == ({"empty_box"}, set())
    put("release/labels/f6_000.txt", "0 0.5 0.5 0 0")
    blocked = api.check(real, "release", params, baseline=["old"], trial=False)
    assert (blocked.verdict, blocked.findings[0].files) == ("block", ("release/labels/f6_000.txt",))


@unaudited
def test_replacing_relabelling_and_removing_are_followed(real, synthetic, params):
    shutil.copytree(synthetic, "release")
    put("release/images/f1_000.png", scenes(1, 8)["f8_000"][0])
    put("release/labels/f1_001.txt", "0 0.5 0.5 0.2 0.2")
    for kind in ("images/{}.png", "labels/{}.txt"):
        Path("release", kind.format("f1_002")).unlink()
        Path("release", kind.format("f1_003")).rename(Path("release", kind.format("renamed")))
    result = api.check(real, "release", params, baseline=[synthetic], replaces=True, trial=False)
    summary = result.release
    assert (summary.added, summary.replaced, summary.relabelled, summary.removed) == (0, 1, 1, 1)
    whole = api.load_dataset(real).split("train") + api.load_dataset("release").samples
    measured = api.measure(api.load_dataset(real).with_samples(whole), params, spaces=["latent"])
    assert result.latent_bce.candidate == pytest.approx(measured.measures["latent"]["bce"].mean, abs=1e-12)


def test_only_the_leak_check_reads_the_test_split(real, synthetic, params, monkeypatch, fresh_cache):
    read, read_rgb = [], dataset_module.read_rgb
    monkeypatch.setattr(dataset_module, "read_rgb", lambda path: read.append(path.parts[-3]) or read_rgb(path))
    result = api.check(
        real, write_yolo(Path("release"), scenes(8, 2)), quick("gate.trial_steps=2"), baseline=[synthetic]
    )
    assert "val" in read and "test" not in read
    assert (result.verdict, result.trial.blind) == ("warn", True)
    assert "gate.trial_steps" in result.trial.advice


@unaudited
def test_without_labelled_val_there_is_no_trial(real, synthetic, params):
    shutil.copytree(real, "real", ignore=lambda folder, _: ["labels"] if folder.endswith("val") else [])
    result = api.check("real", write_yolo(Path("release"), scenes(8, 2)), params, baseline=[synthetic])
    assert (result.trial, result.transfer.images, "labelled val split" in result.reasons[-1]) == (None, 16, True)


@unaudited
def test_a_trial_that_was_wanted_and_cannot_run_is_no_pass(real, synthetic):
    shutil.copytree(real / "train", "real/train")
    write_yolo(Path("release"), scenes(16, 2, grain=4))
    exit_codes = [check("real", synthetic, *more).exit_code for more in ([], ["--strict"], ["--strict", "--no-trial"])]
    assert exit_codes == [0, 1, 0]


def test_the_report_keeps_names_as_text_and_opens_in_chromium(real, synthetic, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(put("summary.md", "earlier\n")))
    write_yolo(Path("release"), scenes(12, 3, prefix=HOSTILE), relabel=toy.shifted)
    put("release/labels/" + HOSTILE + "3_000.txt", "1 0.5 0.5 0.2 0.2")
    put("release/classes.txt", f"car\n{HOSTILE}")
    assert check(real, synthetic, "--report", "out").exit_code == 1

    comment = Path("out/comment.md").read_text()
    assert Path("summary.md").read_text() == f"earlier\n{comment}"
    from markdown_it import MarkdownIt

    rendered = MarkdownIt().render(comment)
    assert "onerror" in rendered and not re.search("<img|<a |@all", rendered)
    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    assert (suite.get("failures"), HOSTILE in suite.findtext("*/failure")) == ("3", True)
    assert json.loads(Path("out/result.json").read_text())["verdict"] == "block"
    assert not re.search(r'(src|href)="(?!data:)', Path("out/report.html").read_text())

    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("chromium is not on PATH")
    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    flags += [f"--user-data-dir={tmp_path / 'profile'}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    page = run(browser, *flags, "--dump-dom", (tmp_path / "out/report.html").as_uri())
    assert "<title>gapguard: block</title>" in page
    assert page.count("<img ") == page.count('<img src="data:') > 5
