import json
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import toy
from conftest import free_port, gapguard, set_options, unaudited

from gapguard.cache import Cache

pytestmark = unaudited


def start(*arguments, **options):
    command = [sys.executable, "-m", "gapguard", *map(str, arguments), *set_options()]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def kill_when(process, condition):
    while not condition():
        assert process.poll() is None, process.communicate()
        time.sleep(0.005)
    process.kill()
    process.communicate()
    assert process.returncode == -signal.SIGKILL


def files_may_not_exceed(size):
    """Writes beyond the limit fail partway through, as they do on a full disk."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_killed_training_leaves_nothing_that_changes_the_rerun(real, synthetic, tmp_path, monkeypatch):
    command = ["train", "--real", real, "--add", synthetic, "--json", "--set", "train.engine=light"]
    clean = gapguard(*command).json
    monkeypatch.setenv("GAPGUARD_CACHE_DIR", str(tmp_path / "cache"))
    kill_when(start(*command), lambda: len(list(Path("cache").glob("v1/*/*"))) > 10)  # amid the feature maps
    assert gapguard(*command).json == clean


@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_an_interrupted_augmentation_leaves_no_dataset_and_reruns_the_same(real, synthetic, fault):
    command = ["augment", "noise", "--real", real, "--synthetic", synthetic, "--count", "1500", "--out"]
    if fault == "kill":
        kill_when(start(*command, "out"), lambda: any(Path().glob(".out.partial/images/*")))
    else:
        process = start(*command, "out", preexec_fn=files_may_not_exceed(4000))
        assert ("Traceback" in process.communicate()[1], process.returncode) == (False, 3)
    assert not Path("out").exists()
    for out in ("out", "clean"):
        gapguard(*command, out)
    assert toy.snapshot("out") == toy.snapshot("clean") != {}
    assert sorted(path.name for path in Path().iterdir()) == ["clean", "out"]


@pytest.mark.parametrize("cause", ["torch", "a wrapped OSError", "SQLite"])
def test_a_full_disk_is_called_that_whichever_library_meets_it(cause, capsys):
    import torch

    from gapguard.report.failure import ending_cleanly

    with pytest.raises(SystemExit), ending_cleanly():
        if cause == "torch":
            torch.save(torch.zeros(10**5), "/dev/full")
        if cause == "SQLite":
            sqlite3.connect("a.db").executescript("pragma max_page_count = 1; create table a (b)")
        try:
            Path("/dev/full").write_text("a")
        except OSError as error:
            raise RuntimeError("The store failed") from error
    assert "The disk is full" in capsys.readouterr().err


def test_a_shared_a_full_and_a_corrupt_cache_all_give_the_same_result(synthetic, tmp_path, monkeypatch):
    command = ["measure", synthetic, "--space", "latent", "--json"]
    clean = gapguard(*command).json
    monkeypatch.setenv("GAPGUARD_CACHE_DIR", str(tmp_path / "cache"))
    output, notices = start(*command, preexec_fn=files_may_not_exceed(1500)).communicate()
    assert (json.loads(output), "Cannot write to the cache" in notices) == (clean, True)

    together = [start(*command), start(*command)]
    assert [json.loads(process.communicate()[0]) for process in together] == [clean, clean]

    for number, entry in enumerate(Path("cache").glob("v1/*/*")):
        content = entry.read_bytes()
        entry.write_bytes([b"", content[:-9], content[:-9] + bytes([content[-9] ^ 1]) + content[-8:]][number % 3])
    recomputed = gapguard(*command)
    assert (recomputed.json, "Embedding 24 new" in recomputed.stderr) == (clean, True)


def test_the_cache_keeps_to_its_limit_and_drops_the_least_used(tmp_path):
    cache = Cache(0.001, tmp_path)
    for number in range(40):
        cache.put(f"{number:032x}", {"a": np.full(100_000, number, np.uint8)})
        time.sleep(0.005)  # file times are coarse
        assert cache.get(f"{0:032x}")["a"][0] == 0
    assert sum(path.stat().st_size for path in tmp_path.glob("v1/*/*")) <= 1_000_000
    assert cache.get(f"{1:032x}") is None and cache.get(f"{39:032x}")["a"][0] == 39


def test_an_unreachable_mlflow_costs_no_verdict_and_tracking_can_be_redone(real, synthetic, monkeypatch):
    import mlflow

    command = ["check", "--real", real, "--baseline", synthetic, "--release", "release", "--no-trial", "--json"]
    command += ["--report", "out"]
    toy.write_yolo(Path("release"), toy.scenes(8, 2))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{free_port()}")
    down = gapguard(*command)
    assert down.exit_code == 0 and Path("out/report.html").exists()
    assert "could not be used" in down.stderr and "secret" not in down.stderr

    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    assert gapguard(*command).json == gapguard(*command).json == down.json
    client = mlflow.MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}")
    [run] = client.search_runs([client.get_experiment_by_name("gapguard-checks").experiment_id])
    assert run.data.metrics["gap/latent/bce"] == down.json["latent_bce"]["candidate"]


def test_a_run_that_was_cut_short_is_completed(monkeypatch):
    from gapguard.tracking.store import Run, Store

    store, run = Store(Path.cwd()), Run("ab12", "name", [("class_f1/a@b, [c]", 0.5, 0)], artifacts={"a.txt": b"a"})
    store.client.create_run(store.experiment("e"), tags={"gapguard.key": run.key})
    store.write("e", run)
    [found] = store.client.search_runs([store.experiment("e")])
    assert (found.info.status, list(found.data.metrics.values())) == ("FINISHED", [0.5])


def run_into_a_closed_pipe(*arguments):
    with start(*arguments) as process:
        process.stdout.close()
        process.stderr.read()


def test_a_closed_pipe_does_not_cost_the_report(real, synthetic):
    options = ["--real", real, "--baseline", synthetic, "--release", synthetic, "--replaces", "--no-track"]
    run_into_a_closed_pipe("check", *options, "--report", "out")
    assert "gapguard: pass" in Path("out/comment.md").read_text()


def test_a_closed_pipe_costs_the_study_neither_its_report_nor_its_runs(real, synthetic):
    import mlflow

    options = ["--real", real, "--synthetic", synthetic, "--method", "mixup", "--report", "out"]
    run_into_a_closed_pipe("study", *options, *set_options(["study.amounts=[10]", "study.seeds=1", "study.steps=12"]))
    assert "mixup" in Path("out/report.html").read_text()
    assert mlflow.MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}").get_experiment_by_name("gapguard-study")
