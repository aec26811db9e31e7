"""What would keep a function from compiling, for when the type of its rows is not known."""

from __future__ import annotations

import builtins
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

from colspark.columns.shapes import INT
from colspark.compiler import rules
from colspark.compiler.emit.rule_table import has_rule
from colspark.compiler.python.control_flow import runs_of
from colspark.compiler.refusals import Place, Refusal, Unsupported
from colspark.compiler.stage import programs
from colspark.compiler.stage.sinks import Count
from colspark.core.world.imports import is_filled
from colspark.core.world.modules import is_library
from colspark.plan.steps import Kind

_PROBE = programs.KernelSpec(INT, (Kind.MAP,), Count(), False)


def likely_refusal(function: Any) -> Refusal | None:
    """The refusal of the first library function without a rule that it names, outside any handler."""
    rules.load()
    for callee, place in _library_callees(function, None, set()):
        if not has_rule(callee) and isinstance(outcome := programs.find(_PROBE, [callee], {}), Refusal):
            return replace(outcome, place=place)
    return None


def _library_callees(value: Any, place: Place | None, seen: set[int]) -> Iterator[tuple[Any, Place | None]]:
    value = getattr(value, "__wrapped__", value) if type(value) is FunctionType else value
    if id(value) in seen or not callable(value):
        return
    seen.add(id(value))
    if isinstance(value, partial):
        yield from _library_callees(value.func, place, seen)
    elif type(value) is FunctionType and not is_library(value.__module__):
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        names = vars(builtins) | value.__globals__ | {n: c.cell_contents for n, c in cells if is_filled(c)}
        for found, where in _named(value.__code__, names):
            yield from _library_callees(found, where, seen)
    # Built-in classes are also named to test for them, and exceptions to raise them.
    elif not (isinstance(value, type) and value.__module__ == "builtins"):
        home = getattr(value, "__module__", None) or type(getattr(value, "__self__", None)).__module__
        yield from [(value, place)] if is_library(home) else []


def _named(code: CodeType, names: dict[str, Any]) -> Iterator[tuple[Any, Place]]:
    """The outer variables that the code loads, or the attributes that it takes from modules and patterns."""
    with suppress(Unsupported):
        for run in runs_of(code).values():
            found = None
            for instruction in () if run.is_handler else run.instructions:
                name, argument = instruction[:2]
                if name == "constant" and isinstance(argument, CodeType):
                    yield from _named(argument, names)
                if name == "attribute" and isinstance(found, ModuleType | re.Pattern):
                    found = getattr(found, argument, None)
                elif name != "null":
                    is_outer = name == "load_global" or (name == "load_cell" and argument in code.co_freevars)
                    found = names.get(argument) if is_outer else None
                yield found, instruction.place(code)
