"""Steps: what a narrow operation does to the rows of one partition, one after another."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from colspark.core.frozen import Frozen

_step_ids = itertools.count()


class Kind(Enum):
    """What a step does, and the arguments that it is frozen with."""

    # (f,): one row at a time.
    MAP = auto()
    FILTER = auto()
    FLAT_MAP = auto()
    # (starts, stride): pairs the k-th row of partition p with `starts[p] + k * stride`.
    INDEX = auto()
    # (f, with_index): `f(rows)`, or `f(partition, rows)`, returns an iterable.
    MAP_PARTITIONS = auto()
    # (f,): Arrow record batch to record batch.
    MAP_BATCHES = auto()
    # (n,): the first n rows, computing no more than those.
    TAKE = auto()

    # The rest summarise a partition in one row.

    # (): the number of rows.
    COUNT = auto()
    # (): the built-in `sum` of the rows.
    SUM = auto()
    # (f,): `functools.reduce`; an empty partition gives no row.
    REDUCE = auto()
    # (f, zero): `functools.reduce` from a copy of `zero`.
    FOLD = auto()
    # (key, n, largest): the list that `heapq.nlargest` or `nsmallest` gives; `key` may be None.
    TOP = auto()
    # (n,): the number of rows and a list of them, all if they are at most n, else n to 2n spread evenly.
    SKETCH = auto()
    # (create, merge_value, merge_combiners): one row per key. It is no node's step, but ends a run of them.
    COMBINE = auto()


ROW_WISE = (Kind.MAP, Kind.FILTER, Kind.FLAT_MAP)


@dataclass(frozen=True)
class Step:
    """A step without its arguments, which are frozen together with those of its neighbours."""

    kind: Kind
    # The method that the user called, such as "mapValues".
    name: str
    # False when the step runs no code of the user's, as in `keys` or `sum`.
    has_user_code: bool = True
    # The user's file and line that called that method.
    place: str = ""
    # Every RDD that is made from another has nodes of its own, but shares the other's steps.
    id: int = field(default_factory=_step_ids.__next__, compare=False)


@dataclass(frozen=True, slots=True)
class BoundStep:
    """A step with its node and its arguments."""

    kind: Kind
    name: str
    place: str
    has_user_code: bool
    node_id: int
    # Those of all the node's steps, with this step's at `index`; but an aggregator's are its own alone.
    arguments: Frozen
    index: int

    def arguments_in(self, loaded: Any) -> tuple[Any, ...]:
        """Its own arguments, out of a copy of `arguments`."""
        return loaded if self.kind is Kind.COMBINE else loaded[self.index]
