"""Classes that travel by value, as those of the script do.

cloudpickle gives such a class one identity in each process, and fills it with the attributes of whichever
pickle was loaded last. But each closure must see the attributes that were pickled with it, and the driver's
own class must stay as it is. So a closure may be given a *copy* of the class, which stands for the *original*
again wherever it is pickled.
"""

from __future__ import annotations

import contextlib
import importlib
import operator
import sys
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from cloudpickle import cloudpickle as internals

from colspark.core.world import modules

# The originals of this process, by the id that their pickles give.
TRACKED: Mapping[str, type] = internals._DYNAMIC_CLASS_TRACKER_BY_ID
# Held while a class is half made.
loading = threading.RLock()


class Version(NamedTuple):
    """A class as one closure has it."""

    # Of its attributes, and of all that its methods refer to.
    digest: str
    # Whether the closure asks if an object is of this class, so that a second copy would change its answers.
    is_tested: bool = False


# For each copy, its id and its original. An original that can be imported is None until it is needed.
_originals: weakref.WeakKeyDictionary[type, tuple[str, type | None]] = weakref.WeakKeyDictionary()
_copies: weakref.WeakValueDictionary[tuple[str, str], type] = weakref.WeakValueDictionary()
_from_pickles: weakref.WeakSet[type] = weakref.WeakSet()
# Rows of these are known by their class's name, so after a reload they load as the new class of that name.
_named: weakref.WeakSet[type] = weakref.WeakSet()


def is_copy(cls: type) -> bool:
    return cls in _originals


def id_of(cls: type) -> str:
    """The same in every process, for a class and for its copies."""
    if cls in _originals:
        return _originals[cls][0]
    if _is_importable(cls):
        return f"{cls.__module__}:{cls.__qualname__}"
    return str(internals._get_or_create_tracker_id(cls))


def _is_importable(cls: type) -> bool:
    return internals._should_pickle_by_reference(cls) and cls.__module__ not in modules.unimportable()


def current(cls: type) -> type:
    """The class that rows of this one load as: the same, unless its module has been reloaded since."""
    if cls in _named:
        with contextlib.suppress(KeyError, AttributeError):
            return operator.attrgetter(cls.__qualname__)(sys.modules[cls.__module__])
    return cls


def note_use(cls: type) -> None:
    """The program still uses this class. If a reload has replaced it, stop taking the new class for it."""
    if current(cls) is not cls:
        _named.discard(cls)


def original(cls: type) -> type:
    class_id, found = _originals.get(cls, ("", cls))
    if found is None:
        module, _, name = class_id.partition(":")
        found = operator.attrgetter(name)(importlib.import_module(module))
        _originals[cls] = class_id, found
    if _is_importable(found):
        _named.add(found)
    return current(found)


class Loading:
    """What becomes of the classes in one pickle. cloudpickle first makes or finds each, and then fills it.

    As it stands, this suits rows: it leaves alone the classes that this process has defined, and those that
    `claimed` holds for the closures of the running task.
    """

    def __init__(self, claimed: Mapping[str, Version]) -> None:
        self._claimed = claimed
        self._to_fill: set[type] = set()

    def make(self, maker: Callable[..., type], *arguments: Any) -> type:
        with loading:
            is_new = arguments[-2] not in TRACKED
            cls = maker(*arguments)
            if is_new:
                _from_pickles.add(cls)
        if is_new or (cls in _from_pickles and arguments[-2] not in self._claimed):
            self._to_fill.add(cls)
        return cls

    def fill(self, filler: Callable[..., type], cls: type, state: Any) -> type:
        return filler(cls, state) if cls in self._to_fill else cls

    def _copy(self, maker: Callable[..., type], *arguments: Any) -> type:
        *outline, class_id, extra = arguments
        cls = maker(*outline, None, extra)
        _originals[cls] = class_id, TRACKED.get(class_id)
        self._to_fill.add(cls)
        return cls


class InWorker(Loading):
    """A closure gets the original, filled anew, unless another of the task has that in another version."""

    def __init__(self, versions: Mapping[str, Version], claimed: dict[str, Version]) -> None:
        # The class is filled again for a closure of the same version, so that the two share their globals.
        super().__init__({key: v for key, v in claimed.items() if v.digest != versions.get(key, v).digest})
        self._versions, self._claims = versions, claimed

    def make(self, maker: Callable[..., type], *arguments: Any) -> type:
        version = self._versions[class_id := arguments[-2]]
        if version_beside(self._claims, class_id, version) != self._claims[class_id]:
            return self._copy(maker, *arguments)
        return super().make(maker, *arguments)


class AsCopies(Loading):
    """A closure gets copies, which it shares with others that have the same version. Hold `loading`."""

    def __init__(self, versions: Mapping[str, Version]) -> None:
        super().__init__({})
        self._versions = versions
        # By id, all that the pickle holds.
        self.copies: dict[str, type] = {}

    def make(self, maker: Callable[..., type], *arguments: Any) -> type:
        known = _copies.get((class_id := arguments[-2], self._versions[class_id].digest))
        # Kernels are kept for a copy, and name its original. So the copy of a reloaded class is not reused.
        if known is not None and (found := _originals[known][1]) and id_of(found) != class_id:
            known = None
        cls = self.copies[class_id] = known if known is not None else self._copy(maker, *arguments)
        return cls

    def share(self) -> None:
        """The pickle has loaded, so its classes are whole."""
        _copies.update({(key, self._versions[key].digest): cls for key, cls in self.copies.items()})


def version_beside(claimed: dict[str, Version], class_id: str, own: Version) -> Version:
    """The version for a closure that runs beside others. The first to name a class claims it."""
    first = claimed.setdefault(class_id, own)
    return first if first.digest == own.digest or first.is_tested or own.is_tested else own
