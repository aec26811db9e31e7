"""The driver's end of the connection to one executor."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import Any

from distributed.comm import Comm, connect
from distributed.core import send_recv

from colspark.backends.dask import host, versions
from colspark.backends.dask.channel import Channel, pack
from colspark.backends.dask.clusters import Cluster
from colspark.backends.dask.versions import UnfitWorker
from colspark.core import shared
from colspark.core.settings import Settings


class Link:
    def __init__(self, executor_id: str, address: str, cores: int, channel: Channel) -> None:
        self.id = executor_id
        self.address = address
        self.cores = cores
        self.channel = channel
        self.messages = channel.receive()
        # The bytes that its own budget would give each task.
        self.task_share = 0
        # What it has been sent: task sets and shared data by id, and how much of the news of its peers.
        self.task_sets: set[int] = set()
        self.shared: set[str] = set()
        self.peer_news = 0


async def check_worker(cluster: Cluster, address: str, ours: dict[str, str]) -> Comm:
    """Connect to a worker and make sure that it can work for this driver."""
    comm = await connect(address, **cluster.connection_args)
    try:
        versions.compare(address, ours, await _run(comm, address, versions.versions))
    except BaseException:
        comm.abort()
        raise
    return comm


async def open_link(
    cluster: Cluster, comm: Comm, address: str, token: str, executor_id: str, cores: int, settings: Settings
) -> Link:
    """Start an executor on a worker that has been checked."""
    try:
        await _run(comm, address, host.offer, token, executor_id)
        details = pack((settings, shared.ORIGIN, cores, cluster.memory))
        await comm.write(
            {"op": host.handler_names(token, executor_id)[0], "reply": False, "details": details}
        )
    except BaseException:
        comm.abort()
        raise
    link = Link(executor_id, address, cores, Channel(comm))
    try:
        match await anext(link.messages, None):
            case ["ready", task_share]:
                link.task_share = task_share
                return link
            case ["unfit", reason]:
                raise UnfitWorker(f"The Dask worker {address} cannot start an executor: {reason}")
        raise ConnectionError(f"The Dask worker {address} closed the connection.")
    except BaseException:
        link.channel.abort()
        raise


async def _run(comm: Comm, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call one of our functions in the worker's process, as `Client.run` does."""
    try:
        reply = await send_recv(comm, op="run", function=pickle.dumps(function), args=pickle.dumps(arguments))
    except OSError:
        raise
    except Exception as error:
        raise UnfitWorker(
            f"The Dask worker {address} cannot run colspark ({type(error).__name__}: {error}). "
            "Install the driver's version of colspark there."
        ) from error
    if reply["status"] != "OK":
        raise UnfitWorker(f"The Dask worker {address} cannot run colspark: {reply['exception_text']}")
    return reply["result"]
