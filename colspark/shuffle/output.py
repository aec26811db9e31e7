"""What a map task reports, and how a reducer asks a peer for what it wrote."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray


@dataclass(frozen=True, eq=False)
class MapOutput:
    """A finished map task. Its files and their index stay with the executor that ran it."""

    executor: str
    # The id of the task attempt, which tells a rerun's files from the first run's.
    attempt: int
    # The rows and the bytes, as int64s, of each reduce partition or of those that `filled` lists.
    rows: ndarray
    sizes: ndarray
    # How many of all the rows are pickled.
    pickled_rows: int = 0
    # The partitions that have rows and the number of all, as maps times partitions can be billions.
    filled: tuple[ndarray, int] | None = None
    # On a join's small side, the `portable_hash` of each row's key, unless there are too many.
    key_hashes: ndarray | None = None
    # On its other side, the `keys_digest` of the outputs whose keys chose the rows that were written.
    filtered_by: bytes | None = None
    # Whether it lacks fields, or values of groups, that no reader needed.
    is_pruned: bool = False
    # Whether its values are the counts and totals of those that it was given.
    is_counted: bool = False
    # Whether it has values that rule that out, or such as NaN, beside which any can change a group's ranking.
    needs_whole_groups: bool = False

    @property
    def bytes(self) -> ndarray:
        """The size of every reduce partition."""
        if self.filled is None:
            return self.sizes
        sizes = np.zeros(self.filled[1], np.int64)
        sizes[self.filled[0]] = self.sizes
        return sizes


def keys_digest(outputs: Sequence[MapOutput]) -> bytes | None:
    """It tells whether a small side has the same keys when it is computed again."""
    digest = hashlib.sha1(usedforsecurity=False)
    for output in outputs:
        if output.key_hashes is None:
            return None
        digest.update(output.key_hashes.data)
    return digest.digest()


def is_partly_counted(outputs: Sequence[MapOutput]) -> bool:
    """Then no reader could tell counts from values."""
    return len({output.is_counted for output in outputs if output.rows.any()}) > 1


class Summary:
    """What the reducers of a shuffle need to know of all its map outputs."""

    def __init__(self, outputs: Sequence[MapOutput], partitions: int) -> None:
        self.outputs = outputs
        self.rows = np.zeros(partitions, np.int64)
        maps: dict[str, list[tuple[int, int]]] = {}
        for map_partition, output in enumerate(outputs):
            if len(output.rows):
                maps.setdefault(output.executor, []).append((map_partition, output.attempt))
                self.rows[slice(None) if output.filled is None else output.filled[0]] += output.rows
        # By executor, the `maps` to ask it for.
        self.maps = {executor: np.array(held, np.int64) for executor, held in maps.items()}
        self.is_pruned = any(output.is_pruned for output in outputs)
        self.is_counted = any(output.is_counted for output in outputs)
        self.is_mostly_pickled = 2 * sum(output.pickled_rows for output in outputs) > self.rows.sum()


@dataclass(frozen=True, eq=False)
class FetchRequest:
    """One reduce partition of the map outputs that a peer holds. It pickles, as does the reply."""

    shuffle_id: int
    partition: int
    # One int64 row of (map partition, attempt) for each output wanted, in map order.
    maps: ndarray
    # A reply is bounded, so a large partition takes several requests: this many pieces have come already.
    start: int
    most_bytes: int


@dataclass(frozen=True, eq=False)
class FetchReply:
    # Pieces whose addresses are offsets into `data`.
    table: ndarray
    # The pickled list of their layouts, which may hold classes that plain pickle cannot name.
    layouts: bytes
    data: ndarray
    is_last: bool
