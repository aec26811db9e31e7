"""A join's large side waits for its small one, and is written again if that comes back with other keys."""

import numpy as np
import pytest

from colspark.core.errors import FetchFailed
from colspark.plan.lineage import ShuffleDependency
from colspark.scheduler import messages
from colspark.shuffle.output import MapOutput, keys_digest

LARGE, SMALL, JOIN = range(3)


def write(cluster, stage, on, keys=None):
    (task,) = cluster.live(stage)
    sizes, given = np.ones(1, int), [*task.task_set.map_outputs.values()]
    notes = {"key_hashes": np.array(keys)} if keys else {"filtered_by": keys_digest(*given)}
    output = MapOutput(on, task.id, sizes, sizes, **notes)
    cluster.send(messages.TaskFinished(task.id, messages.Succeeded(output, None), None, []))


@pytest.mark.parametrize(("keys_again", "next_stage"), [([1, 4], JOIN), ([2, 3], LARGE)])
def test_large_side_follows_the_keys_of_the_small_side(cluster, rdd, keys_again, next_stage):
    small = ShuffleDependency(rdd.source(1), None, reported_keys=9)
    job = cluster.submit(rdd.node(1, ShuffleDependency(rdd.source(1), None, small_side=small), small))
    assert cluster.running() == [(SMALL, 0)]
    write(cluster, SMALL, on="a", keys=[1, 4])
    write(cluster, LARGE, on="b")
    (task,) = cluster.live(JOIN)
    cluster.send(messages.TaskFinished(task.id, FetchFailed(small.shuffle_id, 0, "a", "damaged")))
    cluster.wait(0.2)
    write(cluster, SMALL, on="a", keys=keys_again)
    assert cluster.running() == [(next_stage, 0)]
    cluster.finish()
    assert job.succeeded
