"""Values as text: `str`, `repr`, `format`, f-strings, and constant templates for `%` and `str.format`."""

from __future__ import annotations

import operator
import re
import string
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from colspark.columns.shapes import BOOL, FLOAT, INT, NONE, STR, AnyDecimal, NumpyScalar
from colspark.compiler.emit import origins, sequences
from colspark.compiler.emit.dispatch import apply, as_int, call_method
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import for_each
from colspark.compiler.emit.patterns import ANY, WHOLE, record, sequence
from colspark.compiler.emit.rule_table import method, rule
from colspark.compiler.model.values import UNKNOWN, Record, Value, describe
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.objects.guessing import is_object
from colspark.compiler.rules.text.format_specs import Spec, format_float, format_int, format_str, parse_spec
from colspark.compiler.rules.text.views import concatenated
from colspark_kernels import text

_PERCENT_FIELD = re.compile(r"%%|%([-+ #0]*)([0-9]{0,6})(?:\.([0-9]{0,6}))?(.?)", re.S)
_CONVERSIONS: dict[str, Any] = {"s": str, "r": repr}


def template_of(out: Emitter, value: Value) -> str:
    """The text of a format: a constant, a captured string, or one made of those, such as `.{places}f`."""
    if (constant := out.constant(value)) is not UNKNOWN:
        return str(constant)
    match origins.possible(out, value):
        case [str(guess)]:
            out.step_aside_if(out.negate(is_object(out, value, guess)))
            return guess
    raise Unsupported("a format that is not a constant", "a constant or captured one does")


# str and repr


@rule(str, STR)
def same_str(out: Emitter, s: Value | None = None, /) -> Value:
    return s or out.text("")


@rule(repr, STR)
def quoted(out: Emitter, s: Value, /) -> Value:
    if s.const is not UNKNOWN:
        return out.text(repr(s.const))
    out.step_aside_if(out.compare("ne", out.run(text.may_need_escapes, *s.parts, writes=False), 0))
    return concatenated(out, [out.text("'"), s, out.text("'")])


@rule(str, NONE)
@rule(repr, NONE)
def none_text(out: Emitter, _: Value, /) -> Value:
    return out.text("None")


@rule(str, BOOL)
@rule(repr, BOOL)
def bool_text(out: Emitter, flag: Value, /) -> Value:
    return out.pick(flag.word, out.text("True"), out.text("False"))


@rule(str, INT)
@rule(repr, INT)
def int_text(out: Emitter, number: Value, /) -> Value:
    if number.const is not UNKNOWN:
        return out.text(str(number.const))
    return format_int(out, number, Spec())


@rule(str, FLOAT)
@rule(repr, FLOAT)
def float_text(out: Emitter, number: Value, /) -> Value:
    return format_float(out, number, Spec())


@rule(str, record("tuple", "list"))
@rule(repr, record("tuple", "list"))
def record_text(out: Emitter, value: Record, /) -> Value:
    opening, closing = "[]" if value.type.kind == "list" else ("(", ",)" if len(value.items) == 1 else ")")
    inner = [part for item in value.items for part in (out.text(", "), apply(out, repr, item))]
    return concatenated(out, [out.text(opening), *inner[1:], out.text(closing)])


@rule(str, sequence("list"))
@rule(repr, sequence("list"))
def list_text(out: Emitter, value: Value, /) -> Value:
    pieces = sequences.new_list(out)
    for_each(out, value, lambda item: pieces.type.append(out, pieces, apply(out, repr, item)))
    return concatenated(out, [out.text("["), call_method(out, out.text(", "), "join", pieces), out.text("]")])


def _in_base(function: Any, kind: str) -> None:
    @rule(function, INT)
    def digits(out: Emitter, number: Value, /) -> Value:
        return format_int(out, number, Spec(has_prefix=True, kind=kind))


_in_base(bin, "b")
_in_base(oct, "o")
_in_base(hex, "x")


# format and f-strings


@rule(format, (STR, BOOL, INT, FLOAT, NONE, record("tuple", "list"), sequence("list")), STR)
def formatted(out: Emitter, value: Value, spec: Value | None = None, /) -> Value:
    spelled = "" if spec is None else template_of(out, spec)
    if not spelled:
        return apply(out, str, value)
    if value.type == STR:
        return format_str(out, value, parse_spec(spelled, ""))
    if value.type == FLOAT:
        return format_float(out, value, parse_spec(spelled, 0.0))
    if value.type in (INT, BOOL):
        return format_int(out, as_int(out, value), parse_spec(spelled, 0))
    raise out.throw(TypeError)


@rule("f-string", rest=STR)
def f_string(out: Emitter, *pieces: Value) -> Value:
    return concatenated(out, [out.text(""), *pieces])


def _fields_of(out: Emitter, template: Value) -> list[tuple[str, str | None, str | None, str | None]]:
    try:
        return list(string.Formatter().parse(template_of(out, template)))
    except ValueError:
        # CPython finds the fault only after it has formatted the fields before, which may raise too.
        raise out.step_aside() from None


def arguments_used(out: Emitter, template: Value) -> int:
    """How many positional arguments `template.format` reads. It ignores any others."""
    names = [name for _, name, _, _ in _fields_of(out, template) if name is not None]
    return max([names.count(""), *(int(name) + 1 for name in names if name.isdecimal())])


@method("format", STR, rest=WHOLE)
def format_method(out: Emitter, template: Value, /, *arguments: Value, **keywords: Value) -> Value:
    fields = _fields_of(out, template)
    names = [name for _, name, _, _ in fields if name is not None]
    given = {**keywords, **{str(i): value for i, value in enumerate(arguments)}}
    is_mixed = "" in names and any(name.isdigit() for name in names)
    if is_mixed or any(name.isdigit() for name in keywords):
        raise Unsupported(
            "a template that numbers some fields and not others", "one that numbers all or none does"
        )
    pieces, unnamed = [out.text("")], map(str, range(len(names)))
    for literal, name, spec, conversion in fields:
        pieces.append(out.text(literal))
        if name is None:
            continue
        value = given.get(name or next(unnamed))
        if (
            value is None
            or re.search(r"[.[]", name)
            or "{" in (spec or "")
            or conversion not in (None, *_CONVERSIONS)
        ):
            raise Unsupported(
                f"the field {name!r} of a template",
                "a plain name or number with a constant format does, and an f-string",
            )
        if conversion:
            value = apply(out, _CONVERSIONS[conversion], value)
        pieces.append(apply(out, format, value, out.text(spec or "")))
    return concatenated(out, pieces)


# The % operator


@rule(operator.mod, STR, ANY)
def percent(out: Emitter, template: Value, given: Value, /) -> Value:
    spelled = template_of(out, template)
    is_tuple = isinstance(given, Record) and given.type.kind in ("tuple", "named", "row")
    values = given.items if isinstance(given, Record) and is_tuple else (given,)
    fields = list(_PERCENT_FIELD.finditer(spelled))
    if sum(field[0] != "%%" for field in fields) != len(values):
        raise Unsupported(
            "a `%` template whose fields do not match its values",
            "one with a tuple of a value for each field does, and an f-string",
        )
    pieces, unused, end = [], iter(values), 0
    for field in fields:
        pieces += [out.text(spelled[end : field.start()]), _percent_field(out, field, unused)]
        end = field.end()
    return concatenated(out, [*pieces, out.text(spelled[end:])])


def _percent_field(out: Emitter, field: re.Match[str], unused: Iterator[Value]) -> Value:
    if field[0] == "%%":
        return out.text("%")
    flags, width, precision, kind = field.groups()
    spec = Spec(
        align="<" if "-" in flags else ">",
        sign="+" if "+" in flags else " " * (" " in flags),
        has_prefix="#" in flags,
        width=int(width or 0),
        precision=None if precision is None else int(precision or 0),
        kind="d" if kind == "i" else kind,
    )
    if kind in _CONVERSIONS:
        return format_str(out, apply(out, _CONVERSIONS[kind], next(unused)), spec)
    if "0" in flags and "-" not in flags:
        spec = replace(spec, fill="0", align="=")

    def write(value: Value) -> Value:
        value = as_int(out, value)
        if isinstance(value.type, NumpyScalar) and value.type.dtype != "bool":
            value = apply(out, ("method", "item"), value)
        if isinstance(value.type, AnyDecimal) and spec.kind in tuple("deEfFgG"):
            value = apply(out, int if spec.kind == "d" else float, value)
        if spec.kind in tuple("eEfFgG") and value.type in (INT, FLOAT):
            return (format_int if value.type == INT else format_float)(out, value, spec)
        takes = (INT, FLOAT) if spec.kind == "d" else (INT,) if spec.kind in tuple("oxX") else ()
        if value.type not in takes or precision is not None:
            raise Unsupported(
                f"the format {field[0]!r} for {describe(value.type)}",
                "%s, %r, %d, %o, %x, %e, %f and %g do, for values that suit them",
            )
        return format_int(out, apply(out, int, value), spec)

    return out.cases(next(unused), write)
