"""Reading a dict that `json.loads` gave. Its lists are sequences, and have the rules of those."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from colspark.columns.shapes import STR
from colspark.compiler.emit import parsed_json
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import cursor_of
from colspark.compiler.emit.parsed_json import SCALAR, Access, JsonDict, inside, member_at, opened, word
from colspark.compiler.emit.patterns import WHOLE, Predicate, record, sequence
from colspark.compiler.emit.rule_table import Priority, method, rule
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.json_sample import Each
from colspark.compiler.model.values import (
    UNKNOWN,
    Record,
    RecordType,
    SequenceType,
    Type,
    Value,
    boolean,
    integer,
    none,
)
from colspark.compiler.python import unrolling
from colspark_kernels import json_reading as nodes

EMPTY_DICT = Predicate(("`{}`",), lambda value: record("dict")(value) and not value.type.items)
# Looking for each key of a larger dict in turn would take far longer than CPython's hashing.
MOST_SEARCHED_KEYS = 4096


def step_for(out: Emitter, key: Value) -> str | Each:
    if (name := out.constant(key)) is UNKNOWN:
        unrolling.want_constant(out, key)
    return Each.VALUE if name is UNKNOWN else name


def find(out: Emitter, node: Operand, key: Value) -> Operand:
    """The key's member, or zero."""
    if key.type != STR:
        return 0
    count = word(out, node, nodes.COUNT)
    if key.const is UNKNOWN:
        out.step_aside_if(out.compare("sgt", count, MOST_SEARCHED_KEYS))
    return out.run(nodes.find_member, word(out, node, nodes.MEMBERS), count, *key.parts, writes=False)


def value_at(out: Emitter, own: JsonDict, node: Operand, member: Operand, step: str | Each) -> Value:
    place = inside(own, step, len(out.loops) if step is Each.VALUE else None)
    return parsed_json.value_of(out, member, parsed_json.guess(out, place.path), place, node)


def looked_up(out: Emitter, value: Value, key: Value, absent: Callable[[], Value]) -> Value:
    if key.type != STR:
        return absent()
    node = opened(out, value)
    member = find(out, node, key)
    return out.branch(
        out.compare("ne", member, 0),
        lambda: value_at(out, value.type, node, member, step_for(out, key)),
        absent,
    )


@rule(operator.getitem, JsonDict, SCALAR)
def _item(out: Emitter, value: Value, key: Value, /) -> Value:
    if key.type != STR:
        raise out.throw(KeyError)
    node = opened(out, value)
    member = find(out, node, key)
    out.raise_if(out.compare("eq", member, 0), KeyError)
    return value_at(out, value.type, node, member, step_for(out, key))


@method("get", JsonDict, SCALAR, WHOLE)
def _get(out: Emitter, value: Value, key: Value, default: Value | None = None, /) -> Value:
    def absent() -> Value:
        if default is None or key.type != STR or not EMPTY_DICT(default):
            return default or none()
        # As JSON, it can share a column with the dicts that are found.
        own = JsonDict(Access.READ_ONLY, path=inside(value.type, step_for(out, key)).path)
        return Value(own, [parsed_json.new_node(out, dict, out.text("{}"))])

    return looked_up(out, value, key, absent)


@rule(operator.contains, JsonDict, SCALAR)
def _has_key(out: Emitter, value: Value, key: Value, /) -> Value:
    return boolean(key.type == STR and out.compare("ne", find(out, opened(out, value), key), 0))


def distinct_count(out: Emitter, node: Operand) -> Operand:
    count = out.run(nodes.make_distinct, node)
    out.step_aside_if(out.compare("slt", count, 0))
    return count


@rule(len, JsonDict)
def _length(out: Emitter, value: Value, /) -> Value:
    return integer(distinct_count(out, opened(out, value)))


@rule(operator.truth, JsonDict)
def _truth(out: Emitter, value: Value, /) -> Value:
    return boolean(out.compare("ne", word(out, opened(out, value), nodes.COUNT), 0))


def _define_equality(function: Any, if_equal: bool) -> None:
    other = (*SCALAR, sequence("list", "tuple"), record("list", "tuple"), EMPTY_DICT)

    @rule(function, JsonDict, other)
    def write(out: Emitter, value: Value, plain: Value, /) -> Value:
        if not EMPTY_DICT(plain):
            return boolean(not if_equal)
        has_keys = _truth(out, value).word
        return boolean(out.negate(has_keys) if if_equal else has_keys)

    @rule(function, other, JsonDict)
    def reflected(out: Emitter, plain: Value, value: Value, /) -> Value:
        return write(out, value, plain)


_define_equality(operator.eq, True)
_define_equality(operator.ne, False)


@dataclass(frozen=True)
class JsonDictView(SequenceType):
    """Its parts are the dict's node, and how many keys that had gained or lost when the view was made."""

    of: Literal["keys", "values", "items"]
    owner: JsonDict
    # The owner's, which does not tell one `JsonDict` from another.
    path: Any
    kind = "view"
    kinds = ("i64", "i64")

    def item_type(self, out: Emitter) -> Type | None:
        values = parsed_json.type_at(out, inside(self.owner, Each.VALUE))
        if self.of == "keys":
            return STR
        return values if self.of == "values" else RecordType((STR, values))

    def length(self, out: Emitter, value: Value) -> Operand:
        node, edits = value.parts
        # An iterator fails if its dict has gained or lost a key.
        out.step_aside_if(out.compare("ne", _edits(out, node), edits))
        return word(out, node, nodes.COUNT)

    def item(self, out: Emitter, value: Value, index: Operand) -> Value:
        node = value.parts[0]
        member = member_at(out, node, index)
        key = parsed_json.key_at(out, member)
        if self.of == "keys":
            return key
        held = value_at(out, self.owner, node, member, Each.VALUE)
        return held if self.of == "values" else Record([key, held])


def _edits(out: Emitter, node: Operand) -> Operand:
    return out.op("and", word(out, node, nodes.FLAGS), -nodes.EDIT)


def _view(out: Emitter, value: Value, of: Any) -> Value:
    node = opened(out, value)
    distinct_count(out, node)
    return Value(JsonDictView(of, value.type, value.type.path), [node, _edits(out, node)])


def _define_view(name: str) -> None:
    @method(name, JsonDict)
    def write(out: Emitter, value: Value, /) -> Value:
        return _view(out, value, name)


for _name in ("keys", "values", "items"):
    _define_view(_name)


@rule("items", JsonDict)
def _keys_in_turn(out: Emitter, value: Value, /) -> Value:
    return cursor_of(out, _view(out, value, "keys"))


@rule(operator.contains, JsonDictView, SCALAR, priority=Priority.SPECIAL)
def _among_keys(out: Emitter, view: Value, key: Value, /) -> Any:
    if view.type.of != "keys":
        return NotImplemented
    return boolean(key.type == STR and out.compare("ne", find(out, view.parts[0], key), 0))
