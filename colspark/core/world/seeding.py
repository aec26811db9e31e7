"""Whether the program has called `random.seed`.

`from random import random` gives a method of the module's generator. PySpark pickles a copy of that, so that
all tasks draw the same numbers. We do so only for a program that has asked for repeatable numbers.
"""

from __future__ import annotations

import dis
import random
import sys
import traceback
from types import BuiltinMethodType, MethodType
from typing import Any

GENERATOR: random.Random = random.random.__self__  # type: ignore[attr-defined]

_is_seeded = False


class _Watched(random.Random):
    """Notices `seed` as it sets `gauss_next`. Wrapping `seed` would miss a `from random import seed`."""

    @property
    def gauss_next(self) -> Any:
        return vars(self)["gauss_next"]

    @gauss_next.setter
    def gauss_next(self, value: Any) -> None:
        global _is_seeded
        vars(self)["gauss_next"] = value
        if (caller := sys._getframe(1)).f_code.co_name != "gauss":
            _is_seeded = caller.f_code.co_name == "seed" and caller.f_locals["a"] is not None

    def __reduce__(self) -> tuple[Any, ...]:
        return random.Random, (), self.getstate()


def watch() -> None:
    global _is_seeded
    if type(GENERATOR) is random.Random:
        GENERATOR.__class__ = _Watched
        _is_seeded = any(_has_passed_seed(frame) for frame, _ in traceback.walk_stack(sys._getframe()))


def stop_watching() -> None:
    GENERATOR.__class__ = random.Random


def is_generator_method(value: Any) -> bool:
    """Whether it is a function of the `random` module, which is a bound method of `GENERATOR`."""
    return isinstance(value, MethodType | BuiltinMethodType) and value.__self__ is GENERATOR


def is_seeded() -> bool:
    return _is_seeded


def _has_passed_seed(frame: Any) -> bool:
    """Whether code that is importing colspark has used `random.seed` on an earlier line."""
    if "seed" not in frame.f_code.co_names:
        return False
    found = None
    for instruction in dis.get_instructions(frame.f_code):
        if instruction.offset >= frame.f_lasti or found == GENERATOR.seed:
            break
        if instruction.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
            found = frame.f_globals.get(instruction.argval)
            found = found if found is random or instruction.argval == "seed" and callable(found) else None
        else:
            found = GENERATOR.seed if found is random and instruction.argval == "seed" else None
    return bool(found == GENERATOR.seed)
