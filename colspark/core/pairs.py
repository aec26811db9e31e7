"""Explains a row that should have been a (key, value) pair.

The explanation is a note on Python's own exception, so that its class and text stay those that PySpark gives.
"""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Iterator
from typing import Any


def blame_row(error: Exception, row: Any) -> None:
    """`error` came from taking `row` apart."""
    error.add_note(
        f"An operation by key needs (key, value) pairs, but it met the row {reprlib.repr(row)}. "
        "Make pairs first, as with map or keyBy."
    )


def plain_pairs(rows: Iterable[Any], allow_longer: bool = False) -> Iterator[tuple[Any, Any]]:
    """With `allow_longer`, as in PySpark's joins, further fields are dropped."""
    for row in rows:
        try:
            key, value = (row[0], row[1]) if allow_longer else row
        except Exception as error:
            blame_row(error, row)
            raise
        yield key, value
