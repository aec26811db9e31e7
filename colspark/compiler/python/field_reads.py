"""What a function does with the parts of its row, whether or not it compiles.

It follows them through the stack within each straight run of instructions, through variables that are
assigned once, into new tuples, and into the Python functions that they are passed to. Any use that it does
not know counts as looking at all of that part.
"""

from __future__ import annotations

import builtins
import inspect
import operator
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from types import CodeType, FunctionType, ModuleType
from typing import Any, Literal

from colspark.columns.shapes import Shape
from colspark.compiler.python import rankings
from colspark.compiler.python.control_flow import runs_of
from colspark.compiler.refusals import Unsupported
from colspark.core.world.imports import is_filled
from colspark.plan.needs import (
    ANYTHING,
    EVERYTHING,
    IS_NONE,
    LEN,
    LIST,
    ROW,
    SUM,
    Look,
    Needs,
    OneOf,
    Packed,
    Part,
    Path,
    Use,
    by_field,
    look_at,
)

# Calls deeper than this are most likely recursion.
MAX_CALL_DEPTH = 8
# Helpers that each call several others can make very many calls. Past this many, none is followed.
MAX_CALLS = 200
# These reach variables without naming them.
_REFLECTIVE = frozenset({"locals", "vars", "eval", "exec", "breakpoint", "_getframe", "currentframe"})
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
# On the stack: the empty place beside a callee. None stands for a value that holds no part of the row.
_NULL = object()
_CALLS = (len, LEN), (sum, SUM), (list, LIST)
_BUILT_INS = {*rankings.BUILT_INS, *(look.name for _, look in _CALLS)}


@dataclass(eq=False)
class Reads:
    is_whole: bool = False
    # By position.
    fields: dict[int, Reads] = field(default_factory=dict)
    ways: set[Literal["attribute", "key", "position"]] = field(default_factory=set)

    @classmethod
    def of(cls, shape: Shape, needs: Needs) -> Reads:
        if (fields := by_field(shape, needs)) is None:
            return cls(is_whole=True)
        ways: Any = {
            how if how == "attribute" else "key" if type(name) is str else "position"
            for (how, name), *_ in needs
            if how != IS_NONE.how
        }
        return cls(False, {i: cls.of(shape.children[i], own) for i, own in fields.items()}, ways)


def field_reads(functions: Iterable[Any], shape: Shape) -> Reads:
    """What the functions can read, if each is called with a row of this shape."""
    return Reads.of(shape, frozenset().union(*(use_of(f).before(EVERYTHING) for f in functions)))


def use_of(function: Any) -> Use:
    follower = _Follower()
    return Use(follower.call(function, [ROW], 0), follower.seen)


@dataclass(frozen=True)
class _Known:
    """An object that the code names, or has as a constant."""

    object: Any


class _CannotFollow(Exception):
    """The code may reach its variables in a way that is not plain to see."""


def _holds_part(value: Any) -> bool:
    return isinstance(value, Part | Packed | OneOf)


def _object_of(value: Any) -> Any:
    return value.object if isinstance(value, _Known) else rankings.UNKNOWN


class _Follower:
    def __init__(self) -> None:
        self.seen: set[Path] = set()
        self._calls = 0

    def lose(self, values: Iterable[Any]) -> None:
        """Anything may be done to these."""
        for value in values:
            look_at(value, ANYTHING, self.seen)

    def call(self, function: Any, arguments: list[Any], depth: int) -> Any:
        if not any(map(_holds_part, arguments)):
            return None
        look = next((look for known, look in _CALLS if known is function), None)
        if look and len(arguments) == 1 and isinstance(arguments[0], Part):
            return look_at(arguments[0], look, self.seen)
        if inspect.ismethod(function):
            function, arguments = function.__func__, [None, *arguments]
        self._calls += 1
        is_followed = type(function) is FunctionType and depth < MAX_CALL_DEPTH and self._calls <= MAX_CALLS
        if is_followed and len(arguments) <= (code := function.__code__).co_argcount:
            variables = {
                name: a for name, a in zip(code.co_varnames, arguments, strict=False) if _holds_part(a)
            }
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
                if is_filled(cell):
                    variables[name] = _Known(cell.cell_contents)
            try:
                return _Walk(self, code, function.__globals__, variables, depth).result()
            except (Unsupported, _CannotFollow):
                pass
        self.lose(arguments)
        return None


class _Walk:
    """Through one call of one function."""

    def __init__(
        self, follower: _Follower, code: CodeType, home: dict[str, Any], variables: dict[str, Any], depth: int
    ) -> None:
        if _REFLECTIVE.intersection(code.co_names):
            raise _CannotFollow
        self._follower, self._code, self._home, self._depth = follower, code, home, depth
        self._runs = runs_of(code).values()
        self._cells = {*code.co_cellvars, *code.co_freevars}
        stores = Counter(
            i.argument for run in self._runs for i in run.instructions if i.name.startswith("store")
        )
        self._stored = stores.keys()
        # A variable that is assigned may still hold what it came with, but is no sure callee or constant.
        self._variables = {n: v for n, v in variables.items() if _holds_part(v) or n not in stores}
        # Those that will hold what is stored in them, wherever they are read.
        self._settable = {n for n, count in stores.items() if count == 1} - {*variables, *code.co_freevars}
        # The top of the stack. What lies below holds no part of the row, or has been lost.
        self._stack: list[Any] = []
        self._results: list[Any] = []
        # The names of the next call's last arguments.
        self._keywords: Any = ()

    def result(self) -> Any:
        for run in self._runs:
            for name, argument, *_ in run.instructions:
                if not self._follows(name, argument):
                    self._follower.lose(self._pop(len(self._stack)))
            self._follower.lose(self._pop(len(self._stack)))
        if self._code.co_flags & _SUSPENDS:
            self._follower.lose(self._results)
            return None
        return OneOf(parts) if (parts := tuple(filter(_holds_part, self._results))) else None

    def _pop(self, count: int) -> list[Any]:
        kept = max(len(self._stack) - count, 0)
        top, self._stack[kept:] = self._stack[kept:], []
        return [None] * (count - len(top)) + top

    def _load(self, name: str) -> Any:
        # In a loop, it may be read before the place where it is stored.
        self._settable.discard(name)
        return self._variables.get(name)

    def _look(self, value: Any, look: Look) -> Any:
        found = look_at(value, look, self._follower.seen)
        return found if _holds_part(found) else None

    def _follows(self, name: str, argument: Any) -> bool:
        """Do an instruction, unless it is one that is not followed."""
        stack, lose = self._stack, self._follower.lose
        match name:
            case "load" if argument in self._cells:
                # The cell itself, for an inner function. That is walked where its code is loaded.
                stack.append(None)
            case "load" | "take" | "load_cell":
                stack.append(self._load(argument))
            case "store" | "store_cell" if argument in self._settable:
                (value,) = self._pop(1)
                self._variables[argument] = value if _holds_part(value) else None
            case "store" | "store_cell":
                lose(self._pop(1))
            case "load_global" if argument in _BUILT_INS and argument not in {
                *self._home,
                *self._stored,
            }:
                stack.append(_Known(getattr(builtins, argument)))
            case "load_global":
                stack.append(
                    _Known(self._home[argument])
                    if argument in self._home and argument not in self._stored
                    else None
                )
            case "null":
                stack.append(_NULL)
            case "constant":
                stack.append(_Known(argument))
                if isinstance(argument, CodeType):
                    outer = {n: self._load(n) for n in argument.co_freevars}
                    lose([_Walk(self._follower, argument, self._home, outer, self._depth).result()])
            case "refuse" if "LOAD" in argument.opname:
                raise _CannotFollow
            case "pop":
                self._pop(argument)
            case "copy" | "swap":
                top = self._pop(argument)
                stack += [*top, top[0]] if name == "copy" else [top[-1], *top[1:-1], top[0]][:argument]
            case "tuple":
                items = tuple(item if _holds_part(item) else None for item in self._pop(argument))
                stack.append(Packed(items) if any(map(_holds_part, items)) else None)
            case "unpack":
                (whole,) = self._pop(1)
                self._look(whole, Look("unpack", argument))
                stack += [self._look(whole, Look("item", i)) for i in reversed(range(argument))]
            case "attribute":
                stack.append(self._attribute(self._pop(1)[0], argument))
            case "apply":
                stack.append(self._applied(argument[0], self._pop(argument[1])))
            case "branch" if argument[1]:
                self._look(self._pop(1)[0], IS_NONE)
            case "function":
                # Its code stands for it. What is not followed after this gives it its defaults and cells.
                pass
            case "keywords":
                self._keywords = argument or _object_of(self._pop(1)[0])
            case "call":
                names, self._keywords = self._keywords, ()
                if len(stack) < argument + 2 or not isinstance(names, tuple):
                    return False
                callee, *arguments = (value for value in self._pop(argument + 2) if value is not _NULL)
                lose([callee])
                stack.append(self._called(_object_of(callee), arguments, names))
            case "return":
                self._results += self._pop(1)
            case _:
                return False
        return True

    def _called(self, function: Any, arguments: list[Any], names: tuple[str, ...]) -> Any:
        parts = list(filter(_holds_part, arguments))
        given = [rankings.ITEMS if _holds_part(each) else _object_of(each) for each in arguments]
        if function is operator.itemgetter and not names and {*map(type, given)} == {int}:
            return _Known(function(*given))
        first_named = len(given) - len(names)
        named = dict(zip(names, given[first_named:], strict=True))
        if len(parts) == 1 and (ranking := rankings.ranking_of(function, given[:first_named], named)):
            if ranking.count:
                return self._look(parts[0], Look("best", ranking))
            if isinstance(parts[0], Part):
                return self._look(parts[0], Look("sorted", ranking))
        return self._follower.call(None if names else function, arguments, self._depth + 1)

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, _Known) and isinstance(owner.object, ModuleType) and name in vars(owner.object):
            return _Known(vars(owner.object)[name])
        return self._look(owner, Look("attribute", name))

    def _applied(self, function: Any, operands: list[Any]) -> Any:
        constant = operands[-1].object if isinstance(operands[-1], _Known) else _NULL
        if function is slice and all(isinstance(each, _Known) for each in operands):
            return _Known(slice(*[each.object for each in operands]))
        if function is operator.getitem and isinstance(operands[0], Part) and operands[0].path:
            *path, last = operands[0].path
            if last.how == "sorted" and (best := rankings.part_of(last.name, constant)):
                return self._look(Part(tuple(path)), Look("best", best))
        if function is operator.getitem and type(constant) in (int, str):
            return self._look(operands[0], Look("item", constant))
        if function in (operator.is_, operator.is_not) and constant is None:
            return self._look(operands[0], IS_NONE)
        self._follower.lose(operands)
        return None
