"""Copies what a state or a key points to into the sink's memory, so that it outlasts the row that made it."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from colspark.columns.shapes import (
    Binary,
    Vector,
)
from colspark.compiler.emit import parsed_json, tuples
from colspark.compiler.emit.array_ownership import Owned
from colspark.compiler.emit.arrays import array_in, bytes_of
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.parsed_json import Parsed
from colspark.compiler.ir.operands import FALSE, Operand
from colspark.compiler.model.frame import Request
from colspark.compiler.model.values import (
    REGISTER_VECTOR_WIDTH,
    ArrayType,
    Choice,
    Record,
    StoredTuple,
    Type,
    Value,
    leaves,
    leaves_of,
)
from colspark_kernels.memory import copy_bytes


def keep(out: Emitter, value: Any, old: Any = None, overwrites: bool = False) -> Value:
    """The value with its bytes copied to the sink's memory, but for those that `old` already has there."""
    if not any(_size(leaf, None) is not None for leaf in leaves_of(value.type)):
        return value
    if isinstance(value, Record):
        olds = old.items if old else [None] * len(value.items)
        pairs = zip(value.items, olds, strict=True)
        return value.with_items([keep(out, item, held, overwrites) for item, held in pairs])
    if isinstance(value, Choice):

        def kept(i: int) -> Value:
            option, held = value.options[i], old and old.options[i]
            is_held = out.compare("eq", old.tag, i) if old else FALSE
            return out.branch(is_held, lambda: keep(out, option, held, overwrites), lambda: keep(out, option))

        options = [
            out.branch(out.compare("eq", value.tag, i), partial(kept, i), partial(lambda same: same, option))
            for i, option in enumerate(value.options)
        ]
        return Choice(value.tag, options)
    if isinstance(value.type, Parsed):
        return parsed_json.kept(out, value, old)
    size = _size(value.type, value)
    if isinstance(value.type, ArrayType):
        return _keep_array(out, value, old, overwrites)
    assert size is not None

    def copy() -> Value:
        if isinstance(value.type, StoredTuple):
            return tuples.copied(out, value, value.type, partial(keep, out), Request.KEEP)
        address = out.allocate(size, Request.KEEP)
        out.run(copy_bytes, address, value.parts[0], size)
        return Value(value.type, [address, *value.parts[1:]])

    if old is None:
        return copy()
    if overwrites and isinstance(value.type, Vector):
        with out.when(out.compare("ne", value.word, old.word)):
            out.run(copy_bytes, old.word, value.word, size)
        return Value(value.type, old.parts)
    is_kept = out.compare("eq", value.parts[0], old.parts[0])
    if isinstance(value.type, Binary | StoredTuple):
        is_kept = out.both(is_kept, out.compare("eq", size, old.parts[1]))
    return out.branch(is_kept, lambda: value, copy)


def keep_in_place_of(out: Emitter, value: Value, old: Value | None) -> Value:
    """As `keep`, but wide vectors overwrite the old ones, if none is still needed and no copy can fail."""
    pairs = zip(leaves([value]), leaves([old or value]), strict=True)
    held = [(leaf, before) for leaf, before in pairs if _size(leaf.type, None) is not None]
    are_new = all(type(leaf) is Owned or leaf.parts == before.parts for leaf, before in held)
    are_new &= not _has_choice(value)
    return keep(out, value, old, overwrites=len(held) == 1 or are_new)


def _has_choice(value: Value) -> bool:
    return any(map(_has_choice, value.items)) if isinstance(value, Record) else isinstance(value, Choice)


def _keep_array(out: Emitter, value: Value, old: Value | None, overwrites: bool) -> Value:
    size = bytes_of(out, array_in(value))
    address = out.variable(old.parts[0] if old else 0)
    fits = out.compare("eq", size, bytes_of(out, array_in(old))) if old else FALSE
    if old and not overwrites:
        fits = out.both(fits, out.compare("eq", value.parts[0], old.parts[0]))
    with out.when(out.negate(fits)):
        # Whole words keep the arrays that follow aligned.
        out.set(address, out.allocate(out.op("and", out.add(size, 7), -8), Request.KEEP))
    with out.when(out.compare("ne", value.parts[0], out.get(address))):
        out.run(copy_bytes, out.get(address), value.parts[0], size)
    return Value(value.type, [out.get(address), *value.parts[1:]])


def _size(type: Type, value: Value | None) -> Operand | None:
    """The bytes that a leaf points to, if it points to any; for a tuple, the items."""
    if isinstance(type, Binary | Parsed | StoredTuple):
        return value.parts[1] if value else 0
    if isinstance(type, ArrayType):
        return 0
    if isinstance(type, Vector) and type.width > REGISTER_VECTOR_WIDTH:
        return type.width * np.dtype(type.dtype).itemsize
    return None
