"""Exact conversions between floats and decimals, which are a whole number of `digits` times a power of ten.

Reading follows the idea of Clinger's fast path and of Eisel and Lemire's 128-bit product; the shortest
decimal of a float follows Giulietti's Schubfach method.
"""

import struct

from colspark_kernels.memory import (
    bits_float,
    divide_unsigned,
    float_bits,
    leading_zeros,
    less_unsigned,
    load_f64,
    load_i64,
    mul_high,
    shift_right,
    store_i64,
)
from colspark_kernels.routine import routine, table
from colspark_kernels.scanning import low_bits

# What a routine gives instead of an answer that it cannot be sure of. As a float's bits it is a NaN that
# no routine here gives otherwise.
UNSURE = -1

SIGN_BIT = -(2**63)
INFINITY_BITS = 0x7FF << 52
_LOWEST_POWER, _HIGHEST_POWER = -342, 324
# The highest powers of ten that are exact in a float, and but for a power of two in one word and in two.
_EXACT_IN_FLOAT, _EXACT_IN_WORD, _EXACT_IN_TWO_WORDS = 22, 27, 55
# A binary exponent times this is the decimal one, and the other way about, each with 20 bits of fraction.
LOG10_OF_2, _LOG2_OF_10 = 315653, 3483294
_LOG10_OF_FOUR_THIRDS = 131008


@table
def float_tens() -> bytes:
    return struct.pack("23d", *(float(10**power) for power in range(_EXACT_IN_FLOAT + 1)))


@table
def tens() -> bytes:
    """Powers of ten up to 10**19, unsigned."""
    return struct.pack("20Q", *(10**power for power in range(20)))


@table
def wide_tens() -> bytes:
    """The leading 128 bits of each power of ten, rounded down."""
    entries = []
    for power in range(_LOWEST_POWER, _HIGHEST_POWER + 1):
        scaled = 5**power << 128 if power >= 0 else (1 << 1024) // 5**-power
        entries.append((scaled >> scaled.bit_length() - 128).to_bytes(16, "little"))
    return b"".join(entries)


@routine
def nearest_float(digits: int, power: int) -> int:
    """The bits of the float nearest to unsigned `digits` times ten to the `power`, or `UNSURE`."""
    if shift_right(digits, 53) == 0 and -_EXACT_IN_FLOAT <= power <= _EXACT_IN_FLOAT:
        if power < 0:
            return float_bits(digits / load_f64(float_tens() - 8 * power))
        return float_bits(digits * load_f64(float_tens() + 8 * power))
    if digits == 0 or power < _LOWEST_POWER or power > _HIGHEST_POWER:
        return 0 if digits == 0 else UNSURE
    zeros = leading_zeros(digits)
    digits <<= zeros
    entry = wide_tens() + 16 * (power - _LOWEST_POWER)
    carried = mul_high(digits, load_i64(entry))
    low = digits * load_i64(entry + 8) + carried
    high = mul_high(digits, load_i64(entry + 8)) + less_unsigned(low, carried)
    # The true product is less than two above `high, low`, which matters only next to a tie.
    spare = 10 + (high < 0)
    mantissa, rest, half = shift_right(high, spare), high & low_bits(spare), 1 << (spare - 1)
    up = (rest >= half) + 0
    if (rest == half) & (low == 0) | (rest == half - 1) & (low == -1):
        if power < 0 or power > _EXACT_IN_WORD:
            return UNSURE
        up &= mantissa
    exponent = ((power * _LOG2_OF_10) >> 20) + spare - zeros + 1075
    if exponent < 0 or exponent > 2045:
        return UNSURE
    # The mantissa's leading bit, and any carry out of it, add to the exponent.
    return (exponent << 52) + mantissa + up


@routine
def _scale_to_odd(value: int, power: int) -> int:
    """The top word of `value` times a wide power of ten, made odd if a fraction was dropped."""
    entry = wide_tens() + 16 * (power - _LOWEST_POWER)
    carried = mul_high(value, load_i64(entry) + ((power < 0) | (power > _EXACT_IN_TWO_WORDS)))
    low = value * load_i64(entry + 8) + carried
    return (mul_high(value, load_i64(entry + 8)) + less_unsigned(low, carried)) | less_unsigned(1, low)


@routine
def shortest_decimal(bits: int, power_out: int) -> int:
    """The fewest digits that read back as the positive, finite float; their power of ten goes to `power_out`.

    The digits may end in zeros.
    """
    fraction, biased = bits & low_bits(52), bits >> 52
    mantissa = fraction | (1 << 52) if biased != 0 else fraction
    exponent = biased + (biased == 0) - 1075
    # Just below a power of two the floats are twice as dense.
    lopsided = ((fraction == 0) & (biased > 1)) + 0
    power = (exponent * LOG10_OF_2 - lopsided * _LOG10_OF_FOUR_THIRDS) >> 20
    shift = exponent + ((-power * _LOG2_OF_10) >> 20) + 1
    # The value and the ends of the range that rounds to it, in quarters of ten to the `power`.
    value = _scale_to_odd(4 * mantissa << shift, -power)
    least = _scale_to_odd((4 * mantissa - 2 + lopsided) << shift, -power) + (mantissa & 1)
    most = _scale_to_odd((4 * mantissa + 2) << shift, -power) - (mantissa & 1)
    store_i64(power_out, power)
    below = value >> 2
    coarse = 10 * divide_unsigned(below, 10)
    if below >= 10 and (least <= 4 * coarse) != (4 * coarse + 40 <= most):
        return coarse if least <= 4 * coarse else coarse + 10
    if (least <= 4 * below) != (4 * below + 4 <= most):
        return below + (least > 4 * below)
    return below + ((value & 3) + (below & 1) > 2)


@routine
def scaled_digits(bits: int, places: int) -> int:
    """A finite float that is not negative, times ten to the `places`, rounded half to even; or `UNSURE`."""
    if places < 0:
        if bits >> 52 >= 1023 + 62 or places < -18:
            return UNSURE
        whole, unit = int(bits_float(bits)), load_i64(tens() - 8 * places)
        digits = divide_unsigned(whole, unit)
        tips = (digits & 1) | (bits_float(bits) != whole)
        return digits + (2 * (whole - digits * unit) + tips > unit)
    if places > _EXACT_IN_WORD:
        return UNSURE
    if bits >> 52 == 0:
        return 0
    mantissa = (bits << 11) | SIGN_BIT
    factor = load_i64(wide_tens() + 16 * (places - _LOWEST_POWER) + 8)
    high, low = mul_high(mantissa, factor), mantissa * factor
    # How many bits of `high` lie after the point.
    spare = 1023 + 62 - (bits >> 52) - ((places * _LOG2_OF_10) >> 20)
    if spare < 2:
        return UNSURE
    if spare > 64:
        return 0
    halves = shift_right(high, spare - 1)
    tips = (((high & low_bits(spare - 1)) | low) != 0) | (halves >> 1)
    return (halves >> 1) + (halves & tips & 1)


@routine
def round_float(value: float, places: int) -> int:
    """The bits of `round(value, places)`, or `UNSURE`."""
    bits = float_bits(value)
    size = bits & ~SIGN_BIT
    # Infinities and NaN stay, as does a float with no more binary places than this.
    if size >= INFINITY_BITS or (places >= 0 and places >= 1075 - (size >> 52)):
        return bits
    digits = scaled_digits(size, places)
    if digits == UNSURE:
        # There were over seventeen digits, which is enough to give the same float back.
        return bits if 0 <= places <= _EXACT_IN_WORD else UNSURE
    return nearest_float(digits, -places) | (bits & SIGN_BIT)
