"""Splits lines into fields as `csv.reader` does: tidy lines at once, and any others byte by byte.

A dialect is its delimiter, quote and escape, each an ASCII byte or `ABSENT`, and the bits of its options.
"""

from colspark_kernels.memory import load_u8, store_i64, store_u8, trailing_zeros
from colspark_kernels.routine import called_routine, routine
from colspark_kernels.scanning import WINDOW, csv_mask, range_mask
from colspark_kernels.splitting import PIECE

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
def _halve_quotes(address: int, stop: int, quote: int, out: int) -> int:
    while address < stop:
        byte = load_u8(address)
        store_u8(out, byte)
        out += 1
        address += 1 + (byte == quote)
    return out


@routine
def split_tidy_line(
    address: int, length: int, delimiter: int, quote: int, escape: int, options: int, spare: int, out: int
) -> int:
    """Write the fields as pieces, and give their number; or `UNTIDY`.

    A tidy line is a whole record without escapes, whose quotes are all around fields or doubled within them.
    `spare` has room for `length` bytes.
    """
    end = address + length
    while end > address and (load_u8(end - 1) == _NEWLINE or load_u8(end - 1) == _RETURN):
        end -= 1
    if end == address:
        return 0
    cursor, start, marks = out, address, csv_mask(address, end - address, delimiter, quote, escape)
    # The quotes of the field so far, and the byte after the last of them, or else the field's first.
    quotes, after_quote = 0, address
    while True:
        while marks == 0 and end - address > WINDOW:
            address += WINDOW
            marks = csv_mask(address, end - address, delimiter, quote, escape)
        at = end
        if marks != 0:
            at = address + trailing_zeros(marks)
            marks &= marks - 1
            byte = load_u8(at)
            if byte != delimiter:
                if byte != quote or (quotes & 1 == 0 and at != after_quote):
                    return UNTIDY
                quotes, after_quote = quotes + 1, at + 1
                continue
            if quotes & 1 != 0:
                continue
        stop = at
        if quotes != 0:
            if quotes & 1 != 0 or at != after_quote or (quotes > 2 and options & DOUBLE_QUOTE == 0):
                return UNTIDY
            start, stop = start + 1, at - 1
            if quotes > 2:
                start, stop = spare, _halve_quotes(start, stop, quote, spare)
                spare = stop
        elif options & SKIP_SPACES != 0:
            while start < stop and load_u8(start) == _SPACE:
                start += 1
        store_i64(cursor, start)
        store_i64(cursor + 8, stop - start)
        cursor += PIECE
        if at == end:
            return (cursor - out) >> 4
        quotes, start, after_quote = 0, at + 1, at + 1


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
