"""Each key's lowest few words so far, to tell the rows that cannot be among them."""

from colspark_kernels.memory import load_i64, load_u8, prefetch, shift_right, store_i64, store_u8
from colspark_kernels.routine import routine
from colspark_kernels.sorting import HIGHEST, ROW_MASK
from colspark_kernels.tables import choose_slots
from colspark_kernels.words import set_word, word_at

# An entry is a word that says whether it is in use, the key, and its lowest words from the highest down.
HEAD_WORDS = 2
AHEAD = 16


@routine
def mark_lowest(
    keys: int,
    words: int,
    count: int,
    flip: int,
    wanted: int,
    table: int,
    bits: int,
    room: int,
    slots: int,
    marks: int,
) -> int:
    """Mark each row unless `wanted` rows of its key, here or earlier, have a lower `word ^ flip`.

    The table has `2**bits` entries, and takes `room` more keys. Returns the room that is left.
    """
    size, mask = 8 * (HEAD_WORDS + wanted), shift_right(-1, 64 - bits)
    choose_slots(keys, count, bits, slots)
    # Once the table has filled, few rows are as low as their key's bound. They are listed in `slots`.
    listed = 0
    for i in range(count):
        prefetch(table + size * word_at(slots, min(i + AHEAD, count - 1)) + 8)
        key, word, slot = word_at(keys, i), word_at(words, i) ^ flip, word_at(slots, i)
        while load_i64(table + size * slot) and load_i64(table + size * slot + 8) != key:
            slot = (slot + 1) & mask
        entry = table + size * slot
        if load_i64(entry) == 0:
            if room == 0:
                store_u8(marks + i, 1)
                continue
            room -= 1
            store_i64(entry, 1)
            store_i64(entry + 8, key)
            for j in range(wanted):
                set_word(entry, HEAD_WORDS + j, HIGHEST)
        at = entry + 8 * HEAD_WORDS
        if word <= load_i64(at):
            set_word(slots, listed, slot << 32 | i)
            listed += 1
            while at + 8 < entry + size and word < load_i64(at + 8):
                store_i64(at, load_i64(at + 8))
                at += 8
            store_i64(at, word)
    for place in range(listed):
        slot, i = word_at(slots, place) >> 32, word_at(slots, place) & ROW_MASK
        is_low = word_at(words, i) ^ flip <= word_at(table + size * slot, HEAD_WORDS)
        store_u8(marks + i, load_u8(marks + i) | is_low)
    return room
