"""Closures for the executor's own process: as a worker has them, and sharing nothing with the driver."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from colspark.core import pickling
from colspark.core.frozen import Frozen
from colspark.core.world import classes
from colspark.core.world.classes import Version
from colspark.core.world.export import Export, export


class _Thawed(NamedTuple):
    value: Any
    versions: dict[str, Version]


class _Thread(threading.local):
    world: World | None = None


_thread = _Thread()
_shared: weakref.WeakKeyDictionary[Frozen, _Thawed] = weakref.WeakKeyDictionary()
_sharing = threading.RLock()


class World:
    """The closures of one stage, with the copies of classes that they and their rows use."""

    def __init__(self, exporter: Callable[[Frozen], Export] = export) -> None:
        """`exporter` runs `export` in a worker. Without one, modules are taken as this process has them."""
        self._exporter = exporter
        self._claimed: dict[str, Version] = {}
        self._for_rows: dict[type, Any] = {}

    def thaw(self, closure: Frozen) -> Any:
        return self._load(closure, is_closure=True).value

    def thaw_shared(self, frozen: Frozen) -> Any:
        """A broadcast's value. It is loaded again only to keep its classes those of the closures."""
        with _sharing:
            known = _shared.get(frozen)
            versions = known.versions.items() if known else ()
            if not known or any(self._claimed.setdefault(key, v).digest != v.digest for key, v in versions):
                known = _shared[frozen] = self._load(frozen, is_closure=False)
            return known.value

    def copy_of(self, cls: type) -> Any:
        """What stands for a class of the rows. One that no closure has brought is taken as it is now."""
        if (cls := classes.original(cls)) not in self._for_rows:
            self._for_rows[cls] = self._load(Frozen(cls), is_closure=False).value
        return self._for_rows[cls]

    def _load(self, frozen: Frozen, is_closure: bool) -> _Thawed:
        data, own = self._exporter(frozen) if frozen.imports_own else (frozen.data, frozen.classes)
        # On a cluster this process may not have met a class yet, and its copy needs an original.
        originals = frozen.load() if any(key not in classes.TRACKED for key in frozen.classes) else None
        choose = classes.version_beside if is_closure else dict.setdefault
        with classes.loading:
            versions = {key: choose(self._claimed, key, version) for key, version in own.items()}
            loading, outer, _thread.world = classes.AsCopies(versions), _thread.world, self
            try:
                value = pickling.loads(data, loading=loading)
            finally:
                _thread.world = outer
            loading.share()
            self._for_rows = {
                classes.TRACKED.get(key, c): c for key, c in loading.copies.items()
            } | self._for_rows
        del originals
        return _Thawed(value, versions)


def being_thawed() -> World | None:
    """The world that the pickle which this thread is loading goes into."""
    return _thread.world
