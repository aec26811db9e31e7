"""What a map task reports, and how a reducer asks a peer for what it wrote."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy import ndarray


@dataclass(frozen=True, eq=False)
class MapOutput:
    """A finished map task. Its files and their index stay with the executor that ran it."""

    executor: str
    # The id of the task attempt, which tells a rerun's files from the first run's.
    attempt: int
    # One int64 per reduce partition.
    rows: ndarray
    bytes: ndarray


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
