"""The mark of a hand-written routine.

A routine takes and returns 64-bit ints and floats, as its annotations say; addresses are ints. It never
raises or allocates, its integer arithmetic wraps, and it reaches memory only through `memory`. It may call
other routines, though not itself, and may read module-level numbers. `colspark.native` compiles it with
Numba, and either calls it from Python or links it into a stage's kernel. A routine at the top level of any
module of this package is compiled when the package is built.
"""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def routine(function: F) -> F:
    """Mark `function` as a routine."""
    function.__dict__["is_routine"] = True
    return function


def called_routine(function: F) -> F:
    """Mark a routine that others call rather than inline, so that LLVM does not compile it again for each.

    Use it for one that is large, and either seldom runs or does enough work to make a call's cost nothing.
    """
    function.__dict__["is_called"] = True
    return routine(function)


def primitive(body: str) -> Callable[[F], F]:
    """Define the decorated function by LLVM instructions, which know its parameters by name."""

    def define(function: F) -> F:
        function.__dict__["llvm_body"] = body
        return function

    return define


def table(data: Callable[[], bytes]) -> Callable[[], int]:
    """Turn a function that builds constant bytes into one that gives a routine their address."""

    def address() -> int:
        raise TypeError("a table has an address only inside a routine")

    address.__name__ = address.__qualname__ = data.__name__
    address.__module__ = data.__module__
    address.__dict__["table_data"] = data
    return address
