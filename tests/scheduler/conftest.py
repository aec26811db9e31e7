"""A cluster that exists only as messages: the real scheduler, a made-up clock, and no threads."""

from collections import Counter

import numpy as np
import pytest

from colspark.core import events
from colspark.core.errors import FetchFailed
from colspark.core.settings import Settings
from colspark.core.storage_level import StorageLevel
from colspark.plan import lineage
from colspark.plan.operations import Concatenate, Source
from colspark.scheduler import commands, messages
from colspark.scheduler.scheduler import Capacity, Scheduler
from colspark.scheduler.status import ApplicationStatus
from colspark.shuffle import MapOutput
from colspark.storage.block import BlockStatus


class Lineage:
    """Nodes that have a shape but no rows."""

    @staticmethod
    def node(count, *dependencies, **fields):
        return lineage.Node(Concatenate(), dependencies, count, "step", **fields)

    def source(self, count):
        return lineage.Node(Source([None] * count, 0), (), count, "source")

    def mapped(self, parent, **fields):
        return self.node(parent.num_partitions, lineage.NarrowDependency(parent), **fields)

    def cached(self, parent):
        return self.mapped(parent, storage_level=StorageLevel.MEMORY_ONLY)

    def barrier(self, parent):
        return self.mapped(parent, is_barrier=True)

    def shuffled(self, *parents, into):
        return self.node(into, *(lineage.ShuffleDependency(parent, None) for parent in parents))

    def coalesced(self, parent, into):
        return self.node(
            into, lineage.NarrowDependency(parent, lineage.Neighbours(parent.num_partitions, into))
        )

    def union(self, left, right):
        a, b = left.num_partitions, right.num_partitions
        first = lineage.NarrowDependency(left, lineage.Offset(0, a))
        return self.node(a + b, first, lineage.NarrowDependency(right, lineage.Offset(a, b)))


class FakeJob:
    def __init__(self, job_id, node, partitions):
        self.id, self.node, self.partitions = job_id, node, partitions
        self.results = {}
        self.ended = self.settled = False
        self.failure = self.cause = None

    @property
    def succeeded(self):
        return self.ended and self.failure is None


class FakeCluster:
    """Carries out commands on paper, and checks on each one what must always hold."""

    def __init__(self, executors=(("a", "h1", 4), ("b", "h2", 4)), pools=(), seed=0, capacity=None, **given):
        self.settings = Settings(given)
        self.now = 0.0
        self.unserializable = set()
        self.scheduler = Scheduler(self.settings, capacity or Capacity(), self._prepare, 0.0, pools, seed)
        self.status = ApplicationStatus(1000)
        self.cores, self.busy = {}, Counter()
        self.jobs, self.tasks = [], {}
        self.killed = set()
        self.merged = Counter()
        self.events, self.commands = [], []
        self._released = set()
        for executor in executors:
            self.add(*executor)

    def _prepare(self, task_set):
        if task_set.stage.node.id in self.unserializable:
            raise TypeError("cannot pickle a lock")
        return task_set.stage.cut_at

    def send(self, message):
        orders, happened = self.scheduler.handle(message, self.now)
        for event in happened:
            self.status.record(event)
            if isinstance(event, events.TaskEnded):
                self.busy[self.tasks.pop(event.started.task_id).executor.id] -= 1
        for command in orders:
            self._check(command)
        self.events += happened
        self.commands += orders
        return orders

    def _check(self, command):
        match command:
            case commands.Launch(task):
                assert task.task_set.id not in self._released
                self.tasks[task.id] = task
                self.busy[task.executor.id] += 1
                used = self.busy[task.executor.id] * self.settings["spark.task.cpus"]
                assert used <= self.cores[task.executor.id]
            case commands.Kill(task):
                assert task.id not in self.killed
                self.killed.add(task.id)
            case commands.ReleaseTaskSet(set_id):
                assert set_id not in self._released
                self._released.add(set_id)
            case commands.MergeUpdates(_, updates):
                self.merged[updates] += 1
            case commands.DeliverResult(job_id, partition, value):
                assert not self.jobs[job_id].ended and partition not in self.jobs[job_id].results
                self.jobs[job_id].results[partition] = value
            case commands.FinishJob(job_id, failure, cause):
                job = self.jobs[job_id]
                assert not job.ended and (failure is not None or set(job.results) == set(job.partitions))
                job.ended, job.failure, job.cause = True, failure, cause
            case commands.SettleJob(job_id):
                assert self.jobs[job_id].ended and not self.jobs[job_id].settled
                self.jobs[job_id].settled = True
            case commands.ReleaseExecutor(executor_id):
                assert self.busy[executor_id] == 0
                del self.cores[executor_id]

    def add(self, executor_id, host, cores):
        self.cores[executor_id] = cores
        return self.send(messages.ExecutorRegistered(executor_id, host, cores))

    def lose(self, executor_id, is_crash=True):
        self.cores.pop(executor_id, None)
        return self.send(messages.ExecutorLost(executor_id, "it vanished", is_crash))

    def submit(self, node, partitions=None, **properties):
        job = FakeJob(len(self.jobs), node, range(node.num_partitions) if partitions is None else partitions)
        self.jobs.append(job)
        self.send(
            messages.JobSubmitted(job.id, node, job.partitions, None, properties, "collect", "job.py:1")
        )
        return job

    def wait(self, seconds):
        end = self.now + seconds
        while self.scheduler.wake_at <= end:
            self.now = max(self.now, self.scheduler.wake_at)
            self.send(messages.Tick())
        self.now = end

    def live(self, stage=None, partition=None, on=None):
        return [
            task
            for task in self.tasks.values()
            if task.id not in self.killed
            and stage in (None, task.started.stage_id)
            and partition in (None, task.partition)
            and on in (None, task.executor.id)
        ]

    def running(self, on=None):
        """The stage and partition of each task that runs and has not been told to stop."""
        return sorted((task.started.stage_id, task.partition) for task in self.live(on=on))

    def succeed(self, task, size=1):
        stage, here = task.task_set.stage, task.executor.id
        sizes = np.full(8, size)
        value = task.partition if stage.shuffle is None else MapOutput(here, task.id, sizes, sizes)
        blocks = [BlockStatus(stage.node.id, task.partition, here, True)] if stage.node.storage_level else []
        outcome = messages.Succeeded(value, (stage.id, task.partition))
        self.send(messages.TaskFinished(task.id, outcome, None, blocks))

    def finish(self, stage=None, partition=None, on=None):
        """Let the matching tasks succeed, and those that start in their place."""
        while tasks := self.live(stage, partition, on):
            self.succeed(tasks[0])

    def fail(self, stage, partition, text="boom"):
        task = self.live(stage, partition)[0]
        self.send(messages.TaskFinished(task.id, messages.Failed(text, ValueError(text))))

    def fail_fetch(self, stage, of_map, partition=None):
        task = self.live(stage, partition)[0]
        [(shuffle_id, outputs)] = task.task_set.map_outputs.items()
        failure = FetchFailed(shuffle_id, of_map, outputs[of_map].executor, f"map {of_map} is damaged")
        self.send(messages.TaskFinished(task.id, failure))

    def confirm_kills(self):
        for task_id in self.killed & set(self.tasks):
            self.send(messages.TaskFinished(task_id, messages.Killed()))

    def seen(self, kind):
        return [item for item in (*self.events, *self.commands) if isinstance(item, kind)]


@pytest.fixture
def make_cluster():
    return FakeCluster


@pytest.fixture
def cluster():
    return FakeCluster()


@pytest.fixture
def rdd():
    return Lineage()
