"""The executor's side of the process that forks its workers."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence

from colspark.core.errors import WorkerDied
from colspark.executor.worker.parent import NUMBER, RUNNING, START

# The import path comes first, as colspark itself may be found only there.
_PROGRAM = (
    "import sys; connection, *sys.path[:] = sys.argv[1:]; del sys.argv[1:]\n"
    "from colspark.executor.worker.parent import main; main(int(connection))"
)
# A process whose socket has closed is on its way out; this is how long its exit status may take.
EXIT_SECONDS = 2.0
_POLL_SECONDS = 0.001


class ForkServer:
    """A parent process and its forks. Every method is safe from any thread."""

    def __init__(self, environment: dict[str, str]) -> None:
        self._lock = threading.Lock()
        self._connection, theirs = socket.socketpair()
        self._connection.setblocking(True)
        theirs.setblocking(True)
        try:
            self._parent = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                env=environment,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        except BaseException:
            self._connection.close()
            raise
        finally:
            theirs.close()

    @property
    def is_alive(self) -> bool:
        return self._parent.poll() is None

    def fork(self, connection: int, lifeline: int) -> int:
        """Start a worker with copies of the two descriptors, and return its process id."""
        answer = self._ask(START, [connection, lifeline])
        if answer is None:
            self.close()
            raise WorkerDied(
                f"The process that starts Python workers {describe_exit(self._parent.returncode)}. "
                "Anything that it had to say is on standard error."
            )
        if answer < 0:
            raise OSError(-answer, f"Could not start a Python worker: {os.strerror(-answer)}")
        return answer

    def wait(self, pid: int, seconds: float) -> int | None:
        """A worker's exit status, which is given only once. None if it still runs, or its parent has gone."""
        deadline = time.monotonic() + seconds
        while (answer := self._ask(pid)) == RUNNING:
            if time.monotonic() > deadline:
                return None
            time.sleep(_POLL_SECONDS)
        return answer

    def close(self) -> None:
        """End the parent, which first ends its workers."""
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)
        with self._lock:
            self._connection.close()
        try:
            self._parent.wait(EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._parent.kill()
            self._parent.wait()

    def _ask(self, request: int, descriptors: Sequence[int] = ()) -> int | None:
        with self._lock, contextlib.suppress(ConnectionError):
            if self._connection.fileno() >= 0:
                socket.send_fds(self._connection, [NUMBER.pack(request)], descriptors)
                if answer := self._connection.recv(NUMBER.size):
                    return int(NUMBER.unpack(answer)[0])
        return None


def describe_exit(status: int | None) -> str:
    if status is None:
        return "closed its connection"
    if status >= 0:
        return f"exited with status {status}"
    name = next((known.name for known in signal.Signals if known == -status), str(-status))
    hint = ", which often means that the machine ran out of memory" if name == "SIGKILL" else ""
    return f"was ended by signal {name}{hint}"
