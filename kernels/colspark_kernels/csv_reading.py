"""Splits lines into fields as `csv.reader` does: tidy lines at once, and any others byte by byte.

A dialect is its delimiter, quote and escape, each an ASCII byte or `ABSENT`, and the bits of its options.
"""

from colspark_kernels.memory import (
    equal_mask16,
    load_i64,
    load_u8,
    shift_right,
    store_i64,
    store_u8,
    trailing_zeros,
)
from colspark_kernels.routine import called_routine, routine
from colspark_kernels.scanning import (
    WINDOW,
    larger,
    line_break_mask,
    odd_so_far,
    range_mask,
    smaller,
)
from colspark_kernels.splitting import PIECE
from colspark_kernels.text import append

DOUBLE_QUOTE, SKIP_SPACES, STRICT, MARKS_UNQUOTED = 1, 2, 4, 8
# UTF-8 has none of these bytes. `scan_line` ends each field with one, and may begin one with another.
ABSENT, UNQUOTED, FIELD_END = 0xFD, 0xFE, 0xFF
UNTIDY = -1

# The reader's states. After a line, any but the first means that the record goes on in the next.
(
    BETWEEN_RECORDS,
    _FIELD_START,
    _IN_FIELD,
    _AFTER_ESCAPE,
    _AFTER_ESCAPED_NEWLINE,
    IN_QUOTES,
    _AFTER_ESCAPE_IN_QUOTES,
    _AFTER_QUOTE,
    _AFTER_NEWLINE,
    FAILED,
) = range(10)
STATE_BITS = 4

_SPACE, _NEWLINE, _RETURN = b" \n\r"
_LINE_END = -1


@routine
def _halve_quotes(piece: int, quote: int, out: int) -> int:
    """Move a piece to `out`, with one quote for each pair. Gives its end there."""
    address, start = load_i64(piece), out
    end = address + load_i64(piece + 8)
    while address < end:
        window, quotes = address, range_mask(address, end - address, quote, 1)
        while quotes != 0:
            stop = window + trailing_zeros(quotes) + 1
            address, out = stop + 1, append(out, address, stop - address)
            quotes &= quotes - 1
            quotes &= quotes - 1
        size = larger(smaller(window + WINDOW, end) - address, 0)
        address, out = address + size, append(out, address, size)
    store_i64(piece, start)
    store_i64(piece + 8, out - start)
    return out


@routine
def _short_mask(address: int, length: int, byte: int) -> int:
    """As `range_mask` for one byte among 16 to 32, with half of its loads."""
    return equal_mask16(address, byte) | equal_mask16(address + length - 16, byte) << (length - 16)


@routine
def split_tidy_line(
    address: int, length: int, delimiter: int, quote: int, escape: int, options: int, spare: int, out: int
) -> int:
    """Write the fields as pieces, and give their number; or `UNTIDY`.

    A tidy line is a whole record without escapes, whose quotes are all around fields or doubled within them.
    That is checked on masks of a window's bytes, so no branch depends on which fields have quotes.
    `spare` has room for `length` bytes, with `SLACK`.
    """
    end = address + length
    while end > address and (load_u8(end - 1) == _NEWLINE or load_u8(end - 1) == _RETURN):
        end -= 1
    if end == address:
        return 0
    cursor, start = out, address
    # Of the byte before the window: all ones within quotes; whether it closes them; whether it ends a field.
    was_inside, was_closing, was_end = 0, 0, 1
    # The doubled quotes of the fields that are not yet written. Those before the window are its lowest bit.
    doubled = 0
    while address <= end:
        left = end - address
        if 16 <= left <= 32:
            quotes, delimiters = _short_mask(address, left, quote), _short_mask(address, left, delimiter)
            breaks = _short_mask(address, left, _NEWLINE) | _short_mask(address, left, _RETURN)
            breaks |= _short_mask(address, left, escape) if escape != ABSENT else 0
        else:
            quotes, delimiters = range_mask(address, left, quote, 1), range_mask(address, left, delimiter, 1)
            breaks = line_break_mask(address, left, escape)
        inside = odd_so_far(quotes) ^ was_inside
        last = (left < WINDOW) << (left & 63)
        ends = delimiters & ~inside | last
        opening, closing = quotes & inside, quotes & ~inside
        after_closing = closing << 1 | was_closing
        doubled = opening & after_closing | (doubled != 0)
        wrong = opening & ~(ends << 1 | was_end | after_closing) | after_closing & ~(ends | opening)
        wrong |= last & inside | breaks & ~(inside if escape == ABSENT else 0)
        if wrong != 0 or (options & DOUBLE_QUOTE == 0 and doubled != 0):
            return UNTIDY
        was_inside, was_closing, was_end = inside >> 63, shift_right(closing, 63), shift_right(ends, 63)
        while ends != 0:
            place, field = trailing_zeros(ends), ends ^ (ends - 1)
            is_quoted, stop = shift_right(after_closing, place) & 1, address + place
            while options & SKIP_SPACES != 0 and start < stop and load_u8(start) == _SPACE:
                start += 1
            store_i64(cursor, start + is_quoted)
            store_i64(cursor + 8, stop - start - 2 * is_quoted)
            if doubled & field != 0:
                spare, doubled = _halve_quotes(cursor, quote, spare), doubled & ~field
            cursor, start, ends = cursor + PIECE, stop + 1, ends & ~field
        address += WINDOW
    return (cursor - out) >> 4


@called_routine
def scan_line(
    address: int, length: int, delimiter: int, quote: int, escape: int, options: int, state: int, out: int
) -> int:
    """Write the fields' bytes, of which there are at most `2 * length + 1`.

    Gives their number above `STATE_BITS` for the state that the line leaves.
    """
    start, end = out, address + length
    while address <= end:
        byte = load_u8(address) if address < end else _LINE_END
        address += 1
        is_newline = (byte == _NEWLINE) | (byte == _RETURN)
        is_break = is_newline | (byte == _LINE_END)
        # What to add to the field, if it is not negative.
        kept = -1
        if state == _AFTER_NEWLINE or (state == BETWEEN_RECORDS and is_break):
            if not is_break:
                return FAILED
            state = _AFTER_NEWLINE if is_newline else BETWEEN_RECORDS
        elif state == _AFTER_ESCAPE:
            kept = _NEWLINE if byte == _LINE_END else byte
            state = _AFTER_ESCAPED_NEWLINE if is_newline else _IN_FIELD
        elif state == _AFTER_ESCAPE_IN_QUOTES:
            kept, state = _NEWLINE if byte == _LINE_END else byte, IN_QUOTES
        elif state == IN_QUOTES:
            if byte == escape:
                state = _AFTER_ESCAPE_IN_QUOTES
            elif byte == quote:
                state = _AFTER_QUOTE if options & DOUBLE_QUOTE != 0 else _IN_FIELD
            else:
                kept = byte
        elif is_break:
            if is_newline or state != _AFTER_ESCAPED_NEWLINE:
                kept, state = FIELD_END, _AFTER_NEWLINE if is_newline else BETWEEN_RECORDS
        elif state == _AFTER_QUOTE:
            if byte == quote:
                kept, state = byte, IN_QUOTES
            elif byte == delimiter:
                kept, state = FIELD_END, _FIELD_START
            elif options & STRICT != 0:
                return FAILED
            else:
                kept, state = byte, _IN_FIELD
        elif state <= _FIELD_START and byte == quote:
            state = IN_QUOTES
        elif byte == escape:
            state = _AFTER_ESCAPE
        elif state <= _FIELD_START and byte == _SPACE and options & SKIP_SPACES != 0:
            state = _FIELD_START
        elif byte == delimiter:
            kept, state = FIELD_END, _FIELD_START
        else:
            kept = byte
            if state <= _FIELD_START:
                store_u8(out, UNQUOTED)
                out, state = out + (options & MARKS_UNQUOTED != 0), _IN_FIELD
        if kept >= 0:
            store_u8(out, kept)
            out += 1
    return (out - start) << STATE_BITS | state


@routine
def line_length(address: int, length: int, ends_at_return: int) -> int:
    """The bytes of the first line with its ending, as a `StringIO` gives it."""
    start, end = address, address + length
    while address < end:
        endings = range_mask(address, end - address, _NEWLINE, 1)
        if ends_at_return != 0:
            endings |= range_mask(address, end - address, _RETURN, 1)
        if endings != 0:
            address += trailing_zeros(endings) + 1
            is_pair = load_u8(address - 1) == _RETURN and address < end and load_u8(address) == _NEWLINE
            return address - start + is_pair
        address += WINDOW
    return length
