"""`hash`, as a Python worker gives it, and `zlib.crc32`."""

from __future__ import annotations

import sys
import zlib
from functools import partial

from colspark.columns.shapes import BOOL, BYTES, FLOAT, INT, NONE, STR
from colspark.compiler.emit.dispatch import as_int
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import for_each
from colspark.compiler.emit.patterns import WHOLE, matches, record, sequence
from colspark.compiler.emit.rule_table import rule
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.values import Choice, Record, Value, describe, integer
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.objects.guessing import one_of
from colspark.keys.hashing import NONE_HASH, hash_in_tasks
from colspark_kernels import checksums, hashing, text


@rule(hash_in_tasks, WHOLE)
def _hash(out: Emitter, value: Value, /) -> Value:
    if isinstance(value, Choice):
        # An option without a rule stops the step, as only a worker knows its hash.
        return one_of(
            out,
            range(len(value.options)),
            partial(out.compare, "eq", value.tag),
            lambda i: _hash(out, value.options[i]),
        )
    if value.type in (INT, BOOL):
        return integer(out.run(hashing.hash_number, as_int(out, value).word, 0, writes=False))
    if value.type == FLOAT:
        out.step_aside_if(out.compare_floats("uno", value.word, value.word))
        return integer(out.run(hashing.hash_number, out.to_word("double", value.word), 1, writes=False))
    if value.type in (STR, BYTES):
        return _of_text(out, value)
    if matches((record("tuple", "named", "row"), sequence("tuple")), value) and _hashes_as_tuple(value):
        return _of_tuple(out, value)
    # Before that, it is an address.
    if value.type == NONE and sys.version_info >= (3, 12):
        return integer(NONE_HASH)
    raise Unsupported(f"`hash` of {describe(value.type)}", "that of numbers, text and tuples of those does")


def _hashes_as_tuple(value: Value) -> bool:
    return value.type.python_class.__hash__ is tuple.__hash__


def _of_text(out: Emitter, s: Value) -> Value:
    def narrow() -> Value:
        return integer(out.run(hashing.hash_bytes, *s.parts, out.add(*s.parts), writes=False))

    def wide() -> Value:
        space = out.allocate(out.op("mul", s.parts[1], 4))
        result = out.run(hashing.hash_wide_text, *s.parts, space)
        out.release(space)
        return integer(result)

    if s.type == BYTES:
        return narrow()
    return out.branch(out.compare("eq", out.run(text.is_ascii, *s.parts, writes=False), 0), wide, narrow)


def _of_tuple(out: Emitter, value: Value) -> Value:
    total = out.variable(hashing.TUPLE_START)

    def add(item: Value) -> None:
        out.set(total, out.run(hashing.add_to_tuple, out.get(total), _hash(out, item).word, writes=False))

    length: Operand
    if isinstance(value, Record):
        length = len(value.items)
        for item in value.items:
            add(item)
    else:
        length = value.type.length(out, value)
        for_each(out, value, add)
    return integer(out.run(hashing.finish_tuple, out.get(total), length, writes=False))


@rule(zlib.crc32, BYTES, INT)
def _checksum(out: Emitter, data: Value, start: Value | None = None, /) -> Value:
    return integer(out.run(checksums.crc32, *data.parts, start.word if start else 0, writes=False))
