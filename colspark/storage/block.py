"""The name of a cached partition, and news of it."""

from __future__ import annotations

from typing import NamedTuple

# The node's id and the partition.
BlockId = tuple[int, int]


class BlockStatus(NamedTuple):
    """Where a block is now. One that is in neither place is gone."""

    node_id: int
    partition: int
    executor: str
    in_memory: bool = False
    on_disk: bool = False
    nbytes: int = 0

    @property
    def is_stored(self) -> bool:
        return self.in_memory or self.on_disk
