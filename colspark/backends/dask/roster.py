"""Which of a cluster's workers host an executor for this driver."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import logging
import math
import os
from collections.abc import Awaitable, Callable
from functools import cached_property, partial

from distributed.core import rpc

from colspark.backends.dask.channel import Channel
from colspark.backends.dask.claims import Claim, open_claim
from colspark.backends.dask.clusters import Cluster
from colspark.backends.dask.heartbeat import Heartbeat
from colspark.backends.dask.link import Link, check_worker, open_link
from colspark.backends.dask.versions import UnfitWorker, versions
from colspark.core.errors import ColsparkError
from colspark.core.settings import Settings

log = logging.getLogger("colspark")

# How often Dask's scheduler is asked for its workers. A crash needs no asking: it closes the connection.
POLL_SECONDS = 0.5
START_POLL_SECONDS = 0.02
# The longest wait for the workers of a cluster of our own.
START_SECONDS = 120.0


class Roster:
    """Takes workers until there are enough. It lives on the backend's event loop.

    `serve(link)` runs for as long as the executor does, and is cancelled if its worker is given up,
    with what became of the worker as the message.
    `despair(reason)` is called again and again while no executor can be had.
    """

    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        wanted: float,
        serve: Callable[[Link], Awaitable[None]],
        despair: Callable[[str], None],
    ) -> None:
        self._settings = settings
        self._cluster = cluster
        self._wanted = wanted
        self._serve = serve
        self._despair = despair
        self._versions = versions()
        # Tells this driver's executors from others on the same workers.
        self._token = os.urandom(6).hex()
        self._executor_ids = map(str, itertools.count())
        # By address: the threads of each worker, those that are taken, and those that never can be.
        self._workers: dict[str, int] = {}
        self._taken: dict[str, asyncio.Task[None]] = {}
        self._unfit: dict[str, str] = {}
        # Of each worker that has been taken, until Dask no longer lists it.
        self._heartbeats: dict[str, Heartbeat] = {}
        self._claims: Channel | None = None
        self._claim = Claim()
        self._poller: asyncio.Task[None] | None = None

    @cached_property
    def _scheduler(self) -> rpc:
        # A cluster of our own has no address until it is launched.
        return rpc(self._cluster.address, connection_args=self._cluster.connection_args)

    async def start(self) -> None:
        """Take the workers that are there now. Raises if one of them is unfit."""
        try:
            await self._list_workers()
            if self._cluster.is_borrowed:
                self._claims = await open_claim(self._cluster, self._token)
                self.claim(self._claim)
        except OSError as error:
            raise ColsparkError(
                f"Could not reach a Dask scheduler at {self._cluster.address}: {error}"
            ) from error
        deadline = asyncio.get_running_loop().time() + START_SECONDS
        while len(self._workers) < (self._cluster.size or 0):
            if asyncio.get_running_loop().time() > deadline:
                raise ColsparkError(f"The local cluster's workers did not start within {START_SECONDS:g} s.")
            await asyncio.sleep(START_POLL_SECONDS)
            self._cluster.tend(len(self._workers))
            await self._list_workers()
        usable = [address for address in self._workers if self._fits_a_task(address)]
        if self._workers and not usable:
            raise ValueError(self._too_small())
        if usable and not self._wanted:
            with contextlib.suppress(OSError):
                (await check_worker(self._cluster, usable[0], self._versions)).abort()
        await asyncio.gather(*self._take_more())
        for reason in self._unfit.values():
            raise UnfitWorker(reason)
        self._poller = asyncio.create_task(self._poll())

    def want(self, total: float) -> None:
        self._wanted = total
        self._take_more()

    def claim(self, claim: Claim) -> None:
        self._claim = claim
        if self._claims is not None:
            # Dask still counts the workers that we have given up.
            wanted = claim.wanted + len(self._silent()) if claim.wanted else 0
            self._claims.send(*claim._replace(wanted=wanted))

    async def stop(self, patience: float) -> None:
        """Take no more, and give the executors, which have been told to stop, time to do so."""
        self._wanted = 0
        if self._poller is not None:
            self._poller.cancel()
        if self._taken:
            await asyncio.wait(self._taken.values(), timeout=patience)
        for task in self._taken.values():
            task.cancel()
        await asyncio.gather(*self._taken.values(), return_exceptions=True)
        if self._claims is not None:
            self._claims.abort()
        await self._scheduler.close_rpc()

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                self._cluster.tend(len(self._workers))
                await self._list_workers()
                await self._discard_silent()
            except (OSError, ColsparkError) as error:
                if not self._taken:
                    self._despair(f"the Dask cluster at {self._cluster.address} is gone ({error})")
                continue
            for address in self._taken.keys() - self._workers.keys():
                self._taken[address].cancel("was removed from the cluster")
            for address in self._heartbeats.keys() - self._workers.keys():
                self._heartbeats.pop(address).stop()
            self._unfit = {a: reason for a, reason in self._unfit.items() if a in self._workers}
            self._take_more()
            if self._workers and not (self._candidates() or self._taken or self._silent()):
                self._despair(next(iter(self._unfit.values()), self._too_small()).rstrip("."))

    async def _list_workers(self) -> None:
        self._workers = await self._scheduler.ncores()

    def _silent(self) -> set[str]:
        return {address for address, heartbeat in self._heartbeats.items() if heartbeat.is_silent}

    def _give_up(self, address: str) -> None:
        fate = f"did not answer for {self._settings['spark.network.timeout']:g} s (spark.network.timeout)"
        log.warning("The Dask worker %s %s. Its work will be redone on other workers.", address, fate)
        if address in self._taken:
            self._taken[address].cancel(fate)

    async def _discard_silent(self) -> None:
        if self._silent() and not self._cluster.is_borrowed:
            workers = (await self._scheduler.identity())["workers"]
            for address in self._silent() & workers.keys():
                self._cluster.discard(workers[address]["name"])

    def _cores(self, address: str) -> int:
        return int(min(self._workers[address], self._settings.get("spark.executor.cores", math.inf)))

    def _fits_a_task(self, address: str) -> bool:
        return self._cores(address) >= self._settings["spark.task.cpus"]

    def _too_small(self) -> str:
        cpus = self._settings["spark.task.cpus"]
        return f"Each task needs {cpus} cores (spark.task.cpus), but no worker offers that many."

    def _candidates(self) -> list[str]:
        spoken_for = self._taken.keys() | self._unfit.keys() | self._silent()
        return [a for a in self._workers if a not in spoken_for and self._fits_a_task(a)]

    def _take_more(self) -> list[asyncio.Future[None]]:
        """Each future is done when one of the new executors has registered or failed to."""
        attempts = []
        for address in self._candidates():
            if len(self._taken) >= self._wanted:
                break
            attempts.append(asyncio.get_running_loop().create_future())
            task = asyncio.create_task(self._hold(address, self._cores(address), attempts[-1]))
            task.add_done_callback(partial(self._let_go, address))
            self._taken[address] = task
            if address not in self._heartbeats:
                timeout, give_up = self._settings["spark.network.timeout"], partial(self._give_up, address)
                self._heartbeats[address] = Heartbeat(
                    address, self._cluster.connection_args, timeout, give_up
                )
        return attempts

    def _let_go(self, address: str, task: asyncio.Task[None]) -> None:
        del self._taken[address]
        if not task.cancelled() and task.exception() is not None:
            log.error("The executor on %s failed", address, exc_info=task.exception())

    async def _hold(self, address: str, cores: int, attempt: asyncio.Future[None]) -> None:
        try:
            executor_id = next(self._executor_ids)
            comm = await check_worker(self._cluster, address, self._versions)
            link = await open_link(
                self._cluster, comm, address, self._token, executor_id, cores, self._settings
            )
        except UnfitWorker as error:
            self._unfit[address] = str(error)
            if self._poller is not None:
                log.warning("%s", error)
            return
        except OSError as error:
            log.warning("Could not reach the Dask worker %s: %s", address, error)
            return
        finally:
            # Whoever waits for this goes on only once `serve` has registered the executor.
            if not attempt.done():
                attempt.set_result(None)
        try:
            await self._serve(link)
        finally:
            link.channel.abort()
