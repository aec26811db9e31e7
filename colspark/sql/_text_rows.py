"""The step behind `read.text`, apart from the session so that workers import little to run it."""

from colspark.core.row import Row


def as_value_row(line: str) -> Row:
    return Row(value=line)
