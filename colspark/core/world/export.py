"""Pickles a closure together with the imported code and data that it reaches.

A worker does this, so the executor gets the modules as a task sees them, without running their code.
"""

from __future__ import annotations

import abc
import decimal
import enum
import pickle
import sys
import types
import typing
from typing import Any, NamedTuple

from cloudpickle import cloudpickle as internals

from colspark.core import pickling
from colspark.core.frozen import Frozen, Recorder, digest_of
from colspark.core.world import classes, imports, modules
from colspark.core.world.classes import Version

# An export is made for every job. Larger tables belong in a broadcast, which is sent once.
MAX_BYTES = 2**28

_PLAIN_METACLASSES = (type, enum.EnumType, abc.ABCMeta)
# Python would call these while it loads a class or an instance, or lets one go.
_HOOKS = ("__init_subclass__", "__setstate__", "__reduce__", "__reduce_ex__", "__del__")
_NATIVE_MEMBERS = (types.WrapperDescriptorType, types.MethodDescriptorType)
_IS_HEAP_TYPE = 1 << 9


class Opaque:
    """Stands for an object that only a worker may have. A function that uses one does not compile."""

    def __init__(self, description: str) -> None:
        self.description = description


class NotExported(Exception):
    """The message says what a kernel would need, as a refusal names it."""

    @staticmethod
    def because_of(error: Exception) -> NotExported:
        return NotExported(f"imported code that cannot be copied ({error})")


class Export(NamedTuple):
    data: bytes
    classes: dict[str, Version]
    # As importing the closure's modules has left it.
    decimal_context: decimal.Context | None = None


def export(frozen: Frozen) -> Export:
    value = frozen.load()
    try:
        (recorder := Recorder()).dumps(value)
        names = recorder.reach().names
        data = (exporter := _Exporter(names)).dumps(value)
    except Exception as error:
        raise NotExported.because_of(error) from error
    if len(data) > len(frozen.data) + MAX_BYTES:
        raise NotExported(f"a function that reaches over {MAX_BYTES >> 20} MB of a module's data")
    versions = {}
    for class_id, cls in exporter.classes.items():
        digest = digest_of(alone := _Exporter(names), cls)
        known = frozen.classes.get(class_id)
        # Two processes may pickle one class differently, so the driver's digest stands where it can.
        is_known = known is not None and not alone.has_imported
        versions[class_id] = (
            known if known and is_known else Version(digest, known is None or known.is_tested)
        )
    return Export(data, versions, decimal.getcontext())


class _Exporter(pickling.Pickler):
    def __init__(self, names: set[str]) -> None:
        super().__init__()
        self._names = names
        self._installed_functions = 0
        self._are_exportable: dict[type, bool] = {}
        self.classes: dict[str, type] = {}
        self.has_imported = False

    def is_by_value(self, module: str) -> bool:
        is_own = module != "__main__" and module in sys.modules and not modules.is_library(module)
        self.has_imported |= is_own
        return is_own

    def reduce_module(self, module: types.ModuleType) -> Any:
        return (
            types.ModuleType,
            (module.__name__,),
            {n: v for n, v in vars(module).items() if n in self._names},
        )

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if kind is types.FunctionType and imports.is_imported(obj):
            is_installed = modules.is_installed(sys.modules[obj.__module__])
            self._installed_functions += is_installed
            if is_installed and self._installed_functions > imports.MAX_INSTALLED_FUNCTIONS:
                return _opaque(obj)
        if kind is typing.TypeVar:
            # cloudpickle would look for it in its module, of which only a part is exported.
            return internals._make_typevar, internals._decompose_typevar(obj)
        if issubclass(kind, type):
            return self._reduce_class(obj) if self._is_exportable(obj) else _opaque(obj)
        if not self._is_exportable(kind):
            return _opaque(kind)
        reduced = super().reducer_override(obj)
        if reduced is not NotImplemented or kind in self.dispatch_table or kind is types.FunctionType:
            return reduced
        try:
            reduced = obj.__reduce_ex__(5)
        except (TypeError, pickle.PicklingError, RuntimeError):
            # A lock, a connection or the like, which a module may hold though no closure could.
            return _opaque(kind)
        is_named = isinstance(reduced, str) and not modules.is_library(getattr(obj, "__module__", "builtins"))
        return _opaque(obj) if is_named and hasattr(obj, "__qualname__") else reduced

    def _reduce_class(self, cls: type) -> Any:
        # A worker's copy is exported as it is.
        reduced = (
            internals._dynamic_class_reduce(cls) if classes.is_copy(cls) else super().reducer_override(cls)
        )
        if pickling.class_id(reduced) is None:
            return reduced
        maker, (*outline, _, extra), *rest = reduced
        self.classes[class_id := classes.id_of(cls)] = cls
        return maker, (*outline, class_id, extra), *rest

    def _is_exportable(self, cls: type) -> bool:
        """Whether the class and its instances can be copied without running its module's code."""
        if cls not in self._are_exportable:
            imported = [base for base in cls.__mro__ if imports.is_imported(base)]
            self._are_exportable[cls] = not imported or (
                type(cls) in _PLAIN_METACLASSES and all(map(_loads_without_hooks, imported))
            )
        return self._are_exportable[cls]


def _loads_without_hooks(cls: type) -> bool:
    members = vars(cls)
    hooks = (getattr(members[name], "__func__", members[name]) for name in _HOOKS if name in members)
    return (
        bool(cls.__flags__ & _IS_HEAP_TYPE)
        and not any(isinstance(m, _NATIVE_MEMBERS) and m.__objclass__ is cls for m in members.values())
        and all(
            isinstance(hook, types.FunctionType) and modules.is_library(hook.__globals__["__name__"])
            for hook in hooks
        )
    )


def _opaque(definition: Any) -> Any:
    return Opaque, (
        f"`{definition.__module__}.{definition.__qualname__}`, which only a Python worker may load",
    )
