"""An executor's worker processes: starting, reusing and ending them."""

from __future__ import annotations

import contextlib
import itertools
import os
import signal
import socket
import subprocess
import sys
import threading
from collections import deque

from colspark.core import shared
from colspark.core.errors import TaskKilled
from colspark.core.settings import Settings
from colspark.executor.worker.channel import Channel

# The import path comes first, as colspark itself may be found only there.
_PROGRAM = (
    "import sys; descriptors, sys.path[:] = sys.argv[1:3], sys.argv[3:]; del sys.argv[1:]\n"
    "from colspark.executor.worker.main import main; main(*map(int, descriptors))"
)
# A process whose socket has closed is on its way out; this is how long its exit status may take.
_EXIT_SECONDS = 2.0


class Worker:
    """One process, which leads a process group so that whatever it starts can be ended with it."""

    def __init__(self, environment: dict[str, str]) -> None:
        ours, theirs = socket.socketpair()
        # Nothing is ever written to this pipe. It closes when this process ends, however it ends.
        their_lifeline, self._lifeline = os.pipe()
        descriptors = theirs.fileno(), their_lifeline
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *map(str, descriptors), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                env=environment,
                pass_fds=descriptors,
                start_new_session=True,
            )
        except BaseException:
            ours.close()
            os.close(self._lifeline)
            raise
        finally:
            theirs.close()
            os.close(their_lifeline)
        self.channel = Channel(ours)
        # Numbered across tasks, so that a thread left over from one cannot read the next one's input.
        self.numbers = itertools.count()
        # The ids of the shared values that it holds, and of those among them that it should forget.
        self.holds: set[str] = set()
        self.released: deque[str] = deque()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        """Safe from any thread."""
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self.channel.interrupt()

    def describe_exit(self) -> str:
        try:
            status = self._process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            return "closed its connection"
        if status >= 0:
            return f"exited with status {status}"
        name = next((known.name for known in signal.Signals if known == -status), str(-status))
        hint = ", which often means that the machine ran out of memory" if name == "SIGKILL" else ""
        return f"was ended by signal {name}{hint}"

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self.channel.close()
        os.close(self._lifeline)


class WorkerPool:
    """Starts a worker only when a task needs one and none is idle."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._idle: list[Worker] = []
        self._all: list[Worker] = []
        self._is_stopped = False
        shared.add_release_hook(self._release_shared)

    def take(self) -> Worker:
        with self._lock:
            if self._is_stopped:
                raise TaskKilled("The executor has stopped.")
            while self._idle:
                worker = self._idle.pop()
                if worker.is_alive:
                    return worker
                self._all.remove(worker)
                worker.close()
            worker = Worker(self._environment())
            self._all.append(worker)
            return worker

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
