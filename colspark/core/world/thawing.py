"""Closures for the executor's own process: as a worker has them, and sharing nothing with the driver."""

from __future__ import annotations

import contextlib
import decimal
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from colspark.core import pickling
from colspark.core.frozen import Frozen
from colspark.core.world import classes
from colspark.core.world.classes import Version
from colspark.core.world.export import Export, NotExported, Opaque, export


class _Thawed(NamedTuple):
    value: Any
    versions: dict[str, Version]


class _Thread(threading.local):
    world: World | None = None
    exporter: Callable[[Frozen], Export]


# That of a new process, whatever the driver goes on to do to `decimal.DefaultContext`.
_NEW_DECIMAL_CONTEXT = decimal.Context()
_DECIMAL_SETTINGS = ("prec", "rounding", "Emin", "Emax", "capitals", "clamp", "traps")

_thread = _Thread()
_shared: weakref.WeakKeyDictionary[Frozen, _Thawed] = weakref.WeakKeyDictionary()
_sharing = threading.RLock()


class World:
    """The copies of classes that one stage's closures and rows use. Its tasks share it."""

    def __init__(self, built_ins: Mapping[str, Any] | None = None) -> None:
        """`built_ins` do here what Python's own of those names do in a worker."""
        self._built_ins = built_ins
        self.lock = threading.RLock()
        # Both by the classes' ids. The first closure to bring a class decides what its rows are instances of.
        self._claimed: dict[str, Version] = {}
        self._for_rows: dict[str, Any] = {}
        self._decimal_context = _NEW_DECIMAL_CONTEXT.copy()

    @contextlib.contextmanager
    def entered(self, exporter: Callable[[Frozen], Export] = export) -> Iterator[None]:
        """Make it this thread's. Unless `exporter` asks a worker, modules are as this process has them."""
        outer, outer_context = vars(_thread).copy(), decimal.getcontext()
        decimal.setcontext(self._decimal_context)
        _thread.world, _thread.exporter = self, exporter
        try:
            yield
        finally:
            decimal.setcontext(outer_context)
            vars(_thread).clear()
            vars(_thread).update(outer)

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
        """A class that no closure has brought is taken as it is now."""
        if (key := classes.id_of(cls)) not in self._for_rows:
            try:
                self._for_rows[key] = self._load(Frozen(cls), is_closure=False).value
            except NotExported as error:
                self._for_rows[key] = Opaque(str(error))
        return self._for_rows[key]

    def _load(self, frozen: Frozen, is_closure: bool) -> _Thawed:
        exported = _thread.exporter(frozen) if frozen.imports_own else Export(frozen.data, frozen.classes)
        data, own, context = exported
        for name in _DECIMAL_SETTINGS if context else ():
            setattr(self._decimal_context, name, getattr(context, name))
        # On a cluster this process may not have met a class yet, and its copy needs an original.
        originals = frozen.load() if any(key not in classes.TRACKED for key in frozen.classes) else None
        choose = classes.version_beside if is_closure else dict.setdefault
        with classes.loading:
            versions = {key: choose(self._claimed, key, version) for key, version in own.items()}
            loading = classes.AsCopies(versions)
            try:
                value = pickling.loads(data, loading=loading, built_ins=self._built_ins)
            except Exception as error:
                if frozen.imports_own:
                    raise NotExported.because_of(error) from error
                raise
            loading.share()
            self._for_rows = loading.copies | self._for_rows
        del originals
        return _Thawed(value, versions)


def current() -> World | None:
    return _thread.world


def for_rows(cls: Any) -> Any:
    """What stands on this thread for a class that a shape names. It is `Opaque` if there can be no copy."""
    if not isinstance(cls, type):
        return cls
    cls = classes.current(cls)
    return cls if _thread.world is None else _thread.world.copy_of(cls)
