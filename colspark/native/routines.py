"""Hand-written routines as the linker sees them: a symbol, a signature, callees and LLVM IR."""

from __future__ import annotations

import types
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

_LLVM_TYPES = {"int": "i64", "float": "double", "None": "void"}


@dataclass(frozen=True, eq=False)
class Routine:
    function: Any
    symbol: str
    parameters: tuple[str, ...]
    result: str
    # The globals that it reads: numbers, and what it calls.
    numbers: dict[str, int | float]
    callees: dict[str, Routine]

    @property
    def declaration(self) -> str:
        return f"declare {self.result} @{self.symbol}({', '.join(self.parameters)})"

    @property
    def table_data(self) -> Callable[[], bytes] | None:
        return getattr(self.function, "table_data", None)

    @property
    def fingerprint(self) -> str:
        """All that this routine's own IR depends on."""
        code = self.function.__code__
        callees = [(name, callee.declaration) for name, callee in self.callees.items()]
        body = self.written_ir() or (code.co_code, code.co_consts, code.co_names, self.numbers, callees)
        return f"{self.declaration} {body!r}"

    def written_ir(self) -> str | None:
        """The definition of a primitive or a table; None for a routine that Numba compiles."""
        if self.table_data:
            data = f"@{self.symbol}.data"
            return f"{data} = external global i8\ndefine i64 @{self.symbol}() {{ ret i64 ptrtoint (ptr {data} to i64) }}"  # noqa: E501
        if body := getattr(self.function, "llvm_body", None):
            return f"define {self.result} @{self.symbol}({self.named_parameters}) alwaysinline {{\n{body}\n}}"
        return None

    @property
    def named_parameters(self) -> str:
        names = self.function.__code__.co_varnames
        return ", ".join(f"{kind} %{name}" for kind, name in zip(self.parameters, names, strict=False))


def _is_linkable(value: object) -> bool:
    marks = {"is_routine", "llvm_body", "table_data"}
    return isinstance(value, types.FunctionType) and not marks.isdisjoint(value.__dict__)


@cache
def describe(function: Any) -> Routine:
    if not _is_linkable(function):
        raise TypeError(f"{function!r} is not marked as a routine")
    code = function.__code__
    kinds = {
        name: _LLVM_TYPES[getattr(annotation, "__name__", str(annotation))]
        for name, annotation in function.__annotations__.items()
    }
    used = {name: function.__globals__[name] for name in code.co_names if name in function.__globals__}
    return Routine(
        function,
        symbol=f"{function.__module__.rpartition('.')[2]}.{function.__name__}",
        parameters=tuple(kinds[name] for name in code.co_varnames[: code.co_argcount]),
        result=kinds["return"],
        numbers={name: value for name, value in used.items() if isinstance(value, int | float)},
        callees={name: describe(value) for name, value in used.items() if _is_linkable(value)},
    )


def with_callees(routines: Iterable[Routine]) -> list[Routine]:
    """The routines and all that they call, each once, in a fixed order."""
    found: dict[str, Routine] = {}
    pending = list(routines)
    while pending:
        routine = pending.pop()
        if routine.symbol not in found:
            found[routine.symbol] = routine
            pending += routine.callees.values()
    return [found[symbol] for symbol in sorted(found)]
