"""Keys as words or bytes that compare as Python's values do; stable sorts and searches over them."""

from colspark_kernels.gather import AHEAD
from colspark_kernels.memory import (
    byte_swap,
    compare_bytes,
    copy_bytes,
    count_ones,
    fill_bytes,
    leading_zeros,
    load_i32,
    load_i64,
    load_u8,
    prefetch,
    shift_right,
    store_i32,
    store_i64,
    store_u8,
    trailing_zeros,
)
from colspark_kernels.routine import routine
from colspark_kernels.words import either, set_word, word_at

LOWEST = -(2**63)
HIGHEST = 2**63 - 1
INFINITY_BITS = 0x7FF0000000000000
SAW_NAN = 1
SAW_NEGATIVE_ZERO = 2

# Up to this many words, inserting each in its place beats counting digits.
FEW = 24
# The counters of a digit this wide, and the lines that they write to, stay in the fastest caches.
DIGIT_BITS = 11
COUNTER_BYTES = 8 << DIGIT_BITS
ROW_MASK = 2**32 - 1
# The words that a search takes through each of its steps together.
SEARCH_BLOCK = 512
# A word stands for this many bytes of a run; its last byte says how many there were, or that more follow.
BYTES_PER_WORD = 7
MORE_FOLLOWS = 8
EVERY_BYTE = 0x0101010101010101


@routine
def float_words(values: int, count: int, serial: int, words: int) -> int:
    """Words in the order of the floats. Both zeros give one word, and each NaN a low one of its own."""
    saw = 0
    for i in range(count):
        bits = word_at(values, i)
        size = bits & HIGHEST
        saw |= (SAW_NAN if size > INFINITY_BITS else 0) | (SAW_NEGATIVE_ZERO if bits == LOWEST else 0)
        word = -size if bits < 0 else size
        set_word(words, i, LOWEST + serial + i if size > INFINITY_BITS else word)
    return saw


@routine
def append_words(words: int, count: int, cursors: int, target: int) -> None:
    """Add each word to its row's run, as eight bytes that compare as the words do."""
    for i in range(count):
        at = word_at(cursors, i)
        store_i64(target + at, byte_swap(word_at(words, i) ^ LOWEST))
        set_word(cursors, i, at + 8)


@routine
def append_runs(
    offsets: int, lengths: int, data: int, count: int, wide: int, cursors: int, target: int
) -> None:
    """Add each run to its row's run, ended by a zero that is lower than anything else in its place.

    UTF-8 never holds 255, so each byte is raised by one. Bytes of any value are `wide`: a one precedes each.
    """
    for i in range(count):
        at = target + word_at(cursors, i)
        start = data + word_at(offsets, i)
        length = word_at(lengths, i)
        if wide or length < 8:
            while length:
                store_u8(at, 1)
                store_u8(at + wide, load_u8(start) + 1 - wide)
                at, start, length = at + 1 + wide, start + 1, length - 1
        else:
            while length > 8:
                store_i64(at, load_i64(start) + EVERY_BYTE)
                at, start, length = at + 8, start + 8, length - 8
            at += length
            store_i64(at - 8, load_i64(start + length - 8) + EVERY_BYTE)
        store_u8(at, 0)
        set_word(cursors, i, at + 1 - target)


@routine
def sort_by_digit(
    source: int, target: int, size: int, low: int, shift: int, bits: int, counters: int
) -> None:
    """Counting-sort `size` bytes of (word, row) pairs by one digit of `word - low`."""
    mask = (1 << bits) - 1
    fill_bytes(counters, 0, 4 << bits)
    for at in range(source, source + size, 16):
        counter = counters + 4 * (shift_right(load_i64(at) - low, shift) & mask)
        store_i32(counter, load_i32(counter) + 1)
    total = 0
    for counter in range(counters, counters + (4 << bits), 4):
        here = load_i32(counter)
        store_i32(counter, total)
        total += here
    for at in range(source, source + size, 16):
        counter = counters + 4 * (shift_right(load_i64(at) - low, shift) & mask)
        place = load_i32(counter)
        store_i32(counter, place + 1)
        copy_bytes(target + 16 * place, at, 16)


@routine
def sort_pairs(first: int, last: int, spare: int, counters: int, stack: int) -> None:
    """Stably sort the (word, row) pairs between two addresses.

    Two digits from the top of the words' range leave few ties; each run of ties is sorted in its turn.
    """
    top = stack
    while True:
        if last - first <= 16 * FEW:
            for at in range(first + 16, last, 16):
                word, row = load_i64(at), load_i64(at + 8)
                while at > first and load_i64(at - 16) > word:
                    copy_bytes(at, at - 16, 16)
                    at -= 16
                store_i64(at, word)
                store_i64(at + 8, row)
        else:
            low = high = load_i64(first)
            for at in range(first, last, 16):
                word = load_i64(at)
                low = word if word < low else low
                high = word if word > high else high
            bits = (64 - leading_zeros(last - first)) >> 1
            bits = bits if bits < DIGIT_BITS else DIGIT_BITS
            shift = 64 - leading_zeros(high - low) - 2 * bits
            shift = shift if shift > 0 else 0
            source, target, digit = first, spare, shift
            while high != low and digit < shift + 2 * bits:
                sort_by_digit(source, target, last - first, low, digit, bits, counters)
                source, target, digit = target, source, digit + bits
            while shift and first < last:
                digits = shift_right(load_i64(first) - low, shift)
                at = first + 16
                while at < last and shift_right(load_i64(at) - low, shift) == digits:
                    at += 16
                if at > first + 16:
                    store_i64(top, first)
                    store_i64(top + 8, at)
                    top += 16
                first = at
        if top == stack:
            return
        top -= 16
        first, last = load_i64(top), load_i64(top + 8)


@routine
def order_words(words: int, count: int, flip: int, space: int, order: int) -> None:
    """The rows in stable order of `word ^ flip`. `space` has 40 bytes a row, and COUNTER_BYTES.

    The top two digits of a word's range and its row share one word, so there is half as much to move as
    with pairs. Only the rows that tie on both digits become pairs.
    """
    low, high = HIGHEST, LOWEST
    for i in range(count):
        word = word_at(words, i) ^ flip
        low = word if word < low else low
        high = word if word > high else high
    bits = (70 - leading_zeros(count)) >> 1
    bits = bits if bits < DIGIT_BITS else DIGIT_BITS
    shift = 64 - leading_zeros(high - low) - 2 * bits
    shift = shift if shift > 0 else 0
    # Each value of a digit has a word of two counters: the lower digit's, then the upper's.
    counters, mask = space + 40 * count, (1 << bits) - 1
    fill_bytes(counters, 0, 8 << bits)
    for i in range(count):
        digits = shift_right((word_at(words, i) ^ flip) - low, shift)
        lower, upper = counters + 8 * (digits & mask), counters + 8 * (digits >> bits) + 4
        store_i32(lower, load_i32(lower) + 1)
        store_i32(upper, load_i32(upper) + 1)
    total = 0
    for i in range(mask + 1):
        here = word_at(counters, i)
        set_word(counters, i, total)
        total += here
    for i in range(count):
        digits = shift_right((word_at(words, i) ^ flip) - low, shift)
        lower = counters + 8 * (digits & mask)
        place = load_i32(lower)
        store_i32(lower, place + 1)
        set_word(space, place, digits << 32 | i)
    for i in range(count):
        entry = word_at(space, i)
        upper = counters + 8 * (entry >> 32 + bits) + 4
        place = load_i32(upper)
        store_i32(upper, place + 1)
        set_word(order, place, entry)
    i = 1
    while shift and i < count:
        if (word_at(order, i - 1) ^ word_at(order, i)) >> 32 == 0:
            first, end = i - 1, space
            i, digits = first, word_at(order, first) >> 32
            while i < count and word_at(order, i) >> 32 == digits:
                store_i64(end, word_at(words, word_at(order, i) & ROW_MASK) ^ flip)
                store_i64(end + 8, word_at(order, i))
                i, end = i + 1, end + 16
            sort_pairs(space, end, space + 16 * count, counters, space + 32 * count)
            while end > space:
                end -= 16
                set_word(order, first + ((end - space) >> 4), load_i64(end + 8))
        i += 1
    for i in range(count):
        set_word(order, i, word_at(order, i) & ROW_MASK)


@routine
def text_word(head: int, left: int) -> int:
    """The word of a run with `left` bytes, of which `head` holds the first, up to BYTES_PER_WORD."""
    return (byte_swap(head) | (left if left < MORE_FOLLOWS else MORE_FOLLOWS)) ^ LOWEST


@routine
def _shared_bytes(offsets: int, data: int, first: int, last: int, depth: int) -> int:
    """A number of leading bytes, `depth` at least, on which the runs of some (word, row) pairs agree."""
    row = load_i64(first + 8)
    model, shared = data + word_at(offsets, row), word_at(offsets, row + 1) - word_at(offsets, row)
    while first + 16 < last and shared > depth:
        first += 16
        prefetch(offsets + 8 * load_i64(min(first + 32 * AHEAD, last - 16) + 8))
        prefetch(data + word_at(offsets, load_i64(min(first + 16 * AHEAD, last - 16) + 8)) + depth)
        row = load_i64(first + 8)
        start, at = word_at(offsets, row), depth
        shared = min(shared, word_at(offsets, row + 1) - start)
        if shared < 8:
            return depth
        while at < shared:
            # The last word overlaps the one before it.
            at = min(at, shared - 8)
            differences = load_i64(model + at) ^ load_i64(data + start + at)
            if differences != 0:
                shared = at + (trailing_zeros(differences) >> 3)
            at += 8
    return shared


@routine
def _squeeze(first: int, last: int) -> None:
    """Drop from each byte of the pairs' words the upper bits that all share, as digits and letters do."""
    differing = 0
    for at in range(first, last, 16):
        differing |= load_i64(at) ^ load_i64(first)
    # Each byte keeps its bits up to the highest that differs.
    for step in range(1, 8):
        differing |= shift_right(differing, step) & EVERY_BYTE * (255 >> step)
    for at in range(first, last, 16):
        word, squeezed = (load_i64(at) ^ LOWEST) & differing, 0
        for shift in range(56, -8, -8):
            squeezed = squeezed << count_ones(differing >> shift & 255) | word >> shift & 255
        store_i64(at, squeezed ^ LOWEST)


@routine
def order_runs(offsets: int, data: int, rows: int, count: int, flip: int, space: int, order: int) -> None:
    """The rows in stable order of their bytes, descending if `flip` is -1. They are sorted by the first few
    bytes in which any differ, and ties likewise. `space` has 56 bytes a row, and COUNTER_BYTES.

    Equal runs keep their order in `rows`, if that is given.
    """
    for i in range(count):
        store_i64(space + 16 * i + 8, word_at(rows, i) if rows else i)
    end = word_at(offsets, count)
    stack = top = space + 40 * count
    first, last, depth = space, space + 16 * count, 0
    while count:
        depth = _shared_bytes(offsets, data, first, last, depth)
        for at in range(first, last, 16):
            row = load_i64(at + 8)
            start = word_at(offsets, row) + depth
            left = word_at(offsets, row + 1) - start
            word = 0
            used = left if left < BYTES_PER_WORD else BYTES_PER_WORD
            if start + 8 <= end:
                word = load_i64(data + start) & ((1 << 8 * used) - 1)
            else:
                for byte in range(used):
                    word |= load_u8(data + start + byte) << 8 * byte
            store_i64(at, text_word(word, left) ^ flip)
        if last - first > 16 * FEW:
            _squeeze(first, last)
        sort_pairs(first, last, space + 16 * count, space + 56 * count, space + 32 * count)
        while first < last:
            word, row = load_i64(first), load_i64(first + 8)
            at = first + 16
            while at < last and load_i64(at) == word:
                at += 16
            if at > first + 16 and word_at(offsets, row + 1) - word_at(offsets, row) > depth + BYTES_PER_WORD:
                store_i64(top, first)
                store_i64(top + 8, at)
                store_i64(top + 16, depth + BYTES_PER_WORD)
                top += 24
            first = at
        if top == stack:
            break
        top -= 24
        first, last, depth = load_i64(top), load_i64(top + 8), load_i64(top + 16)
    for i in range(count):
        set_word(order, i, load_i64(space + 16 * i + 8))


@routine
def search_words(
    words: int, count: int, bounds: int, low: int, high: int, shift: int, guide: int, span: int, places: int
) -> None:
    """How many of the sorted `bounds`, from `low` to `high`, lie below each word.

    `guide` has a place for each value of `(word - low) >> shift`, and the answer is at most `span` further.
    """
    start = 0
    while start < count:
        stop = start + SEARCH_BLOCK if start + SEARCH_BLOCK < count else count
        for i in range(start, stop):
            word = word_at(words, i)
            word = either(word < low, low, either(word > high, high, word))
            set_word(places, i, word_at(guide, shift_right(word - low, shift)))
        left = span + 1
        while left > 1:
            half = left >> 1
            for i in range(start, stop):
                place = word_at(places, i)
                is_above = word_at(bounds, place + half - 1) < word_at(words, i)
                set_word(places, i, either(is_above, place + half, place))
            left -= half
        start = stop


@routine
def head_words(offsets: int, data: int, count: int, prefix: int, size: int, heads: int) -> None:
    """Words in the order of the runs, though unequal runs may tie: the eight bytes that follow a `prefix`
    of `size` bytes, or the lowest or highest word for a run that starts otherwise.
    """
    end = word_at(offsets, count)
    for i in range(count):
        start = word_at(offsets, i)
        left = word_at(offsets, i + 1) - start - size
        sign = compare_bytes(data + start, prefix, size + (left if left < 0 else 0)) if size else 0
        word = -1 if sign > 0 else 0
        if sign == 0 and left > 0:
            start, used = start + size, left if left < 8 else 8
            if start + 8 <= end:
                word = load_i64(data + start) & shift_right(-1, 64 - 8 * used)
            else:
                for byte in range(used):
                    word |= load_u8(data + start + byte) << 8 * byte
        set_word(heads, i, byte_swap(word) ^ LOWEST)


@routine
def search_runs(
    offsets: int,
    data: int,
    heads: int,
    count: int,
    bounds: int,
    text: int,
    bound_heads: int,
    bound_count: int,
    or_equal: int,
    places: int,
) -> None:
    """How many sorted `bounds`, which are offsets into `text`, are less than each run, `or_equal`.

    `places` comes with how many of their heads are less than the run's, which is the answer unless one ties.
    """
    for i in range(count):
        place = word_at(places, i)
        if place == bound_count or word_at(bound_heads, place) != word_at(heads, i):
            continue
        start = word_at(offsets, i)
        length = word_at(offsets, i + 1) - start
        left = bound_count + 1 - place
        while left > 1:
            half = left >> 1
            bound = word_at(bounds, place + half - 1)
            size = word_at(bounds, place + half) - bound
            sign = compare_bytes(text + bound, data + start, size if size < length else length)
            place += half * ((sign if sign else size - length) < or_equal)
            left -= half
        set_word(places, i, place)
