"""Folders named `key=value`, which stand for a column that the files inside need not store."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping, Sequence
from urllib.parse import quote, unquote

import pyarrow as pa
from pyarrow import types

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# Our files state the types of their keys under this name, as an Arrow schema in base 64.
KEY_TYPES = b"colspark.partitionBy"

_KEY_KINDS = (
    types.is_null,
    types.is_boolean,
    types.is_integer,
    types.is_floating,
    types.is_decimal,
    types.is_string,
    types.is_large_string,
    types.is_date32,
    types.is_timestamp,
)


def folder_of(values: Mapping[str, str | None]) -> str:
    return "/".join(f"{quote(key, safe=' ')}={_escaped(text)}" for key, text in values.items())


def _escaped(text: str | None) -> str:
    if text == HIVE_NULL:
        return text.replace("_", "%5F")
    return HIVE_NULL if text is None else quote(text, safe=" ")


def values_in(path: str) -> dict[str, str | None]:
    """The keys and values in the path of a file, from below the folder that is being read."""
    pairs = [name.split("=", 1) for name in path.split("/")[:-1] if "=" in name]
    return {unquote(key): None if text == HIVE_NULL else unquote(text) for key, text in pairs}


def key_metadata(keys: Sequence[pa.Field]) -> dict[bytes, bytes] | None:
    for key in keys:
        kind = key.type.value_type if types.is_dictionary(key.type) else key.type
        if not any(test(kind) for test in _KEY_KINDS):
            raise ValueError(f"partitionBy cannot name a folder after {key.name!r}, which holds {key.type}.")
    return {KEY_TYPES: base64.b64encode(pa.schema(keys).serialize())} if keys else None


def key_values(key: str, texts: Sequence[str | None], schemas: Sequence[pa.Schema]) -> pa.Array:
    """Each file's value, of the type that the files agree on, or else as ints if all of them are."""
    values = pa.array(texts, pa.large_string())
    notes = {(schema.metadata or {}).get(KEY_TYPES) for schema in schemas}
    stated = [pa.ipc.read_schema(pa.py_buffer(base64.b64decode(note))) for note in notes if note]
    kinds = {field.type for schema in stated for field in schema if field.name == key} - {pa.null()}
    if len(kinds) == 1:
        try:
            return values.cast(kinds.pop())
        except pa.ArrowInvalid:
            # Another writer has added folders.
            pass
    are_ints = all(text is None or re.fullmatch(r"-?[0-9]{1,18}", text) for text in texts)
    return values.cast(pa.int64()) if are_ints else values
