"""A Git and DVC project with a large set: a small pull request on top of it, and the short pipeline."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.harness import Finished, Row, duration, empty_cache, finished, gapguard, times
from benchmarks.scale import sets
from benchmarks.scale.cost import cost_of

LARGE, NEW = 100_000, 1000
PIPELINES = (2000, 20_000)


def _run(project: Path, *command: str) -> Finished:
    return finished(*command, cwd=project, codes=[0])


def _commit(project: Path) -> None:
    _run(project, "git", "add", "--all")
    _run(project, "git", "-c", "user.name=benchmark", "-c", "user.email=", "commit", "--message", "Add frames")


@contextmanager
def _project(count: int) -> Iterator[Path]:
    """Its frames are hard links, so that they take no more room."""
    synthetic = sets.release(count)
    with tempfile.TemporaryDirectory(dir=sets.HOME) as folder, empty_cache():
        project = Path(folder)
        shutil.copytree(synthetic, project / "data/synthetic/first", copy_function=os.link)
        _run(project, "git", "init", "--initial-branch=main")
        _run(project, "dvc", "init")
        _run(project, "dvc", "config", "cache.type", "hardlink")
        gapguard("init", "--real", sets.real(), "--synthetic", "data/synthetic", cwd=project)
        _commit(project)
        yield project


def _second_pull_request() -> tuple[float, float, str]:
    """The first warms the cache, and is merged."""
    with _project(LARGE) as project:
        for number in (1, 2):
            new = sets.release(NEW, number=number)
            shutil.copytree(new, project / f"data/synthetic/release{number}", copy_function=os.link)
            _run(project, "dvc", "add", "data/synthetic")
            check = gapguard("check", "--base", "main", "--json", cwd=project)
            _commit(project)
    result = json.loads(check.stdout)
    assert result["release"]["added"] == NEW
    return check.seconds, check.peak_gb, result["verdict"]


def base() -> Iterator[Row]:
    seconds, peak, verdict = sets.once("base", _second_pull_request)
    what = f"`check --base`, {NEW:,} new frames on {LARGE:,}, warm"
    yield Row(what, f"{duration(seconds)}, {peak:.2f} GB", result=verdict, target="180 s")


def _short_run(count: int) -> tuple[float, float]:
    with _project(count) as project, empty_cache():
        return _run(project, "dvc", "repro", "gap_track")[:2]


def pipeline() -> Iterator[Row]:
    runs = [sets.once(f"pipeline {count}", partial(_short_run, count)) for count in PIPELINES]
    checks = [cost_of(count).seconds for count in PIPELINES]
    for count, (seconds, peak), check in zip(PIPELINES, runs, checks, strict=True):
        what = f"`dvc repro gap_track`, {count:,} frames"
        yield Row(what, f"{duration(seconds)}, {peak:.2f} GB", f"the check, {duration(check)}")
    ours, theirs = runs[1][0] / runs[0][0], checks[1] / checks[0]
    yield Row("Its growth", f"{ours:.2f}×", f"the check's, {theirs:.2f}×", times(ours / theirs), "1×")
