"""What instructions work on: registers and constants.

A kind is a machine type: "i64" for ints and addresses, "double", "i1" for conditions, and the narrower ones.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass
from enum import Enum

INT_KINDS = frozenset({"i8", "i16", "i32", "i64", "i128"})
FLOAT_KINDS = frozenset({"float", "double"})
KINDS = INT_KINDS | FLOAT_KINDS | {"i1"}
# The bytes of each kind that can be in memory.
SIZES = {"i8": 1, "i16": 2, "i32": 4, "i64": 8, "float": 4, "double": 8}


class Register:
    """The result of one instruction or phi. With several `lanes` it is a vector."""

    __slots__ = ("kind", "lanes", "number")

    def __init__(self, number: int, kind: str, lanes: int = 1) -> None:
        self.number = number
        self.kind = kind
        self.lanes = lanes

    def __repr__(self) -> str:
        return f"%t{self.number}"


class Truth(Enum):
    """A constant condition. Python's bools are no operands, as they equal the ints 0 and 1."""

    FALSE = False
    TRUE = True

    def __str__(self) -> str:
        return self.name.lower()


FALSE, TRUE = Truth.FALSE, Truth.TRUE


@dataclass(frozen=True, slots=True)
class Real:
    """A constant of either float kind. It is held as its bits, so that -0.0 differs from 0.0."""

    bits: bytes

    def __str__(self) -> str:
        return repr(struct.unpack(">d", self.bits)[0])


# An int is a constant of any of the `INT_KINDS`.
Operand = Register | int | Truth | Real


def double(value: float) -> Real:
    return Real(struct.pack(">d", value))


def literal(operand: Operand) -> int | None:
    """The operand's value, if it is an integer constant."""
    return operand if isinstance(operand, int) else None


def zero(kind: str) -> Operand:
    return double(0.0) if kind in FLOAT_KINDS else FALSE if kind == "i1" else 0
