"""The part that lives in a Dask worker: one executor, for one driver."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future
from functools import partial
from typing import Any

from distributed import Worker, WorkerPlugin
from distributed.comm import Comm
from distributed.core import Status

from colspark.backends.backend import Stored, remove_stored
from colspark.backends.dask.channel import Channel, Packed, pack, unpack
from colspark.backends.runner import TaskRunner
from colspark.core import pyspark_alias, shared
from colspark.core.errors import ColsparkError
from colspark.core.failure import Failure
from colspark.core.settings import Settings
from colspark.executor.executor import Executor
from colspark.executor.task import Task, TaskResult
from colspark.runtime.cancel import Cancel
from colspark.shuffle import FetchRequest
from colspark.storage.block import BlockId
from colspark.storage.budget import Budget

# The hosts in this process, which may serve several drivers.
_hosts: list[ExecutorHost] = []


def handler_names(token: str, executor_id: str) -> tuple[str, str]:
    """The worker's operations by which the driver attaches to an executor, and peers fetch from it."""
    return f"colspark_attach_{token}_{executor_id}", f"colspark_fetch_{token}_{executor_id}"


def offer(token: str, executor_id: str, dask_worker: Worker) -> None:
    """Let a driver attach, once."""
    name = handler_names(token, executor_id)[0]

    async def attach(comm: Comm, details: Packed) -> None:
        del dask_worker.handlers[name]
        if dask_worker.status == Status.closing:
            # It has told its plugins already, so it would end without waiting for this executor.
            comm.abort()
            return
        await ExecutorHost(dask_worker, token, executor_id, Channel(comm)).serve(*unpack(details))

    dask_worker.handlers[name] = attach


def _resolve(shared_id: str) -> Any:
    for host in list(_hosts):
        if shared_id.startswith(host.origin):
            return host.ask_driver(shared_id)
    raise ColsparkError("A task needs data of a driver that is no longer connected.")


class _SentStage:
    """What the tasks of one set share. The first to run unpickles it, so a failure is a task's failure."""

    def __init__(self, packed: Packed) -> None:
        self._packed: Packed | None = packed
        self._lock = threading.Lock()

    def load(self) -> tuple[Any, ...]:
        with self._lock:
            if self._packed is not None:
                self._parts: tuple[Any, ...] = unpack(self._packed)
                self._packed = None
            return self._parts


class ExecutorHost(WorkerPlugin):
    """It is its executor's `Peers`, and a plugin so as to hear when the worker closes."""

    def __init__(self, worker: Worker, token: str, executor_id: str, channel: Channel) -> None:
        self._worker = worker
        self._token = token
        self._id = executor_id
        self._channel = channel
        self._loop = asyncio.get_running_loop()
        self._runner = TaskRunner(self._report, partial(channel.send, "barrier"))
        self._stages: dict[int, _SentStage] = {}
        # The worker of each executor that is alive, and the fetches under way with their executors.
        self._addresses: dict[str, str] = {}
        self._fetches: dict[Future[Any], str] = {}
        self._questions: dict[int, Future[Packed]] = {}
        self._question_ids = itertools.count()
        self._removals: set[asyncio.Task[None]] = set()
        self._is_ending = False
        self._ended = asyncio.Event()

    async def serve(self, settings: Settings, origin: str, cores: int, memory: int | None) -> None:
        """Run the executor until the driver releases it or goes away, or the worker closes."""
        self.origin = origin
        fetch_name = handler_names(self._token, self._id)[1]
        async with contextlib.AsyncExitStack() as undo:
            undo.callback(self._ended.set)
            undo.push_async_callback(self._channel.close)
            memory = memory or self._worker.memory_manager.memory_limit
            try:
                self._executor = Executor(self._id, cores, settings, self, memory)
            except Exception as error:
                self._channel.send("unfit", str(error))
                return
            # It stays a plugin until it has stopped, so a closing worker waits for the files to go.
            undo.callback(self._worker.plugins.pop, fetch_name, None)
            undo.push_async_callback(self._stop)
            _hosts.append(self)
            shared.set_resolver(_resolve)
            if pyspark_alias.VARIABLE in settings.executor_environment:
                pyspark_alias.install()
                undo.callback(pyspark_alias.uninstall)
            self._worker.handlers[fetch_name] = self._serve_peer
            undo.callback(self._worker.handlers.pop, fetch_name)
            await self._worker.plugin_add(self, fetch_name)
            self._channel.send("ready", self._executor.budget.task_share)
            async for message in self._channel.receive():
                if message[0] == "stop":
                    break
                await self._obey(message)
                del message

    async def teardown(self, worker: Worker) -> None:
        """The driver answers with "stop", and does not blame the tasks for it."""
        self._channel.send("leaving")
        try:
            await asyncio.wait_for(self._ended.wait(), 5)
        except TimeoutError:
            self._channel.abort()

    async def _stop(self) -> None:
        self._is_ending = True
        for waiting in (*self._fetches, *self._questions.values()):
            waiting.cancel()
        await asyncio.to_thread(self._runner.stop)
        await asyncio.gather(*self._removals)
        await asyncio.to_thread(self._executor.stop)
        _hosts.remove(self)
        if all(host.origin != self.origin for host in _hosts):
            shared.forget_origin(self.origin)
        if not _hosts:
            shared.set_resolver(None)

    async def _obey(self, message: Sequence[Any]) -> None:
        match message:
            case "launch", task_id, set_id, *rest:
                self._runner.launch(task_id, partial(self._run, self._stages[set_id], task_id, *rest))
            case "stage", set_id, packed:
                self._stages[set_id] = _SentStage(packed)
            case "release", set_id:
                del self._stages[set_id]
            case "kill", task_id, reason:
                self._runner.kill(task_id, reason)
            case "barrier", task_id, answer:
                self._runner.answer_barrier(task_id, answer if isinstance(answer, str) else list(answer))
            case "share", task_share:
                # Half of a budget goes to tasks. The block manager keeps the half that it was given.
                slots = self._executor.budget.slots
                self._executor.budget = Budget(2 * slots * task_share, slots)
            case "peers", addresses:
                self._update_peers(addresses)
            case "shared", question_id, packed:
                self._questions.pop(question_id).set_result(packed)
            case "forget", shared_id:
                shared.forget(shared_id)
            case "file", packed:
                await asyncio.to_thread(self._executor.add_file, *unpack(packed))
            case "remove", removal_id, what, owner_id, is_urgent:
                removal = asyncio.create_task(self._remove(removal_id, what, owner_id))
                self._removals.add(removal)
                removal.add_done_callback(self._removals.discard)
                if is_urgent:
                    await removal

    async def _remove(self, removal_id: int, what: Stored, owner_id: int) -> None:
        await asyncio.to_thread(remove_stored, self._executor, what, owner_id)
        self._channel.send("removed", removal_id)

    def _update_peers(self, changes: Sequence[tuple[str, str | None]]) -> None:
        for executor_id, address in changes:
            if address is not None:
                self._addresses[executor_id] = address
                continue
            self._addresses.pop(executor_id, None)
            # Dask would go on trying to connect for half a minute.
            for fetch, source in list(self._fetches.items()):
                if source == executor_id:
                    fetch.cancel()

    def _run(
        self,
        stage: _SentStage,
        task_id: int,
        partition: int,
        attempt: int,
        blocks: Sequence[tuple[int, int, str]],
        hosts: Sequence[str] | None,
        cancel: Cancel,
    ) -> TaskResult:
        stage_id, stage_attempt, plan, map_outputs, properties = stage.load()
        places = {(node_id, index): holder for node_id, index, holder in blocks}
        task = Task(
            task_id, stage_id, stage_attempt, partition, attempt, plan, map_outputs, places, properties, hosts
        )
        return self._executor.run(task, cancel)

    def _report(self, task_id: int, result: TaskResult) -> None:
        try:
            packed = pack(result)
        except Exception as error:
            packed = pack(TaskResult(None, Failure.of(error), (), result.metrics, result.block_updates))
        self._channel.send("finished", task_id, packed)

    def ask_driver(self, shared_id: str) -> Any:
        question_id = next(self._question_ids)
        self._questions[question_id] = answer = Future[Packed]()
        self._channel.send("need", question_id, shared_id)
        if self._is_ending:
            answer.cancel()
        value, error = unpack(answer.result())
        if error is not None:
            raise ColsparkError(error)
        return value

    def all_gather(self, task: Task, message: str) -> list[str]:
        return self._runner.all_gather(task, message)

    def fetch_shuffle(self, executor: str, request: FetchRequest) -> Any:
        return self._fetch(executor, request)

    def fetch_block(self, executor: str, block: BlockId) -> Any:
        return self._fetch(executor, block)

    def _fetch(self, executor_id: str, request: FetchRequest | BlockId) -> Any:
        fetch = asyncio.run_coroutine_threadsafe(self._call_peer(executor_id, pack(request)), self._loop)
        self._fetches[fetch] = executor_id
        try:
            if executor_id not in self._addresses or self._is_ending:
                fetch.cancel()
            reply = fetch.result()
        except CancelledError:
            reply = None
        finally:
            del self._fetches[fetch]
        if reply is None:
            raise ConnectionError(f"Executor {executor_id} is gone.")
        return unpack(reply)

    async def _call_peer(self, executor_id: str, request: Packed) -> Packed | None:
        if executor_id not in self._addresses:
            return None
        peer = self._worker.rpc(self._addresses[executor_id])
        return await getattr(peer, handler_names(self._token, executor_id)[1])(request=request)

    async def _serve_peer(self, request: Packed) -> Packed:
        wanted = unpack(request)
        serve = (
            self._executor.serve_shuffle if isinstance(wanted, FetchRequest) else self._executor.serve_block
        )
        return await asyncio.to_thread(lambda: pack(serve(wanted)))
