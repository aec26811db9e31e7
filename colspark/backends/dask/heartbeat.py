"""Notices a worker that is frozen or cut off, whose connections may well stay open."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from distributed.comm import connect
from distributed.core import send_recv

# A worker is asked this many times within the timeout.
BEATS = 20


class Heartbeat:
    """Asks on a connection of its own, so that no answer waits behind a large result.

    `give_up()` is called when `timeout` seconds have passed without an answer. The asking goes on until
    `stop`, so `is_silent` is false again once the worker is back.
    """

    def __init__(
        self, address: str, connection_args: dict[str, Any], timeout: float, give_up: Callable[[], object]
    ) -> None:
        self._interval = timeout / BEATS
        # Beats are counted, not seconds, so that a pause of the driver's own is not blamed on the worker.
        self._missed = 0
        self._tasks = []
        if timeout:
            self._tasks.append(asyncio.create_task(self._ask(address, connection_args)))
            self._tasks.append(asyncio.create_task(self._count(give_up)))

    @property
    def is_silent(self) -> bool:
        return self._missed > BEATS

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _ask(self, address: str, connection_args: dict[str, Any]) -> None:
        while True:
            await asyncio.sleep(self._interval)
            with contextlib.suppress(OSError):
                comm = await connect(address, **connection_args)
                try:
                    while True:
                        await send_recv(comm, op="echo")
                        self._missed = 0
                        await asyncio.sleep(self._interval)
                finally:
                    comm.abort()

    async def _count(self, give_up: Callable[[], object]) -> None:
        while True:
            await asyncio.sleep(self._interval)
            self._missed += 1
            if self._missed == BEATS + 1:
                give_up()
