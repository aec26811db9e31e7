"""From a kernel's text, or a routine, to a function that Python can call without the GIL."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import numpy as np

from colspark.native import bounds, costs, turns
from colspark.native.addresses import addresses
from colspark.native.routines import Routine, describe
from colspark_kernels.turns import call_in_turn

log = logging.getLogger("colspark.native")

# LLVM's errors may quote a whole module.
MAX_MESSAGE = 200

# Two tasks that need the same code should not both build it.
_building = threading.RLock()
_entries: dict[tuple[Any, bool], Callable[..., Any]] = {}


class BuildFailed(Exception):
    """Numba, LLVM or the linker could not make machine code. The message is theirs."""


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Run a routine. An array among the `arguments` passes its address."""
    checked = bounds.enabled()
    entry = _entries.get((function, checked)) or _load_routine(function, checked)
    if not checked:
        return entry(*addresses(arguments))
    with bounds.checking(a for a in arguments if isinstance(a, np.ndarray)):
        return entry(*addresses(arguments))


def words_of(values: Sequence[Any]) -> np.ndarray:
    """Ints and arrays' addresses, for a routine that takes any number. The caller keeps the arrays alive."""
    words = np.array(addresses(values), np.int64)
    if bounds.enabled():
        bounds.allow(words, *[value for value in values if isinstance(value, np.ndarray)])
    return words


def _load_routine(function: Callable[..., Any], checked: bool) -> Callable[..., Any]:
    routine = describe(function)
    with _linker() as linker:
        entry = _entries[function, checked] = in_turn(linker.link_routine(routine, checked))
    return entry


def in_turn(function: Any) -> Callable[..., Any]:
    """A loaded function, for a task to call."""
    return turns.in_turn(function, _call_in_turn()) if turns.can_take_turns(function) else function


@cache
def _call_in_turn() -> Any:
    with _linker() as linker:
        return linker.link_routine(describe(call_in_turn), False)


def load(text: str, routines: Iterable[Routine] = (), parameters: int = 1) -> Any:
    """The function `@entry` of some LLVM text, which takes words and gives one.

    Threads that ask at once get the same one, so that whichever they keep, its address stays good.
    """
    with costs.compiling(), _building:
        return _loaded(text, frozenset(routines), parameters, bounds.enabled())


@lru_cache(maxsize=1024)
def _loaded(text: str, routines: frozenset[Routine], parameters: int, checked: bool) -> Any:
    with _linker() as linker:
        return linker.link_kernel(text, list(routines), parameters, checked)


@contextmanager
def _linker() -> Iterator[Any]:
    with costs.compiling(), _building:
        try:
            # Importing LLVM takes time, and may fail.
            from colspark.native import linker

            yield linker
        except Exception as error:
            log.debug("Building machine code failed", exc_info=True)
            raise BuildFailed(" ".join(f"{type(error).__name__}: {error}".split())[:MAX_MESSAGE]) from error
