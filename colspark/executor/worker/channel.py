"""Messages between an executor and its worker.

The two take turns. Each request gets one reply, but while it is pending the other side may make requests
of its own, to any depth: the worker asks for input while it computes output, and computing that input may
need the worker again.
"""

from __future__ import annotations

import contextlib
import pickle
import socket
import struct
from enum import IntEnum, auto
from typing import Any, NamedTuple

from colspark.columns.column import Column
from colspark.core import pickling
from colspark.core.sockets import has_hung_up

# The tag, the size of the pickle, and the number of buffers that follow it.
_HEADER = struct.Struct("<BQI")
_SIZE = struct.Struct("<Q")
# A smaller array is cheaper to copy into the pickle than to send by itself.
_OUT_OF_BAND_BYTES = 2**14
_SOCKET_BYTES = 2**20


class MessageTag(IntEnum):
    # From the executor. BEGIN alone has no reply.
    BEGIN = auto()
    OUTPUT = auto()
    END = auto()
    # From the worker.
    INPUT = auto()
    SHARED = auto()
    GATHER = auto()
    # Replies: a value, or a `Failure`.
    REPLY = auto()
    FAILED = auto()


class Closed(Exception):
    """The other side has gone."""


class Message(NamedTuple):
    """Pickling is apart from sending, so that a value that fails at it leaves the channel intact."""

    tag: int
    data: bytes
    buffers: list[Any]

    @staticmethod
    def of(tag: MessageTag, value: Any) -> Message:
        buffers = []

        def keep_in_band(buffer: pickle.PickleBuffer) -> bool:
            raw = buffer.raw()
            if raw.nbytes < _OUT_OF_BAND_BYTES:
                return True
            buffers.append(raw)
            return False

        value = _trimmed(value) if isinstance(value, Column) else value
        return Message(tag, pickling.dumps(value, keep_in_band), buffers)

    def load(self) -> Any:
        return pickling.loads(self.data, self.buffers)


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(True)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
        self._connection = connection
        self._reader = connection.makefile("rb")

    @property
    def is_open(self) -> bool:
        """Whether neither side has hung up."""
        return not has_hung_up(self._connection)

    def send(self, message: Message) -> None:
        sizes = [_SIZE.pack(buffer.nbytes) for buffer in message.buffers]
        head = [_HEADER.pack(message.tag, len(message.data), len(sizes)), *sizes, message.data]
        try:
            for part in (b"".join(head), *message.buffers):
                self._connection.sendall(part)
        except OSError as error:
            raise Closed from error

    def receive(self) -> Message:
        try:
            tag, size, count = _HEADER.unpack(self._read(_HEADER.size))
            buffers = [bytearray(length) for (length,) in _SIZE.iter_unpack(self._read(count * _SIZE.size))]
            data = self._read(size)
            if any(self._reader.readinto(buffer) < len(buffer) for buffer in buffers):
                raise Closed
        except OSError as error:
            raise Closed from error
        return Message(tag, data, buffers)

    def interrupt(self) -> None:
        """From any thread, make a pending `send` or `receive` raise."""
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._reader.close()
        self._connection.close()

    def _read(self, size: int) -> bytes:
        data = self._reader.read(size)
        if len(data) < size:
            raise Closed
        return data


def _trimmed(column: Column) -> Column:
    """A view without the text and items that lie outside its rows, which a pickle would carry too."""
    own = column.trimmed()
    return Column(own.shape, own.length, own.buffers, [_trimmed(child) for child in own.children])
