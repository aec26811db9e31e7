"""The arithmetic of `decimal.Decimal`, by the General Decimal Arithmetic specification.

A decimal is three words: the low and the high half of its coefficient, in two's complement, and its `scale`,
which is twice its exponent, plus one if it is a negative zero. A routine that makes one works in
`SPACE_BYTES` at `space`, and leaves it at their start. It gives zero, or `UNSURE` where CPython would raise
or three words would not hold the result.
"""

from colspark_kernels.decimals import SIGN_BIT, UNSURE, nearest_float, tens
from colspark_kernels.hashing import PRIME
from colspark_kernels.magnitudes import (
    BYTES,
    MOST_DIGITS,
    add,
    append_zeros,
    approximate,
    assign,
    bit_length,
    compare,
    copy,
    digits_in,
    divide,
    double,
    multiply_add,
    subtract,
)
from colspark_kernels.memory import divide_unsigned, float_bits, mul_high, shift_right, trailing_zeros
from colspark_kernels.routine import called_routine, routine
from colspark_kernels.words import set_word, word_at

MAX_DIGITS = 38
# Far within the default context's, so that no result overflows or is subnormal.
MAX_EXPONENT = 9999
# A context may have any precision, but a quotient is rounded only up to this one.
MAX_QUOTIENT_DIGITS = 37
SPACE_BYTES = 3 * BYTES
HALF_EVEN, HALF_UP, HALF_DOWN, DOWN, UP, CEILING, FLOOR, ZERO_FIVE_UP = range(8)
# How the digits that rounding drops compare with half a unit.
_NOTHING, _BELOW_HALF, _HALF, _ABOVE_HALF = range(4)
# A float's quotient is within one of the true one up to this many digits, after the first.
_DIGITS_PER_STEP = 14
_INVERSE_OF_TEN = pow(10, -1, PRIME)


@routine
def power_of_ten(power: int) -> int:
    """For a power that is not negative. Past 18 it gives ten to the 18."""
    return word_at(tens(), min(power, 18))


@routine
def is_negative(high: int, scale: int) -> int:
    return shift_right(high, 63) | scale & 1


@routine
def store(space: int, negative: int, exponent: int) -> int:
    """Turn the magnitude at `space` into a decimal."""
    if abs(exponent) > MAX_EXPONENT or (bit_length(space) > 126 and digits_in(space) > MAX_DIGITS):
        return UNSURE
    low, high = word_at(space, 0), word_at(space, 1)
    set_word(space, 0, -low if negative else low)
    set_word(space, 1, ~high + (low == 0) if negative else high)
    set_word(space, 2, 2 * exponent + (negative if low | high == 0 else 0))
    return 0


@routine
def _rounds_up(kept: int, dropped: int, negative: int, rounding: int) -> int:
    """`kept` need only have the right parity, or for `ZERO_FIVE_UP`, the right last digit."""
    if rounding == HALF_EVEN:
        return (dropped + (kept & 1) > _HALF) + 0
    if rounding <= HALF_DOWN:
        return (dropped + (rounding == HALF_UP) > _HALF) + 0
    if dropped == _NOTHING or rounding == DOWN:
        return 0
    if rounding == ZERO_FIVE_UP:
        return (kept % 5 == 0) + 0
    return 1 if rounding == UP else negative if rounding == FLOOR else 1 - negative


@routine
def _against_half(rest: int, unit: int, has_more: int) -> int:
    """`has_more` says whether any digit after those of `rest` is not zero."""
    twice = 2 * rest + has_more
    return (twice > 0) + (twice >= unit) + (twice > unit)


@called_routine
def _round_last(space: int, dropped: int, negative: int, rounding: int) -> None:
    last = word_at(space, 0)
    if rounding == ZERO_FIVE_UP:
        last = divide(space, 10)
        multiply_add(space, 10, last)
    multiply_add(space, 1, _rounds_up(last, dropped, negative, rounding))


@called_routine
def _drop_digits(space: int, count: int, negative: int, rounding: int) -> None:
    dropped, count = _NOTHING, min(count, MOST_DIGITS + 2)
    while count > 0:
        unit = word_at(tens(), min(count, 9))
        dropped = _against_half(divide(space, unit), unit, (dropped != _NOTHING) + 0)
        count -= 9
    _round_last(space, dropped, negative, rounding)


@called_routine
def _finish(space: int, negative: int, exponent: int, precision: int, rounding: int) -> int:
    """Round a magnitude to the context, and `store` it."""
    # Rounding nines up gives one digit too many again.
    for _ in range(2):
        extra = digits_in(space) - precision
        if extra <= 0:
            break
        _drop_digits(space, extra, negative, rounding)
        exponent += extra
    return store(space, negative, exponent)


@called_routine
def _load_shifted(number: int, low: int, high: int, zeros: int) -> int:
    """A coefficient's magnitude, with zeros after it. `UNSURE` unless there is a digit to spare."""
    assign(number, low, high)
    if zeros > 0 and low | high != 0:
        if digits_in(number) + zeros >= MOST_DIGITS:
            return UNSURE
        append_zeros(number, zeros)
    return 0


@called_routine
def add_decimals(
    low: int,
    high: int,
    scale: int,
    low2: int,
    high2: int,
    scale2: int,
    precision: int,
    rounding: int,
    space: int,
) -> int:
    other, gap = space + BYTES, (scale >> 1) - (scale2 >> 1)
    if _load_shifted(space, low, high, gap) | _load_shifted(other, low2, high2, -gap) != 0:
        return UNSURE
    negative = is_negative(high, scale)
    if negative == is_negative(high2, scale2):
        add(space, other)
    elif compare(space, other) >= 0:
        subtract(space, other, 1)
        negative = negative if bit_length(space) else (rounding == FLOOR) + 0
    else:
        subtract(other, space, 1)
        copy(space, other)
        negative = 1 - negative
    return _finish(space, negative, min(scale, scale2) >> 1, precision, rounding)


@called_routine
def multiply_decimals(
    low: int,
    high: int,
    scale: int,
    low2: int,
    high2: int,
    scale2: int,
    precision: int,
    rounding: int,
    space: int,
) -> int:
    upper, factor = space + BYTES, space + 2 * BYTES
    assign(space, low, high)
    assign(factor, low2, high2)
    copy(upper, space)
    multiply_add(space, word_at(factor, 0), 0)
    if word_at(factor, 1) != 0:
        multiply_add(upper, word_at(factor, 1), 0)
        double(upper, 64)
        add(space, upper)
    negative = is_negative(high, scale) ^ is_negative(high2, scale2)
    return _finish(space, negative, (scale >> 1) + (scale2 >> 1), precision, rounding)


@called_routine
def strip_zeros(space: int, most: int) -> int:
    """Take up to `most` zeros off the end of a magnitude that is not zero, and give their number."""
    stripped, step = 0, 8
    while step > 0:
        # Each zero is a factor of two as well.
        if step <= min(most - stripped, trailing_zeros(word_at(space, 0))):
            unit = word_at(tens(), step)
            rest = divide(space, unit)
            if rest == 0:
                stripped += step
                continue
            multiply_add(space, unit, rest)
        step >>= 1
    return stripped


@called_routine
def divide_decimals(
    low: int,
    high: int,
    scale: int,
    low2: int,
    high2: int,
    scale2: int,
    precision: int,
    rounding: int,
    space: int,
) -> int:
    """Long division, many digits at a time."""
    rest, divisor = space + BYTES, space + 2 * BYTES
    negative = is_negative(high, scale) ^ is_negative(high2, scale2)
    ideal = (scale >> 1) - (scale2 >> 1)
    assign(space, 0, 0)
    if low2 | high2 == 0 or low | high == 0:
        return UNSURE if low2 | high2 == 0 else store(space, negative, ideal)
    assign(rest, low, high)
    assign(divisor, low2, high2)
    # Bring the quotient to between one and ten.
    shift = digits_in(divisor) - digits_in(rest)
    append_zeros(rest if shift > 0 else divisor, abs(shift))
    if compare(rest, divisor) < 0:
        multiply_add(rest, 10, 0)
        shift += 1
    places, size = min(precision, MAX_QUOTIENT_DIGITS) - 1, approximate(divisor)
    for done in range(0, max(places, 1), _DIGITS_PER_STEP):
        unit = word_at(tens(), min(places - done, _DIGITS_PER_STEP))
        multiply_add(rest, unit, 0)
        digits = int(approximate(rest) / size * (1 - 2.0**-48))
        subtract(rest, divisor, digits)
        while compare(rest, divisor) >= 0:
            subtract(rest, divisor, 1)
            digits += 1
        multiply_add(space, unit, digits)
    exponent = ideal - shift - places
    if bit_length(rest) == 0:
        return store(space, negative, exponent + strip_zeros(space, ideal - exponent))
    if precision > MAX_QUOTIENT_DIGITS:
        return UNSURE
    multiply_add(rest, 2, 0)
    _round_last(space, _HALF + compare(rest, divisor), negative, rounding)
    return _finish(space, negative, exponent, precision, rounding)


@called_routine
def raise_decimal(
    low: int, high: int, scale: int, power: int, precision: int, rounding: int, space: int
) -> int:
    """To a positive power. CPython squares and multiplies with a few more digits, and then rounds again."""
    assign(space, power, 0)
    working = precision + digits_in(space) + 2
    if low | high == 0:
        assign(space, 0, 0)
        return store(space, scale & power & 1, 0)
    a, b, c = low, high, scale
    for place in range(bit_length(space) - 2, -1, -1):
        if multiply_decimals(a, b, c, a, b, c, working, HALF_EVEN, space) != 0:
            return UNSURE
        a, b, c = word_at(space, 0), word_at(space, 1), word_at(space, 2)
        if power >> place & 1:
            if multiply_decimals(a, b, c, low, high, scale, working, HALF_EVEN, space) != 0:
                return UNSURE
            a, b, c = word_at(space, 0), word_at(space, 1), word_at(space, 2)
    assign(space, a, b)
    return _finish(space, shift_right(b, 63), c >> 1, precision, rounding)


@called_routine
def rescale(low: int, high: int, scale: int, exponent: int, precision: int, rounding: int, space: int) -> int:
    """Round it to this exponent, as `quantize` does."""
    negative, extra = is_negative(high, scale), exponent - (scale >> 1)
    if high == low >> 63 and 0 <= extra <= 18 and precision > 18:
        unit, size = word_at(tens(), extra), -low if negative else low
        kept = divide_unsigned(size, unit)
        kept += _rounds_up(kept, _against_half(size - kept * unit, unit, 0), negative, rounding)
        assign(space, kept, 0)
        return store(space, negative, exponent)
    if abs(exponent) > MAX_EXPONENT or _load_shifted(space, low, high, -extra) != 0:
        return UNSURE
    _drop_digits(space, extra, negative, rounding)
    return UNSURE if digits_in(space) > precision else store(space, negative, exponent)


@called_routine
def normalize(low: int, high: int, scale: int, space: int) -> int:
    """Without the zeros at its end, and without rounding. The words are right even if it is `UNSURE`."""
    assign(space, low, high)
    exponent = (scale >> 1) + strip_zeros(space, MAX_DIGITS) if low | high != 0 else 0
    status = store(space, is_negative(high, scale), 0)
    set_word(space, 2, word_at(space, 2) + 2 * exponent)
    return UNSURE if exponent > MAX_EXPONENT else status


@called_routine
def compare_decimals(low: int, high: int, scale: int, low2: int, high2: int, scale2: int, space: int) -> int:
    """Minus one, zero or one."""
    sign, sign2 = (high >> 63) | (low | high != 0), (high2 >> 63) | (low2 | high2 != 0)
    if sign != sign2:
        return 1 if sign > sign2 else -1
    gap = (scale >> 1) - (scale2 >> 1)
    if _load_shifted(space, low, high, gap) | _load_shifted(space + BYTES, low2, high2, -gap) != 0:
        return sign if gap > 0 else -sign
    return sign * compare(space, space + BYTES)


@called_routine
def _compare_with_binary(low: int, high: int, exponent: int, mantissa: int, power: int, space: int) -> int:
    """Of a magnitude and `mantissa` times two to the `power`, which are nearly equal. Two if unsure."""
    other = space + BYTES
    assign(space, low, high)
    assign(other, mantissa, 0)
    # A digit takes under four bits.
    if bit_length(space) + max(exponent - power, 0) + 3 * max(exponent, 0) > 250 or abs(exponent) > 70:
        return 2
    for _ in range(abs(exponent)):
        multiply_add(space if exponent > 0 else other, 5, 0)
    double(space if exponent > power else other, abs(exponent - power))
    return compare(space, other)


@called_routine
def compare_with_float(low: int, high: int, scale: int, bits: int, space: int) -> int:
    """How a decimal compares with the float that is nearest to it: minus one, zero or one. Two if unsure."""
    size = bits & ~SIGN_BIT
    if size == 0:
        return 0
    order = _compare_with_binary(
        low, high, scale >> 1, size & (2**52 - 1) | 2**52, (size >> 52) - 1075, space
    )
    return -order if high < 0 and order != 2 else order


@called_routine
def decimal_to_float(low: int, high: int, scale: int, space: int) -> int:
    """The bits of the nearest float, or `UNSURE`."""
    assign(space, low, high)
    extra = max(digits_in(space) - 19, 0)
    _drop_digits(space, extra, 0, DOWN)
    bits = nearest_float(word_at(space, 0), (scale >> 1) + extra)
    if bits == UNSURE or (extra > 0 and bits != nearest_float(word_at(space, 0) + 1, (scale >> 1) + extra)):
        # It is close to the middle of two floats. The lower is found with a digit or two less.
        bits = nearest_float(word_at(space, 0) - 1, (scale >> 1) + extra)
        if bits == UNSURE or extra == 0:
            return UNSURE
        middle = 2 * (bits & (2**52 - 1) | 2**52) + 1
        order = _compare_with_binary(low, high, scale >> 1, middle, (bits >> 52) - 1076, space)
        if order == 2:
            return UNSURE
        bits += order + (bits & 1) > 0
    return bits | is_negative(high, scale) << 63


@routine
def units_to_float(units: int, exponent: int) -> int:
    """As `decimal_to_float`, for a coefficient of one word."""
    return nearest_float(abs(units), exponent) | units & SIGN_BIT if units != 0 else float_bits(0.0)


@routine
def _modulo_prime(low: int, high: int) -> int:
    """Of two unsigned words, the higher below 2**61."""
    total = (low & PRIME) + shift_right(low, 61) + (high << 3 & PRIME) + shift_right(high, 58)
    total = (total & PRIME) + shift_right(total, 61)
    return total - PRIME if total >= PRIME else total


@routine
def _times(a: int, b: int) -> int:
    return _modulo_prime(a * b, mul_high(a, b))


@routine
def decimal_residues(values: int, count: int, width: int, scale: int, space: int, residues: int) -> None:
    """For each decimal, an int with the same hash. Those of one word each share the `scale` that is given."""
    factor, known = 1, 0
    for i in range(count):
        low = word_at(values, width * i)
        high = low >> 63
        if width > 1:
            high, scale = word_at(values, width * i + 1), word_at(values, width * i + 2)
        if scale >> 1 != known:
            factor, known = 1, scale >> 1
            base, power = 10 if known > 0 else _INVERSE_OF_TEN, abs(known)
            while power > 0:
                factor = _times(factor, base) if power & 1 else factor
                base, power = _times(base, base), power >> 1
        assign(space, low, high)
        size = _modulo_prime(word_at(space, 0), _modulo_prime(word_at(space, 1), 0))
        set_word(residues, i, -_times(size, factor) if high < 0 else _times(size, factor))


@routine
def decimal_ranks(values: int, count: int, space: int, ranks: int) -> None:
    """Three runs of `count` words, which compare in turn as the decimals do, and are equal where they are."""
    for i in range(count):
        high = word_at(values, 3 * i + 1)
        assign(space, word_at(values, 3 * i), high)
        digits = digits_in(space)
        append_zeros(space, MAX_DIGITS - digits)
        size = digits + (word_at(values, 3 * i + 2) >> 1) + 2 * MAX_EXPONENT if digits else 0
        set_word(ranks, i, size ^ high >> 63)
        set_word(ranks, count + i, word_at(space, 1) ^ high >> 63)
        set_word(ranks, 2 * count + i, word_at(space, 0) ^ high >> 63 ^ SIGN_BIT)
