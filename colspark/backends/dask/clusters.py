"""The Dask cluster that a master names: someone else's, or one of our own on this machine."""

from __future__ import annotations

import contextlib
import json
import logging
import subprocess
import sys
from pathlib import Path
from typing import Any

from distributed import Security, default_client

from colspark.core.errors import ColsparkError
from colspark.core.settings import Settings

log = logging.getLogger("colspark")

# Workers that die this often without one of them lasting are not replaced again.
MOST_RESTARTS = 10
# A process that is told to end gets this long before it is killed.
EXIT_SECONDS = 5.0


class Cluster:
    """A cluster that is only borrowed, and left running."""

    is_borrowed = True
    # The bytes that each executor may use, and the workers to wait for at the start, if we decide those.
    memory: int | None = None
    size: int | None = None
    cores: int | None = None

    def __init__(self, address: str, connection_args: dict[str, Any]) -> None:
        self.address = address
        self.connection_args = connection_args

    def launch(self) -> None:
        """Start whatever processes the cluster needs."""

    def tend(self, joined: int) -> None:
        """Called now and then, with the number of workers. Raises if the cluster is beyond repair."""

    def discard(self, worker_name: str) -> None:
        """A worker has stopped answering. End it, if it is ours to end."""

    def close(self) -> None:
        """End the processes that `launch` started."""


def borrow(address: str | None) -> Cluster:
    """The cluster at `host:port`, with TLS if Dask's configuration has it, or else the current client's."""
    if address is not None:
        security = Security()
        scheme = (
            "tls"
            if security.require_encryption or security.get_tls_config_for_role("client")["ca_file"]
            else "tcp"
        )
        if not address.rpartition(":")[2].isdecimal():
            raise ValueError(f"The master dask://{address} has no port. Write it as dask://host:port.")
        full = address if "://" in address else f"{scheme}://{address}"
        return Cluster(full, security.get_connection_args("client"))
    try:
        client = default_client()
    except ValueError:
        raise ValueError(
            "The master 'dask' uses the current Dask client, but there is none. "
            "Make a distributed.Client first, or name the scheduler as dask://host:port."
        ) from None
    return Cluster(client.scheduler.address, client.security.get_connection_args("client"))


class OwnCluster(Cluster):
    """A Dask scheduler and workers on loopback. A worker that dies or freezes is replaced.

    They are plain subprocesses, as `multiprocessing` would run the user's script again in each.
    """

    is_borrowed = False
    size: int

    def __init__(self, settings: Settings, size: int, cores: int, megabytes: int) -> None:
        super().__init__("", {})
        for name in ("spark.task.cpus", "spark.executor.cores"):
            if settings.get(name, 1) > cores:
                raise ValueError(
                    f"{name} is {settings[name]}, but each worker of the master "
                    f"{settings['spark.master']!r} has only {cores}, so no task could ever run."
                )
        self.size, self.cores, self.memory = size, cores, megabytes * 2**20
        self._scheduler: subprocess.Popen[str] | None = None
        self._workers: list[subprocess.Popen[str]] = []
        self._restarts = 0

    def launch(self) -> None:
        self._scheduler = _spawn("scheduler", subprocess.PIPE)
        # They import Dask while the scheduler does.
        self._workers += (_spawn("worker") for _ in range(self.size))
        assert self._scheduler.stdout is not None
        with self._scheduler.stdout as output:
            self.address = output.readline().strip()
        if not self.address:
            raise ColsparkError("The local Dask scheduler did not start. Its error is printed above.")
        for worker in self._workers:
            self._instruct(worker)

    def tend(self, joined: int) -> None:
        dead = [index for index, worker in enumerate(self._workers) if worker.poll() is not None]
        if joined == self.size and not dead:
            self._restarts = 0
        for index in dead:
            self._restarts += 1
            if self._restarts > MOST_RESTARTS * self.size:
                raise ColsparkError("The local cluster's workers keep dying. Their errors are printed above.")
            _dismiss(self._workers[index])
            self._workers[index] = _spawn("worker")
            self._instruct(self._workers[index])

    def discard(self, worker_name: str) -> None:
        for worker in self._workers:
            if str(worker.pid) == worker_name:
                worker.kill()

    def close(self) -> None:
        # The workers go first, or they would complain that their scheduler has gone.
        for processes in (self._workers, filter(None, [self._scheduler])):
            for process in [_dismiss(process) for process in processes]:
                try:
                    process.wait(EXIT_SECONDS)
                except subprocess.TimeoutExpired:
                    process.kill()
                    process.wait()

    def _instruct(self, worker: subprocess.Popen[str]) -> None:
        orders = {"address": self.address, "cores": self.cores, "path": list(map(str, sys.path))}
        assert worker.stdin is not None
        try:
            print(json.dumps(orders), file=worker.stdin, flush=True)
        except BrokenPipeError:
            log.warning("A worker of the local cluster ended as soon as it started.")


def _spawn(role: str, stdout: int | None = None) -> subprocess.Popen[str]:
    # A session of its own keeps Ctrl-C, which is meant for the job, from ending it.
    command = [sys.executable, "-P", str(Path(__file__).with_name("process.py")), role]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=stdout, text=True, start_new_session=True)


def _dismiss(process: subprocess.Popen[str]) -> subprocess.Popen[str]:
    """A process ends when its input does."""
    assert process.stdin is not None
    with contextlib.suppress(BrokenPipeError):
        process.stdin.close()
    return process
