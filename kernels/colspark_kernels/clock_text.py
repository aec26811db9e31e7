"""Times of day and offsets from UTC, in the usual forms of ISO 8601. Results are microseconds."""

from colspark_kernels.memory import less_unsigned, load_u8
from colspark_kernels.parsing import parse_digits
from colspark_kernels.routine import routine

# For text that is in no form that is known here.
UNREAD = -(2**63)

_PLUS, _MINUS, _COLON, _POINT, _COMMA, _ZULU, _ZERO = b"+-:.,Z0"
_SECOND = 1_000_000


@routine
def offset_start(at: int, end: int) -> int:
    """Where the offset begins in a time of day, or `end`."""
    while at < end:
        byte = load_u8(at)
        if (byte == _PLUS) | (byte == _MINUS) | (byte == _ZULU):
            break
        at += 1
    return at


@routine
def _minutes(hours_at: int, minutes_at: int) -> int:
    hours, minutes = parse_digits(hours_at, 2), parse_digits(minutes_at, 2)
    return 60 * hours + minutes if less_unsigned(hours, 24) & less_unsigned(minutes, 60) else -1


@routine
def parse_clock(at: int, end: int) -> int:
    """`08:30`, `08:30:15` or `08:30:15.25`. Digits after the sixth place are dropped."""
    if end - at < 5 or load_u8(at + 2) != _COLON or _minutes(at, at + 3) < 0:
        return UNREAD
    total = 60 * _SECOND * _minutes(at, at + 3)
    if end - at == 5:
        return total
    if end - at < 8 or load_u8(at + 5) != _COLON or less_unsigned(parse_digits(at + 6, 2), 60) == 0:
        return UNREAD
    total += _SECOND * parse_digits(at + 6, 2)
    if end - at == 8:
        return total
    if end - at == 9 or (load_u8(at + 8) != _POINT and load_u8(at + 8) != _COMMA):
        return UNREAD
    unit = _SECOND
    for place in range(at + 9, end):
        digit = load_u8(place) - _ZERO
        if less_unsigned(digit, 10) == 0:
            return UNREAD
        unit //= 10
        total += digit * unit
    return total


@routine
def parse_offset(at: int, end: int) -> int:
    """`Z`, `+01:30` or `+0130`."""
    size = end - at
    if size == 1 and load_u8(at) == _ZULU:
        return 0
    if not (size == 5 or (size == 6 and load_u8(at + 3) == _COLON)):
        return UNREAD
    sign, minutes = load_u8(at), _minutes(at + 1, end - 2)
    if minutes < 0 or (sign != _PLUS and sign != _MINUS):
        return UNREAD
    return 60 * _SECOND * (minutes if sign == _PLUS else -minutes)
