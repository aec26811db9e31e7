"""The options of `csvFile`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

import pyarrow as pa

# The names of the options, and of the fields that hold them.
_OPTIONS = {
    **{name: name for name in ("sep", "header", "names", "types", "encoding", "quote", "escape", "decimal")},
    "skipRows": "skip_rows",
    "nullValues": "null_values",
    "trueValues": "true_values",
    "falseValues": "false_values",
    "timestampFormats": "timestamp_formats",
}
_PYTHON_TYPES = {
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bool: pa.bool_(),
    date: pa.date32(),
    datetime: pa.timestamp("us"),
}


@dataclass(frozen=True)
class CsvOptions:
    # None leaves the separator, and the decimal mark, to the file.
    sep: str | None = None
    decimal: str | None = None
    header: bool = True
    names: Sequence[str] | None = None
    types: Mapping[str, pa.DataType] = field(default_factory=dict)
    encoding: str = "utf-8"
    quote: str | None = '"'
    escape: str | None = None
    skip_rows: int = 0
    null_values: Sequence[str] | None = None
    true_values: Sequence[str] | None = None
    false_values: Sequence[str] | None = None
    timestamp_formats: Sequence[str] | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> CsvOptions:
        if unknown := [name for name in options if name not in _OPTIONS]:
            raise TypeError(f"csvFile has no option {unknown[0]!r}; its options are {', '.join(_OPTIONS)}.")
        given = {_OPTIONS[name]: value for name, value in options.items()}
        for name in ("sep", "quote", "escape", "decimal"):
            is_off = name in ("quote", "escape") and not given.get(name)
            if given.get(name) is not None and not is_off:
                require_character(name, given[name])
        require_flag("header", given.get("header", True))
        if given.get("skip_rows", 0) < 0:
            raise ValueError(f"skipRows must be 0 or more, not {given['skip_rows']}.")
        for name in ("names", "null_values", "true_values", "false_values", "timestamp_formats"):
            if isinstance(given.get(name), str):
                given[name] = [given[name]]
        if given.get("escape") == given.get("quote", '"'):
            # A doubled quote always stands for a quote.
            given["escape"] = None
        wanted = given.get("types") or {}
        pairs = (
            zip(wanted.names, wanted.types, strict=True) if isinstance(wanted, pa.Schema) else wanted.items()
        )
        schema = pa.schema([(name, _PYTHON_TYPES.get(kind, kind)) for name, kind in pairs])
        return cls(**{**given, "types": dict(zip(schema.names, schema.types, strict=True))})


def require_character(name: str, value: object) -> None:
    if not (isinstance(value, str) and len(value.encode()) == 1 and value not in "\r\n"):
        raise ValueError(f"{name} must be one ASCII character, not {value!r}.")


def require_flag(name: str, value: object) -> None:
    if value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
