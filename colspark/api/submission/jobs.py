"""Running jobs for the API: with the calling thread's properties, and with checkpoints afterwards."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any, TypeVar

from colspark.api.submission.call_site import CallSite, call_site
from colspark.api.submission.checkpoints import Checkpoints
from colspark.backends import Driver, JobFuture
from colspark.columns.column import Chunk
from colspark.columns.decode import decode
from colspark.plan.lineage import Node
from colspark.plan.stage import Consume
from colspark.ui.monitor import Monitor

T = TypeVar("T")

# In seconds. A timeout of zero must not turn waiting into a busy loop.
_SHORTEST_WAIT = 0.001


def gather(chunks: Iterator[Chunk], partition: int, attempt_id: int) -> list[Chunk]:
    return list(chunks)


def rows_of(partitions: Iterable[Iterable[Chunk]]) -> list[Any]:
    rows: list[Any] = []
    for chunks in partitions:
        for chunk in chunks:
            rows += decode(chunk)
    return rows


class JobHandle(Future[T]):
    """The future of a job's answer. Unlike other futures, it can be cancelled while it runs."""

    def __init__(self, job: JobFuture) -> None:
        super().__init__()
        self.jobId = job.job_id
        self._job = job

    def cancel(self) -> bool:
        """Stop the job and its tasks. False if the answer is already in."""
        is_cancelled = super().cancel()
        self._job.cancel()
        return is_cancelled

    def running(self) -> bool:
        return not self.done()

    def _settle(self, answer: Callable[[], T]) -> None:
        # Setting fails on a future that has been cancelled meanwhile.
        with suppress(InvalidStateError):
            try:
                value = answer()
            except BaseException as error:
                self.set_exception(error)
            else:
                self.set_result(value)
        if self.cancelled():
            # Only this wakes `concurrent.futures.wait` for a cancelled future.
            self.set_running_or_notify_cancel()


class _ThreadState(threading.local):
    # Replaced and never changed, so jobs and child threads can share it.
    properties: Mapping[str, str] = {}
    # Stands in for the user's frame on a thread of our own.
    site: CallSite | None = None


class Jobs:
    def __init__(self, driver: Driver, monitor: Monitor) -> None:
        self.driver = driver
        self._monitor = monitor
        self.checkpoints = Checkpoints(self._run_alone)
        self.thread = _ThreadState()

    def submit(self, node: Node, partitions: Iterable[int] | None, consume: Consume) -> JobFuture:
        """Start a job on `partitions`, or on all of them."""
        site = self.thread.site or call_site()
        chosen = range(node.num_partitions) if partitions is None else list(partitions)
        return self.driver.submit(node, chosen, consume, self.thread.properties, site.method, site.place)

    def run(self, node: Node, partitions: Iterable[int] | None, consume: Consume) -> list[Any]:
        results = self._wait(self.submit(node, partitions, consume))
        self.checkpoints.write_those_behind(node)
        return results

    def collect(self, node: Node, partitions: Iterable[int] | None = None) -> list[Any]:
        return rows_of(self.run(node, partitions, gather))

    def collect_for(self, node: Node, seconds: float) -> list[Any]:
        """The rows of the partitions that finish in `seconds`, which start again until one has."""
        finished: dict[int, list[Chunk]] = {}
        partitions, site = range(node.num_partitions), call_site()
        job = self.driver.submit(
            node, partitions, gather, self.thread.properties, site.method, site.place, finished.__setitem__
        )
        try:
            while True:
                with suppress(TimeoutError):
                    return rows_of(job.result(max(seconds, _SHORTEST_WAIT)))
                if finished:
                    return rows_of(chunks for _, chunks in sorted(finished.copy().items()))
        finally:
            job.cancel()
            self._monitor.job_returned()

    def save(self, node: Node, saver: Callable[..., None], *arguments: Any) -> None:
        """Call one of `outputs`' savers, which submits the job itself and commits its files."""
        try:
            saver(lambda consume: self.submit(node, None, consume), *arguments)
        finally:
            self._monitor.job_returned()
        self.checkpoints.write_those_behind(node)

    def start(self, node: Node, partitions: Iterable[int] | None, finish: Callable[..., T]) -> JobHandle[T]:
        """Like `collect`, but a thread waits for the rows and hands them to `finish`."""
        job = self.submit(node, partitions, gather)
        handle: JobHandle[T] = JobHandle(job)
        properties, site = self.thread.properties, call_site()

        def answer() -> T:
            self.thread.properties, self.thread.site = properties, site
            results = job.wait()
            self.checkpoints.write_those_behind(node)
            return finish(rows_of(results))

        threading.Thread(target=handle._settle, args=(answer,), name="colspark-job", daemon=True).start()
        return handle

    def one_by_one(self, node: Node, prefetch: bool) -> Iterator[list[Chunk]]:
        """Each partition's chunks, from a job of its own that runs when they are asked for."""
        properties, site = self.thread.properties, call_site()

        def submit(partition: int) -> JobFuture:
            return self.driver.submit(node, [partition], gather, properties, site.method, site.place)

        def partitions() -> Iterator[list[Chunk]]:
            ahead = None
            try:
                for partition in range(node.num_partitions):
                    (chunks,) = self._wait(ahead or submit(partition))
                    self.checkpoints.write_those_behind(node)
                    ahead = (
                        submit(partition + 1) if prefetch and partition + 1 < node.num_partitions else None
                    )
                    yield chunks
            finally:
                if ahead is not None and not ahead.done():
                    ahead.cancel()

        return partitions()

    def _run_alone(self, node: Node, consume: Consume) -> list[Any]:
        return self._wait(self.submit(node, None, consume))

    def _wait(self, job: JobFuture) -> list[Any]:
        try:
            return job.wait()
        finally:
            self._monitor.job_returned()
