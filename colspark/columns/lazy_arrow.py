"""pyarrow, imported when it is first used. A Python worker that meets no Arrow type never waits for it."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["pa"]


class _Deferred:
    def __getattr__(self, name: str) -> Any:
        value = vars(self)[name] = getattr(importlib.import_module("pyarrow"), name)
        return value


if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = _Deferred()
