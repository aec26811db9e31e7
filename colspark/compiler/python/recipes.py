"""Rules that are written as plain Python, which is inlined as a user's function is."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.model import captures
from colspark.compiler.model.values import Value
from colspark.compiler.python.control_flow import Run
from colspark.compiler.python.functions import Function


class _Recipe(Function):
    def check_left_out(self, out: Emitter, runs: Iterable[Run]) -> None:
        """CPython never runs it: a row that steps aside calls what it stands for."""

    def inner(self, code: Any) -> Function:
        return _Recipe(code, self.home)


def inline(out: Emitter, recipe: Callable[..., Any], /, *arguments: Value) -> Value:
    """Write a call of a function of the compiler's own, which has no closure or defaults."""
    home = out.fetch(out.knowledge.refs[0], captures.given, recipe)
    return _Recipe(recipe.__code__, home).call(out, arguments, {})
