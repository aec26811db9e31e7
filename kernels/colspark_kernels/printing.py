"""Numbers as Python prints them.

Each routine writes at `out`, which has `text.SLACK`, and gives the bytes written.
"""

from colspark_kernels.decimals import (
    INFINITY_BITS,
    LOG10_OF_2,
    SIGN_BIT,
    UNSURE,
    scaled_digits,
    shortest_decimal,
    tens,
)
from colspark_kernels.memory import (
    divide_unsigned,
    float_bits,
    leading_zeros,
    less_unsigned,
    load_i64,
    load_u8,
    load_u16,
    shift_right,
    store_u8,
    store_u16,
    store_u32,
)
from colspark_kernels.routine import called_routine, routine, table
from colspark_kernels.scanning import larger, low_bits

# No int in any base, and no float with a precision that these routines take, is longer.
NUMBER_BYTES = 72
# Scientific and general notation keep their digits in one word.
MOST_DIGITS = 17

SHORTEST, SCIENTIFIC, GENERAL, GENERAL_WITH_POINT = range(4)

_PLUS, _MINUS, _POINT, _ZERO, _E = b"+-.0e"
_INF, _NAN, _POINT_ZERO = (int.from_bytes(word, "little") for word in (b"inf", b"nan", b".0"))


@table
def digit_pairs() -> bytes:
    return b"".join(b"%02d" % pair for pair in range(100))


@routine
def digit_count(value: int) -> int:
    """Of an unsigned value; zero has one digit."""
    estimate = ((64 - leading_zeros(value | 1)) * LOG10_OF_2) >> 20
    return estimate + 1 - less_unsigned(value | 1, load_i64(tens() + 8 * estimate))


@routine
def write_digits(value: int, count: int, out: int) -> int:
    """Write exactly the last `count` digits of an unsigned value, and give the value of those before them."""
    while count >= 2:
        count -= 2
        rest = divide_unsigned(value, 100)
        store_u16(out + count, load_u16(digit_pairs() + 2 * (value - 100 * rest)))
        value = rest
    if count == 0:
        return value
    rest = divide_unsigned(value, 10)
    store_u8(out, _ZERO + value - 10 * rest)
    return rest


@routine
def write_int(value: int, out: int) -> int:
    negative = value < 0
    size = -value if negative else value
    count = digit_count(size)
    store_u8(out, _MINUS)
    write_digits(size, count, out + negative)
    return count + negative


@called_routine
def write_bits(value: int, bits: int, ten: int, out: int) -> int:
    """An int with `bits` to the digit, and the letter `ten` for the digit after nine."""
    negative = value < 0
    size = -value if negative else value
    count = divide_unsigned(63 - leading_zeros(size | 1), bits) + 1
    store_u8(out, _MINUS)
    at = count + negative
    while at > negative:
        at -= 1
        digit = size & low_bits(bits)
        store_u8(out + at, digit + (_ZERO if digit < 10 else ten - 10))
        size = shift_right(size, bits)
    return count + negative


@routine
def _write_decimal(digits: int, places: int, out: int) -> int:
    """`digits` with the last `places` of them after a point, or followed by zeros if that is negative."""
    if places <= 0:
        digits *= load_i64(tens() - 8 * places)
        places = 0
    whole = larger(digit_count(digits) - places, 1)
    store_u8(out + whole, _POINT)
    write_digits(write_digits(digits, places, out + whole + 1), whole, out)
    return whole + places + (places > 0)


@routine
def _write_notation(digits: int, power: int, style: int, precision: int, out: int) -> int:
    """`digits` times ten to the `power`, in whichever notation the style chooses for its size."""
    while style != SCIENTIFIC and digits != 0 and digits == 10 * divide_unsigned(digits, 10):
        digits = divide_unsigned(digits, 10)
        power += 1
    places = precision if style == SCIENTIFIC else digit_count(digits) - 1
    exponent = power + places if digits != 0 else 0
    if style != SCIENTIFIC and -4 <= exponent < precision - (style == GENERAL_WITH_POINT):
        size = _write_decimal(digits, places - exponent, out)
        store_u16(out + size, _POINT_ZERO)
        return size + 2 * ((style != GENERAL) & (places <= exponent))
    size = _write_decimal(digits, places, out)
    store_u16(out + size, _E | (_MINUS if exponent < 0 else _PLUS) << 8)
    exponent = larger(exponent, -exponent)
    count = 2 + (exponent >= 100)
    write_digits(exponent, count, out + size + 2)
    return size + 2 + count


@routine
def _write_sign_or_name(bits: int, out: int) -> int:
    """The minus of a finite float, or all of one that is not."""
    size = bits & ~SIGN_BIT
    negative = (bits < 0) & (size <= INFINITY_BITS)
    store_u8(out, _MINUS)
    store_u32(out + negative, _INF if size == INFINITY_BITS else _NAN)
    return negative + 3 * (size >= INFINITY_BITS)


@called_routine
def write_float(value: float, out: int) -> int:
    """As `repr`."""
    size = _write_sign_or_name(float_bits(value), out)
    if size > 1:
        return size
    bits = float_bits(value) & ~SIGN_BIT
    out += size
    digits = shortest_decimal(bits, out) if bits != 0 else 0
    return size + _write_notation(digits, load_i64(out), SHORTEST, 16, out)


@called_routine
def write_fixed(value: float, places: int, out: int) -> int:
    """As the format type "f"; or `UNSURE`."""
    size = _write_sign_or_name(float_bits(value), out)
    if size > 1:
        return size
    digits = scaled_digits(float_bits(value) & ~SIGN_BIT, places)
    return UNSURE if digits == UNSURE else size + _write_decimal(digits, places, out + size)


@called_routine
def write_significant(value: float, style: int, precision: int, out: int) -> int:
    """As the format types "e" and "g", or as a precision without a type; or `UNSURE`."""
    size = _write_sign_or_name(float_bits(value), out)
    if size > 1:
        return size
    bits = float_bits(value) & ~SIGN_BIT
    count = precision + (style == SCIENTIFIC)
    # The binary exponent gives the decimal one, or one too few.
    places = count - 1 - ((((bits >> 52) - 1023) * LOG10_OF_2) >> 20) if bits != 0 else 0
    digits = scaled_digits(bits, places)
    if digits >= load_i64(tens() + 8 * count):
        places -= 1
        digits = scaled_digits(bits, places)
    if digits == UNSURE:
        return UNSURE
    return size + _write_notation(digits, -places, style, precision, out + size)


@called_routine
def group_thousands(address: int, length: int, separator: int, out: int) -> int:
    """Copy a printed decimal number, with `separator` between the thousands of its whole part."""
    at = written = (load_u8(address) == _MINUS) + 0
    store_u8(out, _MINUS)
    end = at
    while end < length and less_unsigned(load_u8(address + end) - _ZERO, 10) != 0:
        end += 1
    while at < length:
        store_u16(out + written, load_u8(address + at) | separator << 8)
        at += 1
        written += 1 + ((at < end) & ((end - at) % 3 == 0))
    return written
