"""Tells Dask's scheduler what a driver needs of the cluster, since it sees none of our tasks.

Otherwise its `idle_timeout` would close the cluster under a job, and `adapt` would retire every worker.
A claim is one connection to the scheduler, so it ends with its driver, however that ends.
"""

from __future__ import annotations

import asyncio
import logging
import pickle
from typing import Any, NamedTuple

from distributed import Scheduler, SchedulerPlugin
from distributed.comm import Comm, connect
from distributed.core import send_recv
from distributed.scheduler import WorkerState

from colspark.backends.dask.channel import Channel
from colspark.backends.dask.clusters import Cluster

log = logging.getLogger("colspark")

_PLUGIN = "colspark"
# Dask looks at its idle time four times a second.
_WAKE_SECONDS = 0.1


class Claim(NamedTuple):
    has_jobs: bool = False
    # How many workers the driver could use, and the addresses of those that it cannot spare.
    wanted: int = 0
    in_use: tuple[str, ...] = ()


async def open_claim(cluster: Cluster, token: str) -> Channel | None:
    """The driver's end, to send the fields of each new `Claim` on. None if the scheduler cannot hear them."""
    comm = await connect(cluster.address, **cluster.connection_args)
    name = f"colspark_claim_{token}"
    try:
        await send_recv(comm, op="run_function", function=pickle.dumps(_offer), args=pickle.dumps((name,)))
        await comm.write({"op": name, "reply": False})
    except Exception as error:
        comm.abort()
        log.warning(
            "The Dask scheduler %s cannot run colspark (%s: %s), so it will not know when jobs are running. "
            "Install colspark there if the cluster is adaptive or has an idle timeout.",
            cluster.address,
            type(error).__name__,
            error,
        )
        return None
    return Channel(comm)


def _offer(name: str, dask_scheduler: Scheduler) -> None:
    """Let a driver attach, once."""

    async def attach(comm: Comm) -> None:
        del dask_scheduler.handlers[name]
        claims = dask_scheduler.plugins.get(_PLUGIN) or Claims(dask_scheduler)
        assert isinstance(claims, Claims)
        await claims.serve(Channel(comm))

    dask_scheduler.handlers[name] = attach


class Claims(SchedulerPlugin):
    """The part that lives in Dask's scheduler, for as long as any driver is attached."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._claims: dict[Channel, Claim] = {}
        self._dasks_target = scheduler.adaptive_target
        self._answer_target_with(self._adaptive_target)
        scheduler.add_plugin(self, name=_PLUGIN)
        self._waker = asyncio.create_task(self._keep_awake())

    async def serve(self, channel: Channel) -> None:
        self._claims[channel] = Claim()
        try:
            async for fields in channel.receive():
                self._claims[channel] = Claim(*fields)
                self._note_jobs()
        finally:
            channel.abort()
            del self._claims[channel]
            if not self._claims:
                self._waker.cancel()
                self._scheduler.remove_plugin(_PLUGIN)
                self._answer_target_with(self._dasks_target)

    def valid_workers_downscaling(
        self, scheduler: Scheduler, workers: list[WorkerState]
    ) -> list[WorkerState]:
        in_use = {address for claim in self._claims.values() for address in claim.in_use}
        return [worker for worker in workers if worker.address not in in_use]

    def _adaptive_target(self, target_duration: float | None = None) -> int:
        wanted = sum(claim.wanted for claim in self._claims.values())
        return max(wanted, self._dasks_target(target_duration))

    def _answer_target_with(self, answer: Any) -> None:
        # No plugin hook has a say in this. `adapt` asks through the handler, and Kubernetes's operator
        # through an HTTP route that calls the method.
        self._scheduler.handlers["adaptive_target"] = answer
        vars(self._scheduler)["adaptive_target"] = answer

    def _note_jobs(self) -> None:
        if any(claim.has_jobs for claim in self._claims.values()):
            self._scheduler.idle_since = None

    async def _keep_awake(self) -> None:
        while True:
            await asyncio.sleep(_WAKE_SECONDS)
            self._note_jobs()
