"""Our messages on Dask's connections."""

from __future__ import annotations

import asyncio
import contextlib
import pickle
from collections import deque
from collections.abc import AsyncIterator, Sequence
from typing import Any

import numpy as np
from distributed.comm import Comm
from distributed.protocol import to_serialize

from colspark.core import pickling

# A pickle, and then the buffers that it refers to.
Packed = Sequence[Any]

# A buffer this large is sent from where it lies; a smaller one is cheaper to copy into the pickle.
LARGE_BYTES = 64 * 1024
# Arrow and the kernels read 8-byte words, but Dask lays frames end to end.
_ALIGNMENT = 8


def pack(value: Any) -> Packed:
    buffers = []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        view = buffer.raw()
        if view.nbytes >= LARGE_BYTES:
            buffers.append(to_serialize(view))
        return view.nbytes < LARGE_BYTES

    data = pickling.dumps(value, is_small)
    return [data if len(data) < LARGE_BYTES else to_serialize(data), *buffers]


def unpack(packed: Packed) -> Any:
    buffers = (np.frombuffer(frame, np.uint8) for frame in packed[1:])
    return pickling.loads(packed[0], [b.copy() if b.ctypes.data % _ALIGNMENT else b for b in buffers])


class Channel:
    """Messages in order, both ways. Each is a name and then plain values or packed ones.

    It is made on the event loop of its connection, and `send` may be called from any thread.
    """

    def __init__(self, comm: Comm) -> None:
        self._comm = comm
        self._loop = asyncio.get_running_loop()
        self._outbox: deque[tuple[Any, ...]] = deque()
        self._has_mail = asyncio.Event()
        self._is_closing = False
        self._writer = asyncio.create_task(self._write())

    def send(self, *message: Any) -> None:
        """It takes no lock. What is sent after the connection has closed is dropped."""
        if not self._writer.done():
            self._outbox.append(message)
            with contextlib.suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._has_mail.set)

    async def receive(self) -> AsyncIterator[Sequence[Any]]:
        """The other side's messages, until the connection closes."""
        with contextlib.suppress(OSError):
            while True:
                batch = deque(await self._comm.read())
                while batch:
                    yield batch.popleft()

    async def close(self) -> None:
        """Send what is queued first."""
        self._is_closing = True
        self._has_mail.set()
        await asyncio.wait([self._writer])

    def abort(self) -> None:
        self._writer.cancel()
        self._comm.abort()

    async def _write(self) -> None:
        try:
            while self._outbox or not self._is_closing:
                self._has_mail.clear()
                if self._outbox:
                    batch = [self._outbox.popleft() for _ in range(len(self._outbox))]
                    await self._comm.write(batch, on_error="raise")
                    del batch
                else:
                    await self._has_mail.wait()
            await self._comm.close()
        except OSError:
            pass
        finally:
            # The reader then learns that the connection is gone.
            self._comm.abort()
