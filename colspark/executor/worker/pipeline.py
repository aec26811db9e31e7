"""What an executor asks its worker to compute."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from colspark.columns.column import Chunk
from colspark.core.metrics import RowCounts
from colspark.core.task_context import TaskIdentity
from colspark.plan.steps import BoundStep


class Input(NamedTuple):
    """Chunks that the executor computes. They stay there: the worker gets a number to ask for them by."""

    chunks: Iterator[Chunk]
    # Whether an error of theirs came from earlier steps of the same chain. The user's `mapPartitions`
    # function may catch those, as it could in PySpark, but no others.
    is_catchable: Callable[[Exception], bool]


class Steps(NamedTuple):
    """The rows of `input` after some interpreted steps."""

    input: Pipeline
    steps: Sequence[BoundStep]
    partition: int
    # Where the rows that enter them are counted; for the worker, a number that stands for that.
    counts: RowCounts | int


class Call(NamedTuple):
    """What `function` yields when it is given a `Rows` for each input."""

    function: Callable[..., Iterable[Any]]
    inputs: Sequence[Pipeline]


class Held(NamedTuple):
    """Rows that wait in the worker under a number, for one request after another to read some of them."""

    number: int
    # Only the first request has it.
    input: Pipeline | None = None


Pipeline = Input | int | Steps | Call | Held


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
