"""The hash table behind grouping and joins, on keys that are words or runs of bytes."""

from colspark_kernels.hashing import last_bytes
from colspark_kernels.memory import (
    less_unsigned,
    load_i32,
    load_i64,
    mul_high,
    prefetch,
    shift_right,
    store_i32,
    store_i64,
)
from colspark_kernels.routine import routine
from colspark_kernels.text import same
from colspark_kernels.words import either, set_word, word_at

SPREAD = 0x3C79AC492BA7B653
SPREAD_AGAIN = 0x1C69B3F74AC4AE35
# A table with more bits than this misses a core's own cache, so each step of a search for a run is
# fetched some rows before the next.
CACHED_BITS, AHEAD = 16, 8


@routine
def digest_runs(offsets: int, data: int, count: int, words: int) -> None:
    """A word for each run that tells it from most others. Only tables use it, so it can be a cheap one."""
    end = data + word_at(offsets, count)
    for i in range(count):
        at = data + word_at(offsets, i)
        length = word_at(offsets, i + 1) - word_at(offsets, i)
        digest = length * SPREAD_AGAIN
        for j in range(length >> 3):
            digest ^= word_at(at, j)
            digest = digest * SPREAD ^ mul_high(digest, SPREAD)
        set_word(words, i, digest ^ last_bytes(at + (length & -8), length & 7, end))


@routine
def choose_slots(words: int, count: int, bits: int, slots: int) -> None:
    for i in range(count):
        mixed = word_at(words, i) * SPREAD
        set_word(slots, i, shift_right((mixed ^ shift_right(mixed, 32)) * SPREAD_AGAIN, 64 - bits))


@routine
def _row_ahead(slots: int, places: int, i: int, count: int) -> int:
    """The row in the first slot of a later key, or any row."""
    return max(load_i32(slots + 4 * word_at(places, min(i, count - 1))) - 1, 0)


@routine
def find_words(words: int, count: int, known: int, slots: int, bits: int, insert: int, rows: int) -> int:
    """Give each word the first row of `known` that equals it, or -1, and return how many had none.

    `slots` is `2**bits` int32s, each zero or one more than a row. To `insert`, the words are the known ones.
    """
    choose_slots(words, count, bits, rows)
    mask = (1 << bits) - 1
    misses = 0
    for i in range(count):
        word, slot = word_at(words, i), word_at(rows, i)
        row = load_i32(slots + 4 * slot) - 1
        while row >= 0 and word_at(known, row) != word:
            slot = (slot + 1) & mask
            row = load_i32(slots + 4 * slot) - 1
        if row < 0:
            misses += 1
            if insert:
                row = i
                store_i32(slots + 4 * slot, i + 1)
        set_word(rows, i, row)
    return misses


@routine
def find_in_range(words: int, count: int, low: int, slots: int, size: int, insert: int, rows: int) -> int:
    """As `find_words`, with a slot for each of `size` values from `low` on, and an empty one after those."""
    misses = 0
    for i in range(count):
        place = word_at(words, i) - low
        slot = slots + 4 * either(less_unsigned(place, size), place, size)
        row = load_i32(slot) - 1
        misses -= row >> 63
        if insert:
            row = either(row >> 63, i, row)
            store_i32(slot, row + 1)
        set_word(rows, i, row)
    return misses


@routine
def find_runs(
    hashes: int,
    offsets: int,
    data: int,
    count: int,
    known_hashes: int,
    known_offsets: int,
    known_data: int,
    slots: int,
    bits: int,
    insert: int,
    rows: int,
) -> int:
    """As `find_words`, for runs of bytes."""
    choose_slots(hashes, count, bits, rows)
    mask = (1 << bits) - 1
    misses = 0
    for i in range(count):
        if bits > CACHED_BITS:
            prefetch(slots + 4 * word_at(rows, min(i + 3 * AHEAD, count - 1)))
            later = _row_ahead(slots, rows, i + 2 * AHEAD, count)
            prefetch(known_hashes + 8 * later)
            prefetch(known_offsets + 8 * later)
            prefetch(known_data + word_at(known_offsets, _row_ahead(slots, rows, i + AHEAD, count)))
        slot, start = word_at(rows, i), word_at(offsets, i)
        length = word_at(offsets, i + 1) - start
        row = load_i32(slots + 4 * slot) - 1
        while row >= 0:
            if word_at(known_hashes, row) == word_at(hashes, i):
                known = word_at(known_offsets, row)
                same_length = word_at(known_offsets, row + 1) - known == length
                if same_length and same(data + start, known_data + known, length):
                    break
            slot = (slot + 1) & mask
            row = load_i32(slots + 4 * slot) - 1
        if row < 0:
            misses += 1
            if insert:
                row = i
                store_i32(slots + 4 * slot, i + 1)
        set_word(rows, i, row)
    return misses


@routine
def number_rows(rows: int, count: int, firsts: int) -> None:
    """Turn each key's first row into an id, counted in first-seen order, and list the ids' `firsts`."""
    made = 0
    for i in range(count):
        row = word_at(rows, i)
        set_word(firsts, made, i)
        set_word(rows, i, made)
        set_word(rows, i, word_at(rows, row))
        made += either(row ^ i, 0, 1)


@routine
def pair_rows(
    ids: int, count: int, starts: int, members: int, keep: int, cursor: int, room: int, ours: int, theirs: int
) -> int:
    """List up to `room` pairs of a row and a member of the group with its id, and return how many.

    A row whose id is -1 pairs with -1 if `keep`. `cursor` holds the row and member to go on from.
    """
    row = load_i64(cursor)
    done = load_i64(cursor + 8)
    made = 0
    while row < count and made < room:
        group = word_at(ids, row)
        set_word(ours, made, row)
        if group < 0:
            set_word(theirs, made, -1)
            made += keep
            row += 1
        else:
            place = word_at(starts, group) + done
            set_word(theirs, made, word_at(members, place))
            made += 1
            more = 1 if place + 1 < word_at(starts, group + 1) else 0
            done = (done + 1) * more
            row += 1 - more
    store_i64(cursor, row)
    store_i64(cursor + 8, done)
    return made


@routine
def count_and_add(ids: int, terms: int, count: int, counts: int, totals: int) -> None:
    """Add one to the count of each row's id, and its term, if there are `terms`, to that id's total."""
    for i in range(count):
        own = word_at(ids, i)
        set_word(counts, own, word_at(counts, own) + 1)
        if terms:
            set_word(totals, own, word_at(totals, own) + word_at(terms, i))
