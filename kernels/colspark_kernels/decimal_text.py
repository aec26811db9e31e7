"""`decimal.Decimal` to and from text. `decimal_arithmetic` says how one is held."""

from colspark_kernels.decimal_arithmetic import MAX_DIGITS, MAX_EXPONENT, is_negative, store
from colspark_kernels.decimals import UNSURE
from colspark_kernels.magnitudes import assign, digits_in, divide, multiply_add
from colspark_kernels.memory import copy_bytes, less_unsigned, load_u8, store_u8, store_u16
from colspark_kernels.printing import NUMBER_BYTES, write_digits, write_int
from colspark_kernels.routine import called_routine, routine

# What `parse_decimal` gives for text that `Decimal` is sure to refuse.
INVALID = -2

_PLUS, _MINUS, _POINT, _ZERO, _CAPITAL_E, _E, _N, _A, _F, _SPACE, _UNDERSCORE = b"+-.0Eenaf _"
_LOWER_CASE = 32


@routine
def _is_space(byte: int) -> int:
    return (byte == _SPACE) | less_unsigned(byte - 9, 5)


@called_routine
def _why_unread(at: int, end: int) -> int:
    """Underscores, other scripts' digits and spaces, and the names `NaN` and `Inf` are left to CPython."""
    for place in range(at, end):
        byte = load_u8(place)
        following = load_u8(place + 1) | _LOWER_CASE if place + 1 < end else 0
        if byte < _SPACE or byte > 126 or byte == _UNDERSCORE:
            return UNSURE
        if byte | _LOWER_CASE == _N and following == _F:
            return UNSURE
        if byte | _LOWER_CASE == _A and following == _N:
            return UNSURE
    return INVALID


@called_routine
def parse_decimal(start: int, length: int, space: int) -> int:
    end = start + length
    while start < end and _is_space(load_u8(start)):
        start += 1
    while start < end and _is_space(load_u8(end - 1)):
        end -= 1
    sign = load_u8(start) if start < end else 0
    at = start + ((sign == _MINUS) | (sign == _PLUS))
    word, count, point = 0, 0, -1
    while at < end:
        digit = load_u8(at) - _ZERO
        if less_unsigned(digit, 10):
            if count == 18:
                assign(space, word, 0)
            if count >= 18:
                multiply_add(space, 10, digit)
            word, count = 10 * word + digit, count + 1
        elif digit == _POINT - _ZERO and point < 0:
            point = count
        else:
            break
        at += 1
    if count <= 18:
        assign(space, word, 0)
    power = 0
    if at + 1 < end and load_u8(at) | _LOWER_CASE == _E:
        mark = load_u8(at + 1)
        first = at + 1 + ((mark == _MINUS) | (mark == _PLUS))
        at = first if first < end else at
        while first <= at < end and less_unsigned(load_u8(at) - _ZERO, 10):
            power = min(10 * power + load_u8(at) - _ZERO, 2 * MAX_EXPONENT)
            at += 1
        power = -power if mark == _MINUS else power
    if count == 0 or at < end:
        return _why_unread(start, end)
    if count > 2 * MAX_DIGITS:
        return UNSURE
    return store(space, (sign == _MINUS) + 0, power - (count - point if point >= 0 else 0))


@called_routine
def write_decimal(low: int, high: int, scale: int, is_plain: int, space: int, out: int) -> int:
    """As `str`, or if it `is_plain`, as the format type "f". Gives the bytes written, or `UNSURE`."""
    assign(space, low, high)
    count, exponent = max(digits_in(space), 1), scale >> 1
    places, leading = -exponent, exponent + count - 1
    is_scientific = is_plain == 0 and (exponent > 0 or leading < -6)
    if is_scientific:
        places = count - 1
    elif exponent > 0:
        if leading >= NUMBER_BYTES - 2:
            return UNSURE
        for _ in range(exponent):
            multiply_add(space, 10, 0)
        places, count = 0, max(digits_in(space), 1)
    count = max(count, places + 1)
    if count > NUMBER_BYTES - 2:
        return UNSURE
    store_u8(out, _MINUS)
    start = out + is_negative(high, scale)
    for left in range(count, 0, -9):
        write_digits(divide(space, 10**9), min(left, 9), start + max(left - 9, 0))
    end = start + count
    if places > 0:
        copy_bytes(end - places + 1, end - places, places)
        store_u8(end - places, _POINT)
        end += 1
    if is_scientific:
        store_u16(end, _CAPITAL_E | (_MINUS if leading < 0 else _PLUS) << 8)
        end += 2 + write_int(abs(leading), end + 2)
    return end - out
