"""The hash table behind grouping and joins, on keys that are words or runs of bytes."""

from colspark_kernels.memory import (
    compare_bytes,
    load_i32,
    load_i64,
    mul_high,
    prefetch,
    shift_right,
    store_i32,
    store_i64,
)
from colspark_kernels.routine import routine

SPREAD = 0x3C79AC492BA7B653
SPREAD_AGAIN = 0x1C69B3F74AC4AE35
# How many rows ahead a slot is fetched: about one memory latency.
LOOKAHEAD = 16


@routine
def number_keys(
    words: int,
    offsets: int,
    data: int,
    count: int,
    known_words: int,
    known_offsets: int,
    known_data: int,
    known_ids: int,
    slots: int,
    bits: int,
    ids: int,
    firsts: int,
) -> int:
    """Give each key the id of the equal known key. Keys with `offsets` are runs, and `words` their hashes.

    `slots` is `2**bits` int32s, each zero or one more than a known row. With `firsts`, the keys are the
    known ones: a new key takes the next id and its row goes in `firsts`, and the result is the number of
    ids. Otherwise an unknown key gets -1 and the result is the number of those. Without `known_ids`, a
    known key's id is its row.
    """
    mask = (1 << bits) - 1
    misses = 0
    # The slots are found first, in a loop without branches, and wait where their ids will go.
    for i in range(count):
        word = load_i64(words + 8 * i)
        store_i64(
            ids + 8 * i, shift_right((word * SPREAD ^ mul_high(word, SPREAD)) * SPREAD_AGAIN, 64 - bits)
        )
    for i in range(count):
        if i + 2 * LOOKAHEAD < count:
            prefetch(slots + 4 * load_i64(ids + 8 * (i + 2 * LOOKAHEAD)))
            prefetch(known_words + 8 * load_i32(slots + 4 * load_i64(ids + 8 * (i + LOOKAHEAD))) - 8)
        word = load_i64(words + 8 * i)
        slot = load_i64(ids + 8 * i)
        row = load_i32(slots + 4 * slot) - 1
        while row >= 0:
            if load_i64(known_words + 8 * row) == word:
                if not offsets:
                    break
                start = load_i64(offsets + 8 * i)
                length = load_i64(offsets + 8 * i + 8) - start
                known = load_i64(known_offsets + 8 * row)
                same_length = load_i64(known_offsets + 8 * row + 8) - known == length
                if same_length and compare_bytes(data + start, known_data + known, length) == 0:
                    break
            slot = (slot + 1) & mask
            row = load_i32(slots + 4 * slot) - 1
        if row < 0:
            if firsts:
                store_i32(slots + 4 * slot, i + 1)
                store_i64(firsts + 8 * misses, i)
                row = misses
            misses += 1
        elif known_ids:
            row = load_i64(known_ids + 8 * row)
        store_i64(ids + 8 * i, row)
    return misses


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
        group = load_i64(ids + 8 * row)
        store_i64(ours + 8 * made, row)
        if group < 0:
            store_i64(theirs + 8 * made, -1)
            made += keep
            row += 1
        else:
            place = load_i64(starts + 8 * group) + done
            store_i64(theirs + 8 * made, load_i64(members + 8 * place))
            made += 1
            more = 1 if place + 1 < load_i64(starts + 8 * group + 8) else 0
            done = (done + 1) * more
            row += 1 - more
    store_i64(cursor, row)
    store_i64(cursor + 8, done)
    return made
