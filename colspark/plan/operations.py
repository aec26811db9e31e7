"""Operations: how a node computes a partition from those of its dependencies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from colspark.columns.column import Chunk
from colspark.core.frozen import Frozen
from colspark.plan.needs import EVERYTHING, Needs
from colspark.plan.steps import Step


class Split(Protocol):
    """One partition of an input. It pickles small: data held by the driver goes in a `Shared`."""

    def read(self) -> Iterator[Chunk]:
        """The rows, in order."""


@dataclass(frozen=True, eq=False)
class Source:
    splits: Sequence[Split]
    # A guess at the rows in all the splits, to judge whether compiling would pay.
    estimated_rows: int
    # In a stage's plan, what the stage needs of the rows.
    needs: Needs = EVERYTHING


@dataclass(frozen=True, eq=False)
class Narrow:
    """A run of steps over one dependency."""

    steps: tuple[Step, ...]
    # A list with one tuple of arguments per step. One pickle, so that steps share what they capture.
    arguments: Frozen


@dataclass(frozen=True)
class Concatenate:
    """The rows of every partition depended on, in order: a union, a coalesce or a shuffle's output."""


@dataclass(frozen=True)
class Zip:
    """Pairs of the rows of two dependencies, by position."""


@dataclass(frozen=True)
class Cartesian:
    """Every pair of the rows of two dependencies."""


@dataclass(frozen=True, eq=False)
class Aggregator:
    """How the values of a key are combined."""

    # (create, merge_value, merge_combiners); `create` is None when a key starts from its first value.
    functions: Frozen
    name: str
    has_user_code: bool = True
    # The user's file and line that called the method `name`.
    place: str = ""


@dataclass(frozen=True, eq=False)
class Combine:
    """One (key, combined) row per key. A shuffle dependency carries the same aggregator."""

    aggregator: Aggregator


@dataclass(frozen=True)
class Group:
    """One (key, group) row per key; with several dependencies, (key, (group, group, ...))."""


@dataclass(frozen=True)
class Join:
    """(key, (left, right)) rows; "anti" instead keeps the left rows whose key the right lacks."""

    how: Literal["inner", "left", "right", "full", "anti"]

    @property
    def keeps_unmatched(self) -> tuple[bool, bool]:
        """For the left side and the right."""
        return self.how in ("left", "full", "anti"), self.how in ("right", "full")


@dataclass(frozen=True)
class Sort:
    """(key, value) rows in stable order of their keys, or the values alone."""

    ascending: bool
    values_only: bool


Operation = Source | Narrow | Concatenate | Zip | Cartesian | Combine | Group | Join | Sort
