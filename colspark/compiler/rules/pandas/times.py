"""`pd.Timestamp`, `pd.Timedelta` and their like, of constants. `rules/dates` has what their values do."""

from __future__ import annotations

from colspark.columns.encode import shape_of
from colspark.columns.types.pandas_times import InUnits
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.rule_table import Priority, rule
from colspark.compiler.model.values import UNKNOWN, Value
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.pandas.missing import of_pandas

_MAKERS = tuple(map(of_pandas, ["Timestamp", "Timedelta", "to_datetime", "to_timedelta"]))


@rule("call", _MAKERS, priority=Priority.SPECIAL)
def _constant_time(out: Emitter, maker: Value, /, *arguments: Value, **keywords: Value) -> Value:
    given, named = list(map(out.constant, arguments)), {key: out.constant(v) for key, v in keywords.items()}
    name, constants = f"`pd.{maker.type.object.__name__}`", [*given, *named.values()]
    # Text without a year, such as "now" or "10:30", is taken to mean today.
    is_relative = "elta" not in name and any(type(c) is str and not c[:4].isdigit() for c in given[:1])
    if (
        is_relative
        or any(constant is UNKNOWN for constant in constants)
        or "ts_input" in named
        or "arg" in named
    ):
        raise Unsupported(
            f"{name} of anything but a constant", 'one such as `pd.Timestamp("2024-03-05")` does'
        )
    try:
        made = maker.type.object(*given, **named)
    except (ValueError, TypeError, LookupError, OverflowError):
        raise out.step_aside() from None
    if not isinstance(shape := shape_of(made), InUnits):
        raise Unsupported(f"this {name}", "one in Python's years, with no zone or a `ZoneInfo`, does")
    return Value(shape, shape.to_words(made) or ())
