"""`pd.isna` and `pd.notna`, and what `pd.NA` and `pd.NaT` do."""

from __future__ import annotations

import math
import operator
import sys
from typing import Any

from colspark.columns.shapes import BOOL, DATETIME, FLOAT, INT, NONE, STR, Binary, NumpyScalar, Scalar, Shape
from colspark.columns.types.missing import NA, NAT
from colspark.columns.types.pandas_times import InUnits
from colspark.columns.types.times import TIMEDELTA
from colspark.compiler.emit.dispatch import apply, truth
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import WHOLE, HostType, Predicate
from colspark.compiler.emit.rule_table import Priority, attribute, method, rule
from colspark.compiler.model.values import LOST, CarriedType, Choice, Value, boolean, describe, real
from colspark.compiler.python.objects import missing_value
from colspark.compiler.refusals import Unsupported


def carried(*shapes: Shape) -> Predicate:
    """It has no names, so that no remedy offers a missing value."""
    return Predicate((), lambda value: isinstance(value.type, CarriedType) and value.type.shape in shapes)


def of_pandas(name: str) -> Predicate:
    """The function or class that is `pandas.<name>`."""

    def test(value: Value) -> bool:
        own = getattr(sys.modules.get("pandas"), name, test)
        return isinstance(value.type, HostType) and value.type.object is own

    return Predicate((), test)


MISSING = carried(NA, NAT)
_NA, _NAT = carried(NA), carried(NAT)
_NUMBER = (INT, FLOAT, BOOL, NumpyScalar)


@rule("call", of_pandas("isna"), WHOLE, priority=Priority.SPECIAL)
def _is_missing(out: Emitter, function: Value, value: Value, /) -> Value:
    if isinstance(value, Choice):
        return out.cases(value, lambda option: _is_missing(out, function, option))
    kind = value.type
    if kind == NONE or MISSING(value):
        return boolean(True)
    if kind == FLOAT or (isinstance(kind, NumpyScalar) and kind.dtype.startswith("float")):
        return apply(out, math.isnan, value)
    if isinstance(kind, Scalar | Binary | NumpyScalar):
        return boolean(False)
    raise Unsupported(f"`pandas.isna` of {describe(kind)}", "it does for a number, a text or a date")


@rule("call", of_pandas("notna"), WHOLE, priority=Priority.SPECIAL)
def _is_present(out: Emitter, function: Value, value: Value, /) -> Value:
    return boolean(out.negate(truth(out, _is_missing(out, function, value))))


@rule(operator.is_, WHOLE, MISSING, priority=Priority.SPECIAL)
@rule(operator.is_, MISSING, WHOLE, priority=Priority.SPECIAL)
def _is(out: Emitter, a: Value, b: Value, /) -> Any:
    value, missing = (a, b) if MISSING(b) else (b, a)
    return NotImplemented if value.type == LOST else boolean(out.holds(value, missing.type))


def _not_available(out: Emitter, a: Value, b: Value, /) -> Value:
    return missing_value(NA)


# `**`, `&` and `|` are left to CPython, since some operands settle them whatever the other is.
for _name in "add sub mul truediv floordiv mod lt le eq ne gt ge".split():  # noqa: SIM905
    _other = (*_NUMBER, STR) if _name in ("add", "eq", "ne") else _NUMBER
    rule(getattr(operator, _name), _NA, (_NA, *_other))(_not_available)
    rule(getattr(operator, _name), _other, _NA)(_not_available)


@rule(operator.neg, _NA)
@rule(abs, _NA)
def _itself(out: Emitter, missing: Value, /) -> Value:
    return missing


def _not_a_time(out: Emitter, a: Value, b: Value, /) -> Value:
    return missing_value(NAT)


def _define_comparison(function: Any) -> None:
    @rule(function, _NAT, (_NAT, InUnits, DATETIME))
    @rule(function, InUnits, _NAT)
    def write(out: Emitter, a: Value, b: Value, /) -> Value:
        return boolean(function is operator.ne)


# NaT stands for a missing time and for a missing duration alike.
for _name in "add", "sub":
    rule(getattr(operator, _name), _NAT, (_NAT, InUnits, DATETIME, TIMEDELTA))(_not_a_time)
    rule(getattr(operator, _name), InUnits, _NAT)(_not_a_time)
for _name in "lt", "le", "eq", "ne", "gt", "ge":
    _define_comparison(getattr(operator, _name))
for _name in "year month day hour minute second day_of_week day_of_year quarter days seconds".split():  # noqa: SIM905
    attribute(_name, _NAT)(lambda out, _, /: real(math.nan))
for _name in "weekday", "total_seconds":
    method(_name, _NAT)(lambda out, _, /: real(math.nan))
