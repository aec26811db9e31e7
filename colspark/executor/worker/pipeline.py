"""What an executor asks its worker to compute."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from colspark.columns.column import Chunk
from colspark.core.task_context import TaskIdentity
from colspark.executor.interpret import BoundStep


@dataclass(frozen=True)
class Call:
    """What `function` yields when it is given a `Rows` for each input."""

    function: Callable[..., Iterable[Any]]
    inputs: Sequence[Pipeline]


@dataclass(frozen=True)
class Pipeline:
    """Steps to interpret, and their input. Chunks stay on the executor: the worker gets a feed's number."""

    head: Iterator[Chunk] | int | Call
    steps: Sequence[BoundStep]
    # Whether the head's error came from earlier steps of the same chain. The user's `mapPartitions`
    # function may catch those, as it could in PySpark, but no others.
    is_catchable: Callable[[Exception], bool] | None = field(default=None, compare=False)


class Begin(NamedTuple):
    """What a worker is told at the start of a task."""

    identity: TaskIdentity
    barrier_addresses: Sequence[str] | None
    # Whether rows that fit a shape should come back as columns.
    as_columns: bool
    import_path: list[str]
    working_folder: str | None
    files_root: str
    # How many files have been added, so that the worker knows when to look for new modules.
    files_added: int
    # The ids of shared values to let go of.
    released: list[str]
