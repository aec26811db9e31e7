"""Random lineages on a cluster where everything goes wrong, played through the real scheduler.

The simulated executors know what they really hold, and tasks compute a digest of the inputs that they
really reach. So a job's results are right only if every task read complete input in the right order.
COLSPARK_SIMULATION_SEEDS sets how many seeds are played.
"""

import heapq
import itertools
import math
import os
import random
from collections import Counter

import numpy as np
import pytest

from colspark.core import events
from colspark.core.errors import FetchFailed
from colspark.plan.lineage import ShuffleDependency
from colspark.scheduler import commands, messages
from colspark.scheduler.pool import PoolRule
from colspark.shuffle import MapOutput
from colspark.storage.block import BlockStatus

SEEDS = int(os.environ.get("COLSPARK_SIMULATION_SEEDS", "600"))
GROUPS = 6
# Far more than any run needs, so reaching it means that some job would never end.
MOST_STEPS = 200_000


def digest(node, partition, read_parent, read_shuffle):
    parts = []
    for dependency in node.dependencies:
        if isinstance(dependency, ShuffleDependency):
            parts += read_shuffle(dependency)
        else:
            parts += [read_parent(dependency.parent, p) for p in dependency.mapping.parents(partition)]
    return hash((node.id, partition, *parts))


class World:
    def __init__(self, seed, make_cluster, rdd):
        self.random = rng = random.Random(seed)
        # A calm world has stragglers and late or doubled messages, but no failures: all its jobs succeed.
        self.is_calm = rng.random() < 0.25
        self.trouble = 0 if self.is_calm else rng.choice([0.02, 0.05, 0.2])
        self.cpus = rng.choice([1, 1, 2])
        self.is_dynamic = rng.random() < 0.25
        settings = {
            "spark.task.cpus": self.cpus,
            "spark.speculation": rng.random() < 0.5,
            "spark.speculation.quantile": 0.5,
            "spark.speculation.interval": "1s",
            "spark.scheduler.mode": rng.choice(["FIFO", "FAIR"]),
            "spark.locality.wait": rng.choice(["0", "1s", "3s"]),
            "spark.dynamicAllocation.enabled": self.is_dynamic,
            "spark.dynamicAllocation.executorIdleTimeout": "2s",
            "spark.dynamicAllocation.cachedExecutorIdleTimeout": "4s",
        }
        pools = [PoolRule("p0", 3, 2, True), PoolRule("p1", 1, 1)]
        self.cluster = make_cluster((), pools, seed, **settings)
        self.agenda, self.order = [], itertools.count()
        self.executor_ids = (f"e{number}" for number in itertools.count())
        # What each live executor really holds.
        self.files, self.blocks = {}, {}
        self.truths = {}
        self.target = 0
        self.jobs_to_come = rng.randint(1, 6)
        self.nodes = self.make_lineage(rdd)
        for _ in range(0 if self.is_dynamic else rng.randint(3, 6)):
            self.after(rng.choice([0, 0, rng.uniform(0, 5)]), self.join)
        for _ in range(self.jobs_to_come):
            self.after(rng.uniform(0, 15), self.submit)
        upsets = [self.crash, self.crash, self.damage, self.evict, self.cancel, self.clean, self.spoil]
        for _ in range(0 if self.is_calm else rng.randint(0, 10)):
            self.after(rng.uniform(0, 25), rng.choice(upsets))

    def make_lineage(self, rdd):
        rng = self.random
        nodes = [rdd.source(rng.choice([0, 1, 3, 5, 9])) for _ in range(rng.randint(1, 3))]
        for _ in range(rng.randint(1, 9)):
            a, b, kind = rng.choice(nodes[-3:]), rng.choice(nodes), rng.random()
            if kind < 0.35:
                nodes.append(rdd.shuffled(a, into=rng.randint(1, 8)))
            elif kind < 0.5:
                nodes.append(rdd.shuffled(a, b, into=rng.randint(1, 8)))
            elif kind < 0.72:
                nodes.append(rdd.cached(a))
            elif kind < 0.8 and a.num_partitions + b.num_partitions < 20:
                nodes.append(rdd.union(a, b))
            elif kind < 0.88 and a.num_partitions:
                nodes.append(rdd.coalesced(a, rng.randint(1, a.num_partitions)))
            elif kind > 0.92:
                nodes.append(rdd.shuffled(rdd.barrier(rdd.shuffled(a, into=3)), into=4))
        return nodes

    def after(self, delay, action, *arguments):
        heapq.heappush(self.agenda, (self.cluster.now + delay, next(self.order), action, arguments))

    def play(self):
        cluster = self.cluster
        for _ in range(MOST_STEPS):
            if not self.jobs_to_come and not cluster.tasks and all(job.ended for job in cluster.jobs):
                return
            seen = len(cluster.commands)
            if self.agenda and self.agenda[0][0] <= cluster.scheduler.wake_at:
                when, _, action, arguments = heapq.heappop(self.agenda)
                cluster.now = max(cluster.now, when)
                action(*arguments)
            else:
                assert cluster.scheduler.wake_at < math.inf, "a job waits for something that cannot come"
                cluster.now = max(cluster.now, cluster.scheduler.wake_at)
                cluster.send(messages.Tick())
            for command in cluster.commands[seen:]:
                self.obey(command)
            self.check_no_slot_is_wasted()
        raise AssertionError("a job never ends")

    def obey(self, command):
        rng = self.random
        match command:
            case commands.Launch(task):
                duration = rng.uniform(10, 30) if rng.random() < 0.04 else rng.uniform(0.1, 1)
                self.after(duration, self.run, task, command.blocks)
            case commands.Kill(task) if rng.random() < 0.7:
                self.after(
                    rng.uniform(0, 0.5), self.report, messages.TaskFinished(task.id, messages.Killed())
                )
            case commands.RequestExecutors(total):
                self.target = total
                self.after(rng.uniform(0, 2), self.top_up)
            case commands.ReleaseExecutor(executor_id):
                self.files.pop(executor_id, None)
                self.blocks.pop(executor_id, None)

    def join(self):
        executor_id = next(self.executor_ids)
        self.files[executor_id], self.blocks[executor_id] = {}, {}
        self.cluster.add(executor_id, f"h{self.random.randrange(3)}", self.random.randint(self.cpus, 4))

    def top_up(self):
        while len(self.cluster.cores) < self.target:
            self.join()

    def submit(self):
        rng, node = self.random, self.random.choice(self.nodes[-4:])
        self.jobs_to_come -= 1
        some = rng.sample(range(node.num_partitions), rng.randint(0, node.num_partitions))
        properties = {"spark.scheduler.pool": f"p{rng.randrange(3)}", "spark.jobGroup.id": rng.choice("xy")}
        self.cluster.submit(node, some if rng.random() < 0.2 else None, **properties)

    def crash(self):
        if self.files:
            victim = self.random.choice(list(self.files))
            del self.files[victim], self.blocks[victim]
            # The news comes late, and twice.
            for _ in range(2):
                self.after(self.random.uniform(0, 2), self.cluster.lose, victim, self.random.random() < 0.8)
            self.after(self.random.uniform(2, 6), self.top_up if self.is_dynamic else self.join)

    def damage(self):
        self.forget_some(self.files)

    def evict(self):
        self.forget_some(self.blocks)

    def forget_some(self, stores):
        share = self.random.choice([0.2, 1])
        for store in self.random.sample(list(stores.values()), min(1, len(stores))):
            for key in [key for key in store if self.random.random() < share]:
                del store[key]

    def cancel(self):
        which = self.random.choice([{"group": "x"}, {"job_id": 0}, {"job_id": 1}])
        self.cluster.send(messages.CancelJobs("the user said so", **which))

    def clean(self):
        node = self.random.choice(self.nodes)
        self.cluster.send(messages.BlocksDropped(node.id))
        for dependency in node.dependencies:
            if isinstance(dependency, ShuffleDependency):
                self.cluster.send(messages.ShuffleDropped(dependency.shuffle_id, for_good=False))
                for key in [key for key in self.cluster.merged if key[:2] == ("map", dependency.shuffle_id)]:
                    assert self.cluster.merged.pop(key) == 1

    def spoil(self):
        self.cluster.unserializable.add(self.random.choice(self.nodes).id)

    def run(self, task, holders):
        here, stage, changes = task.executor.id, task.task_set.stage, []
        if here not in self.files:
            return
        outcome = messages.Failed("bad luck")
        if self.random.random() >= self.trouble:
            try:
                outcome = self.produce(task, self.compute(stage.node, task.partition, task, holders, changes))
            except FetchFailed as failure:
                outcome = failure
        for _ in range(self.random.choice([1, 1, 1, 2])):
            delay = self.random.choice([0, 0, 0, self.random.uniform(0, 3)])
            self.after(delay, self.report, messages.TaskFinished(task.id, outcome, None, changes))

    def report(self, message):
        self.cluster.send(message)

    def produce(self, task, value):
        stage = task.task_set.stage
        if stage.shuffle is None:
            return messages.Succeeded(value, ("result", stage.job.id, task.partition))
        self.files[task.executor.id][task.id] = value
        sizes = np.array([self.random.randrange(100) for _ in range(8)])
        output = MapOutput(task.executor.id, task.id, sizes, sizes)
        return messages.Succeeded(output, ("map", stage.shuffle.id, task.partition))

    def compute(self, node, partition, task, holders, changes):
        block, here = (node.id, partition), task.executor.id
        for holder in (here, holders.get(block)):
            if block in self.blocks.get(holder, ()):
                return self.blocks[holder][block]
        if block in holders:
            changes.append(BlockStatus(*block, holders[block]))
        if node.id in task.task_set.payload:
            raise FetchFailed(None, None, None, "its lineage was left out")

        def read_shuffle(dependency):
            outputs = task.task_set.map_outputs.get(dependency.shuffle_id)
            if outputs is None:
                raise FetchFailed(dependency.shuffle_id, None, None, "its place is not known")
            for index, output in enumerate(outputs):
                if output.attempt not in self.files.get(output.executor, ()):
                    raise FetchFailed(dependency.shuffle_id, index, output.executor, "it is gone")
            return [self.files[output.executor][output.attempt] for output in outputs]

        value = digest(node, partition, lambda n, p: self.compute(n, p, task, holders, changes), read_shuffle)
        if node.storage_level:
            self.blocks[here][block] = value
            changes.append(BlockStatus(*block, here, in_memory=True))
        return value

    def truth(self, node, partition):
        if (node.id, partition) not in self.truths:
            self.truths[node.id, partition] = digest(
                node,
                partition,
                self.truth,
                lambda d: [self.truth(d.parent, p) for p in range(d.parent.num_partitions)],
            )
        return self.truths[node.id, partition]

    def check_no_slot_is_wasted(self):
        """Only a wait for locality or for a barrier stage's slots may leave one empty while tasks queue."""
        tasks = self.cluster.scheduler.tasks
        if tasks.executors.free and not any(task_set.stage.is_barrier for task_set in tasks.pools.queued):
            for task_set in tasks.pools.queued:
                if task_set.pending.partitions:
                    assert task_set.pending.refusing_since is not None
                    assert tasks.wake_at <= task_set.pending.allowed(self.cluster.now)[1] < math.inf

    def check_the_end(self):
        cluster, dag = self.cluster, self.cluster.scheduler.dag
        for job in cluster.jobs:
            assert job.settled
            assert job.succeeded or not self.is_calm, job.failure
            assert job.results == {p: self.truth(job.node, p) for p in job.results}
            assert all(cluster.merged["result", job.id, p] == 1 for p in job.results)
        assert set(cluster.merged.values()) <= {1}
        for shuffle in dag.outputs.shuffles.values():
            assert all(cluster.merged["map", shuffle.id, p] for held in shuffle.held.values() for p in held)
        started = len(cluster.seen(events.StageSubmitted))
        assert started == len(cluster.seen(events.StageEnded)) == len(cluster.seen(commands.ReleaseTaskSet))
        assert not (dag.graph.map_stages or dag.graph.result_stages or dag.delayed)
        executors = cluster.scheduler.tasks.executors
        assert executors.free_slots == sum(cores // self.cpus for cores in cluster.cores.values())


@pytest.mark.parametrize("group", range(GROUPS))
def test_every_job_ends_and_every_partition_counts_once(group, make_cluster, rdd, monkeypatch):
    # These lineages are short, and would otherwise never be cut.
    monkeypatch.setattr("colspark.scheduler.stage.SPARE_NODES", group % 3)
    seen = Counter()
    for seed in range(group, SEEDS, GROUPS):
        world = World(seed, make_cluster, rdd)
        try:
            world.play()
            world.check_the_end()
        except Exception as error:
            error.add_note(f"The seed was {seed}.")
            raise
        seen.update(event.outcome for event in world.cluster.seen(events.TaskEnded))
        seen.update("job " + event.outcome for event in world.cluster.seen(events.JobEnded))
        seen["copies"] += sum(event.speculative for event in world.cluster.seen(events.TaskStarted))
        seen["cut"] += sum(
            bool(launch.task.task_set.payload) for launch in world.cluster.seen(commands.Launch)
        )
    # The troubles really happened, and most jobs survived them.
    assert all(seen[kind] for kind in ("failed", "fetch_failed", "killed", "lost", "copies", "job cancelled"))
    assert seen["cut"]
    assert seen["job succeeded"] > 5 * seen["job failed"]
