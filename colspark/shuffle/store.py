"""The map outputs that one executor holds."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from colspark.shuffle.output import FetchRequest


class ShuffleStore:
    """Safe to use from many threads."""

    def __init__(self, executor: str, folder: Path) -> None:
        self.executor = executor
        self.folder = folder

    def serve(self, request: FetchRequest) -> Any:
        """The reply to a peer's request. A missing or damaged file is reported in it, not raised."""

    def remove(self, shuffle_id: int) -> None:
        """Delete a shuffle's files."""

    def close(self) -> None:
        """Delete every file."""
