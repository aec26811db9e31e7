"""Explains a row that should have been a (key, value) pair.

The explanation is a note on Python's own exception, so that its class and text stay those that PySpark gives.
"""

from __future__ import annotations

import reprlib
from typing import Any


def blame_row(error: Exception, row: Any) -> None:
    """`error` came from taking `row` apart."""
    error.add_note(
        f"An operation by key needs (key, value) pairs, but it met the row {reprlib.repr(row)}. "
        "Make pairs first, as with map or keyBy."
    )
