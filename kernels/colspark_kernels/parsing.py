"""`int(text)` and `float(text)` for ASCII text. Whatever else Python accepts, or rejects, is left to it."""

# mypy: disable-error-code="empty-body"

from colspark_kernels.decimals import INFINITY_BITS, SIGN_BIT, UNSURE, float_tens, nearest_float
from colspark_kernels.memory import (
    divide_unsigned,
    float_bits,
    less_unsigned,
    load_f64,
    load_u8,
    trailing_zeros,
)
from colspark_kernels.routine import called_routine, primitive, routine
from colspark_kernels.scanning import load_word, smaller
from colspark_kernels.text import is_ascii

# What `parse_int` gives instead of an answer, so this one number is left to Python as well.
NOT_AN_INT = -(2**63)
_LARGEST_INT = 2**63 - 1
# Python may be set to refuse ints of more digits than this, leading zeros included.
_LONGEST_INT = 640

_PLUS, _MINUS, _POINT, _ZERO, _UNDERSCORE, _A, _E = b"+-.0_ae"
_SLASH, _SEMICOLON = b"/;"
_EACH_BYTE = 0x0101010101010101
_NAN_BITS = 0x7FF8 << 48
_INF, _INFINITY, _NAN = (int.from_bytes(word, "little") for word in (b"inf", b"infinity", b"nan"))
# Digits below this have room for one more in an unsigned word.
_ROOM_FOR_A_DIGIT = 10**18


@primitive(f"""
    %raised = add i64 %values, {0x76 * _EACH_BYTE}
    %either = or i64 %raised, %values
    %r = and i64 %either, {0x80 * _EACH_BYTE}
    ret i64 %r""")
def _above_nine(values: int) -> int:
    """Zero if no byte is above nine; else its lowest bit is the top bit of the first that is."""


@primitive(f"""
    %a = mul i64 %values, {1 + (10 << 8)}
    %b = lshr i64 %a, 8
    %pairs = and i64 %b, {0x00FF00FF00FF00FF}
    %c = mul i64 %pairs, {1 + (100 << 16)}
    %d = lshr i64 %c, 16
    %fours = and i64 %d, {0x0000FFFF0000FFFF}
    %e = mul i64 %fours, {1 + (10000 << 32)}
    %r = lshr i64 %e, 32
    ret i64 %r""")
def _eight_digits(values: int) -> int:
    """The number whose digits are the word's bytes, the lowest byte leading."""


@primitive("""
    %control = sub i64 %byte, 9
    %is.control = icmp ult i64 %control, 5
    %is.space = icmp eq i64 %byte, 32
    %either = or i1 %is.control, %is.space
    %r = zext i1 %either to i64
    ret i64 %r""")
def _is_blank(byte: int) -> int: ...


@called_routine
def parse_int_in_base(address: int, length: int, base: int) -> int:
    """For a base from 2 to 36, and text without a prefix such as "0x"."""
    end = address + length
    while address < end and _is_blank(load_u8(address)) != 0:
        address += 1
    while address < end and _is_blank(load_u8(end - 1)) != 0:
        end -= 1
    if address == end or length > _LONGEST_INT:
        return NOT_AN_INT
    sign = load_u8(address)
    address += (sign == _MINUS) | (sign == _PLUS)
    value = after_digit = 0
    while address < end:
        byte = load_u8(address)
        address += 1
        if byte == _UNDERSCORE and after_digit != 0:
            after_digit = 0
            continue
        digit = byte - _ZERO if byte < _ZERO + 10 else ((byte | 32) - _A + 10 if byte | 32 >= _A else -1)
        if less_unsigned(digit, base) == 0 or value > divide_unsigned(_LARGEST_INT - digit, base):
            return NOT_AN_INT
        value, after_digit = value * base + digit, 1
    if after_digit == 0:
        return NOT_AN_INT
    return -value if sign == _MINUS else value


@routine
def parse_int(address: int, length: int) -> int:
    if less_unsigned(length - 1, 16) != 0:
        head = ((length - 1) & 7) + 1
        word = load_word(address, head)
        negative = -(((word & 255) == _MINUS) & (length > 1))
        # A minus becomes a leading zero, as do the bytes that are shifted in.
        first = (word ^ (_ZERO * _EACH_BYTE) ^ (negative & (_MINUS ^ _ZERO))) << (64 - 8 * head)
        wrong, value = _above_nine(first), _eight_digits(first)
        if length > 8:
            second = load_word(address + head, 8) ^ (_ZERO * _EACH_BYTE)
            wrong |= _above_nine(second)
            value = value * 100_000_000 + _eight_digits(second)
        if wrong == 0:
            return (value ^ negative) - negative
    return parse_int_in_base(address, length, 10)


@called_routine
def _parse_any_float(address: int, length: int) -> int:
    end = address + length
    while address < end and _is_blank(load_u8(address)) != 0:
        address += 1
    while address < end and _is_blank(load_u8(end - 1)) != 0:
        end -= 1
    byte = load_word(address, smaller(end - address, 1))
    sign = SIGN_BIT if byte == _MINUS else 0
    address += (byte == _MINUS) | (byte == _PLUS)
    start = address
    digits = power = after_point = dropped = 0
    while address < end:
        byte = load_u8(address)
        if less_unsigned(byte - _ZERO, 10) == 0:
            if (byte != _POINT) | (after_point != 0):
                break
            after_point = 1
        elif less_unsigned(digits, _ROOM_FOR_A_DIGIT) != 0:
            digits = 10 * digits + byte - _ZERO
            power -= after_point
        else:
            dropped |= byte - _ZERO
            power += 1 - after_point
        address += 1
    if address - start == after_point:
        size = end - start
        word = load_word(start, smaller(size, 8))
        if (size == 3) & (word | 0x202020 == _INF) | (size == 8) & (word | (32 * _EACH_BYTE) == _INFINITY):
            return sign | INFINITY_BITS
        return sign | _NAN_BITS if (size == 3) & (word | 0x202020 == _NAN) else UNSURE
    if address < end:
        size = end - address - 1
        if (byte | 32 != _E) | (less_unsigned(size - 1, 8) == 0):
            return UNSURE
        word = load_word(address + 1, size)
        negative = word & 255 == _MINUS
        signed = (negative | (word & 255 == _PLUS)) & (size > 1)
        word = ((word ^ (_ZERO * _EACH_BYTE)) & ~(255 * signed)) << (64 - 8 * size)
        if _above_nine(word) != 0:
            return UNSURE
        power += _eight_digits(word) * (1 - 2 * negative)
    bits = nearest_float(digits, power)
    if dropped != 0 and nearest_float(digits + 1, power) != bits:
        return UNSURE
    return bits | sign


@routine
def parse_float(address: int, length: int) -> int:
    """The bits of the float, or `UNSURE`."""
    if less_unsigned(length - 1, 8) != 0:
        word = load_word(address, length)
        negative = (word & 255) == _MINUS
        values = (word ^ (_ZERO * _EACH_BYTE) ^ (negative * (_MINUS ^ _ZERO))) << (64 - 8 * length)
        # The first byte that is no digit should be the point: the digits before it move up over it.
        marks = _above_nine(values)
        point = (marks & -marks) >> 7 & _EACH_BYTE
        has_point = point != 0
        is_point = values & (255 * point) == (_POINT ^ _ZERO) * point
        values = (values & ~((point << 8) - has_point)) | ((values & (point - has_point)) << 8)
        if is_point & (_above_nine(values) == 0) & (length > negative + has_point):
            places = (63 - trailing_zeros(point) + (point == 0)) >> 3
            return float_bits(_eight_digits(values) / load_f64(float_tens() + 8 * places)) | (
                negative * SIGN_BIT
            )
    return _parse_any_float(address, length)


@called_routine
def is_plainly_no_number(address: int, length: int, allows_fraction: int) -> int:
    """Whether Python is sure to reject text that `parse_int`, or `parse_float`, has given up on."""
    # Beyond ASCII, there are more digits and spaces.
    if is_ascii(address, length) == 0:
        return 0
    has_digit = 0
    end = address + length
    while address < end:
        byte = load_u8(address)
        is_digit = less_unsigned(byte - _ZERO, 10)
        is_mark = (byte == _PLUS) | (byte == _MINUS) | (byte == _UNDERSCORE) | _is_blank(byte)
        if is_digit | is_mark | (allows_fraction & ((byte == _POINT) | (byte | 32 == _E))) == 0:
            return 1
        has_digit |= is_digit
        address += 1
    return 1 - has_digit


@routine
def parse_digits(address: int, length: int) -> int:
    """One to eight digits and nothing else; or -1."""
    values = (load_word(address, length) ^ (_ZERO * _EACH_BYTE)) << (64 - 8 * length)
    return _eight_digits(values) if _above_nine(values) == 0 else -1


@called_routine
def is_plain_numbers(address: int, length: int) -> int:
    """Whether text has nothing but digits, signs, points, exponents, commas, semicolons, spaces and tabs."""
    is_plain = 1
    for i in range(length):
        byte = load_u8(address + i)
        # The signs, the comma and the point come just before the slash and the digits.
        is_numeric = less_unsigned(byte - _PLUS, 15) & (byte != _SLASH)
        is_plain &= is_numeric | (byte | 32 == _E) | (byte == 32) | (byte == 9) | (byte == _SEMICOLON)
    return is_plain
