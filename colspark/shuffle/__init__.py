"""Shuffle files: rows ordered by bucket in Arrow IPC files, their index, and reading them back.

Knows nothing of keys or operators. May import `compiler`, `plan`, `columns` and `core`.
"""

from colspark.shuffle.output import FetchRequest, MapOutput
from colspark.shuffle.store import ShuffleStore

__all__ = ["FetchRequest", "MapOutput", "ShuffleStore"]
