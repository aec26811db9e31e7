"""The memory of the sets and dicts that kernels make: a header, entries in order of arrival, and an index.

An entry starts with its key's hash, whose lowest bit is set once it has been removed. The index is open
addressing over 32-bit entry numbers that count from one, at the cell that the hash's upper bits name.
"""

from colspark_kernels.memory import (
    compare_bytes,
    copy_bytes,
    fill_bytes,
    leading_zeros,
    load_i64,
    load_u32,
    shift_right,
    store_i64,
    store_u32,
)
from colspark_kernels.routine import called_routine, routine
from colspark_kernels.words import set_word, word_at

# The header's words. USED counts the entries, DEAD those of them that are removed, and REMOVALS never falls.
ENTRIES, USED, ROOM, CELLS, SHIFT, DEAD, REMOVALS = 0, 8, 16, 24, 32, 40, 48
# Not zero while all of a Counter's counts are known to be positive.
IS_POSITIVE = 56
HEADER_BYTES = 64
REMOVED = 1
# A probe that meets another key is a mispredicted branch, so the index is at most a quarter full.
CELLS_PER_ENTRY = 4
INDEX_BYTES_PER_ENTRY = 4 * CELLS_PER_ENTRY


@routine
def give_room(header: int, memory: int, room: int) -> None:
    """Lay out an empty index, and after it `room` entries, which is a power of two."""
    fill_bytes(memory, 0, INDEX_BYTES_PER_ENTRY * room)
    store_i64(header + ENTRIES, memory + INDEX_BYTES_PER_ENTRY * room)
    store_i64(header + USED, 0)
    store_i64(header + ROOM, room)
    store_i64(header + CELLS, memory)
    store_i64(header + SHIFT, leading_zeros(CELLS_PER_ENTRY * room) + 1)
    store_i64(header + DEAD, 0)


@called_routine
def move_entries(header: int, stride: int, memory: int, room: int) -> None:
    """Move the live entries to this memory, which has room for the dead ones too."""
    first, count = load_i64(header + ENTRIES), load_i64(header + USED)
    give_room(header, memory, room)
    entries, shift, mask = load_i64(header + ENTRIES), load_i64(header + SHIFT), CELLS_PER_ENTRY * room - 1
    copy_bytes(entries, first, count * stride)
    used = 0
    for i in range(count):
        hash = load_i64(entries + i * stride)
        if hash & REMOVED:
            continue
        if used < i:
            copy_bytes(entries + used * stride, entries + i * stride, stride)
        used += 1
        cell = shift_right(hash, shift)
        while load_u32(memory + 4 * cell):
            cell = (cell + 1) & mask
        store_u32(memory + 4 * cell, used)
    store_i64(header + USED, used)


@called_routine
def forget_last(header: int, stride: int) -> None:
    """Drop the removed entries at the end. No earlier key's search leads past their cells."""
    used, cells, mask = load_i64(header + USED), load_i64(header + CELLS), load_i64(header + ROOM)
    mask = CELLS_PER_ENTRY * mask - 1
    while used:
        hash = load_i64(load_i64(header + ENTRIES) + (used - 1) * stride)
        if not hash & REMOVED:
            break
        cell = shift_right(hash, load_i64(header + SHIFT))
        while load_u32(cells + 4 * cell) != used:
            cell = (cell + 1) & mask
        store_u32(cells + 4 * cell, 0)
        store_i64(header + DEAD, load_i64(header + DEAD) - 1)
        used -= 1
    store_i64(header + USED, used)


@routine
def sort_members(offsets: int, count: int, ends: int, data: int, order: int, target: int) -> None:
    """Copy each set's members, the runs of `data` between `ends`, shortest first and then by their bytes."""
    for row in range(count):
        first, last = word_at(offsets, row), word_at(offsets, row + 1)
        for member in range(first, last):
            set_word(order, member, member)
        # Shell's sort, which for the usual few members is by insertion.
        gap = last - first
        while gap > 1:
            gap = gap * 5 // 11 if gap > 8 else 1
            for i in range(first + gap, last):
                member, place = word_at(order, i), i
                start = word_at(ends, member)
                size = word_at(ends, member + 1) - start
                while place - gap >= first:
                    other = word_at(order, place - gap)
                    sign = word_at(ends, other + 1) - word_at(ends, other) - size
                    if sign == 0:
                        sign = compare_bytes(data + word_at(ends, other), data + start, size)
                    if sign <= 0:
                        break
                    set_word(order, place, other)
                    place -= gap
                set_word(order, place, member)
        at = target + word_at(ends, first)
        for i in range(first, last):
            start = word_at(ends, word_at(order, i))
            size = word_at(ends, word_at(order, i) + 1) - start
            copy_bytes(at, data + start, size)
            at += size
