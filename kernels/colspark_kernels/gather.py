"""Moving rows: counting sorts, and gathers of words and of variable-length rows."""

from colspark_kernels.memory import (
    copy_bytes,
    fill_bytes,
    load_i32,
    load_i64,
    load_u8,
    prefetch,
    store_i64,
    store_u8,
)
from colspark_kernels.routine import routine
from colspark_kernels.words import set_word, word_at

# Copying this many bytes whatever a shorter run's length takes no call and no branch on that length.
SHORT_RUN = 32
# A run is fetched this many rows before it is copied.
AHEAD = 12


@routine
def count_buckets(parts: int, part_count: int, starts: int, bucket_count: int) -> None:
    """Where each bucket begins, and then where the last ends. A part is its buckets' address and its rows."""
    fill_bytes(starts, 0, 8 * (bucket_count + 1))
    for part in range(part_count):
        buckets = word_at(parts, 2 * part)
        for i in range(word_at(parts, 2 * part + 1)):
            at = starts + 8 + 8 * word_at(buckets, i)
            store_i64(at, load_i64(at) + 1)
    total = 0
    for i in range(bucket_count + 1):
        total += word_at(starts, i)
        set_word(starts, i, total)


@routine
def scatter_words(
    buckets: int, count: int, cursors: int, source: int, target: int, second_source: int, second_target: int
) -> None:
    """Append each word to its bucket in `target`; without a `source`, append its row number.

    A second array, if there is one, moves in the same pass.
    """
    for i in range(count):
        cursor = cursors + 8 * word_at(buckets, i)
        place = load_i64(cursor)
        store_i64(cursor, place + 1)
        prefetch(target + 8 * place + 64)
        set_word(target, place, word_at(source, i) if source else i)
        if second_source:
            prefetch(second_target + 8 * place + 64)
            set_word(second_target, place, word_at(second_source, i))


@routine
def sort_words(
    parts: int, part_count: int, starts: int, bucket_count: int, cursors: int, arrays: int, array_count: int
) -> None:
    """Put arrays of words in bucket order. For each, `arrays` has a target and then each part's source."""
    width = part_count + 1
    for first in range(0, array_count, 2):
        copy_bytes(cursors, starts, 8 * bucket_count)
        one, other = arrays + 8 * width * first, arrays + 8 * width * (first + 1)
        has_other = first + 1 < array_count
        for part in range(part_count):
            scatter_words(
                word_at(parts, 2 * part),
                word_at(parts, 2 * part + 1),
                cursors,
                word_at(one, part + 1),
                word_at(one, 0),
                word_at(other, part + 1) if has_other else 0,
                word_at(other, 0) if has_other else 0,
            )


@routine
def take_words(source: int, rows: int, count: int, target: int) -> None:
    """Gather the words of some rows; a negative row gives the first."""
    for i in range(count):
        row = word_at(rows, i)
        set_word(target, i, word_at(source, row & ~(row >> 63)))


@routine
def take_half_words(source: int, rows: int, count: int, target: int) -> None:
    """As `take_words`, from signed 32-bit ints."""
    for i in range(count):
        row = word_at(rows, i)
        set_word(target, i, load_i32(source + 4 * (row & ~(row >> 63))))


@routine
def take_bytes(source: int, rows: int, count: int, target: int) -> None:
    """As `take_words`."""
    for i in range(count):
        row = word_at(rows, i)
        store_u8(target + i, load_u8(source + (row & ~(row >> 63))))


@routine
def measure_runs(offsets: int, are_narrow: int, rows: int, count: int, starts: int, taken: int) -> int:
    """Where the runs of some rows start, and the offsets that they get when `taken`. Returns their items.

    A negative row is an empty run. Offsets that `are_narrow` have 32 bits.
    """
    total = 0
    set_word(taken, 0, 0)
    for i in range(count):
        row = word_at(rows, i)
        absent = row >> 63
        row &= ~absent
        if are_narrow:
            start, stop = load_i32(offsets + 4 * row), load_i32(offsets + 4 * row + 4)
        else:
            start, stop = word_at(offsets, row), word_at(offsets, row + 1)
        total += (stop - start) & ~absent
        set_word(starts, i, start)
        set_word(taken, i + 1, total)
    return total


@routine
def copy_runs(starts: int, taken: int, count: int, width: int, source: int, size: int, target: int) -> None:
    """Gather the runs of `width`-byte items that `measure_runs` has found. `source` has `size` bytes."""
    last_from, last_to = size - SHORT_RUN, word_at(taken, count) * width - SHORT_RUN
    to = 0
    for i in range(count):
        prefetch(source + width * word_at(starts, min(i + AHEAD, count - 1)))
        at, end = word_at(starts, i) * width, word_at(taken, i + 1) * width
        if (SHORT_RUN - (end - to)) | (last_from - at) | (last_to - to) >= 0:
            copy_bytes(target + to, source + at, SHORT_RUN)
        else:
            copy_bytes(target + to, source + at, end - to)
        to = end
