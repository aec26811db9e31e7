"""Hand-written routines as the linker sees them: a symbol, a signature, callees and LLVM IR."""

from __future__ import annotations

import hashlib
import os
import types
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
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
        return f"declare {self.result} @{self.symbol}({', '.join(self.parameters)}) nounwind"

    @property
    def table_data(self) -> Callable[[], bytes] | None:
        return getattr(self.function, "table_data", None)

    @property
    def is_inlined(self) -> bool:
        return not getattr(self.function, "is_called", False)

    @cached_property
    def fingerprint(self) -> str:
        """All that this routine's own IR depends on, in the same form in every version of Python."""
        source = _digest(self.function.__globals__.get("__file__"))
        callees = sorted((name, callee.declaration) for name, callee in self.callees.items())
        return f"{self.declaration} {source} {sorted(self.numbers.items())} {callees}"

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


@cache
def _digest(path: str | None) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest() if path and os.path.isfile(path) else ""


def is_linkable(value: object) -> bool:
    marks = {"is_routine", "llvm_body", "table_data"}
    return isinstance(value, types.FunctionType) and not marks.isdisjoint(value.__dict__)


@cache
def describe(function: Any) -> Routine:
    if not is_linkable(function):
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
        callees={name: describe(value) for name, value in used.items() if is_linkable(value)},
    )
