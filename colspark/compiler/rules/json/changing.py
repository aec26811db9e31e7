"""Changing and copying a dict that `json.loads` gave. All that hold the dict share its node."""

from __future__ import annotations

import operator
from dataclasses import replace
from types import NoneType

from colspark.columns.shapes import BOOL, BYTES, STR
from colspark.compiler.emit import parsed_json, sequences
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.json_text import Style, classes_in, history
from colspark.compiler.emit.parsed_json import (
    JSON_AS_RECORDS,
    JSON_CHANGES,
    SCALAR,
    Access,
    JsonDict,
    Parsed,
    opened,
    set_words,
    word,
)
from colspark.compiler.emit.patterns import WHOLE, record
from colspark.compiler.emit.rule_table import method, rule
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.notes import CHANGES_IN_PLACE
from colspark.compiler.model.values import (
    Record,
    Value,
    describe,
    integer,
    none,
    python_class,
)
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.json.dumping import Dumper
from colspark.compiler.rules.json.reading import (
    EMPTY_DICT,
    distinct_count,
    find,
    looked_up,
    step_for,
    value_at,
)
from colspark_kernels import json_reading as nodes
from colspark_kernels.memory import copy_bytes

DICT = record("dict")
_KINDS = {
    NoneType: nodes.NULL,
    int: nodes.INT,
    float: nodes.FLOAT,
    str: nodes.STRING,
    list: nodes.ARRAY,
    dict: nodes.OBJECT,
}


def _changeable(out: Emitter, value: Value) -> Operand:
    """The node of a dict that is about to change."""
    if value.type.access not in (Access.OWN, Access.NESTED):
        raise out.refuse_change(
            "changing a `dict` from `json.loads` that is in a group, a list or a state",
            "changing a copy, from `dict(...)`, does",
        )
    if JSON_CHANGES not in out.knowledge.facts:
        raise out.learn(JSON_CHANGES)
    history(out).change(out, value.type)
    out.notes.add(CHANGES_IN_PLACE)
    node = opened(out, value)
    out.run(nodes.mark_changed, node)
    return node


def _note_edit(out: Emitter, node: Operand, more: int) -> None:
    words = {nodes.COUNT: more, nodes.FLAGS: nodes.EDIT}
    set_words(out, node, {at: out.add(word(out, node, at), step) for at, step in words.items()})


def _move_members(out: Emitter, source: Operand, target: Operand, room: Operand) -> None:
    members = out.allocate(out.op("mul", room, nodes.MEMBER_BYTES))
    size = out.op("mul", word(out, source, nodes.COUNT), nodes.MEMBER_BYTES)
    out.run(copy_bytes, members, word(out, source, nodes.MEMBERS), size)
    set_words(out, target, {nodes.MEMBERS: members, nodes.ROOM: room})


def _as_member(out: Emitter, item: Value) -> Value:
    """The kind, the text and the node of a member that holds the item."""
    own = item.type
    if own not in SCALAR:
        history(out).copy()
    if isinstance(own, Parsed):
        node = opened(out, item)
        return Record([integer(word(out, node, nodes.KIND)), parsed_json.text_at(out, node), integer(node)])
    if own not in SCALAR:
        sequences.note_list_use(out, sequences.COPIES_LIST)
    kind = out.select(item.word, nodes.TRUE, nodes.FALSE) if own == BOOL else _KINDS[python_class(own)]
    text = item if own == STR else Dumper(out, Style()).text(item)
    return Record([integer(kind), Value(BYTES, text.parts), integer(0)])


def _put(out: Emitter, node: Operand, key: Value, item: Value) -> None:
    if (classes := classes_in(out, item.type)) is None:
        if JSON_AS_RECORDS not in out.knowledge.facts:
            raise out.learn(JSON_AS_RECORDS)
        raise Unsupported(
            f"putting {describe(item.type)} in a parsed `dict` that is nested or whose keys vary",
            "putting text, a number, `None`, or a list or dict of those does",
        )
    for path, found in classes.items():
        parsed_json.assigned(out)[step_for(out, key), *path].update(found)
    kind, address, length, own = out.cases(item, lambda option: _as_member(out, option)).parts
    words = {nodes.KIND: kind, nodes.ADDRESS: address, nodes.LENGTH: length, nodes.NODE: own}
    set_words(out, _member_for(out, node, key), words)


def _member_for(out: Emitter, node: Operand, key: Value) -> Operand:
    """The key's member, which is added if there is none."""
    found = out.variable(find(out, node, key))
    with out.when(out.compare("eq", out.get(found), 0)):
        count = word(out, node, nodes.COUNT)
        with out.when(out.compare("sge", count, word(out, node, nodes.ROOM))):
            _move_members(out, node, node, out.add(out.op("mul", count, 2), 4))
        out.set(found, parsed_json.member_at(out, node, count))
        set_words(out, out.get(found), dict(zip((nodes.KEY, nodes.KEY_LENGTH), key.parts, strict=True)))
        _note_edit(out, node, 1)
    return out.get(found)


@rule(operator.setitem, JsonDict, STR, WHOLE)
def _set_item(out: Emitter, value: Value, key: Value, item: Value, /) -> Value:
    _put(out, _changeable(out, value), key, item)
    return none()


@method("update", JsonDict, (DICT, JsonDict), rest=WHOLE)
def _update(out: Emitter, value: Value, source: Value | None = None, /, **fields: Value) -> Value:
    node = _changeable(out, value)
    if source and not isinstance(source, Record):
        history(out).copy()
        theirs = opened(out, source)
        with out.count(0, word(out, theirs, nodes.COUNT)) as i:
            member = parsed_json.member_at(out, theirs, i)
            ours = _member_for(out, node, parsed_json.key_at(out, member))
            out.run(copy_bytes, ours, member, nodes.MEMBER_BYTES)
    given = zip(source.type.names, source.items, strict=True) if isinstance(source, Record) else ()
    for name, item in [*given, *fields.items()]:
        _put(out, node, out.text(name), item)
    return none()


@method("setdefault", JsonDict, STR, SCALAR)
def _set_default(out: Emitter, value: Value, key: Value, default: Value | None = None, /) -> Value:
    def absent() -> Value:
        _set_item(out, value, key, default or none())
        return default or none()

    return looked_up(out, value, key, absent)


def _located(out: Emitter, value: Value, key: Value) -> tuple[Operand, Operand]:
    """The node, and the only member with this key or zero."""
    node = _changeable(out, value)
    distinct_count(out, node)
    return node, find(out, node, key)


def _remove(out: Emitter, node: Operand, member: Operand) -> None:
    after = out.add(member, nodes.MEMBER_BYTES)
    end = parsed_json.member_at(out, node, word(out, node, nodes.COUNT))
    out.run(copy_bytes, member, after, out.op("sub", end, after))
    _note_edit(out, node, -1)


@rule(operator.delitem, JsonDict, STR)
def _delete_item(out: Emitter, value: Value, key: Value, /) -> Value:
    node, member = _located(out, value, key)
    out.raise_if(out.compare("eq", member, 0), KeyError)
    _remove(out, node, member)
    return none()


@method("pop", JsonDict, STR, WHOLE)
def _pop(out: Emitter, value: Value, key: Value, default: Value | None = None, /) -> Value:
    node, member = _located(out, value, key)

    def present() -> Value:
        held = value_at(out, value.type, node, member, step_for(out, key))
        _remove(out, node, member)
        return held

    def absent() -> Value:
        if default is None:
            raise out.throw(KeyError)
        return default

    return out.branch(out.compare("ne", member, 0), present, absent)


# Copies


@rule(dict, JsonDict, rest=WHOLE)
@method("copy", JsonDict, rest=())
def _copy(out: Emitter, value: Value, /, **fields: Value) -> Value:
    history(out).copy()
    source = opened(out, value)
    node = parsed_json.new_node(out, dict, parsed_json.text_at(out, source))
    _move_members(out, source, node, out.add(word(out, source, nodes.COUNT), 4))
    set_words(out, node, {at: word(out, source, at) for at in (nodes.COUNT, nodes.FLAGS)})
    own = replace(value.type, access=Access.OWN, loops=len(out.loops))
    copy = Value(own, [parsed_json.note_read(out, node)])
    if fields:
        _update(out, copy, **fields)
    return copy


@rule("display update", (JsonDict, DICT), JsonDict)
@rule("display update", JsonDict, DICT)
@rule(operator.or_, (JsonDict, DICT), JsonDict)
@rule(operator.or_, JsonDict, DICT)
def _merged(out: Emitter, value: Value, more: Value, /) -> Value:
    if EMPTY_DICT(value):
        return _copy(out, more)
    fields = [item for side in (value, more) if isinstance(side, Record) for item in side.items]
    if any(classes_in(out, item.type) is None for item in fields):
        return apply(out, operator.or_, *(_with_fixed_keys(out, side) for side in (value, more)))
    if isinstance(value, Record):
        own = JsonDict(loops=len(out.loops), path=more.type.path)
        merged = Value(own, [parsed_json.new_node(out, dict, out.text("{}"))])
        _update(out, merged, value)
    else:
        merged = _copy(out, value)
    _update(out, merged, more)
    return merged


def _with_fixed_keys(out: Emitter, value: Value) -> Record:
    fields = value if isinstance(value, Record) else parsed_json.as_record(out, value)
    if fields is None:
        raise Unsupported(
            "`**` of a parsed `dict` whose keys vary", "naming its fields, as in `d.get(...)`, does"
        )
    return fields


@rule("** in a call", DICT, JsonDict)
def _as_keywords(out: Emitter, held: Value, more: Value) -> Value:
    return apply(out, "** in a call", held, _with_fixed_keys(out, more))
