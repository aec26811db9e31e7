"""Data of the driver that travels to each other process once, and only if it is asked for there."""

from __future__ import annotations

import contextlib
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from colspark.core.errors import ColsparkError

# Ids are "<origin>-<number>", as one cluster worker may serve several drivers.
ORIGIN = os.urandom(6).hex()

_numbers = itertools.count()
_owned: weakref.WeakValueDictionary[str, Shared] = weakref.WeakValueDictionary()
_copies: dict[str, Any] = {}
_fetching: dict[str, threading.RLock] = {}
_resolver: Callable[[str], Any] | None = None
_release_hooks: list[Callable[[str], None]] = []
_recorder = threading.local()
_ABSENT: Any = object()


def _renew_origin() -> None:
    """Forks of one process, as Python workers are, must not hand out the same ids."""
    global ORIGIN
    ORIGIN = os.urandom(6).hex()


os.register_at_fork(after_in_child=_renew_origin)


class Shared:
    """A handle that pickles as its id alone. The value lives as long as the driver's handle."""

    __slots__ = ("__weakref__", "_value", "id")

    def __init__(self, value: Any) -> None:
        self.id = f"{ORIGIN}-{next(_numbers)}"
        self._value = value
        _owned[self.id] = self
        weakref.finalize(self, _announce_release, self.id).atexit = False

    def get(self) -> Any:
        """The value itself, not a copy: it must not be changed."""
        return lookup(self.id) if self._value is _ABSENT else self._value

    def drop_copies(self) -> None:
        """Have other processes forget the value; they fetch it again if they need it."""
        _announce_release(self.id)

    def destroy(self) -> None:
        """Free the value everywhere, for good."""
        _owned.pop(self.id, None)
        self._value = _ABSENT
        self.drop_copies()

    def __reduce__(self) -> tuple[Any, ...]:
        met = getattr(_recorder, "met", None)
        if met is not None:
            met[self.id] = self
        return _handle, (self.id,)


def _handle(shared_id: str) -> Shared:
    handle = _owned.get(shared_id)
    if handle is None:
        handle = Shared.__new__(Shared)
        handle.id, handle._value = shared_id, _ABSENT
    return handle


def lookup(shared_id: str) -> Any:
    """The value with this id: the driver's own, this process's copy, or else the resolver's answer."""
    handle = _owned.get(shared_id)
    if handle is not None:
        return handle._value
    value = _copies.get(shared_id, _ABSENT)
    if value is not _ABSENT:
        return value
    if _resolver is None or shared_id.startswith(ORIGIN):
        raise ColsparkError("A task needs a broadcast or other data of the driver that has been destroyed.")
    with _fetching.setdefault(shared_id, threading.RLock()):
        value = _copies.get(shared_id, _ABSENT)
        if value is _ABSENT:
            value = _copies[shared_id] = _resolver(shared_id)
        return value


def set_resolver(resolver: Callable[[str], Any] | None) -> None:
    """Say how this process gets the value for an id that it does not have."""
    global _resolver
    _resolver = resolver


def forget(shared_id: str) -> None:
    """Drop this process's copy of a value, and tell the release hooks."""
    _copies.pop(shared_id, None)
    _fetching.pop(shared_id, None)
    _announce_release(shared_id)


def forget_origin(origin: str) -> None:
    """Drop this process's copies of all that one driver shared."""
    for shared_id in list(_copies):
        if shared_id.startswith(origin):
            forget(shared_id)


def add_release_hook(hook: Callable[[str], None]) -> None:
    """Call `hook(id)` when copies should go. The garbage collector calls it, so it must take no lock."""
    _release_hooks.append(hook)


def remove_release_hook(hook: Callable[[str], None]) -> None:
    _release_hooks.remove(hook)


def _announce_release(shared_id: str) -> None:
    for hook in tuple(_release_hooks):
        hook(shared_id)


@contextlib.contextmanager
def recording() -> Iterator[dict[str, Shared]]:
    """Collect, by id, the handles that this thread pickles meanwhile."""
    outer = getattr(_recorder, "met", None)
    met: dict[str, Shared] = {}
    _recorder.met = met
    try:
        yield met
    finally:
        _recorder.met = outer
