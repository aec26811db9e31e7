"""Python functions, captured or made on the way, which are compiled by inlining each call."""

from __future__ import annotations

import inspect
import random
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import takewhile
from pathlib import Path
from types import CodeType
from typing import Any

from colspark.columns.instances import is_generated_code
from colspark.compiler.emit import lengths
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import Stream
from colspark.compiler.emit.patterns import HostType
from colspark.compiler.ir.builder import Diverged
from colspark.compiler.model import captures
from colspark.compiler.model.captures import MISSING, Ref
from colspark.compiler.model.notes import MAY_MUTATE
from colspark.compiler.model.values import UNBOUND, Choice, CompileTimeType, ObjectType, Record, Value
from colspark.compiler.python import harmless, objects, purity
from colspark.compiler.python.attributes import Bound
from colspark.compiler.python.control_flow import Run, keeps_every_item, runs_of
from colspark.compiler.python.inlined_call import InlinedCall
from colspark.compiler.python.walker import InlinedFunction, OnYield
from colspark.compiler.refusals import Unsupported
from colspark.core.package import PACKAGE_FOLDER

# Each level of inlining takes a dozen frames of the compiler's own stack.
MAX_DEPTH = 24

# Rules that are written as plain Python, and the methods of `random.Random`.
_TRUSTED = str(Path(__file__).parents[1] / "rules"), random.__file__


class CapturedCell(Value):
    """A cell of a real function's closure."""

    def __init__(self, out: Emitter, function: Ref, index: int) -> None:
        super().__init__(CompileTimeType("a cell"))
        self.fetch = lambda: out.fetch(function, captures.cell, index)
        self.out = out

    def get(self) -> Value:
        ref = self.fetch()
        return Value(UNBOUND) if ref.object is MISSING else objects.from_ref(self.out, ref)


class Function(InlinedFunction):
    def __init__(self, code: CodeType, home: Ref) -> None:
        """`home` is the real function that this is, or was made in. Its globals are this one's."""
        super().__init__(CompileTimeType("a function"))
        self.code = code
        self.is_trusted = code.co_filename.startswith(_TRUSTED) or is_generated_code(code)
        self.is_built_in = self.is_trusted or code.co_filename.startswith(PACKAGE_FOLDER)
        self.home = home
        self.cells: Sequence[Value] = ()
        # None for a real function, whose defaults are fetched when they are needed.
        self.defaults: dict[str, Value] | None = {}

    def inner(self, code: CodeType) -> Function:
        return Function(code, self.home)

    def set_part(self, part: str, value: Any) -> None:
        assert self.defaults is not None
        if part == "cells":
            self.cells = value.items
        elif part == "keyword_defaults":
            self.defaults.update(zip(value.type.names, value.items, strict=True))
        elif part == "defaults":
            names = self.code.co_varnames[: self.code.co_argcount]
            self.defaults.update(zip(reversed(names), reversed(value.items), strict=False))

    def global_name(self, out: Emitter, name: str) -> Value:
        ref = out.fetch(self.home, captures.global_name, name)
        if ref.object is MISSING:
            raise Unsupported(f"the undefined name `{name}`", "one that is defined when the job starts does")
        return objects.from_ref(out, ref)

    def call(self, out: Emitter, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        if self.code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
            raise Unsupported("an `async` function", "a plain function or generator does")
        variables = self._bind(out, arguments, keywords)
        variables.update(zip(self.code.co_freevars, self.cells, strict=True))
        if not self.code.co_flags & inspect.CO_GENERATOR:
            return self._inline(out, variables, None)

        def feed(consume: Callable[[Value], None]) -> None:
            outside = out.handlers

            def on_yield(value: Value, is_within_try: bool) -> None:
                # What the consumer raises does not pass through the generator's handlers. It does close the
                # generator, which only CPython can do.
                out.suspended_tries += is_within_try
                try:
                    with out.handled_by([None] * len(outside) if is_within_try else outside):
                        consume(value)
                finally:
                    out.suspended_tries -= is_within_try

            self._inline(out, variables, on_yield)

        stream = Stream(out, feed)
        if not self._yields_once_for_each_item():
            return stream
        lengths.note_mapping(out, stream, arguments[0], lambda other: self.call(out, [other], {}))
        return lengths.inherit(out, stream, *arguments)

    def _yields_once_for_each_item(self) -> bool:
        runs = runs_of(self.code)
        heads = {head for run in runs.values() for head in run.loops}
        return self.code.co_name == "<genexpr>" and len(heads) == 1 and keeps_every_item(runs, *heads)

    def argument_counts(self, out: Emitter, keywords: Collection[str]) -> range | None:
        """How many positional arguments it may be given beside these keywords. None if there is no limit."""
        if self.code.co_flags & inspect.CO_VARARGS:
            return None
        names = list(
            takewhile(lambda name: name not in keywords, self.code.co_varnames[: self.code.co_argcount])
        )
        return range(sum(self._default(out, name) is None for name in names), len(names) + 1)

    def _inline(self, out: Emitter, variables: dict[str, Value], on_yield: OnYield | None) -> Value:
        if len(out.handlers) > MAX_DEPTH:
            raise Unsupported("recursion", "a `while` loop does")
        frame = InlinedCall(out, self, variables, on_yield)
        if self.is_trusted:
            return frame.walk()
        left_out = purity.left_out(out)
        left_out.inlined.add(self.code)
        left_out.held.append(frame.held)
        made = [name for name, value in variables.items() if isinstance(value.type, ObjectType)]
        try:
            result = frame.walk()
        except Diverged:
            self.check_left_out(out, frame.unread.values(), made)
            raise
        self.check_left_out(out, frame.unread.values(), made)
        return result

    def check_left_out(self, out: Emitter, runs: Iterable[Run], made: Collection[str] = ()) -> None:
        cells = zip(self.code.co_freevars, self.cells, strict=True)
        captured = {name: cell.fetch for name, cell in cells if isinstance(cell, CapturedCell)}
        purity.check_runs(out, self.code, runs, self.home, captured, made)

    def _bind(self, out: Emitter, arguments: Sequence[Value], keywords: dict[str, Value]) -> dict[str, Value]:
        code = self.code
        count = code.co_argcount + code.co_kwonlyargcount
        names, rest = code.co_varnames[:count], iter(code.co_varnames[count:])
        bound = dict(zip(names[: code.co_argcount], arguments, strict=False))
        named = {name: value for name, value in keywords.items() if name in names[code.co_posonlyargcount :]}
        others = {name: value for name, value in keywords.items() if name not in named}
        fits = bound.keys().isdisjoint(named)
        bound |= named
        if code.co_flags & inspect.CO_VARARGS:
            bound[next(rest)] = Record(arguments[code.co_argcount :])
        else:
            fits &= len(arguments) <= code.co_argcount
        if code.co_flags & inspect.CO_VARKEYWORDS:
            bound[next(rest)] = Record(list(others.values()), "dict", tuple(others))
        else:
            fits &= not others
        defaults = {name: self._default(out, name) for name in names if name not in bound}
        if not fits or None in defaults.values():
            raise Unsupported(
                f"a call whose arguments do not fit `{code.co_name}`",
                "one with an argument for each parameter does",
            )
        return bound | {name: value for name, value in defaults.items() if value}

    def _default(self, out: Emitter, name: str) -> Value | None:
        if self.defaults is not None:
            return self.defaults.get(name)
        ref = out.fetch(self.home, captures.default, name)
        return None if ref.object is MISSING else objects.from_ref(out, ref)


def captured_function(out: Emitter, ref: Ref) -> Function:
    function = Function(ref.object.__code__, ref)
    function.cells = [CapturedCell(out, ref, i) for i in range(len(function.code.co_freevars))]
    function.defaults = None
    return function


def inline(out: Emitter, function: Callable[..., Any], /, *arguments: Value, **keywords: Value) -> Value:
    """Call a rule that is written as plain Python. Whatever it raises steps aside."""
    with out.uncaught():
        return own_function(out, function).call(out, arguments, keywords)


def own_function(out: Emitter, function: Callable[..., Any]) -> Function:
    """A rule that is written as plain Python. What a call of it raises reaches the user's handlers."""
    return captured_function(out, out.fetch(out.knowledge.refs[0], _given, function))


def _given(_: Any, function: Any) -> Any:
    return function


def check_purity(out: Emitter) -> None:
    """The kernel is written. Check what its variables hand to the code that it leaves out."""
    left_out = purity.left_out(out)
    pending = [value for values in left_out.held for value in values] if left_out.exists else []
    refs: dict[Ref, None] = {}
    classes: dict[type, None] = dict.fromkeys(left_out.classes)
    while pending:
        value = pending.pop()
        if isinstance(value, Record | Choice):
            pending += value.items if isinstance(value, Record) else value.options
        if isinstance(value, Record) and value.type.cls is not None:
            classes[value.type.cls] = None
        elif isinstance(value.type, HostType) and value.type.ref is not None:
            refs[value.type.ref] = None
        elif isinstance(value, Function) and value.code not in left_out.inlined:
            left_out.inlined.add(value.code)
            value.check_left_out(out, runs_of(value.code).values())
            pending += (value.defaults or {}).values()
        elif isinstance(value, Bound) and value.receiver.ref is not None and value.name in harmless.MUTATORS:
            out.notes.add(MAY_MUTATE)
    purity.check_held(out, refs, classes)
