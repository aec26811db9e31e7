"""Any Python object, as a pickle for each row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from colspark.columns.layouts import ByteRuns, Parts
from colspark.columns.pickling import dumps
from colspark.columns.runs import bytes_buffers, cut
from colspark.core.pickling import loads


class Opaque(ByteRuns):
    """For a field that must be a column whatever it holds, such as one of a pandas frame's."""

    stored_as = "opaque"
    is_plain = False
    is_mutable = True

    def describe(self) -> str:
        return "opaque"

    def take_apart(self, values: Sequence[Any]) -> Parts:
        return Parts(bytes_buffers(list(map(dumps, values))))

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        offsets, data = parts.buffers
        return list(map(loads, cut(data.tobytes(), offsets)))


OPAQUE = Opaque()
