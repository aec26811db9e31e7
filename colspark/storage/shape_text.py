"""Shapes as JSON, so that a stored file does not depend on where their classes are defined."""

from __future__ import annotations

import base64
import json
from typing import Any

from colspark.columns.shapes import NONE, Binary, List, NumpyScalar, Scalar, Shape, Struct, Union, Vector
from colspark.core import pickling


def shape_to_text(shape: Shape) -> str:
    return json.dumps(_to_json(shape))


def shape_from_text(text: str) -> Shape:
    return _from_json(json.loads(text))


def _to_json(shape: Shape) -> list[Any]:
    match shape:
        case Scalar(name, dtype):
            return ["scalar", name, dtype]
        case NumpyScalar(dtype):
            return ["numpy", dtype]
        case Vector(dtype, width):
            return ["vector", dtype, width]
        case Binary(name):
            return ["binary", name]
        case List(item, kind):
            return ["list", _to_json(item), kind]
        case Union(options):
            return ["union", [_to_json(option) for option in options]]
        case Struct(items, kind, names, cls):
            pickled = None if cls is None else base64.b64encode(pickling.dumps(cls)).decode()
            return ["struct", [_to_json(item) for item in items], kind, names, pickled]
    return ["none"]


def _from_json(entry: list[Any]) -> Shape:
    match entry:
        case ["scalar", name, dtype]:
            return Scalar(name, dtype)
        case ["numpy", dtype]:
            return NumpyScalar(dtype)
        case ["vector", dtype, width]:
            return Vector(dtype, width)
        case ["binary", name]:
            return Binary(name)
        case ["list", item, kind]:
            return List(_from_json(item), kind)
        case ["union", options]:
            return Union(tuple(map(_from_json, options)))
        case ["struct", items, kind, names, pickled]:
            cls = None if pickled is None else pickling.loads(base64.b64decode(pickled))
            return Struct(tuple(map(_from_json, items)), kind, tuple(names), cls)
        case ["none"]:
            return NONE
    raise ValueError(f"{entry!r} is not a shape.")
