"""The backend for `dask`, `dask://host:port` and `local-cluster[N,cores,MB]`."""

from __future__ import annotations

import asyncio
import itertools
import logging
import math
import threading
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import Any

from distributed.comm import get_address_host

from colspark.backends.backend import Post, Stored, finished
from colspark.backends.dask.channel import Packed, pack, unpack
from colspark.backends.dask.claims import Claim
from colspark.backends.dask.clusters import Cluster
from colspark.backends.dask.link import Link
from colspark.backends.dask.payloads import StagePacker, pack_file
from colspark.backends.dask.roster import Roster
from colspark.core import shared
from colspark.core.settings import Settings
from colspark.executor.added_files import AddedFiles, FileKind
from colspark.scheduler import commands, messages
from colspark.scheduler.allocation import initial_executors
from colspark.scheduler.scheduler import Capacity
from colspark.scheduler.task_set import TaskSet
from colspark.storage.scratch import Scratch

log = logging.getLogger("colspark")

# An executor may give its tasks this much more memory than its own budget would, to match the others.
SHARE_STRETCH = 1.25
# How long executors get to kill their tasks and delete their files.
STOP_SECONDS = 15.0


class DaskBackend:
    """Its connections live on an event loop of its own, whose thread also drives the scheduler."""

    def __init__(self, settings: Settings, cluster: Cluster) -> None:
        self._cluster = cluster
        wanted: float = settings["spark.executor.instances"] or math.inf
        if settings["spark.dynamicAllocation.enabled"]:
            wanted = initial_executors(settings)
        expected = min(wanted, cluster.size or math.inf)
        most_slots = None
        if cluster.size and cluster.cores:
            most_slots = cluster.size * (cluster.cores // settings["spark.task.cpus"])
        self.capacity = Capacity(
            expected_executors=0 if expected == math.inf else int(expected),
            most_slots=most_slots,
            is_elastic=cluster.is_borrowed,
        )
        # The driver too has `SparkFiles` and imports added modules.
        self._scratch = Scratch(settings["spark.local.dir"])
        self._own_files = AddedFiles(self._scratch)
        self._packer = StagePacker()
        # Guards the next five, which several threads use. It is never held while the scheduler is driven.
        self._lock = threading.Lock()
        self._links: dict[str, Link] = {}
        self._files: list[Packed] = []
        # Each executor that has come, with its address, or gone, with None.
        self._peer_news: list[tuple[str, str | None]] = []
        # The executors that were sent each task set, and those that have yet to confirm each removal.
        self._recipients: dict[int, list[Link]] = {}
        self._removals: dict[int, tuple[set[Link], threading.Event]] = {}
        self._removal_ids = itertools.count()
        self._task_share = 0
        self._roster = Roster(settings, cluster, wanted, self._serve, self._despair)
        self._is_stopping = False
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="colspark-dask", daemon=True)
        self._thread.start()
        shared.add_release_hook(self._release_shared)

    def start(self, post: Post) -> None:
        self._post = post
        self._cluster.launch()
        self._wait_for(self._roster.start())

    def prepare(self, task_set: TaskSet) -> Packed:
        return self._packer.pack(task_set)

    def execute(self, command: commands.Command) -> None:
        with self._lock:
            match command:
                case commands.Launch():
                    self._launch(command)
                case commands.Kill(task):
                    self._send(task.executor.id, "kill", task.id, task.kill_reason)
                case commands.AnswerBarrier(task, answer):
                    self._send(task.executor.id, "barrier", task.id, answer)
                case commands.ReleaseTaskSet(set_id):
                    for link in self._recipients.pop(set_id, ()):
                        link.task_sets.remove(set_id)
                        link.channel.send("release", set_id)
                case commands.RequestExecutors(total) if not self._is_stopping:
                    self._loop.call_soon_threadsafe(self._roster.want, total)
                case commands.ReportDemand(has_jobs, wanted, in_use) if not self._is_stopping:
                    addresses = tuple(link.address for link in self._links.values() if link.id in in_use)
                    self._loop.call_soon_threadsafe(self._roster.claim, Claim(has_jobs, wanted, addresses))
                case commands.ReleaseExecutor(executor_id):
                    self._send(executor_id, "stop")

    def remove(self, what: Stored, owner_id: int, is_urgent: bool) -> threading.Event:
        done = threading.Event()
        with self._lock:
            removal_id = next(self._removal_ids)
            if self._links:
                self._removals[removal_id] = set(self._links.values()), done
            else:
                done.set()
            for link in self._links.values():
                link.channel.send("remove", removal_id, what, owner_id, is_urgent)
        return done

    def add_file(self, name: str, path: Path, kind: FileKind) -> None:
        self._own_files.add(name, path, kind)
        packed = pack_file(name, path, kind)
        with self._lock:
            self._files.append(packed)
            for link in self._links.values():
                link.channel.send("file", packed)

    def stop(self) -> None:
        shared.remove_release_hook(self._release_shared)
        try:
            with self._lock:
                self._is_stopping = True
                for link in self._links.values():
                    link.channel.send("stop")
            self._wait_for(self._stop())
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            self._cluster.close()
            self._own_files.close()
            self._scratch.close()

    async def _stop(self) -> None:
        await self._roster.stop(STOP_SECONDS)
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._loop.shutdown_asyncgens()

    def _wait_for(self, work: Coroutine[Any, Any, None]) -> None:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            future.result()
        finally:
            future.cancel()

    def _send(self, executor_id: str, *message: Any) -> None:
        # Without a link, the scheduler is about to hear that the executor is lost.
        if link := self._links.get(executor_id):
            link.channel.send(*message)

    def _launch(self, command: commands.Launch) -> None:
        task, task_set = command.task, command.task.task_set
        link = self._links.get(task.executor.id)
        if link is None:
            return
        self._tell_of_peers(link)
        if task_set.id not in link.task_sets:
            link.task_sets.add(task_set.id)
            self._recipients.setdefault(task_set.id, []).append(link)
            link.channel.send("stage", task_set.id, task_set.payload)
        blocks = [(*block, holder) for block, holder in command.blocks.items()]
        link.channel.send(
            "launch", task.id, task_set.id, task.partition, task.started.attempt, blocks, task_set.hosts
        )

    def _tell_of_peers(self, link: Link) -> None:
        if link.peer_news < len(self._peer_news):
            link.channel.send("peers", self._peer_news[link.peer_news :])
            link.peer_news = len(self._peer_news)

    async def _serve(self, link: Link) -> None:
        """Everything that one executor says, from its registration to its loss."""
        with self._lock:
            if self._is_stopping:
                return
            self._agree_on_share(link)
            self._links[link.id] = link
            self._peer_news.append((link.id, link.address))
            for packed in self._files:
                link.channel.send("file", packed)
        self._post(messages.ExecutorRegistered(link.id, get_address_host(link.address), link.cores))
        fate = "died or could no longer be reached"
        try:
            async for message in link.messages:
                self._hear(link, message)
                del message
        except asyncio.CancelledError as cancelled:
            fate = str(cancelled) or fate
            raise
        finally:
            self._lose(link, f"its worker {link.address} {fate}.", is_crash=True)

    def _agree_on_share(self, link: Link) -> None:
        """Give every task the memory of the first executor's.

        Where an operator spills decides the order of its rows, and a partition that is recomputed on
        another executor must come out in the same order, or `repartition` would deal it differently.
        """
        self._task_share = self._task_share or link.task_share
        if self._task_share <= link.task_share * SHARE_STRETCH:
            link.channel.send("share", self._task_share)
        else:
            log.warning(
                "The Dask worker %s has less memory per task than the first, so rows that it recomputes may "
                "come in another order. Set colspark.memory and spark.executor.cores to suit every worker.",
                link.address,
            )

    def _hear(self, link: Link, message: Sequence[Any]) -> None:
        match message:
            case "finished", task_id, packed:
                self._post(_read_result(task_id, packed))
            case "barrier", task_id, text:
                self._post(messages.BarrierReached(task_id, text))
            case "need", question_id, shared_id:
                link.shared.add(shared_id)
                self._loop.run_in_executor(None, _answer, link, question_id, shared_id)
            case "removed", removal_id:
                with self._lock:
                    self._confirm_removal(link, removal_id)
            case ["leaving"]:
                self._lose(link, f"its worker {link.address} was shut down.", is_crash=False)
                link.channel.send("stop")

    def _lose(self, link: Link, reason: str, is_crash: bool) -> None:
        with self._lock:
            if self._links.pop(link.id, None) is None:
                return
            self._peer_news.append((link.id, None))
            for removal_id in list(self._removals):
                self._confirm_removal(link, removal_id)
            if self._is_stopping:
                return
            # Those with tasks may be trying to fetch from it.
            for other in self._links.values():
                if other.task_sets:
                    self._tell_of_peers(other)
        self._post(messages.ExecutorLost(link.id, reason, is_crash))

    def _confirm_removal(self, link: Link, removal_id: int) -> None:
        if removal_id in self._removals:
            waiting, done = self._removals[removal_id]
            waiting.discard(link)
            if not waiting:
                del self._removals[removal_id]
                done.set()

    def _despair(self, reason: str) -> None:
        self._post(messages.CancelJobs(f"no executor can be had: {reason}"))

    def _release_shared(self, shared_id: str) -> None:
        # The garbage collector calls this, so it takes no lock.
        for link in list(self._links.values()):
            if shared_id in link.shared:
                link.shared.discard(shared_id)
                link.channel.send("forget", shared_id)


def _read_result(task_id: int, packed: Packed) -> messages.TaskFinished:
    try:
        return finished(task_id, unpack(packed))
    except Exception as error:
        text = f"Its result could not be unpickled on the driver: {type(error).__name__}: {error}"
        return messages.TaskFinished(task_id, messages.Failed(text, error, may_retry=False))


def _answer(link: Link, question_id: int, shared_id: str) -> None:
    try:
        packed = pack((shared.lookup(shared_id), None))
    except Exception as error:
        packed = pack((None, str(error)))
    link.channel.send("shared", question_id, packed)
