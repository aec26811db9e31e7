"""Runs steps in kernels on the task's own thread, and runs the rows that they step aside from in CPython."""

from colspark.executor.fusion.keyed import KeyedTable, keyed_table
from colspark.executor.fusion.planning import Verdict, judge, prefix, refuse_shapeless
from colspark.executor.fusion.running import run
from colspark.executor.fusion.table import TableFull

__all__ = ["KeyedTable", "TableFull", "Verdict", "judge", "keyed_table", "prefix", "refuse_shapeless", "run"]
