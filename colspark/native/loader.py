"""From a module's text, or a routine, to a function that Python can call without the GIL."""

from __future__ import annotations

import ctypes
import gc
import logging
import re
import threading
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

import numpy as np

from colspark.native import bounds
from colspark.native import cache as disk
from colspark.native.addresses import address_of
from colspark.native.routines import Routine, describe, with_callees

log = logging.getLogger("colspark.native")

# LLVM's errors may quote a whole module.
MAX_MESSAGE = 200

_C_TYPES: dict[str, Any] = {"i64": ctypes.c_int64, "double": ctypes.c_double, "void": None}
# Two tasks that need the same code should not both build it.
_building = threading.RLock()
_entries: dict[tuple[Any, bool], Callable[..., Any]] = {}


class BuildFailed(Exception):
    """Numba, LLVM or the linker could not make machine code. The message is theirs."""


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Run a routine. An array among the `arguments` passes its address."""
    checked = bounds.enabled()
    entry = _entries.get((function, checked)) or _load_routine(function, checked)
    words = [address_of(a) if isinstance(a, np.ndarray) else a for a in arguments]
    if not checked:
        return entry(*words)
    with bounds.checking(a for a in arguments if isinstance(a, np.ndarray)):
        return entry(*words)


def _load_routine(function: Callable[..., Any], checked: bool) -> Callable[..., Any]:
    routine = describe(function)
    call_ = f"call {routine.result} @{routine.symbol}({routine.named_parameters})"
    body = f"{call_}\nret void" if routine.result == "void" else f"%.r = {call_}\nret {routine.result} %.r"
    text = f"define {routine.result} @entry({routine.named_parameters}) {{\n{body}\n}}"
    with _building:
        if (function, checked) not in _entries:
            _entries[function, checked] = load(text, [routine], routine.result, routine.parameters)
    return _entries[function, checked]


def load(text: str, routines: Iterable[Routine], result: str, parameters: Iterable[str]) -> Any:
    """The function `@entry` of the LLVM IR in `text`, which calls `routines` without declaring them."""
    try:
        return _load(text, routines, result, parameters)
    except Exception as error:
        log.debug("Building machine code failed", exc_info=True)
        raise BuildFailed(" ".join(f"{type(error).__name__}: {error}".split())[:MAX_MESSAGE]) from error


def _load(text: str, routines: Iterable[Routine], result: str, parameters: Iterable[str]) -> Any:
    from colspark.native import jit

    needed = with_callees(routines)
    whole = _complete(text, needed)
    compiled = [routine for routine in needed if routine.written_ir() is None]

    def build() -> bytes:
        libraries = [disk.fetch(jit.identity() + r.fingerprint, partial(_bitcode, r)) for r in compiled]
        return jit.to_object(jit.optimise(whole, libraries))

    symbols = {f"{r.symbol}.data": address_of(_table(r)) for r in needed if r.table_data}
    symbols[bounds.SYMBOL] = address_of(bounds.regions)
    with _building:
        image = disk.fetch(jit.identity() + whole + "".join(r.fingerprint for r in compiled), build)
        handle = jit.load_object(image, symbols)
    entry: Any = ctypes.CFUNCTYPE(_C_TYPES[result], *(_C_TYPES[p] for p in parameters))(handle[jit.ENTRY])
    entry.handle = handle
    return entry


def _complete(text: str, routines: list[Routine]) -> str:
    """Add what `text` uses. LLVM declares its own intrinsics by itself."""
    parts = [text, bounds.check_definition(), *(r.written_ir() or r.declaration for r in routines)]
    if any(re.search(r"@memcmp\b", part) for part in parts):
        parts.append("declare i32 @memcmp(ptr, ptr, i64)")
    return "\n".join(parts)


def _bitcode(routine: Routine) -> bytes:
    # Numba makes a great many objects, and the collector would keep looking through them.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        from colspark.native.numba_ir import to_bitcode

        return to_bitcode(routine)
    finally:
        if was_collecting:
            gc.enable()


@cache
def _table(routine: Routine) -> np.ndarray:
    assert routine.table_data is not None
    data = np.frombuffer(routine.table_data(), np.uint8)
    bounds.add_region(data)
    return data
