"""The methods of `str` and `bytes` that search, strip, pad, replace, and change or test case."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from colspark.columns.shapes import BYTES, INT, NONE, STR
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import record
from colspark.compiler.emit.rule_table import method
from colspark.compiler.ir.operands import FALSE, Operand
from colspark.compiler.model.values import Record, Value, boolean, describe, integer
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.text.views import (
    TEXT,
    between,
    concatenated,
    first_byte,
    has_at,
    is_set,
    is_str,
    length_of,
    literal_like,
    margin,
    product,
    repeated,
    size_of,
    sliced,
    sure,
    text_method,
    written,
)
from colspark_kernels import case, splitting, text

_END = (INT, NONE)

# Searching


def _searched(out: Emitter, s: Value, piece: Value, start: Value | None, stop: Value | None) -> Value:
    if start is not None:
        # Whether an empty piece is found depends on where the ends lay before they were clamped.
        out.step_aside_if(out.compare("eq", size_of(piece), 0))
    return sliced(out, s, start, stop)


def _finder(name: str, routine: Callable[..., int], raises: bool) -> None:
    @text_method(name, TEXT, _END, _END)
    def find(
        out: Emitter, s: Value, piece: Value, start: Value | None = None, stop: Value | None = None, /
    ) -> Value:
        within = _searched(out, s, piece, start, stop)
        found = out.run(routine, *within.parts, *piece.parts, writes=False)
        is_missing = out.compare("slt", found, 0)
        if raises:
            out.raise_if(is_missing, ValueError)
        offset = out.add(found, out.op("sub", within.parts[0], s.parts[0]))
        before = between(out, s, 0, out.select(is_missing, 0, offset))
        return integer(out.select(is_missing, -1, length_of(out, before)))


_finder("find", text.find, raises=False)
_finder("index", text.find, raises=True)
_finder("rfind", text.find_last, raises=False)
_finder("rindex", text.find_last, raises=True)


def _occurrences(out: Emitter, s: Value, piece: Value) -> Operand:
    out.step_aside_if(out.compare("eq", size_of(piece), 0))
    return out.run(text.occurrences, *s.parts, *piece.parts, writes=False)


@text_method("count", TEXT, _END, _END)
def count(
    out: Emitter, s: Value, piece: Value, start: Value | None = None, stop: Value | None = None, /
) -> Value:
    return integer(_occurrences(out, sliced(out, s, start, stop), piece))


def _has_affix(out: Emitter, s: Value, piece: Value, at_end: bool) -> Operand:
    spare = out.op("sub", size_of(s), size_of(piece))
    return has_at(out, s, spare if at_end else 0, piece, out.compare("sge", spare, 0)).word


def _affixes(test_name: str, remove_name: str, at_end: bool) -> None:
    @text_method(test_name, (TEXT, record("tuple")), _END, _END)
    def test(
        out: Emitter, s: Value, wanted: Value, start: Value | None = None, stop: Value | None = None, /
    ) -> Value:
        pieces = wanted.items if isinstance(wanted, Record) else [wanted]
        if odd := [piece for piece in pieces if piece.type != s.type]:
            raise Unsupported(
                f"`{test_name}` of {describe(s.type)} with {describe(odd[0].type)} in its tuple",
                f"it does with a tuple of {describe(s.type)}",
            )
        found: Operand = FALSE
        for piece in pieces:
            found = out.either(found, _has_affix(out, _searched(out, s, piece, start, stop), piece, at_end))
        return boolean(found)

    @text_method(remove_name, TEXT)
    def remove(out: Emitter, s: Value, piece: Value, /) -> Value:
        cut = out.select(_has_affix(out, s, piece, at_end), size_of(piece), 0)
        return between(out, s, 0, out.op("sub", size_of(s), cut)) if at_end else between(out, s, cut)


_affixes("startswith", "removeprefix", at_end=False)
_affixes("endswith", "removesuffix", at_end=True)


@text_method("replace", TEXT, TEXT, INT)
def replace(out: Emitter, s: Value, old: Value, new: Value, most: Value | None = None, /) -> Value:
    times = _occurrences(out, s, old)
    if most is not None:
        # A negative limit is a very large one, unsigned.
        times = out.intrinsic("umin", "i64", times, most.word)
    kept = out.op("sub", size_of(s), out.op("mul", size_of(old), times))
    size = out.add(kept, product(out, size_of(new), times))

    def write(address: Operand) -> Operand:
        out.run(text.replace, *s.parts, *old.parts, *new.parts, times, address)
        return size

    return out.branch(is_set(out, times), lambda: written(out, s.type, size, write), lambda: s)


# Stripping and padding


def _stripper(name: str, at_start: bool, at_end: bool) -> None:
    @text_method(name, (TEXT, NONE))
    def strip(out: Emitter, s: Value, chars: Value | None = None, /) -> Value:
        if chars is not None and chars.type != NONE:
            unwanted = chars.parts
        else:
            unwanted = (0, -1) if s.type == STR else out.text(b" \t\n\v\f\r").parts
        if at_start:
            s = between(out, s, out.run(splitting.strip_start, *s.parts, *unwanted, is_str(s), writes=False))
        if at_end:
            s = between(out, s, 0, out.run(splitting.strip_end, *s.parts, *unwanted, is_str(s), writes=False))
        return s


_stripper("strip", at_start=True, at_end=True)
_stripper("lstrip", at_start=True, at_end=False)
_stripper("rstrip", at_start=False, at_end=True)


def _padder(name: str, before: Callable[[Emitter, Operand, Operand], Operand]) -> None:
    """`before` gives how much of the margin goes before the string, from the margin and the width."""

    @text_method(name, INT, TEXT)
    def pad(out: Emitter, s: Value, width: Value, fill: Value | None = None, /) -> Value:
        fill = fill or literal_like(out, s, " ")
        out.raise_if(out.compare("ne", length_of(out, fill), 1), TypeError)
        spare = margin(out, width.word, length_of(out, s))
        left = before(out, spare, width.word)
        return concatenated(
            out, [repeated(out, fill, left), s, repeated(out, fill, out.op("sub", spare, left))]
        )


_padder("ljust", lambda out, spare, width: 0)
_padder("rjust", lambda out, spare, width: spare)
# An odd margin leans to the left if the width is odd too.
_padder("center", lambda out, spare, width: out.op("lshr", out.add(spare, out.op("and", width, 1)), 1))


@text_method("zfill", INT)
def zfill(out: Emitter, s: Value, width: Value, /) -> Value:
    first = first_byte(out, s)
    sign = out.to_word(
        "i1", out.either(out.compare("eq", first, ord("+")), out.compare("eq", first, ord("-")))
    )
    zeros = repeated(out, literal_like(out, s, "0"), margin(out, width.word, length_of(out, s)))
    return concatenated(out, [between(out, s, 0, sign), zeros, between(out, s, sign)])


# Case and classes of characters


def _recase(out: Emitter, s: Value, way: int, address: Operand) -> Operand:
    return sure(out, out.run(case.recase, *s.parts, way, address))


def _case_changer(name: str, way: int, first_changed: str | None = None) -> None:
    """In ASCII text, the method changes the 26 letters from `first_changed` and nothing else."""

    def write(out: Emitter, s: Value, address: Operand) -> Operand:
        if first_changed is None:
            return _recase(out, s, way, address)
        was_ascii = out.run(case.recase_ascii, *s.parts, ord(first_changed), address)
        return out.branch(
            out.compare("eq", was_ascii, 0) if s.type == STR else FALSE,
            lambda: integer(_recase(out, s, way, address)),
            lambda: integer(size_of(s)),
            is_rare=True,
        ).word

    @method(name, (STR, BYTES) if name in ("lower", "upper") else STR)
    def change(out: Emitter, s: Value, /) -> Value:
        return written(out, s.type, out.op("mul", size_of(s), 2), partial(write, out, s))


_case_changer("lower", case.LOWER, "A")
_case_changer("casefold", case.FOLD, "A")
_case_changer("upper", case.UPPER, "a")
_case_changer("title", case.TITLE)
_case_changer("capitalize", case.CAPITALIZE)
_case_changer("swapcase", case.SWAP)


def _predicate(name: str, routine: Callable[..., int], wanted: int) -> None:
    @method(name, STR)
    def test(out: Emitter, s: Value, /) -> Value:
        return boolean(is_set(out, sure(out, out.run(routine, *s.parts, wanted, writes=False))))


_predicate("islower", case.has_case, case.IS_LOWER)
_predicate("isupper", case.has_case, case.IS_UPPER)
_predicate("istitle", case.has_case, case.IS_TITLE)
_predicate("isalpha", case.all_in_classes, case.ALPHA)
_predicate("isdecimal", case.all_in_classes, case.DECIMAL)
_predicate("isdigit", case.all_in_classes, case.DIGIT)
_predicate("isnumeric", case.all_in_classes, case.NUMERIC)
_predicate("isalnum", case.all_in_classes, case.ALPHA | case.DECIMAL | case.DIGIT | case.NUMERIC)
_predicate("isspace", case.all_in_classes, case.SPACE)


@text_method("isascii")
def isascii(out: Emitter, s: Value, /) -> Value:
    return boolean(is_set(out, out.run(text.is_ascii, *s.parts, writes=False)))
