"""`Decimal`s that are finite. The exponent is part of a value: `1.50` equals `1.5`, but prints otherwise."""

from __future__ import annotations

import decimal
import struct
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import compress, repeat
from operator import not_
from typing import Any

import numpy as np

from colspark.columns.arrow_buffers import array_of, values_of
from colspark.columns.buffers import allocate, copy_of
from colspark.columns.column import Column
from colspark.columns.layouts import ChildShape, Parts, Shape
from colspark.columns.lazy_arrow import pa
from colspark.columns.types.numbers import INT, Scalar, pack_numbers
from colspark.columns.types.records import Struct
from colspark.native import call
from colspark_kernels import decimal_arithmetic
from colspark_kernels.decimal_arithmetic import MAX_DIGITS, MAX_EXPONENT, SPACE_BYTES

# Any number of this many digits fits in a word.
WORD_DIGITS = 18
# Its arithmetic never rounds, whatever the thread's own context is.
EXACT = decimal.Context(
    decimal.MAX_PREC, decimal.ROUND_HALF_EVEN, decimal.MIN_EMIN, decimal.MAX_EMAX, 1, 0, flags=[], traps=[]
)


def _exponents(values: Sequence[Decimal]) -> list[int]:
    # A zero's leading digit is its last. This is several times quicker than `as_tuple`.
    return list(map(Decimal.adjusted, map(EXACT.multiply, values, repeat(Decimal(0)))))


def _is_minus_zero(value: Decimal) -> bool:
    return value.is_zero() and value.is_signed()


class AnyDecimal(Scalar):
    python_class, dtype = Decimal, "int64"

    @property
    def outline(self) -> Hashable:
        return Decimal

    def widened(self, other: Any, children: Sequence[Shape]) -> Any:
        return self if other == self else DECIMAL

    def reader(self, column: Column, children: list[Any]) -> Callable[[int], Any]:
        words = column.buffers[0].reshape(column.length, -1)
        return lambda row: self.from_words(words[row].tolist())

    def equal_to(self, value: Any) -> Decimal | None:
        """The value of this shape that equals a number, if there is one."""
        raise NotImplementedError

    def _residues(self, column: Column, scale: int) -> Column:
        residues, space = allocate(column.length, np.int64), np.empty(SPACE_BYTES, np.uint8)
        values = column.buffers[0], column.length, self.words
        call(decimal_arithmetic.decimal_residues, *values, scale, space, residues)
        return Column(INT, column.length, [residues])


@dataclass(frozen=True, eq=False)
class FixedDecimal(AnyDecimal):
    """A count of units of ten to the `exponent`, as a column of money is. None is a negative zero."""

    exponent: int
    stored_as = "fixed decimal"

    @classmethod
    def outline_of(cls, value: Any) -> Shape | None:
        if not value.is_finite() or not -WORD_DIGITS <= (exponent := _exponents([value])[0]) <= 0:
            return None
        return shape if (shape := cls(exponent)).to_words(value) else None

    @classmethod
    def traits(cls, values: Sequence[Any]) -> list[Any] | None:
        return None if all(map(values[0].same_quantum, values)) else _exponents(values)

    def take_apart(self, values: Sequence[Any]) -> Parts | None:
        if not all(map(self._unit.same_quantum, values)):
            return None
        if any(map(Decimal.is_signed, compress(values, map(not_, values)))):
            return None
        try:
            units = map(EXACT.scaleb, values, repeat(Decimal(-self.exponent)))
            return Parts([pack_numbers(list(map(int, units)), "int64")])
        except struct.error:
            return None

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        return list(map(EXACT.multiply, parts.buffers[0].tolist(), repeat(self._unit)))

    def to_words(self, value: Any) -> list[int] | None:
        if not self._unit.same_quantum(value) or _is_minus_zero(value):
            return None
        units = EXACT.scaleb(value, -self.exponent)
        return [int(units)] if -(2**63) <= units < 2**63 else None

    def from_words(self, words: Sequence[int]) -> Decimal:
        return EXACT.scaleb(words[0], self.exponent)

    def equal_to(self, value: Any) -> Decimal | None:
        units = EXACT.scaleb(Decimal.from_float(value) if type(value) is float else value, -self.exponent)
        return self.from_words([int(units)]) if -(2**63) <= units < 2**63 and units == int(units) else None

    @property
    def _unit(self) -> Decimal:
        return self.from_words([1])

    @classmethod
    def of_arrow(cls, kind: pa.DataType, child_shape: ChildShape) -> Shape | None:
        fits = pa.types.is_decimal(kind) and kind.precision <= WORD_DIGITS and 0 <= kind.scale <= WORD_DIGITS
        return cls(-kind.scale) if fits else None

    def from_arrow(self, array: pa.Array) -> Parts:
        lowest = _arrow_words(array)[:, 0]
        return Parts([lowest if array.type.byte_width == 8 else copy_of(lowest, np.int64)])

    def to_arrow(self, parts: Parts, length: int, validity: pa.Buffer | None) -> pa.Array | None:
        return DECIMAL.to_arrow(Parts([self.as_general(parts.buffers[0])]), length, validity, self.exponent)

    def as_general(self, units: np.ndarray) -> np.ndarray:
        """The buffer of the same rows as `DECIMAL`s."""
        return general_words(units, units >> 63, self.exponent)

    def compared_as(self, column: Column) -> Column:
        return Column(INT, column.length, column.buffers)

    def hashed_as(self, column: Column) -> Column:
        return self._residues(column, 2 * self.exponent)


class GeneralDecimal(AnyDecimal):
    """Up to 38 digits and an exponent for each row, in the words that `decimal_arithmetic` describes."""

    stored_as, words, key_words = "decimal", 3, 3

    @classmethod
    def outline_of(cls, value: Any) -> Shape | None:
        return DECIMAL if DECIMAL.to_words(value) else None

    def take_apart(self, values: Sequence[Any]) -> Parts | None:
        rows = list(map(self.to_words, values))
        return None if None in rows else Parts([np.array(rows, np.int64)])

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        low, high, scale = parts.buffers[0].T
        values = list(map(EXACT.scaleb, low.tolist(), (scale >> 1).tolist()))
        for row in np.flatnonzero((high != low >> 63) | (scale & 1)).tolist():
            values[row] = self.from_words(parts.buffers[0][row].tolist())
        return values

    def to_words(self, value: Any) -> list[int] | None:
        exponent = EXACT.multiply(value, 0).adjusted()
        if not value.is_finite() or abs(exponent) > MAX_EXPONENT or value.adjusted() - exponent >= MAX_DIGITS:
            return None
        high, low = divmod(int(EXACT.scaleb(value, -exponent)), 2**64)
        return [low - (low >> 63 << 64), high, 2 * exponent + _is_minus_zero(value)]

    def from_words(self, words: Sequence[int]) -> Decimal:
        low, high, scale = words
        value = EXACT.scaleb((high << 64) + low % 2**64, scale >> 1)
        return value.copy_negate() if scale & 1 else value

    def equal_to(self, value: Any) -> Decimal | None:
        shortest = EXACT.normalize(Decimal.from_float(value) if type(value) is float else value)
        return shortest if self.to_words(shortest) else None

    def holding(self, column: Column) -> Column:
        assert isinstance(column.shape, FixedDecimal)
        return Column(self, column.length, [column.shape.as_general(column.buffers[0])])

    @classmethod
    def of_arrow(cls, kind: pa.DataType, child_shape: ChildShape) -> Shape | None:
        fits = pa.types.is_decimal(kind) and kind.precision <= MAX_DIGITS and abs(kind.scale) <= MAX_DIGITS
        return DECIMAL if fits else None

    def from_arrow(self, array: pa.Array) -> Parts:
        words = _arrow_words(array)
        high = words[:, 1] if words.shape[1] > 1 else words[:, 0].astype(np.int64) >> 63
        return Parts([general_words(words[:, 0], high, -array.type.scale)])

    def to_arrow(
        self, parts: Parts, length: int, validity: pa.Buffer | None, exponent: int | None = None
    ) -> pa.Array | None:
        (rows,) = parts.buffers
        if exponent is None:
            exponents = rows[:, 2] >> 1
            if validity is not None:
                exponents = exponents[
                    np.unpackbits(np.frombuffer(validity, np.uint8), count=length, bitorder="little").view(
                        bool
                    )
                ]
            if not len(exponents) or not -MAX_DIGITS <= exponents.min() == exponents.max() <= 0:
                return None
            exponent = int(exponents[0])
        kind = pa.decimal128(MAX_DIGITS, -exponent)
        return array_of(kind, length, validity, [np.ascontiguousarray(rows[:, :2])])

    def compared_as(self, column: Column) -> Column:
        count, space = column.length, np.empty(SPACE_BYTES, np.uint8)
        ranks = allocate(3 * count, np.int64)
        call(decimal_arithmetic.decimal_ranks, column.buffers[0], count, space, ranks)
        fields = [Column(INT, count, [run]) for run in ranks.reshape(3, count)]
        return Column(Struct((INT, INT, INT)), count, (), fields)

    def hashed_as(self, column: Column) -> Column:
        return self._residues(column, 0)


def _arrow_words(array: pa.Array) -> np.ndarray:
    """The words of each row of an array of decimals, lowest first."""
    size = array.type.byte_width
    return values_of(array, f"V{size}").view(f"i{min(size, 8)}").reshape(len(array), -1)


def general_words(low: np.ndarray, high: np.ndarray, exponent: int) -> np.ndarray:
    rows = allocate(3 * len(low), np.int64).reshape(len(low), 3)
    rows[:, 0], rows[:, 1], rows[:, 2] = low, high, 2 * exponent
    return rows


DECIMAL = GeneralDecimal()
