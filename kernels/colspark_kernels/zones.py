"""Looks times up in the table of a zone's periods, which `colspark.columns.time_zones` makes.

Times are microseconds since 1970, and must be from `FIRST_TIME` to `LAST_TIME`. A table starts with a guide:
for each stretch of time, the 16-bit number of the period that it starts in. Then come two words for each
period: when it starts, in UTC, and its offset. The first starts before any time, and the last after any.
"""

from colspark_kernels.memory import load_i64, load_u16
from colspark_kernels.routine import routine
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
