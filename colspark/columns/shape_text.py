"""Shapes as JSON, so that a stored file does not depend on where their classes are defined.

A shape is `{"type": its stored_as, "parameters": {its fields}}`, so a new type needs nothing here. Bytes and
classes are `{"bytes": base64}` and `{"pickle": base64}`.
"""

from __future__ import annotations

import json
from base64 import b64decode, b64encode
from typing import Any

from colspark.columns.layouts import Shape
from colspark.columns.types import TYPES
from colspark.core import pickling
from colspark.core.errors import NewerFormat


def shape_to_text(shape: Shape) -> str:
    return json.dumps(_to_json(shape), separators=(",", ":"))


def shape_from_text(text: str) -> Shape:
    return _from_json(json.loads(text))


def _to_json(value: Any) -> Any:
    if isinstance(value, Shape):
        parameters = {name: _to_json(own) for name, own in value.parameters.items()}
        return {"type": value.stored_as, "parameters": parameters}
    if type(value) is tuple:
        return list(map(_to_json, value))
    if type(value) is bytes:
        return {"bytes": b64encode(value).decode()}
    if value is None or type(value) in (bool, int, str):
        return value
    return {"pickle": b64encode(pickling.dumps(value)).decode()}


def _from_json(value: Any) -> Any:
    match value:
        case {"type": name, "parameters": parameters}:
            entry = next((entry for entry in TYPES if entry.stored_as == name), None)
            if entry is None or not parameters.keys() <= entry.__dataclass_fields__.keys():
                raise NewerFormat(f"it holds a type, {name!r}, that needs a newer colspark")
            return entry(**{key: _from_json(own) for key, own in parameters.items()})
        case {"bytes": text}:
            return b64decode(text)
        case {"pickle": text}:
            return pickling.loads(b64decode(text))
        case list():
            return tuple(map(_from_json, value))
    return value
