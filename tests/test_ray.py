import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import ray
import toy
from conftest import backbone_of, quick, unaudited

from gapguard import api
from gapguard.features.latents import embed
from gapguard.training.compute import embed_images
from gapguard.training.engines.light import LightEngine
from gapguard.workspace import Workspace

pytestmark = unaudited


@pytest.fixture
def local_instance(fresh_cache):
    ray.init(
        address="local",
        num_cpus=2,
        include_dashboard=False,
        _node_ip_address="127.0.0.1",
        object_store_memory=2 * 10**8,
    )
    yield
    ray.shutdown()


def kill_a_busy_worker(cache, killed):
    """Once embedding has begun, so that finished work is at stake."""
    before = len(list(cache.glob("v1/*/*")))
    for _ in range(12_000):
        if len(list(cache.glob("v1/*/*"))) > before + 5:
            for child in psutil.Process().children(recursive=True):
                if child.is_running() and "run_shard" in " ".join(child.cmdline()):
                    os.kill(child.pid, signal.SIGKILL)
                    return killed.append(child.pid)
        time.sleep(0.01)
    return None


def test_ray_matches_the_local_engine_even_when_a_worker_is_killed(
    local_instance, real, synthetic, tmp_path, fresh_cache, monkeypatch
):
    samples = api.load_dataset(toy.write_yolo(tmp_path / "set", toy.scenes(400, 5))).samples
    killed = []
    killer = threading.Thread(target=kill_a_busy_worker, args=(fresh_cache, killed), daemon=True)
    killer.start()
    on_ray = embed_images(samples, Workspace(quick("compute.engine=ray")))
    assert killed

    def trial(*settings):
        return api.check(real, synthetic, quick("gate.trial_steps=30", *settings)).trial

    with monkeypatch.context() as here:
        here.setattr(LightEngine, "train", None)  # so only a worker can
        trial_on_ray = trial("compute.engine=ray")
    small = ["study.amounts=[10]", "study.seeds=1", "study.steps=30", "train.engine=light"]
    study_on_ray = api.study(real, synthetic, quick(*small, "compute.engine=ray"), methods=["mixup"])

    monkeypatch.setenv("GAPGUARD_CACHE_DIR", str(tmp_path / "local"))
    local = embed(samples, backbone_of(quick()))
    assert np.allclose(on_ray.vectors, local.vectors, rtol=0, atol=1e-5)
    assert (on_ray.bce_sums.count, on_ray.bce_sums.mean()) == (400, pytest.approx(local.bce_sums.mean(), abs=1e-9))
    assert trial_on_ray == trial() and trial_on_ray.f1_baseline > 0
    study = api.study(real, synthetic, quick(*small), methods=["mixup"])
    assert [(row.val_f1, row.test_f1) for row in (*study.ranking, *study.references)] == [
        (row.val_f1, row.test_f1) for row in (*study_on_ray.ranking, *study_on_ray.references)
    ]
    assert any(row.val_f1 > 0 for row in study.references)


SCALED_TO_ZERO = """
import os, sys, time, ray
from concurrent.futures import ThreadPoolExecutor
from ray.cluster_utils import Cluster
from gapguard import api
from gapguard.training.compute import executor_for
from gapguard.workspace import Workspace

node = {"node_ip_address": "127.0.0.1", "object_store_memory": 10**8}
cluster = Cluster(initialize_head=True, connect=True, head_node_args={"num_cpus": 0, **node})
workspace = Workspace(api.load_params(None, [*sys.argv[2:], "compute.engine=ray"]))
executor, samples = executor_for(workspace), api.load_dataset(sys.argv[1]).samples
workspace.backbone.channels

def read():
    os.environ["GAPGUARD_CACHE_DIR"] = "empty"
    return [each.md5 for each in api.load_dataset(sys.argv[1], workspace.params).samples]

work = (
    lambda: read() == [each.md5 for each in samples],
    lambda: len(executor.embed(samples).vectors) == len(samples),
    lambda: executor.map(lambda *_: ray.get_runtime_context().get_node_id(), [0], 1) != [head],
)
head, pool = cluster.head_node.node_id, ThreadPoolExecutor(len(work))
waiting = list(map(pool.submit, work))
time.sleep(5)
cluster.add_node(num_cpus=1, **node)
print(all(each.result() for each in waiting))
"""


def test_reading_embedding_and_training_wait_for_a_cluster_that_has_scaled_to_zero(synthetic, fresh_cache):
    prints_true(SCALED_TO_ZERO, synthetic, *toy.QUICK)


ONE_OF_TWO_KILLED = """
import os, sys, time, ray
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from ray.cluster_utils import Cluster
from gapguard import api
from gapguard.data import scan

node = {"node_ip_address": "127.0.0.1", "object_store_memory": 10**8, "num_cpus": 1}
cluster = Cluster(initialize_head=True, connect=True, head_node_args=node)
doomed, busy, driver, read_frame = cluster.add_node(**node), Path("busy").absolute(), os.getpid(), scan.read_frame
its_id = doomed.node_id

def stuck_on_the_doomed_node(frame):
    assert os.getpid() != driver
    while not busy.exists() or ray.get_runtime_context().get_node_id() == its_id:
        if ray.get_runtime_context().get_node_id() == its_id:
            busy.touch()
        time.sleep(0.1)
    return read_frame(frame)

scan.read_frame = stuck_on_the_doomed_node
loading = ThreadPoolExecutor().submit(api.load_dataset, sys.argv[1], api.load_params(None, ["compute.engine=ray"]))
while not (busy.exists() or loading.done()):
    time.sleep(0.1)
cluster.remove_node(doomed, allow_graceful=False)
on_ray = loading.result()
scan.read_frame, os.environ["GAPGUARD_CACHE_DIR"] = read_frame, "local"
both = on_ray.samples, api.load_dataset(sys.argv[1]).samples
ours, local = ([(each.digest, each.facts.packed) for each in samples] for samples in both)
print(busy.exists() and ours == local != [])
"""


def test_the_files_are_read_on_two_nodes_though_one_is_killed(synthetic, fresh_cache):
    prints_true(ONE_OF_TWO_KILLED, synthetic)


def prints_true(script, *arguments):
    with Path("log").open("w") as log:  # and no pipe, which a node that outlived the script would hold open
        subprocess.run([sys.executable, "-c", script, *arguments], stdout=log, stderr=log, timeout=200, check=False)
    assert "True" in Path("log").read_text().splitlines(), Path("log").read_text()
