"""Days since 1970-01-01 to and from the Gregorian calendar, for the years 1 to 9999.

Within these routines a year starts in March, which puts the leap day at its end.
"""

from colspark_kernels.memory import byte_swap, divide_unsigned, store_i64
from colspark_kernels.routine import routine
from colspark_kernels.words import word_at

FIRST_DAY, LAST_DAY = -719162, 2932896
NOT_A_DAY = -(2**63)
# Where `civil_date` packs the year and the month; the day is lowest.
YEAR_SHIFT, MONTH_SHIFT = 9, 5

_MICROSECONDS_PER_DAY = 86_400_000_000
_DAYS_BEFORE_1970 = 719468
_DAYS_IN_400_YEARS, _DAYS_IN_4_YEARS, _DAYS_IN_5_MONTHS = 146097, 1461, 153


@routine
def civil_date(days: int) -> int:
    """The year, month and day, packed."""
    quarters = 4 * (days + _DAYS_BEFORE_1970) + 3
    century = divide_unsigned(quarters, _DAYS_IN_400_YEARS)
    quarters = (quarters - century * _DAYS_IN_400_YEARS) | 3
    year = divide_unsigned(quarters, _DAYS_IN_4_YEARS)
    day = (quarters - year * _DAYS_IN_4_YEARS) >> 2
    month = divide_unsigned(5 * day + 2, _DAYS_IN_5_MONTHS)
    day -= divide_unsigned(_DAYS_IN_5_MONTHS * month + 2, 5)
    late = month >= 10
    return (100 * century + year + late) << YEAR_SHIFT | (month + 3 - 12 * late) << MONTH_SHIFT | (day + 1)


@routine
def day_number(year: int, month: int, day: int) -> int:
    """`NOT_A_DAY` if the calendar has no such date."""
    if (year < 1) | (year > 9999) | (month < 1) | (month > 12) | (day < 1) | (day > 31):
        return NOT_A_DAY
    early = month <= 2
    years, months = year - early, month - 3 + 12 * early
    centuries = divide_unsigned(years, 100)
    days = 365 * years + (years >> 2) - centuries + (centuries >> 2) - _DAYS_BEFORE_1970
    days += divide_unsigned(_DAYS_IN_5_MONTHS * months + 2, 5) + day - 1
    # A day past its month's end falls in the next month.
    return days if day <= 28 or civil_date(days) & 31 == day else NOT_A_DAY


@routine
def date_states(values: int, count: int, size: int, states: int) -> None:
    """The bytes that CPython keeps a date's fields in: 4 for a count of days, or 10 for microseconds.

    `states` needs room for 16 bytes more.
    """
    for i in range(count):
        days, time = word_at(values, i), 0
        if size > 4:
            since_first = days - FIRST_DAY * _MICROSECONDS_PER_DAY
            days = divide_unsigned(since_first, _MICROSECONDS_PER_DAY)
            time, days = since_first - days * _MICROSECONDS_PER_DAY, days + FIRST_DAY
        date = civil_date(days)
        seconds = divide_unsigned(time, 1_000_000)
        minutes = divide_unsigned(seconds, 60)
        hours = divide_unsigned(minutes, 60)
        fraction = time - seconds * 1_000_000
        day = (date >> YEAR_SHIFT) << 16 | (date >> MONTH_SHIFT & 15) << 8 | date & 31
        clock = hours << 24 | (minutes - 60 * hours) << 16 | (seconds - 60 * minutes) << 8 | fraction >> 16
        store_i64(states + i * size, byte_swap(day << 32 | clock))
        store_i64(states + i * size + 8, byte_swap(fraction << 48))
