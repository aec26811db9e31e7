"""Broadcasts: read-only values that reach each process once, however many tasks use them."""

from __future__ import annotations

import itertools
import threading
from functools import cached_property
from typing import Any, Generic, TypeVar

from colspark.core.errors import ColsparkError
from colspark.core.frozen import Frozen
from colspark.core.shared import Shared
from colspark.core.world import thawing

T = TypeVar("T")

_ids = itertools.count()


class _Payload:
    """The pickle, and the one copy that all the tasks of a worker read."""

    def __init__(self, frozen: Frozen) -> None:
        self.frozen = frozen
        self._lock = threading.RLock()
        self._loaded: list[Any] = []

    def for_tasks(self) -> Any:
        with self._lock:
            if not self._loaded:
                self._loaded.append(self.frozen.load_as_rows())
            return self._loaded[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return _Payload, (self.frozen,)


class Broadcast(Generic[T]):
    """Made by `SparkContext.broadcast`. It holds the value as it was at that moment.

    >>> heights = sc.broadcast({"oak": 40, "ash": 35})
    >>> sc.parallelize(["ash", "oak"]).map(lambda tree: heights.value[tree]).collect()
    [35, 40]
    """

    def __init__(self, value: T) -> None:
        self.id = next(_ids)
        self._shared = Shared(_Payload(frozen := Frozen(value)))
        self._may_act = frozen.may_act
        self._is_copy = False
        self._is_destroyed = False

    @cached_property
    def value(self) -> T:
        """The value. The driver has a copy of its own, so changing that changes nothing for tasks."""
        payload = self._shared.get()
        if self._is_copy and (world := thawing.current()):
            return world.thaw_shared(payload.frozen)
        return payload.for_tasks() if self._is_copy else payload.frozen.load()

    def unpersist(self, blocking: bool = False) -> None:
        """Free the copies in other processes. A task that needs the value fetches it again."""
        self._require_driver("unpersisted")
        self._shared.drop_copies()

    def destroy(self, blocking: bool = False) -> None:
        """Free the value everywhere. No task can use it afterwards."""
        self._require_driver("destroyed")
        self._is_destroyed = True
        self._shared.destroy()

    def __reduce__(self) -> tuple[Any, ...]:
        if self._is_destroyed:
            raise ColsparkError(f"Attempted to use Broadcast({self.id}) after it was destroyed.")
        return _task_copy, (self.id, self._shared, self._may_act)

    def _require_driver(self, action: str) -> None:
        if self._is_copy:
            raise RuntimeError(f"A broadcast can be {action} only on the driver, not in a task.")


def may_act(broadcast: Broadcast[Any]) -> bool:
    """Whether its value holds more than data, which is known without loading it."""
    return broadcast._may_act


def _task_copy(broadcast_id: int, shared: Shared, acts: bool) -> Broadcast[Any]:
    broadcast: Broadcast[Any] = Broadcast.__new__(Broadcast)
    vars(broadcast).update(id=broadcast_id, _shared=shared, _may_act=acts, _is_copy=True, _is_destroyed=False)
    return broadcast
