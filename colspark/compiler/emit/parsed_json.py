"""The dicts and lists that `json.loads` gives. A value is the address of a node of `json_reading`'s.

What is taken out of one is an ordinary value, of one of the types that a sample suggests for its path.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from types import NoneType
from typing import Any

from colspark.columns.shapes import BOOL, BYTES, FLOAT, INT, NONE, STR, Shape
from colspark.columns.types.parsed_json import JSON_DICT, JSON_LIST, ParsedJson
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.captures import Pinned
from colspark.compiler.model.frame import Request
from colspark.compiler.model.json_sample import CLASSES, Each, JsonPath
from colspark.compiler.model.values import (
    STATE_TYPES,
    ChoiceType,
    OwnType,
    Record,
    SequenceType,
    Type,
    Value,
    boolean,
    integer,
    none,
    real,
)
from colspark.compiler.refusals import Unsupported
from colspark_kernels import decimals, parsing
from colspark_kernels import json_reading as nodes
from colspark_kernels.memory import copy_bytes
from colspark_kernels.text import SLACK, same

# Learned when the kernel changes a parsed dict. From then on, the text of a node may be out of date.
JSON_CHANGES = "parsed dicts change"
# Learned when one is given a value that JSON cannot hold. From then on, documents are made into records.
JSON_AS_RECORDS = "parsed dicts are records"
# The start of the path of a row of `csv.DictReader`, whose values are all strings.
CSV_ROW = "\0csv"
# Lists within more lists than this stay text in columns, as each level takes a loop to write.
_MOST_LIST_LEVELS = 3
# Converting more fields than this would make too large a kernel.
_MOST_FIELDS = 64

SCALAR = STR, INT, FLOAT, BOOL, NONE
_SCALARS: dict[type, Type] = {NoneType: NONE, bool: BOOL, int: INT, float: FLOAT, str: STR}
# For each class, its first kind and the number of its kinds.
_KINDS: dict[type, tuple[int, int]] = {
    NoneType: (nodes.NULL, 1),
    bool: (nodes.FALSE, 2),
    int: (nodes.INT, 1),
    float: (nodes.FLOAT, 1),
    str: (nodes.STRING, 2),
    list: (nodes.ARRAY, 1),
    dict: (nodes.OBJECT, 1),
}


class Access(Enum):
    # Its node is the only one for its object, so changing the node changes the object.
    OWN = auto()
    # As OWN, for an object that is nested in another.
    NESTED = auto()
    # It gets a new node each time that it is read, as an item of a column's list does.
    READ_ONLY = auto()
    # Its node may outlast the row's scratch memory, and so is never read into members.
    KEPT = auto()


@dataclass(frozen=True)
class Parsed(OwnType):
    access: Access = Access.OWN
    # How many loops were open where it came to be.
    loops: int = field(default=0, compare=False)
    kinds = ("i64",)

    def shape(self, out: Emitter) -> ParsedJson | None:
        """The shape that stores it as JSON text. None if it is stored as a list of its items."""
        raise NotImplementedError


@dataclass(frozen=True)
class JsonDict(Parsed):
    # It serves only for guesses, so where two dicts meet, either's will do.
    path: JsonPath = field(default=(), compare=False)
    name = "dict"

    @property
    def python_class(self) -> type:
        return dict

    def shape(self, out: Emitter) -> ParsedJson:
        return JSON_DICT


@dataclass(frozen=True)
class JsonList(Parsed, SequenceType):
    path: JsonPath = ()
    # Whether it must be stored as text, as no column holds lists among other values.
    stays_text: bool = False
    kind = "list"

    def shape(self, out: Emitter) -> ParsedJson | None:
        if self.stays_text or self.path.count(Each.ITEM) >= _MOST_LIST_LEVELS:
            return JSON_LIST
        classes = {*(self._item_classes(out) or [str])} - {NoneType}
        return None if len(classes) == 1 or classes == {int, float} else JSON_LIST

    def _item_classes(self, out: Emitter) -> tuple[type, ...]:
        return guess(out, (*self.path, Each.ITEM))

    def item_type(self, out: Emitter) -> Type:
        return type_at(out, inside(self, Each.ITEM))

    def length(self, out: Emitter, value: Value) -> Operand:
        return word(out, opened(out, value), nodes.COUNT)

    def item(self, out: Emitter, value: Value, index: Operand) -> Value:
        node = opened(out, value)
        place = inside(self, Each.ITEM, None if isinstance(index, int) else len(out.loops))
        return value_of(out, member_at(out, node, index), self._item_classes(out), place, node)


STATE_TYPES[JSON_DICT] = JsonDict(Access.KEPT)
STATE_TYPES[JSON_LIST] = JsonList(Access.KEPT, stays_text=True)


# Guesses


def _sampled(functions: Any, path: JsonPath) -> Pinned:
    return Pinned(functions.sample.guess(path))


def _usual_keys(functions: Any, path: JsonPath) -> Pinned:
    return Pinned(functions.sample.usual_keys(path))


def assigned(out: Emitter) -> dict[JsonPath, set[type]]:
    """The classes that the code has assigned, by path: `doc["tags"] = ["a"]` puts `str` at (tags, ITEM)."""
    found: dict[JsonPath, set[type]] = out.once("assigned to JSON", lambda: defaultdict(set))
    return found


def guess(out: Emitter, path: JsonPath) -> tuple[type, ...]:
    seen = (str,) if path[:1] == (CSV_ROW,) else out.fetch(out.knowledge.refs[0], _sampled, path).object.value
    classes = set(seen)
    for end, own in assigned(out).items():
        last = path[-len(end) :]
        if last[1:] == end[1:] and last and (last[0] == end[0] or Each.VALUE in (last[0], end[0])):
            classes |= own
    return tuple(cls for cls in CLASSES if cls in classes)


def inside(container: JsonDict | JsonList, step: str | Each, loops: int | None = None) -> JsonDict:
    """The type that a dict would have under this key of the container, or as an item of it."""
    access = Access.NESTED if container.access in (Access.OWN, Access.NESTED) else Access.READ_ONLY
    return JsonDict(access, container.loops if loops is None else loops, (*container.path, step))


def type_at(out: Emitter, place: JsonDict) -> Type:
    """Where the sample has no value, any type will do, as taking one steps aside."""
    first, *others = _types(guess(out, place.path) or (str,), place)
    return ChoiceType((first, *others)) if others else first


def _types(classes: tuple[type, ...], place: JsonDict) -> list[Type]:
    is_mixed = len({*classes} - {NoneType}) > 1
    containers = {dict: place, list: JsonList(place.access, place.loops, place.path, is_mixed)}
    return [(_SCALARS | containers)[cls] for cls in classes]


# Nodes


def word(out: Emitter, address: Operand, offset: int) -> Operand:
    """A word of the node or the member at this address."""
    return out.load("i64", out.add(address, offset))


def set_words(out: Emitter, address: Operand, words: dict[int, Operand]) -> None:
    for offset, operand in words.items():
        out.store("i64", out.add(address, offset), operand)


def text_at(out: Emitter, address: Operand) -> Value:
    return Value(BYTES, [word(out, address, nodes.ADDRESS), word(out, address, nodes.LENGTH)])


def key_at(out: Emitter, member: Operand) -> Value:
    return Value(STR, [word(out, member, nodes.KEY), word(out, member, nodes.KEY_LENGTH)])


def new_node(out: Emitter, cls: type | None, text: Value, parent: Operand = 0) -> Operand:
    node = out.allocate(nodes.NODE_BYTES)
    out.run(nodes.start_node, node, nodes.ARRAY if cls is list else nodes.OBJECT, *text.parts, parent)
    return node


def read_node(out: Emitter, node: Operand, read: Callable[[int, int], int]) -> Operand:
    """List the node's members with the routine `read`. Gives their end, where the caller releases memory."""
    members = out.allocate(out.run(nodes.room_to_read, *text_at(out, node).parts, writes=False))
    return out.run(read, node, members)


def note_read(out: Emitter, node: Operand) -> Operand:
    """The node has members from the moment that it is made."""
    out.once("read nodes", set).add(node)
    return node


def opened(out: Emitter, value: Value) -> Operand:
    """A node of the value that has members."""
    node = value.word
    if value.type.access is Access.KEPT:
        node = new_node(out, value.type.python_class, text_at(out, node))
    if node not in out.once("read nodes", set):
        with out.when(out.compare("eq", word(out, node, nodes.MEMBERS), 0)):
            end = read_node(out, node, nodes.read_again)
            out.step_aside_if(out.compare("slt", end, 0))
            out.release(end)
    return node


def member_at(out: Emitter, node: Operand, index: Operand) -> Operand:
    return out.offset(word(out, node, nodes.MEMBERS), index, nodes.MEMBER_BYTES)


def from_column(out: Emitter, shape: ParsedJson, text: Value, is_row: bool) -> Value:
    access = Access.OWN if is_row else Access.READ_ONLY
    own = replace(STATE_TYPES[shape], access=access, loops=len(out.loops))  # type: ignore[type-var]
    return Value(own, [new_node(out, shape.python_class, text)])


def as_wanted(out: Emitter, value: Value) -> Value:
    """A whole document, in the form in which this kernel can change it."""
    is_wanted = JSON_AS_RECORDS in out.knowledge.facts and isinstance(value.type, JsonDict)
    return (is_wanted and as_record(out, value)) or value


def check_ready(type: Parsed, shape: Shape) -> None:
    """Refuse to write a value whose text may be out of date, or whose items have not been checked."""
    if type.access in (Access.OWN, Access.NESTED) or not isinstance(shape, ParsedJson):
        refusal = Unsupported(
            "a result that holds parsed JSON like this", "one that holds it in a tuple, list or `dict` does"
        )
        # Unclaimed, it would make one option of a choice step aside with its row half written.
        refusal.claim(None)
        raise refusal


def kept(out: Emitter, value: Value, old: Value | None) -> Value:
    """A copy in the sink's memory, unless it is `old`, which is there."""

    def copy() -> Value:
        address, length = text_at(out, value.word).parts
        node = out.allocate(out.add(length, nodes.NODE_BYTES), Request.KEEP)
        text = out.add(node, nodes.NODE_BYTES)
        out.run(copy_bytes, text, address, length)
        out.run(nodes.start_node, node, word(out, value.word, nodes.KIND), text, length, 0)
        return Value(value.type, [node])

    return out.branch(out.compare("eq", value.word, old.word), lambda: value, copy) if old else copy()


# Values


def value_of(
    out: Emitter, member: Operand, classes: tuple[type, ...], place: JsonDict, parent: Operand | None
) -> Value:
    """The value of a member of the node `parent`, or without that, of a whole document's node."""
    kind, types = out.run(nodes.kind_of, member), _types(classes, place)

    def from_class(i: int) -> Value:
        if i == len(classes):
            raise out.step_aside()
        first, count = _KINDS[classes[i]]
        is_other = out.compare("uge", out.op("sub", kind, first), count)
        if i == len(classes) - 1:
            out.step_aside_if(is_other)
            return _converted(out, member, kind, types[i], parent)
        return out.branch(
            out.negate(is_other),
            lambda: _converted(out, member, kind, types[i], parent),
            lambda: from_class(i + 1),
        )

    return from_class(0)


def as_record(out: Emitter, value: Value) -> Record | None:
    """A copy with constant keys, if nearly all the sample's dicts have the same. Any other steps aside."""
    own = value.type
    names = CSV_ROW not in own.path and out.fetch(out.knowledge.refs[0], _usual_keys, own.path).object.value
    if not names or len(names) > _MOST_FIELDS:
        return None
    node, fields = opened(out, value), []
    out.step_aside_if(out.compare("ne", word(out, node, nodes.COUNT), len(names)))
    for i, name in enumerate(names):
        member, (address, length), place = member_at(out, node, i), out.text(name).parts, inside(own, name)
        out.step_aside_if(out.compare("ne", word(out, member, nodes.KEY_LENGTH), length))
        is_same = out.run(same, word(out, member, nodes.KEY), address, length, writes=False)
        out.step_aside_if(out.compare("eq", is_same, 0))
        fields.append(value_of(out, member, guess(out, place.path), place, node))
    return Record(fields, "dict", names)


def _converted(out: Emitter, member: Operand, kind: Operand, type: Type, parent: Operand | None) -> Value:
    if type == NONE:
        return none()
    if type == BOOL:
        return boolean(out.compare("eq", kind, nodes.TRUE))
    if isinstance(type, Parsed):
        return Value(type, [member if parent is None else _node_of(out, member, type, parent)])
    text = text_at(out, member)
    if type == INT:
        number = out.run(parsing.parse_int, *text.parts, writes=False)
        out.step_aside_if(out.compare("eq", number, parsing.NOT_AN_INT))
        return integer(number)
    if type == FLOAT:
        bits = out.run(parsing.parse_float, *text.parts, writes=False)
        out.step_aside_if(out.compare("eq", bits, decimals.UNSURE))
        return real(out.from_word("double", bits))

    def unescaped() -> Value:
        address = out.allocate(out.add(text.parts[1], SLACK))
        size = out.run(nodes.unescape, *text.parts, address)
        out.step_aside_if(out.compare("slt", size, 0))
        out.release(out.add(address, size))
        return Value(STR, [address, size])

    is_escaped = out.compare("eq", kind, nodes.ESCAPED_STRING)
    return out.branch(is_escaped, unescaped, lambda: Value(STR, text.parts), is_rare=True)


def _node_of(out: Emitter, member: Operand, type: Parsed, parent: Operand) -> Operand:
    with out.when(out.compare("eq", word(out, member, nodes.NODE), 0)):
        set_words(out, member, {nodes.NODE: new_node(out, type.python_class, text_at(out, member), parent)})
    return word(out, member, nodes.NODE)
