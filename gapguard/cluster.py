"""The Ray cluster that compute.engine: ray works on. Every node needs gapguard, and the datasets at the same paths."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from gapguard.errors import UsageError

try:
    import ray
    import ray.data
    from ray import cloudpickle
except ImportError:
    raise UsageError("compute.engine is ray, but Ray is missing. Install gapguard with its `ray` extra.") from None

Item = TypeVar("Item")
Result = TypeVar("Result")

_SHARD_ITEMS = 256


def connect() -> None:
    """To the cluster at RAY_ADDRESS, else to a new local instance."""
    if not ray.is_initialized():
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        ray.init(include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    ray.data.DataContext.get_current().enable_progress_bars = False


def in_shards(
    work: Callable[[Sequence[Item]], Result], items: Sequence[Item], gpus: int = 0
) -> Iterator[tuple[range, Result]]:
    """Each shard's rows and result, as Ray Data streams them in. What a lost worker or node held is done again."""
    if not items:
        return
    connect()
    workers = int(ray.cluster_resources().get("CPU", 0))  # none while a cluster is scaled to zero
    count = max(-(-len(items) // _SHARD_ITEMS), min(workers, len(items)))
    rows = [range(number * len(items) // count, (number + 1) * len(items) // count) for number in range(count)]
    shards = [ray.put(items[each.start : each.stop]) for each in rows]  # with the driver, so no node takes one along

    def run_shard(batch: dict[str, Any]) -> dict[str, Any]:
        return {"id": batch["id"], "result": [cloudpickle.dumps(work(ray.get(shards[batch["id"][0]])))]}

    results = ray.data.range(count, override_num_blocks=count).map_batches(run_shard, batch_size=1, num_gpus=gpus)
    for row in results.iter_rows():
        yield rows[row["id"]], cloudpickle.loads(row["result"])
