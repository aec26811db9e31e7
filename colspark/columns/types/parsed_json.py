"""The dicts and lists that `json.loads` gives, held as the text that they came from."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any, Literal

from colspark.columns.layouts import ByteRuns, Parts, Shape
from colspark.columns.runs import terminated
from colspark_kernels.json_reading import MAX_DEPTH


@dataclass(frozen=True, eq=False)
class ParsedJson(ByteRuns):
    """Valid JSON in UTF-8. Only kernels make such columns, and they find a field when it is asked for."""

    kind: Literal["dict", "list"] = "dict"
    stored_as = "json"

    def describe(self) -> str:
        return f"JSON {self.kind}"

    @property
    def python_class(self) -> type:
        return dict if self.kind == "dict" else list

    def put_together(self, parts: Parts, length: int) -> list[Any]:
        offsets, data = parts.buffers
        # As one array, the rows take a single call, and share the strings of their keys.
        return json.loads(f"[{str(terminated(offsets, data, ord(','))[:-1].data, 'utf-8')}]")

    def text_of(self, value: Any) -> bytes | None:
        """The text from which `json.loads` would make the very same value, if there is one."""
        if type(value) is not self.python_class or not _is_json(value, MAX_DEPTH):
            return None
        try:
            return json.dumps(value, ensure_ascii=False).encode()
        except ValueError:
            return None


def holds_json(shape: Shape) -> bool:
    return isinstance(shape, ParsedJson) or any(map(holds_json, shape.children))


def _is_json(value: Any, depth: int) -> bool:
    if type(value) is dict:
        return {*map(type, value)} <= {str} and _is_json(list(value.values()), depth)
    if type(value) is list:
        return depth > 0 and all(_is_json(item, depth - 1) for item in value)
    return value is None or type(value) in (bool, int, float, str)


JSON_DICT, JSON_LIST = ParsedJson("dict"), ParsedJson("list")
