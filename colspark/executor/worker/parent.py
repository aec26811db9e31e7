"""The program of the process that an executor's workers are forked from.

`None` before Python 3.12, built-in classes and `...` hash by their address, which differs between
interpreters. Forks of one agree on those hashes, and so on the partition of a key that uses them.

The process runs no user's code and has one thread, so that forking it is safe. It answers each request, a
number, with a number.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import signal
import socket
import struct
import sys

NUMBER = struct.Struct("<q")
# A request that comes with a worker's socket and lifeline. The answer is its process id, or minus an errno.
START = 0
# Any other request is a worker's process id. The answer is its exit status as `subprocess` gives it, or this.
RUNNING = 2**32

_WORKER_MODULE = "colspark.executor.worker.main"


def main(connection: int) -> None:
    # If the driver ignores this signal, so do we, and exit statuses would be thrown away.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # Workers start sooner with their modules loaded. But those include NumPy, whose BLAS may start threads,
    # and on macOS loads system frameworks that do not survive a fork.
    has_one_thread = all(value == "1" for name, value in os.environ.items() if name.endswith("_NUM_THREADS"))
    if sys.platform == "linux" and has_one_thread:
        importlib.import_module(_WORKER_MODULE)
    with socket.socket(fileno=connection) as executor:
        descriptors = _serve(executor)
    importlib.import_module(_WORKER_MODULE).main(*descriptors)


def _serve(executor: socket.socket) -> list[int]:
    """Returns only in a new worker, with the descriptors that were sent for it."""
    workers: set[int] = set()
    with contextlib.suppress(ConnectionError):
        while True:
            request, descriptors, _, _ = socket.recv_fds(executor, NUMBER.size, 2)
            if not request:
                break
            (pid,) = NUMBER.unpack(request)
            if pid != START:
                answer = _status(pid, workers)
            elif (answer := _fork(workers)) == 0:
                return descriptors
            for descriptor in descriptors:
                os.close(descriptor)
            executor.sendall(NUMBER.pack(answer))
    for pid in workers:
        kill_group(pid)
    for pid in workers:
        os.waitpid(pid, 0)
    os._exit(0)


def _fork(workers: set[int]) -> int:
    try:
        pid = os.fork()
    except OSError as error:
        assert error.errno is not None
        return -error.errno
    # Both sides do this, so the worker leads a group before either goes on. macOS may refuse the later.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.setpgid(pid, pid)
    workers.add(pid)
    return pid


def _status(pid: int, workers: set[int]) -> int:
    """A worker is reaped only when it is asked about, so until then no other process can take its id."""
    ended, status = os.waitpid(pid, os.WNOHANG)
    if not ended:
        return RUNNING
    workers.remove(pid)
    # What a crashed worker had started must not outlive it.
    kill_group(pid)
    return os.waitstatus_to_exitcode(status)


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
