"""Which fields of a record some functions can touch, whether or not they compile.

It follows the record through the stack within each straight run of instructions, and into the Python
functions that it is passed to. Any use that it does not know counts as reading the whole.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Iterable
from dataclasses import dataclass, field
from types import CodeType, FunctionType, ModuleType
from typing import Any, Literal

from colspark.columns.named_tuples import is_named_tuple
from colspark.columns.shapes import Shape, Struct
from colspark.compiler.python.control_flow import runs_of
from colspark.compiler.refusals import Unsupported
from colspark.core.row import Row

# Calls deeper than this are most likely recursion.
MAX_CALL_DEPTH = 8
# These reach variables without naming them.
_REFLECTIVE = frozenset({"locals", "vars", "eval", "exec", "breakpoint", "_getframe", "currentframe"})
# On the stack: a value that holds no part of the record, and the empty place beside a callee.
_OTHER, _NULL = object(), object()


@dataclass(eq=False)
class Reads:
    shape: Shape
    is_whole: bool = False
    # By position.
    fields: dict[int, Reads] = field(default_factory=dict)
    ways: set[Literal["attribute", "key", "position"]] = field(default_factory=set)

    def take(self, name: Any, is_attribute: bool) -> Reads | None:
        """The reads of `record.name` or `record[name]`, or None unless that is sure to give a field."""
        shape = self.shape
        if not isinstance(shape, Struct) or not isinstance(cls := shape.python_class, type):
            return None
        if type(name) is int and cls is not dict and 0 <= name < len(shape.items):
            index = name
            self.ways.add("position")
        elif type(name) is not str or name not in shape.names:
            return None
        elif is_attribute and (
            (shape.kind == "named" and is_named_tuple(cls)) or (cls is Row and _is_free_name(name))
        ):
            index = shape.names.index(name)
            self.ways.add("attribute")
        elif not is_attribute and cls in (Row, dict):
            index = shape.names.index(name)
            self.ways.add("key")
        else:
            return None
        return self.fields.setdefault(index, Reads(shape.items[index]))


def _is_free_name(name: str) -> bool:
    return not name.startswith("__") and not hasattr(Row, name)


def field_reads(functions: Iterable[Any], shape: Shape) -> Reads:
    """What the functions can read, if each is called with a row of this shape."""
    row = Reads(shape)
    for function in functions:
        _call(function, [row], 0)
    return row


def _read_whole(values: Iterable[Any]) -> None:
    for value in values:
        if isinstance(value, Reads):
            value.is_whole = True


def _call(function: Any, arguments: list[Any], depth: int) -> None:
    if not any(isinstance(argument, Reads) for argument in arguments):
        return
    if inspect.ismethod(function):
        function, arguments = function.__func__, [_OTHER, *arguments]
    is_python = type(function) is FunctionType and depth < MAX_CALL_DEPTH
    if not is_python or len(arguments) > function.__code__.co_argcount:
        _read_whole(arguments)
        return
    code = function.__code__
    variables = {
        name: a for name, a in zip(code.co_varnames, arguments, strict=False) if isinstance(a, Reads)
    }
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        if cell != type(cell)():
            variables[name] = cell.cell_contents
    try:
        _walk(code, function.__globals__, variables, depth)
    except (Unsupported, _CannotFollow):
        _read_whole(arguments)


class _CannotFollow(Exception):
    """The code may reach its variables in a way that is not plain to see."""


def _walk(code: CodeType, home: dict[str, Any], variables: dict[str, Any], depth: int) -> None:
    if _REFLECTIVE.intersection(code.co_names):
        raise _CannotFollow
    runs = runs_of(code).values()
    # A variable that is assigned may still hold the record, but is no sure callee.
    assigned = {i.argument for run in runs for i in run.instructions if i.name in ("store", "store_cell")}
    variables = {name: v for name, v in variables.items() if isinstance(v, Reads) or name not in assigned}
    cells = {*code.co_cellvars, *code.co_freevars}
    for run in runs:
        stack: list[Any] = []
        for name, argument, *_ in run.instructions:
            if name == "load" and argument in cells:
                # The cell itself, for an inner function. That is walked where its code is loaded.
                stack.append(_OTHER)
            elif name in ("load", "take", "load_cell"):
                stack.append(variables.get(argument, _OTHER))
            elif name == "load_global":
                stack.append(home.get(argument, _OTHER))
            elif name == "null":
                stack.append(_NULL)
            elif name == "constant":
                stack.append(argument)
                if isinstance(argument, CodeType):
                    _walk(
                        argument,
                        home,
                        {n: variables[n] for n in argument.co_freevars if n in variables},
                        depth,
                    )
            elif name == "refuse" and "LOAD" in argument.opname:
                raise _CannotFollow
            elif not _follows(stack, name, argument, depth):
                _read_whole(stack)
                stack.clear()
        _read_whole(stack)


def _follows(stack: list[Any], name: str, argument: Any, depth: int) -> bool:
    """Do an instruction to the top of the stack, unless it is one that is not followed."""
    if name == "attribute" and stack:
        if isinstance(stack[-1], ModuleType):
            stack[-1] = vars(stack[-1]).get(argument, _OTHER)
        else:
            stack[-1] = _field(stack[-1], argument, is_attribute=True)
    elif name == "apply" and len(stack) >= argument[1]:
        operands, stack[-argument[1] :] = stack[-argument[1] :], [_OTHER]
        if argument[0] is operator.getitem and not isinstance(operands[1], Reads):
            stack[-1] = _field(operands[0], operands[1], is_attribute=False)
        else:
            _read_whole(operands)
    elif name == "call" and len(stack) >= argument + 2:
        start = len(stack) - argument - 2
        (callee, *arguments), stack[start:] = [v for v in stack[start:] if v is not _NULL], [_OTHER]
        _read_whole([callee])
        _call(callee, arguments, depth + 1)
    else:
        return (name, argument) == ("pop", 0)
    return True


def _field(subject: Any, name: Any, is_attribute: bool) -> Any:
    if isinstance(subject, Reads) and (found := subject.take(name, is_attribute)):
        return found
    _read_whole([subject])
    return _OTHER
