"""Days since 1970-01-01 to and from the Gregorian calendar, for the years 1 to 9999.

Within these routines a year starts in March, which puts the leap day at its end.
"""

from colspark_kernels.memory import divide_unsigned
from colspark_kernels.routine import routine

FIRST_DAY, LAST_DAY = -719162, 2932896
NOT_A_DAY = -(2**63)
# Where `civil_date` packs the year and the month; the day is lowest.
YEAR_SHIFT, MONTH_SHIFT = 9, 5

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
