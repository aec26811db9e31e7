"""Finds a module's machine code, in the package, in the cache or by compiling it, and loads it."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from colspark.native import bounds, costs, jit, prebuilt
from colspark.native import cache as disk
from colspark.native.addresses import address_of
from colspark.native.modules import Module, bitcode_fingerprint, compile_with_numba
from colspark.native.routines import Routine

_C_TYPES: dict[str, Any] = {"i64": ctypes.c_int64, "double": ctypes.c_double, "void": None}


def link_kernel(text: str, routines: Sequence[Routine], parameters: int, checks_bounds: bool) -> Any:
    module = Module.of_kernel(text, routines, checks_bounds)
    return _link(module, _cached(module), "i64", ["i64"] * parameters, checks_bounds)


@cache
def link_routine(routine: Routine, checks_bounds: bool) -> Any:
    module = Module.of_routine(routine, checks_bounds)
    if image := prebuilt.machine_code(module):
        costs.current().loaded += 1
    return _link(module, image or _cached(module), routine.result, routine.parameters, checks_bounds)


def _link(module: Module, image: bytes, result: str, parameters: Sequence[str], checks_bounds: bool) -> Any:
    symbols = {r.symbol: link_routine(r, checks_bounds).handle[jit.ENTRY] for r in module.called}
    symbols |= {f"{r.symbol}.data": address_of(_table(r)) for r in module.inlined if r.table_data}
    symbols[bounds.SYMBOL] = address_of(bounds.regions)
    handle = jit.load_object(image, symbols)
    entry: Any = ctypes.CFUNCTYPE(_C_TYPES[result], *(_C_TYPES[p] for p in parameters))(handle[jit.ENTRY])
    entry.handle = handle
    return entry


def _cached(module: Module) -> bytes:
    cost = costs.current()
    built = cost.built

    def build() -> bytes:
        cost.built += 1
        return module.compile(jit.host(), _bitcode)

    image = disk.fetch(module.fingerprint(jit.host()) + _as_imported(module.from_numba), build)
    cost.loaded += cost.built == built
    return image


def _bitcode(routine: Routine) -> bytes:
    fingerprint = bitcode_fingerprint(routine) + _as_imported([routine])
    return prebuilt.bitcode(routine) or disk.fetch(fingerprint, partial(compile_with_numba, routine))


def _as_imported(routines: Sequence[Routine]) -> str:
    """The bytecode of those that Numba has to compile. A file may be edited after it was imported."""
    codes = (routine.function.__code__ for routine in routines if not prebuilt.has_bitcode(routine))
    return repr([(sys.version, code.co_code, code.co_consts, code.co_names) for code in codes])


@cache
def _table(routine: Routine) -> np.ndarray:
    assert routine.table_data is not None
    data = np.frombuffer(routine.table_data(), np.uint8)
    bounds.add_region(data)
    return data
