"""What is known of a column's values without reading them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple


class Between(NamedTuple):
    """Any value from `low` to `high`, which are of the column's class but need not be among its values."""

    low: Any
    high: Any
    # Statistics leave NaN out.
    may_be_nan: bool = False


class RowRanges(NamedTuple):
    """Some `Row`s of a table."""

    names: Sequence[str]
    # For a field's position: values and `Between`s that cover each row's, or None if nothing is known.
    options: Callable[[int], Sequence[Any] | None]


# Says what filters do with some rows. None: they drop them all. Otherwise, the positions of the fields that
# need not be read, which are those that only filters use, if the filters keep every row.
Judge = Callable[[RowRanges], Collection[int] | None]


def covering(parts: Sequence[list[Any] | None]) -> list[Any] | None:
    """The options of a field in several sets of rows together, given those in each."""
    if len(parts) == 1:
        return parts[0]
    if None in parts:
        return None
    options = [option for part in parts for option in part or ()]
    ranges = [o if isinstance(o, Between) else Between(o, o) for o in options if o is not None]
    if not ranges or type(ranges[0].low) is bool:
        return list(dict.fromkeys(options))
    lows, highs, may_be_nan = zip(*ranges, strict=True)
    return [Between(min(lows), max(highs), any(may_be_nan))] + [None] * (len(ranges) < len(options))


def common(parts: Sequence[list[Any] | None]) -> list[Any] | None:
    """A range that lies within that of each set of rows, given their options; or None."""
    ranges = [option for part in parts for option in part or () if isinstance(option, Between)]
    if len(ranges) != len(parts):
        return None
    low, high = max(each.low for each in ranges), min(each.high for each in ranges)
    return [Between(low, high)] if low < high else None
