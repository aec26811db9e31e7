"""Unsigned numbers of four words, lowest first, by their address. One holds any 77 decimal digits.

A result that would need more wraps, so callers count digits first.
"""

from colspark_kernels.decimals import LOG10_OF_2, tens
from colspark_kernels.memory import divide_unsigned, leading_zeros, less_unsigned, mul_high, shift_right
from colspark_kernels.routine import called_routine, routine, table
from colspark_kernels.words import set_word, word_at

WORDS = 4
BYTES = 8 * WORDS
MOST_DIGITS = 77
_HALF = 2**32 - 1


@table
def long_tens() -> bytes:
    return b"".join((10**power).to_bytes(BYTES, "little") for power in range(MOST_DIGITS + 1))


@routine
def assign(number: int, low: int, high: int) -> None:
    """Set it to the absolute value of two words in two's complement."""
    set_word(number, 0, -low if high < 0 else low)
    set_word(number, 1, ~high + (low == 0) if high < 0 else high)
    set_word(number, 2, 0)
    set_word(number, 3, 0)


@routine
def copy(target: int, source: int) -> None:
    for i in range(WORDS):
        set_word(target, i, word_at(source, i))


@routine
def bit_length(number: int) -> int:
    for i in range(WORDS - 1, -1, -1):
        if word_at(number, i) != 0:
            return 64 * i + 64 - leading_zeros(word_at(number, i))
    return 0


@routine
def compare(a: int, b: int) -> int:
    """Minus one, zero or one."""
    for i in range(WORDS - 1, -1, -1):
        if word_at(a, i) != word_at(b, i):
            return 1 - 2 * less_unsigned(word_at(a, i), word_at(b, i))
    return 0


@called_routine
def digits_in(number: int) -> int:
    """Zero has none."""
    estimate = (bit_length(number) * LOG10_OF_2) >> 20
    return estimate + (compare(number, long_tens() + BYTES * estimate) >= 0)


@routine
def approximate(number: int) -> float:
    total = 0.0
    for i in range(WORDS - 1, -1, -1):
        word = word_at(number, i)
        total = total * 2.0**64 + (shift_right(word, 32) * 2.0**32 + (word & _HALF))
    return total


@routine
def multiply_add(number: int, factor: int, carry: int) -> None:
    """Multiply it by one word, and add another."""
    for i in range(WORDS):
        word = word_at(number, i)
        low = word * factor + carry
        set_word(number, i, low)
        carry = mul_high(word, factor) + less_unsigned(low, carry)


@routine
def add(number: int, other: int) -> None:
    carry = 0
    for i in range(WORDS):
        term = word_at(other, i) + carry
        total = word_at(number, i) + term
        carry = less_unsigned(term, carry) | less_unsigned(total, term)
        set_word(number, i, total)


@routine
def subtract(number: int, other: int, times: int) -> None:
    """Take `other` from it, `times` times. The result must not be negative."""
    carry = 0
    for i in range(WORDS):
        term = word_at(other, i) * times + carry
        own = word_at(number, i)
        carry = mul_high(word_at(other, i), times) + less_unsigned(term, carry) + less_unsigned(own, term)
        set_word(number, i, own - term)


@called_routine
def append_zeros(number: int, count: int) -> None:
    """Multiply it by ten to the `count`, if that is positive."""
    while count > 0:
        multiply_add(number, word_at(tens(), min(count, 19)), 0)
        count -= 19


@called_routine
def double(number: int, count: int) -> None:
    """Multiply it by two to the `count`, if that is positive."""
    while count > 0:
        multiply_add(number, 1 << min(count, 63), 0)
        count -= 63


@called_routine
def divide(number: int, divisor: int) -> int:
    """Divide it by up to 2**32, and give the remainder."""
    rest = 0
    for i in range(WORDS - 1, -1, -1):
        word = word_at(number, i)
        if rest != 0:
            upper = rest << 32 | shift_right(word, 32)
            first = divide_unsigned(upper, divisor)
            quotient = first << 32 | divide_unsigned((upper - first * divisor) << 32 | word & _HALF, divisor)
        else:
            quotient = divide_unsigned(word, divisor) if word != 0 else 0
        rest = word - quotient * divisor
        set_word(number, i, quotient)
    return rest
