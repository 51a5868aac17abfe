import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import ray
import toy
from conftest import quick
from ray.cluster_utils import Cluster

from gapguard import api
from gapguard.models.backbone import Backbone
from gapguard.models.latents import embed


@pytest.fixture(autouse=True)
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
                if child.is_running() and "_embed_shard" in " ".join(child.cmdline()):
                    os.kill(child.pid, signal.SIGKILL)
                    return killed.append(child.pid)
        time.sleep(0.01)
    return None


def test_ray_matches_the_local_engine_even_when_a_worker_is_killed(real, synthetic, tmp_path, fresh_cache, monkeypatch):
    samples = api.load_dataset(toy.write_yolo(tmp_path / "set", toy.scenes(400, 5))).samples
    killed = []
    killer = threading.Thread(target=kill_a_busy_worker, args=(fresh_cache, killed), daemon=True)
    killer.start()
    on_ray = embed(samples, Backbone.of(quick("compute.engine=ray")))
    assert killed
    small = ["study.amounts=[10]", "study.seeds=1", "study.steps=30"]
    study_on_ray = api.study(real, synthetic, quick(*small, "compute.engine=ray"), methods=["mixup"])

    monkeypatch.setenv("GAPGUARD_CACHE_DIR", str(tmp_path / "local"))
    local = embed(samples, Backbone.of(quick()))
    assert np.allclose(on_ray.vectors, local.vectors, rtol=0, atol=1e-5)
    assert (on_ray.bce_sums.count, on_ray.bce_sums.mean()) == (400, pytest.approx(local.bce_sums.mean(), abs=1e-9))
    study = api.study(real, synthetic, quick(*small), methods=["mixup"])
    assert [(row.val_f1, row.test_f1) for row in (*study.ranking, *study.references)] == [
        (row.val_f1, row.test_f1) for row in (*study_on_ray.ranking, *study_on_ray.references)
    ]
    assert any(row.val_f1 > 0 for row in study.references)


def test_work_waits_for_a_cluster_that_has_scaled_to_zero(synthetic):
    from gapguard.models.on_ray import map_on_ray

    ray.shutdown()
    node = {"node_ip_address": "127.0.0.1", "object_store_memory": 10**8}
    cluster = Cluster(initialize_head=True, connect=True, head_node_args={"num_cpus": 0, **node})
    samples, backbone = api.load_dataset(synthetic).samples, Backbone.of(quick("compute.engine=ray"))

    def where(job, backbone):
        return ray.get_runtime_context().get_node_id()

    try:
        with ThreadPoolExecutor() as pool:
            embedded, places = pool.submit(embed, samples, backbone), pool.submit(map_on_ray, where, [0], backbone, 1)
            time.sleep(5)
            worker = cluster.add_node(num_cpus=1, **node)
            assert (len(embedded.result(300).vectors), places.result(300)) == (24, [worker.node_id])
    finally:
        ray.shutdown()
        cluster.shutdown()
