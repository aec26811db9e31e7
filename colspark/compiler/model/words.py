"""Python values to and from the words that a kernel holds them in: captured values, and sinks' states."""

from __future__ import annotations

import ctypes
import itertools
import json
import math
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from colspark import native
from colspark.columns.encode import shape_of
from colspark.columns.instances import attributes_of, is_plain_class
from colspark.columns.shapes import (
    BOOL,
    FLOAT,
    INT,
    NONE,
    STR,
    Array,
    Binary,
    Nothing,
    NumpyScalar,
    Scalar,
    Shape,
    Struct,
    Union,
    VariableTuple,
    Vector,
    kernels_can_read,
)
from colspark.columns.types.parsed_json import ParsedJson
from colspark.columns.types.records import MAX_LIST_FIELDS
from colspark.compiler.model.values import INT_MAX, INT_MIN, REGISTER_VECTOR_WIDTH, kinds_of, type_of
from colspark.core.row import Row, field_names
from colspark_kernels import json_reading

_WORD, _DOUBLE = struct.Struct("q"), struct.Struct("d")


def state_shape(value: Any) -> Shape | None:
    """The shape of a fold's state. A short list is taken to keep its length, so that it needs no memory."""
    if type(value) is list and 0 < len(value) <= MAX_LIST_FIELDS:
        fields = state_shape(tuple(value))
        return Struct(fields.items, "list") if isinstance(fields, Struct) else None
    shape = shape_of(value)
    return shape if shape is not None and _is_readable(shape) and not has_aliases(value) else None


def has_aliases(state: Any) -> bool:
    """Whether a change to one of its arrays or objects may show in another, which words would not tell."""
    arrays, objects, pending = [], set(), [state]
    while pending:
        value = pending.pop()
        if isinstance(value, np.ndarray):
            arrays.append(value)
        elif isinstance(value, tuple | list | dict):
            pending += value.values() if isinstance(value, dict) else value
        elif is_plain_class(type(value)):
            if id(value) in objects:
                return True
            objects.add(id(value))
            pending += attributes_of(value).values()
    return any(np.may_share_memory(a, b) for a, b in itertools.combinations(arrays, 2))


def _is_readable(shape: Shape) -> bool:
    return kernels_can_read(shape) and all(map(_is_readable, shape.children))


def count(shape: Shape) -> int:
    return len(kinds_of(type_of(shape)))


def float_word(value: float) -> int:
    return int(_WORD.unpack(_DOUBLE.pack(value))[0])


def pack(shape: Shape, value: Any, held: list[Any]) -> list[int] | None:
    """The words, or None if the shape does not hold the value. They point into what is added to `held`."""
    if shape is INT or shape == INT:
        return [value] if type(value) is int and INT_MIN <= value <= INT_MAX else None
    if isinstance(shape, Union):
        for tag, option in enumerate(shape.options):
            if (chosen := pack(option, value, held)) is not None:
                before, after = (
                    sum(map(count, side)) for side in (shape.options[:tag], shape.options[tag + 1 :])
                )
                return [tag, *[0] * before, *chosen, *[0] * after]
        return None
    if isinstance(shape, VariableTuple):
        return _pack_items(shape, value, held)
    if isinstance(shape, Struct):
        fields = _fields(shape, value)
        if fields is None:
            return None
        words = []
        for item, field in zip(shape.items, fields, strict=True):
            if (part := pack(item, field, held)) is None:
                return None
            words += part
        return words
    if isinstance(shape, Scalar) and shape not in (BOOL, FLOAT):
        return shape.to_words(value) if type(value) is shape.python_class else None
    if isinstance(shape, ParsedJson):
        return _pack_json(shape, value, held)
    if isinstance(shape, Array):
        return _pack_array(shape, value, held)
    if isinstance(shape, Vector):
        fits = type(value) is np.ndarray and value.shape == shape.dimensions and value.dtype == shape.dtype
        return _pack_leaf(shape, value, held) if fits else None
    return _pack_leaf(shape, value, held) if shape_of(value) == shape else None


def _pack_items(shape: VariableTuple, value: Any, held: list[Any]) -> list[int] | None:
    if type(value) is not tuple or (value and shape.item == NONE):
        return None
    words = []
    for item in value:
        if (part := pack(shape.item, item, held)) is None:
            return None
        words += part
    return [hold(np.array(words, np.int64), held), len(value)]


def _fields(shape: Struct, value: Any) -> Any:
    cls = type(value)
    if shape.kind == "dict":
        return (
            value.values()
            if cls is dict and tuple(value) == shape.names and {*map(type, value)} <= {str}
            else None
        )
    if shape.kind == "object":
        fields = attributes_of(value) if cls is shape.python_class else None
        return fields.values() if fields is not None and tuple(fields) == shape.names else None
    if shape.kind == "row":
        fits = cls is Row and tuple(field_names(value) or ()) == shape.names
    else:
        fits = shape.kind != "series" and cls is shape.python_class
    return value if fits and len(value) == len(shape.items) else None


def _pack_json(shape: ParsedJson, value: Any, held: list[Any]) -> list[int] | None:
    if (text := shape.text_of(value)) is None:
        return None
    node = np.zeros(json_reading.NODE_BYTES // 8, np.int64)
    kind = json_reading.OBJECT if shape.kind == "dict" else json_reading.ARRAY
    node[:3] = kind, hold(np.frombuffer(text, np.uint8), held), len(text)
    return [hold(node, held)]


def _pack_array(shape: Array, value: Any, held: list[Any]) -> list[int] | None:
    if type(value) is not np.ndarray or Array.outline_of(value) != shape:
        return None
    return [hold(value.flatten(shape.order), held), *value.shape]


def _pack_leaf(shape: Shape, value: Any, held: list[Any]) -> list[int]:
    match shape:
        case Nothing():
            return []
        case Binary():
            data = np.frombuffer(value.encode() if shape == STR else value, np.uint8)
            return [hold(data, held), len(data)]
        case Vector(width=width) if width > REGISTER_VECTOR_WIDTH:
            return [hold(np.array(value, order="C"), held)]
        case NumpyScalar(dtype=dtype) | Vector(dtype=dtype):
            elements = np.ascontiguousarray(value).ravel()
            bits = elements.view(f"u{elements.itemsize}") if dtype.startswith("float") else elements
            return bits.astype(np.int64).tolist()
    return [float_word(value) if shape == FLOAT else int(value)]


def hold(array: np.ndarray, held: list[Any]) -> int:
    """The array's address, which is good for as long as `held` lives."""
    native.allow(array)
    held.append(array)
    return native.address_of(array)


def unpack(shape: Shape, words: Iterator[int]) -> Any:
    """The value in the next few words."""
    match shape:
        case Nothing():
            return None
        case Union(options=options):
            tag = next(words)
            parts = [[next(words) for _ in range(count(option))] for option in options]
            return unpack(options[tag], iter(parts[tag]))
        case Struct(items=items):
            return shape.maker()([unpack(item, words) for item in items])
        case VariableTuple(item=item):
            address, length = next(words), next(words)
            data = ctypes.string_at(address, 8 * length * count(item)) if length else b""
            own = iter(memoryview(data).cast("q"))
            return tuple(unpack(item, own) for _ in range(length))
        case Binary():
            address, length = next(words), next(words)
            data = ctypes.string_at(address, length) if length else b""
            return data.decode() if shape == STR else data
        case ParsedJson():
            _, address, length = struct.unpack("3q", ctypes.string_at(next(words), 24))
            return json.loads(ctypes.string_at(address, length))
        case Array(dtype=dtype):
            address, lengths = next(words), [next(words) for _ in range(shape.ndim)]
            data = ctypes.string_at(address, math.prod(lengths) * np.dtype(dtype).itemsize)
            return np.frombuffer(data, dtype).copy().reshape(lengths, order=shape.order)
        case Vector(dtype=dtype, width=width) if width > REGISTER_VECTOR_WIDTH:
            return np.frombuffer(
                ctypes.string_at(next(words), width * np.dtype(dtype).itemsize), dtype
            ).copy()
        case NumpyScalar(dtype=dtype) | Vector(dtype=dtype):
            raw = np.array([next(words) for _ in range(count(shape))], np.int64)
            is_float = dtype.startswith("float")
            elements = (
                raw.astype(f"u{np.dtype(dtype).itemsize}").view(dtype) if is_float else raw.astype(dtype)
            )
            return elements.copy() if isinstance(shape, Vector) else elements[0]
        case Scalar() if shape not in (INT, BOOL, FLOAT):
            return shape.from_words([next(words) for _ in range(shape.words)])
    word = next(words)
    if shape == FLOAT:
        return _DOUBLE.unpack(_WORD.pack(word))[0]
    return bool(word) if shape == BOOL else word
