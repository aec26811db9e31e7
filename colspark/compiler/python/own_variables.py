"""Follows a function's stack, to tell the objects that it has made itself from those that others may hold."""

from __future__ import annotations

import operator
import types
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any

from colspark.compiler.emit.rule_table import IN_PLACE
from colspark.compiler.python.bytecode import Instruction
from colspark.compiler.python.control_flow import Run, runs_of

# These give a new object, or one that cannot be changed, whatever they are given.
_MAKING = {*IN_PLACE.values(), operator.neg, format}
MAKERS = frozenset({"int", "float", "str", "len", "abs", "list", "dict", "set", "sorted"})
# On the stack, beside variables' names: an object that nothing has captured, and one of `MAKERS`.
_NEW, _MAKER = "a new object", "a maker"


def with_subjects(run: Run, makers: Collection[str]) -> Iterator[tuple[Instruction, str | None]]:
    """Each instruction, with where the object that it stores or changes came from, if that is plain to see.

    That is a variable's name, or `_NEW` for a constant or an object that was just made.
    """
    # As much of the top of the stack as has been followed.
    stack: list[str | None] = []
    # The items of a tuple that the last instruction gave, as `a, b = 0, []` takes them apart again.
    fields: list[str | None] = []
    for instruction in run.instructions:
        name, argument = instruction[:2]
        stack = [None] * (3 - len(stack)) + stack
        yield instruction, stack[-2 if name.endswith("_item") or is_in_place(name, argument) else -1]
        given, fields = fields, []
        if name == "constant" and isinstance(argument, tuple):
            fields = [_NEW] * len(argument)
        if name == "tuple" and 0 < argument <= len(stack):
            fields, stack[-argument:] = stack[-argument:], [None]
        elif name == "unpack" and len(given) == argument:
            stack[-1:] = reversed(given)
        elif name == "store":
            stack.pop()
        elif name in ("load", "constant"):
            stack.append(argument if name == "load" else _NEW)
        elif name in ("load_global", "load_cell", "null"):
            stack.append(_MAKER if name == "load_global" and argument in makers else None)
        elif name == "copy" and argument <= len(stack):
            stack.append(stack[-argument])
        elif name == "swap" and argument <= len(stack):
            stack[-1], stack[-argument] = stack[-argument], stack[-1]
        elif name == "apply":
            made = _NEW if argument[0] in _MAKING else None
            stack[-argument[1] :] = [stack[-2] if is_in_place(name, argument) else made]
        elif name == "attribute":
            stack[-1] = None
        elif name == "call":
            callee = stack[-argument - 2 : max(len(stack) - argument, 0)]
            stack[-argument - 2 :] = [_NEW if _MAKER in callee else None]
        elif name in ("list", "string"):
            stack[max(len(stack) - argument, 0) :] = [_NEW]
        elif name == "pop":
            del stack[max(len(stack) - argument, 0) :]
        else:
            stack = [_NEW] if name in ("dict", "keyed_dict") or (name, argument) == ("extend", 1) else []


@lru_cache(maxsize=1024)
def own_variables(code: types.CodeType, makers: tuple[str, ...]) -> frozenset[str]:
    """The variables that only ever hold constants, and objects that this code has made."""
    stores = [
        (variable, source)
        for run in runs_of(code).values()
        for (name, variable, *_), source in with_subjects(run, makers)
        if name == "store"
    ]
    count = code.co_argcount + code.co_kwonlyargcount
    own = {variable for variable, _ in stores} - set(code.co_varnames[:count])
    while shared := {variable for variable, source in stores if source not in {*own, _NEW}} & own:
        own -= shared
    return frozenset({*own, _NEW})


def is_in_place(name: str, argument: Any) -> bool:
    return name == "apply" and argument[0] in IN_PLACE
