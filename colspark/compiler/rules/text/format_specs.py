"""Strings, ints and floats as a format specification prints them."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from colspark.columns.shapes import STR
from colspark.compiler.emit.dispatch import call_method
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.ir.operands import Operand, double
from colspark.compiler.model.values import Value, integer, real
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.text.views import (
    between,
    concatenated,
    first_byte,
    length_of,
    margin,
    repeated,
    size_of,
    sliced,
    sure,
    written,
)
from colspark_kernels import printing

_SPEC = re.compile(
    r"(?:(.)?([<>=^]))?([-+ ]?)(#?)(0?)([0-9]{0,6})([,_]?)(?:\.([0-9]{1,6}))?([a-zA-Z%]?)", re.S
)
_BITS_PER_DIGIT = {"b": 1, "o": 3, "x": 4, "X": 4}
_DEFAULT_PRECISION = 6


@dataclass(frozen=True)
class Spec:
    fill: str = " "
    align: str = ">"
    sign: str = ""
    has_prefix: bool = False
    width: int = 0
    separator: str = ""
    precision: int | None = None
    kind: str = ""


def parse_spec(spec: str, sample: object) -> Spec:
    """The specification for values of the sample's class."""
    try:
        match = _SPEC.fullmatch(spec)
        if match is not None:
            format(sample, spec)
    except ValueError:
        match = None
    if match is None:
        raise Unsupported(
            f"the format {spec!r} for `{type(sample).__name__}`",
            "fill, alignment, sign, width, a separator, precision and a type that suits it do",
        )
    fill, align, sign, prefix, zero, width, separator, precision, kind = match.groups()
    return Spec(
        fill or zero or " ",
        align or ("<" if isinstance(sample, str) else "=" if zero else ">"),
        sign.strip("-"),
        bool(prefix),
        int(width or 0),
        separator,
        None if precision is None else int(precision),
        kind,
    )


def format_str(out: Emitter, s: Value, spec: Spec) -> Value:
    if spec.precision is not None:
        s = sliced(out, s, None, integer(spec.precision))
    return _aligned(out, [], [s], spec)


def format_int(out: Emitter, number: Value, spec: Spec) -> Value:
    if spec.kind in ("", "d"):
        return signed(out, _printed(out, printing.write_int, number.word), "", "", spec)
    if spec.kind not in _BITS_PER_DIGIT:
        return format_float(out, real(out.cast("sitofp", "i64", number.word, "double")), spec)
    if spec.separator:
        raise Unsupported(f"a separator in the format type {spec.kind!r}", "one in a decimal number does")
    ten = ord("A" if spec.kind == "X" else "a")
    digits = _printed(out, printing.write_bits, number.word, _BITS_PER_DIGIT[spec.kind], ten)
    return signed(out, digits, f"0{spec.kind}" * spec.has_prefix, "", spec)


def format_float(out: Emitter, number: Value, spec: Spec) -> Value:
    kind, x = spec.kind.lower(), number.word
    precision = _DEFAULT_PRECISION if spec.precision is None else spec.precision
    if spec.has_prefix or kind not in ("", "e", "f", "g", "%"):
        raise Unsupported(
            f"the format type {'#' * spec.has_prefix + spec.kind!r}", "d, b, o, x, e, f, g and % do"
        )
    if precision + (kind == "e") > printing.MOST_DIGITS:
        raise Unsupported(
            f"a format with a precision of {precision}", f"one of up to {printing.MOST_DIGITS} digits does"
        )
    if kind in ("f", "%"):
        scaled = out.float_op("fmul", x, double(100.0)) if kind == "%" else x
        digits = _printed(out, printing.write_fixed, scaled, precision)
    elif kind == "e":
        digits = _printed(out, printing.write_significant, x, printing.SCIENTIFIC, precision)
    elif kind == "g" or spec.precision is not None:
        style = printing.GENERAL if kind else printing.GENERAL_WITH_POINT
        digits = _printed(out, printing.write_significant, x, style, max(precision, 1))
    else:
        digits = _printed(out, printing.write_float, x)
    if spec.kind.isupper():
        digits = call_method(out, digits, "upper")
    return signed(out, digits, "", "%" * (kind == "%"), spec)


def _printed(out: Emitter, routine: Callable[..., int], *arguments: Operand) -> Value:
    return written(out, STR, printing.NUMBER_BYTES, lambda at: sure(out, out.run(routine, *arguments, at)))


def signed(out: Emitter, digits: Value, prefix: str, suffix: str, spec: Spec) -> Value:
    """`digits` start with a minus if the number is negative."""
    if spec.separator:
        if spec.width and (spec.fill, spec.align) == ("0", "="):
            raise Unsupported("a format with both leading zeros and a separator", "one with either does")
        group = partial(out.run, printing.group_thousands, *digits.parts, ord(spec.separator))
        digits = written(out, STR, out.op("mul", size_of(digits), 2), group)
    if not (spec.sign or prefix or spec.align == "="):
        return _aligned(out, [], [digits, out.text(suffix)], spec)
    is_negative = out.compare("eq", first_byte(out, digits), ord("-"))
    sign = out.pick(is_negative, out.text("-" + prefix), out.text(spec.sign + prefix))
    return _aligned(
        out, [sign], [between(out, digits, out.to_word("i1", is_negative)), out.text(suffix)], spec
    )


def _aligned(out: Emitter, head: list[Value], body: list[Value], spec: Spec) -> Value:
    """The alignment "=" pads between the head and the body."""
    if not spec.width:
        return concatenated(out, head + body)
    length: Operand = 0
    for piece in head + body:
        length = out.add(length_of(out, piece), length)
    spare = margin(out, spec.width, length)
    fill = partial(repeated, out, out.text(spec.fill))
    match spec.align:
        case "<":
            return concatenated(out, [*head, *body, fill(spare)])
        case ">":
            return concatenated(out, [fill(spare), *head, *body])
        case "=":
            return concatenated(out, [*head, fill(spare), *body])
    left = out.op("lshr", spare, 1)
    return concatenated(out, [fill(left), *head, *body, fill(out.op("sub", spare, left))])
