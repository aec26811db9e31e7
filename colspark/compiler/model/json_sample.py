"""Guesses the types of JSON fields from some of the rows that a kernel is about to read.

A kernel checks each value against the guess, and the row steps aside if that was wrong. So the search for
documents can be rough: it looks for JSON in every string of the rows, whichever of them the code will parse.
"""

from __future__ import annotations

import json
import re
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from enum import Enum
from functools import cached_property
from types import NoneType
from typing import Any

import numpy as np

from colspark.columns.column import Chunk, Column
from colspark.columns.layouts import ItemRuns, Union
from colspark.columns.shapes import Binary
from colspark.columns.types.parsed_json import ParsedJson

CLASSES = NoneType, bool, int, float, str, list, dict
# A type that so many rows do not show is too rare for its stepping aside to matter.
SAMPLED_ROWS = 256
# Parsing this much of a column takes about two milliseconds. A longer row is always parsed, up to the limit.
SAMPLED_BYTES, MOST_ROW_BYTES = 256 << 10, 16 << 20
# Dicts are taken to have fixed keys if this share of them do. The others step aside.
LEAST_SHARE_OF_USUAL_KEYS = 15 / 16
# The same for lists and a fixed length.
LEAST_SHARE_OF_USUAL_LENGTH = 15 / 16
# How many brackets of a line are tried as the start of a document.
_MOST_TRIES = 8
_BRACKET = re.compile(r"[\[{]")

_offered: ContextVar[Callable[[], Iterable[Chunk]]] = ContextVar("offered rows", default=tuple)


class Each(Enum):
    """A step of a path that is not a key: into any item of a list, or any value of a dict."""

    ITEM = list
    VALUE = dict


# The way from a document to one of its values.
JsonPath = tuple[str | Each, ...]


@contextmanager
def offering(chunks: Callable[[], Iterable[Chunk]]) -> Iterator[None]:
    """Within this block, a sample that has read no rows yet reads these chunks when asked for a guess."""
    token = _offered.set(chunks)
    try:
        yield
    finally:
        _offered.reset(token)


class JsonSample:
    """It reads no rows until it is asked for a guess. Any number of threads may share it."""

    def __init__(self) -> None:
        # It rises whenever guesses that have been given are changed.
        self.version = 0
        self._guesses: dict[JsonPath, tuple[type, ...]] = {}
        self._documents: list[Any] = []
        # All the dicts of the documents, however deep.
        self._dicts: list[dict[str, Any]] = []
        self._lock = threading.Lock()
        self._matches: dict[re.Pattern[str], bool] = {}

    @property
    def is_used(self) -> bool:
        return bool(self._guesses)

    @property
    def is_blank(self) -> bool:
        return not self._documents

    def guess(self, path: JsonPath) -> tuple[type, ...]:
        """The classes of the values at a path, in the order of `CLASSES`. Empty if the rows have none."""
        with self._lock:
            if not self._guesses:
                self._read(_offered.get()())
            if path not in self._guesses:
                self._guesses[path] = self._classes_at(path)
            return self._guesses[path]

    def may_match(self, pattern: re.Pattern[str]) -> bool:
        """False if the rows have strings, and the pattern is found in none of those that are sampled."""
        with self._lock:
            if pattern not in self._matches:
                texts = [
                    t for chunk in _offered.get()() if isinstance(chunk, Column) for t in _texts_in(chunk)
                ]
                self._matches[pattern] = not texts or any(map(pattern.search, texts))
            return self._matches[pattern]

    def length_at(self, path: Sequence[int]) -> int | None:
        """That of the lists in one of the rows' columns, if the first rows agree on it, as do most others."""
        column = next(iter(_offered.get()()), None)
        for index in path:
            # The kernel's rows may come of other steps' outputs.
            if not isinstance(column, Column) or index >= len(column.shape.children):
                return None
            column = column.children[index]
        if not isinstance(column, Column) or not isinstance(column.shape, ItemRuns):
            return None
        lengths = np.diff(column.buffers[0])
        found = np.unique(lengths[:SAMPLED_ROWS])
        if len(found) != 1 or np.count_nonzero(lengths == found) < LEAST_SHARE_OF_USUAL_LENGTH * len(lengths):
            return None
        return found.item()

    def usual_keys(self, path: JsonPath) -> tuple[str, ...] | None:
        """The keys that nearly all the dicts at a path have, in their order."""
        self.guess(path)
        with self._lock:
            counts = Counter(tuple(value) for value in self._values_at(path) if type(value) is dict)
        least = LEAST_SHARE_OF_USUAL_KEYS * counts.total()
        return next((keys for keys, count in counts.items() if count >= least), None)

    def widen(self, chunk: Chunk) -> None:
        """Take in rows that the guesses may not suit."""
        with self._lock:
            was_blank, counts = self.is_blank, (len(self._documents), len(self._dicts))
            self._read([chunk])
            guesses = {path: self._classes_at(path) for path in self._guesses}
            if not was_blank:
                guesses = {path: _in_order(own + self._guesses[path]) for path, own in guesses.items()}
            if guesses != self._guesses:
                self._guesses, self.version = guesses, self.version + 1
            elif not was_blank:
                del self._documents[counts[0] :], self._dicts[counts[1] :]

    def _classes_at(self, path: JsonPath) -> tuple[type, ...]:
        if self.is_blank:
            return (str,) if path else (dict,)
        return _in_order(map(type, self._values_at(path)))

    def _values_at(self, path: JsonPath) -> list[Any]:
        # A part of a document may have become a row, or have been put in another under a new key.
        ends = (path[i:] for i, step in enumerate(path) if not i or isinstance(step, str))
        elsewhere = filter(None, (_followed(self._dicts, end) for end in ends))
        return _followed(self._documents, path) or next(elsewhere, [])

    @cached_property
    def _decoder(self) -> json.JSONDecoder:
        dicts = self._dicts

        def note(found: dict[str, Any]) -> dict[str, Any]:
            dicts.append(found)
            return found

        return json.JSONDecoder(object_hook=note, strict=False)

    def _read(self, chunks: Iterable[Chunk]) -> None:
        known = len(self._dicts)
        texts = [text for chunk in chunks if isinstance(chunk, Column) for text in _texts_in(chunk)]
        for text in texts:
            # Quotes may have been doubled for CSV, or be Python's until the code replaces them.
            if not self._search(text) and not self._search(text.replace('""', '"')):
                self._search(text.replace("'", '"'))
        values = (value for found in self._dicts[known:] for value in found.values())
        inner = [value for value in values if type(value) is str and value.startswith(("{", "["))]
        for text in inner[:SAMPLED_ROWS]:
            self._search(text)
        for text in texts if self.is_blank else ():
            with suppress(ValueError, RecursionError):
                self._documents.append(json.loads(text))

    def _search(self, text: str) -> bool:
        """Take the documents in a text. False if there were none."""
        count, start = len(self._documents), 0
        for _ in range(_MOST_TRIES):
            if start == len(text) or not (bracket := _BRACKET.search(text, start)):
                break
            try:
                document, start = self._decoder.raw_decode(text, bracket.start())
                self._documents.append(document)
            except (ValueError, RecursionError):
                if bracket[0] == "{":
                    break
                start = bracket.end()
        return len(self._documents) > count


def _in_order(classes: Iterable[type]) -> tuple[type, ...]:
    return tuple(sorted(set(classes), key=CLASSES.index))


def _followed(values: list[Any], path: Iterable[Hashable]) -> list[Any]:
    for step in path:
        if step is Each.ITEM:
            values = [item for value in values if type(value) is list for item in value]
        elif step is Each.VALUE:
            values = [item for value in values if type(value) is dict for item in value.values()]
        else:
            values = [value[step] for value in values if type(value) is dict and step in value]
    return values


def _texts_in(column: Column, rows: np.ndarray | None = None) -> Iterator[str]:
    """Strings from all over the column, or from those of its rows."""
    shape = column.shape
    if rows is None:
        # Multiples of the golden ratio are spread evenly however soon they are cut off, and follow no period.
        spread = (np.arange(SAMPLED_ROWS) * 0.6180339887 % 1 * column.length).astype(np.int64)
        rows = spread if column.length > SAMPLED_ROWS else np.arange(column.length)
    if isinstance(shape, Binary | ParsedJson):
        offsets, data = column.buffers
        room, view = SAMPLED_BYTES, data.data
        for start, stop in zip(offsets[rows].tolist(), offsets[rows + 1].tolist(), strict=True):
            if room > 0 and stop - start <= MOST_ROW_BYTES:
                room -= stop - start
                yield str(view[start:stop], "utf-8", "replace")
    elif isinstance(shape, ItemRuns):
        yield from _texts_in(column.trimmed().children[0])
    elif shape.children:
        for i, child in enumerate(column.children):
            yield from _texts_in(
                child, rows[column.buffers[0][rows] == i] if isinstance(shape, Union) else rows
            )
