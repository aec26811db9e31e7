"""Parsed JSON as text again: for `json.dumps`, and on its way into a column or a state."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from colspark.columns.shapes import NONE, STR
from colspark.columns.types.parsed_json import JSON_DICT, JSON_LIST
from colspark.compiler.emit import sequences
from colspark.compiler.emit.column_reads import ColumnList
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.hashed import HashTable, ScratchHashed, items_in, new_hashed
from colspark.compiler.emit.iteration import for_each
from colspark.compiler.emit.parsed_json import (
    JSON_CHANGES,
    SCALAR,
    Access,
    JsonDict,
    JsonList,
    Parsed,
    new_node,
    set_words,
    text_at,
    word,
)
from colspark.compiler.model.json_sample import Each, JsonPath
from colspark.compiler.model.values import (
    STATE_TYPES,
    Choice,
    ChoiceType,
    Record,
    RecordType,
    SequenceType,
    Type,
    Value,
    leaves_of,
    options_of,
    python_class,
)
from colspark.compiler.refusals import Unsupported
from colspark_kernels import json_reading as nodes
from colspark_kernels import json_writing
from colspark_kernels.json_writing import ALLOW_NAN, INDENTS

# The first try at writing has room for a typical record, and for what reading it takes.
_FIRST_ROOM = 8 << 10
# Learned when the kernel makes a node that has members but no text.
BUILDS_NODES = "builds nodes"


@dataclass(frozen=True)
class Style:
    """The options are bits of `json_writing`'s."""

    options: int = ALLOW_NAN
    item_separator: str = ","
    key_separator: str = ":"
    indent: str = ""

    def line_break(self, depth: int) -> str:
        return "\n" + self.indent * depth if self.options & INDENTS else ""


def written_node(out: Emitter, value: Value, style: Style, depth: int = 0) -> Value:
    """`depth` containers are open around it."""
    texts = [out.text(part) for part in (style.item_separator, style.key_separator, style.indent)]
    words = [style.options, *(part for text in texts for part in text.parts)]
    address = out.allocate(json_writing.STYLE_BYTES)
    set_words(out, address, {8 * i: operand for i, operand in enumerate(words)})
    room = out.variable(_FIRST_ROOM)
    with out.loop() as done:
        start = out.allocate(out.op("mul", out.get(room), 2))
        size = out.run(json_writing.write_node, value.word, address, depth, start, out.get(room))
        out.jump_unless(out.compare("eq", size, json_writing.NO_ROOM), done)
        out.release(start)
        out.set(room, out.op("mul", out.get(room), 4))
    out.step_aside_if(out.compare("slt", size, 0))
    out.release(out.add(start, size))
    return Value(STR, [start, size])


def for_storing(out: Emitter, value: Value) -> Value:
    """The value with all the JSON in it checked and up to date, so that writing it cannot step aside."""
    own = value.type
    if not _holds_json(out, own):
        return value
    if isinstance(value, Record):
        return value.with_items([for_storing(out, item) for item in value.items])
    if isinstance(value, Choice):
        is_mixed = _mixes_containers(out, value.type)
        return out.cases(value, lambda option: (_as_text if is_mixed else for_storing)(out, option))
    if isinstance(own, Parsed) and (shape := own.shape(out)):
        return Value(STATE_TYPES[shape], [new_node(out, own.python_class, _current_text(out, value))])
    if isinstance(own, ScratchHashed):
        table = HashTable(out, new_hashed(out, own.cls, own.factory))
        for_each(out, items_in(out, value), lambda pair: table.put(*for_storing(out, pair).items))  # type: ignore[attr-defined]
        return table.value
    items = sequences.new_list(out, kind=own.kind)
    for_each(out, value, lambda item: items.type.append(out, items, for_storing(out, item)))
    return items


def classes_in(out: Emitter, type: Type, path: JsonPath = ()) -> dict[JsonPath, set[type]] | None:
    """The classes at each path within a value, if `json.loads` would give the same value from its text.

    A parsed dict within it would not do, as that may change later.
    """
    found: dict[JsonPath, set[Any]] = defaultdict(set)
    for own in options_of(type):
        inner: list[tuple[Any, Any]] = []
        if isinstance(own, RecordType) and own.kind in ("dict", "list"):
            inner = list(zip(own.names or repeat(Each.ITEM), own.items, strict=False))
        elif isinstance(own, SequenceType) and own.kind == "list":
            inner = [] if isinstance(own, JsonList) else [(Each.ITEM, own.item_type(out) or STR)]
        elif own not in SCALAR and (path or not isinstance(own, JsonDict)):
            return None
        found[path].add(python_class(own))
        for step, item in inner:
            if (within := classes_in(out, item, (*path, step))) is None:
                return None
            for place, classes in within.items():
                found[place] |= classes
    return found


def _mixes_containers(out: Emitter, type: ChoiceType) -> bool:
    """Whether it may be parsed JSON or something else, which one column can hold only as JSON's text."""
    others = [own for own in type.options if own != NONE]
    are_lists = all(getattr(own, "kind", None) == "list" for own in others)
    are_plain_lists = are_lists and not any(isinstance(own, Parsed) and own.shape(out) for own in others)
    return any(isinstance(own, Parsed) for own in others) and not are_plain_lists


def _as_text(out: Emitter, value: Value) -> Value:
    is_kept = isinstance(value.type, Parsed) and value.type.access is Access.KEPT
    if is_kept or value.type in SCALAR or classes_in(out, value.type) is None:
        return for_storing(out, value)
    cls = python_class(value.type)
    text = _current_text(out, value) if isinstance(value.type, Parsed) else apply(out, json.dumps, value)
    return Value(STATE_TYPES[JSON_DICT if cls is dict else JSON_LIST], [new_node(out, cls, text)])


def _holds_json(out: Emitter, type: Type | None) -> bool:
    return any(
        leaf.access is not Access.KEPT
        if isinstance(leaf, Parsed)
        else isinstance(leaf, SequenceType | ScratchHashed)
        and not isinstance(leaf, ColumnList)
        and _holds_json(out, leaf.item_type(out))
        for leaf in leaves_of(type)
    )


def _current_text(out: Emitter, value: Value) -> Value:
    def original() -> Value:
        return Value(STR, text_at(out, value.word).parts)

    if JSON_CHANGES in out.knowledge.facts:
        history(out).store(out, value.type)
    is_changed = out.compare("ne", out.op("and", word(out, value.word, nodes.FLAGS), nodes.CHANGED), 0)
    may_be_changed = JSON_CHANGES in out.knowledge.facts or BUILDS_NODES in out.knowledge.facts
    return (
        out.branch(is_changed, lambda: written_node(out, value, Style()), original)
        if may_be_changed
        else original()
    )


class ChangeHistory:
    """Refuses the changes to parsed dicts that something else would have to see, and would not."""

    def __init__(self) -> None:
        self._changed_in: set[object] = set()
        self._has_stored = self._has_copied = self._has_changed_nested = False

    def change(self, out: Emitter, type: Parsed) -> None:
        self._changed_in.update(out.loops)
        self._has_changed_nested |= type.access is Access.NESTED
        self._check(self._has_stored)

    def store(self, out: Emitter, type: Parsed) -> None:
        """A column gets a dict as it is now, whatever a later round of a loop does to it."""
        self._has_stored = True
        self._check(not self._changed_in.isdisjoint(out.loops[type.loops :]))

    def copy(self) -> None:
        """A copy shares its nested dicts with the original, but their nodes have only one parent."""
        self._has_copied = True
        self._check(False)

    def _check(self, is_changed_later: bool) -> None:
        if is_changed_later:
            raise Unsupported(
                "changing a `dict` from `json.loads` that an earlier row may hold",
                "changing a copy for each row, from `dict(...)`, does",
            )
        if self._has_copied and self._has_changed_nested:
            raise Unsupported(
                "both copying parsed JSON and changing a `dict` that is nested in it", "either does"
            )


def history(out: Emitter) -> ChangeHistory:
    found: ChangeHistory = out.once(ChangeHistory, ChangeHistory)
    return found
