"""Looks times up in the table of a zone's periods, which `colspark.columns.time_zones` makes.

Times are microseconds since 1970, and must be from `FIRST_TIME` to `LAST_TIME`. A table starts with a guide:
for each stretch of time, the 16-bit number of the period that it starts in. Then come two words for each
period: when it starts, in UTC, and its offset. The first starts before any time, and the last after any.
"""

from colspark_kernels.memory import load_i64, load_u16, shift_right
from colspark_kernels.routine import routine
from colspark_kernels.scanning import load_word
from colspark_kernels.text import same
from colspark_kernels.words import set_word, word_at

DAY = 86_400_000_000
# From the year 1900 to 2100.
FIRST_TIME, LAST_TIME = -25_567 * DAY, 47_847 * DAY
# A table reaches this much further, which is more than any offset. No period is shorter.
MARGIN = 2 * DAY
# A stretch is about 25 days, so that few have more than one period.
STRETCH_BITS = 41
STRETCHES = (LAST_TIME - FIRST_TIME + 2 * MARGIN >> STRETCH_BITS) + 1
PERIODS_AT, PERIOD_BYTES = 2 * STRETCHES, 16
# A directory of zones has this many words, each zero or the address of an entry: the length of a zone's key
# in one word, the key, and from `TABLE_AT` on, its table. There are some 600 zones.
DIRECTORY_WORDS, TABLE_AT = 4096, 128


@routine
def period_at(table: int, utc: int) -> int:
    """The address of the period that an instant is in."""
    first = load_u16(table + 2 * (utc - (FIRST_TIME - MARGIN) >> STRETCH_BITS))
    period = table + PERIODS_AT + PERIOD_BYTES * first
    while load_i64(period + PERIOD_BYTES) <= utc:
        period += PERIOD_BYTES
    return period


@routine
def offset_at(table: int, utc: int) -> int:
    return load_i64(period_at(table, utc) + 8)


@routine
def fold_at(table: int, utc: int) -> int:
    """One if clocks have gone back, and show this time for the second time."""
    period = period_at(table, utc)
    return (utc - load_i64(period) < load_i64(period - 8) - load_i64(period + 8)) + 0


@routine
def offset_on_clock(table: int, wall: int, fold: int) -> int:
    """Where clocks skip or repeat this time, `fold` chooses between the offsets before and after."""
    period = period_at(table, wall - DAY)
    before, after = load_i64(period + 8), load_i64(period + PERIOD_BYTES + 8)
    change = load_i64(period + PERIOD_BYTES) + (min(before, after) if fold else max(before, after))
    return after if wall >= change else before


@routine
def offsets_of(table: int, instants: int, count: int, is_before_fold: int, offsets: int) -> None:
    """The offset at each instant; or if `is_before_fold`, the offset when clocks first showed its time."""
    for i in range(count):
        utc = min(max(word_at(instants, i), FIRST_TIME), LAST_TIME)
        offset = offset_at(table, utc)
        set_word(offsets, i, offset_on_clock(table, utc + offset, 0) if is_before_fold else offset)


@routine
def zone_slot(directory: int, key: int, length: int) -> int:
    """The address of the word that has this key's entry, or of the empty one that should."""
    size = min(length, 8)
    slot = shift_right((load_word(key + length - size, size) + length) * 0x2545F4914F6CDD1D, 52)
    while True:
        entry = word_at(directory, slot)
        if entry == 0 or (load_i64(entry) == length and same(entry + 8, key, length) != 0):
            return directory + 8 * slot
        slot = (slot + 1) & DIRECTORY_WORDS - 1
