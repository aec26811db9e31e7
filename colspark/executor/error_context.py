"""Adds to a task's failure what only its executor knows: the whole row, and the file that it came from."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from colspark.columns.column import Column
from colspark.columns.decode import decode
from colspark.core import failed_rows
from colspark.core.failure import Failure
from colspark.core.scope import TaskScope
from colspark.runtime.rows import pieces


def with_context(failure: Failure, scope: TaskScope) -> Failure:
    if failure.kind != "error" or (failure.is_in_colspark and failure.row is None):
        return failure
    if failure.row is not None:
        for whole, projected in scope.projections.values():
            # Other fields may be read only now, and must not replace the error with one of their own.
            with contextlib.suppress(Exception):
                if text := _whole_row(whole, projected, failure.row.checksum):
                    failure = replace(failure, row=failure.row._replace(text=text))
                    break
    return replace(failure, input_files=tuple(scope.input_files))


def _whole_row(whole: Column, projected: Column, checksum: int | None) -> str | None:
    """The first row whose fields are those that the function failed on."""
    rows = (row for piece in pieces(projected) for row in decode(piece))
    for index, row in enumerate(rows if checksum is not None else ()):
        if failed_rows.checksum(row) == checksum:
            return failed_rows.shortened(decode(whole.slice(index, index + 1))[0])
    return None
