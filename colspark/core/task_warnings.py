"""Warnings that the driver gives once for each context, wherever they arise."""

from __future__ import annotations

import warnings

from colspark.core import scope

# A task's warnings travel with what it has added to accumulators, under an id that none of those has.
UPDATE_ID = -1

_given: set[str] = set()


def warn_once(message: str, file: str) -> None:
    """`file` is what the warning is about."""
    if (task := scope.current()) is not None:
        task.updates.setdefault(UPDATE_ID, {})[message] = file
    elif message not in _given:
        _given.add(message)
        warnings.warn_explicit(message, UserWarning, file, 0)


def start_afresh() -> None:
    _given.clear()
