"""The operators and built-in functions of `str` and `bytes`."""

from __future__ import annotations

import codecs
import operator
from functools import partial
from typing import Any

from colspark.columns.shapes import BYTES, INT, STR
from colspark.compiler.emit.column_reads import load_element
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import Cursor
from colspark.compiler.emit.patterns import record
from colspark.compiler.emit.rule_table import method, rule
from colspark.compiler.ir.graph import Block
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.values import UNKNOWN, Record, Value, boolean, integer
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.containers.records import slice_end
from colspark.compiler.rules.text.views import (
    TEXT,
    at_least,
    between,
    concatenated,
    has_at,
    is_set,
    is_str,
    length_of,
    offset_of,
    repeated,
    size_of,
    sliced,
    sure,
    text_rule,
    written,
)
from colspark_kernels import text


@text_rule(len, TEXT)
def length(out: Emitter, s: Value, /) -> Value:
    return integer(length_of(out, s))


@text_rule(operator.truth, TEXT)
def is_not_empty(out: Emitter, s: Value, /) -> Value:
    return boolean(is_set(out, size_of(s)) if s.const is UNKNOWN else bool(s.const))


@text_rule(operator.eq, TEXT, TEXT)
def equal(out: Emitter, a: Value, b: Value, /) -> Value:
    if a.const is not UNKNOWN:
        if b.const is not UNKNOWN:
            return boolean(a.const == b.const)
        a, b = b, a
    return has_at(out, a, 0, b, out.compare("eq", size_of(a), size_of(b)))


@text_rule(operator.ne, TEXT, TEXT)
def unequal(out: Emitter, a: Value, b: Value, /) -> Value:
    return boolean(out.negate(equal(out, a, b).word))


def _ordering(operation: Any, predicate: str) -> None:
    @text_rule(operation, TEXT, TEXT)
    def compare(out: Emitter, a: Value, b: Value, /) -> Value:
        return boolean(out.compare(predicate, out.run(text.order, *a.parts, *b.parts, writes=False), 0))


for _name in ("lt", "le", "gt", "ge"):
    _ordering(getattr(operator, _name), f"s{_name}")


@text_rule(operator.contains, TEXT, TEXT)
def contains(out: Emitter, s: Value, piece: Value, /) -> Value:
    return boolean(out.compare("sge", out.run(text.find, *s.parts, *piece.parts, writes=False), 0))


@text_rule(operator.add, TEXT, TEXT)
def add(out: Emitter, a: Value, b: Value, /) -> Value:
    return concatenated(out, [a, b])


@text_rule(operator.mul, TEXT, INT)
def repeat(out: Emitter, s: Value, times: Value, /) -> Value:
    return repeated(out, s, times.word)


@text_rule(operator.mul, INT, TEXT)
def repeat_reflected(out: Emitter, times: Value, s: Value, /) -> Value:
    return repeated(out, s, times.word)


# Items and slices


def _item_at(out: Emitter, s: Value, offset: Operand) -> Value:
    address = out.add(s.parts[0], offset)
    if s.type == BYTES:
        return integer(load_element(out, "uint8", address))
    return Value(STR, [address, out.run(text.char_width, address, writes=False)])


def _width(item: Value) -> Operand:
    return size_of(item) if item.type == STR else 1


@text_rule(operator.getitem, TEXT, INT)
def item(out: Emitter, s: Value, index: Value, /) -> Value:
    offset = offset_of(out, s, index.word)
    out.raise_if(out.compare("uge", offset, size_of(s)), IndexError)
    return _item_at(out, s, offset)


def _offset_after(out: Emitter, s: Value, index: Operand) -> Operand:
    offset = offset_of(out, s, index)
    return out.branch(
        out.compare("ult", offset, size_of(s)),
        lambda: integer(out.add(offset, _width(_item_at(out, s, offset)))),
        lambda: integer(at_least(out, offset, 0)),
    ).word


def _every(out: Emitter, s: Value, step: int) -> Value:
    return written(out, s.type, size_of(s), partial(out.run, text.take_every, *s.parts, step, is_str(s)))


@text_rule(operator.getitem, TEXT, record("slice"))
def piece(out: Emitter, s: Value, ends: Record, /) -> Value:
    start, stop, stride = ends.items
    step = out.constant(stride)
    if step is None or (isinstance(step, int) and step == 1):
        return sliced(out, s, start, stop)
    if type(step) is not int or step == 0:
        raise Unsupported(
            "a slice of a string whose step is zero or not a constant",
            "one with a constant or captured step does",
        )
    if step > 0:
        return _every(out, sliced(out, s, start, stop), step)
    after = partial(_offset_after, out, s)
    first = slice_end(out, stop, 0, after)
    return _every(
        out, between(out, s, first, at_least(out, slice_end(out, start, size_of(s), after), first)), step
    )


@text_rule("items", TEXT)
def items(out: Emitter, s: Value, /) -> Value:
    position = out.variable(0)

    def advance(done: Block) -> Value:
        out.jump_if(out.compare("sge", out.get(position), size_of(s)), done)
        found = _item_at(out, s, out.get(position))
        out.increase(position, _width(found))
        return found

    return Cursor(advance)


@text_rule(reversed, TEXT)
def items_backwards(out: Emitter, s: Value, /) -> Value:
    return items(out, _every(out, s, -1))


# Characters and encodings


@text_rule(ord, TEXT)
def code_of(out: Emitter, s: Value, /) -> Value:
    if s.const is not UNKNOWN and len(s.const) == 1:
        return integer(ord(s.const))
    out.raise_if(out.compare("eq", size_of(s), 0), TypeError)
    first = _item_at(out, s, 0)
    out.raise_if(out.compare("ne", size_of(s), _width(first)), TypeError)
    return integer(out.run(text.code_point, s.parts[0], writes=False)) if s.type == STR else first


@rule(chr, INT)
def character(out: Emitter, code: Value, /) -> Value:
    return written(out, STR, 4, lambda address: sure(out, out.run(text.write_char, code.word, address)))


def _codec(out: Emitter, encoding: Value | None, errors: Value | None) -> str:
    """Text that the codec takes is the same under every error handler, and other text steps aside."""
    name = "utf-8" if encoding is None else out.constant(encoding)
    handler = "strict" if errors is None else out.constant(errors)
    try:
        codecs.lookup_error(handler)
        name = codecs.lookup(name).name
    except (LookupError, TypeError, ValueError):
        raise Unsupported(
            "an encoding or error handler that is unknown or not a constant", "UTF-8, ASCII and Latin-1 do"
        ) from None
    if name not in ("utf-8", "ascii", "iso8859-1"):
        raise Unsupported(f"the encoding {name!r}", "UTF-8, ASCII and Latin-1 do")
    return name


@method("encode", STR, STR, STR)
def encode(out: Emitter, s: Value, /, encoding: Value | None = None, errors: Value | None = None) -> Value:
    if _codec(out, encoding, errors) != "utf-8":
        out.step_aside_if(out.compare("eq", out.run(text.is_ascii, *s.parts, writes=False), 0))
    return Value(BYTES, s.parts)


@method("decode", BYTES, STR, STR)
def decode(out: Emitter, s: Value, /, encoding: Value | None = None, errors: Value | None = None) -> Value:
    is_valid = text.is_utf8 if _codec(out, encoding, errors) == "utf-8" else text.is_ascii
    out.step_aside_if(out.compare("eq", out.run(is_valid, *s.parts, writes=False), 0))
    return Value(STR, s.parts)


@rule(bytes, STR, STR)
def bytes_of(out: Emitter, s: Value, /, encoding: Value) -> Value:
    return encode(out, s, encoding)


@rule(str, BYTES, STR)
def str_of(out: Emitter, s: Value, /, encoding: Value) -> Value:
    return decode(out, s, encoding)
