"""An executor's worker processes: starting, reusing and ending them."""

from __future__ import annotations

import itertools
import math
import os
import socket
import threading
from collections import deque

from colspark.core import shared
from colspark.core.errors import TaskKilled, WorkerDied
from colspark.core.settings import Settings
from colspark.executor.worker.channel import Channel
from colspark.executor.worker.fork_server import EXIT_SECONDS, ForkServer, describe_exit
from colspark.executor.worker.parent import kill_group


class Worker:
    """One process, which leads a process group so that whatever it starts can be ended with it."""

    def __init__(self, server: ForkServer) -> None:
        self.server = server
        ours, theirs = socket.socketpair()
        # Nothing is ever written to this pipe. It closes when this process ends, however it ends.
        their_lifeline, self._lifeline = os.pipe()
        try:
            self._pid = server.fork(theirs.fileno(), their_lifeline)
        except BaseException:
            ours.close()
            os.close(self._lifeline)
            raise
        finally:
            theirs.close()
            os.close(their_lifeline)
        self._status: int | None = None
        self.channel = Channel(ours)
        # Numbered across tasks, so that a thread left over from one cannot read the next one's input.
        self.numbers = itertools.count()
        # The ids of the shared values that it holds, and of those among them that it should forget.
        self.holds: set[str] = set()
        self.released: deque[str] = deque()

    @property
    def is_usable(self) -> bool:
        return self.channel.is_open and self.server.is_alive

    def kill(self) -> None:
        """Safe from any thread."""
        # The id is still this worker's if it lives, or if its parent is keeping its status.
        if self._status is None and (self.server.is_alive or self.channel.is_open):
            kill_group(self._pid)
        self.channel.interrupt()

    def describe_exit(self) -> str:
        return describe_exit(self._wait(EXIT_SECONDS))

    def close(self) -> None:
        self.kill()
        self._wait(math.inf)
        self.channel.close()
        os.close(self._lifeline)

    def _wait(self, seconds: float) -> int | None:
        if self._status is None:
            self._status = self.server.wait(self._pid, seconds)
        return self._status


class WorkerPool:
    """Starts a worker only when a task needs one and none is idle."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._idle: list[Worker] = []
        self._all: list[Worker] = []
        self._server: ForkServer | None = None
        # The first fork server whose own hashes have placed rows in a shuffle.
        self._placing_server: ForkServer | None = None
        self._is_stopped = False
        shared.add_release_hook(self._release_shared)

    def take(self) -> Worker:
        with self._lock:
            if self._is_stopped:
                raise TaskKilled("The executor has stopped.")
            while self._idle:
                worker = self._idle.pop()
                if worker.is_usable:
                    return worker
                self._all.remove(worker)
                worker.close()
            if self._server is not None and not self._server.is_alive:
                self._server.close()
                self._server = None
            server = self._server = self._server or ForkServer(self._environment())
        # A new parent answers only once it has loaded its modules, which `stop` should not have to wait for.
        worker = Worker(server)
        with self._lock:
            self._all.append(worker)
        return worker

    def check_placement(self, worker: Worker) -> None:
        """The worker has placed rows by hashes that only forks of its own server are sure to repeat."""
        with self._lock:
            self._placing_server = self._placing_server or worker.server
        if worker.server is not self._placing_server:
            raise WorkerDied(
                "The process that starts Python workers has died. New workers may not repeat the hashes that "
                "the earlier ones got from a partitionFunc or from a key's own __hash__, so equal keys might "
                "not meet. Stop the SparkContext and start another."
            )

    def give_back(self, worker: Worker, is_reusable: bool) -> None:
        with self._lock:
            if is_reusable and not self._is_stopped:
                self._idle.append(worker)
                return
            self._all.remove(worker)
        worker.close()

    def stop(self) -> None:
        """End every worker. A busy one's task fails, and then gives it back."""
        with self._lock:
            self._is_stopped = True
            idle, self._idle = self._idle, []
            for worker in self._all:
                worker.kill()
        if self._server is not None:
            self._server.close()
        for worker in idle:
            self.give_back(worker, is_reusable=False)
        shared.remove_release_hook(self._release_shared)

    def _environment(self) -> dict[str, str]:
        # Numeric libraries would otherwise each start a thread for every core of the machine.
        defaults = {"OMP_NUM_THREADS": str(self._settings["spark.task.cpus"])}
        return {**defaults, **os.environ, "PYTHONHASHSEED": "0", **self._settings.executor_environment}

    def _release_shared(self, shared_id: str) -> None:
        for worker in tuple(self._all):
            if shared_id in worker.holds:
                worker.holds.discard(shared_id)
                worker.released.append(shared_id)
