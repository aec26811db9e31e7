"""The members of enums: their names and values, and finding them by those."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from typing import Any

from colspark.columns.shapes import BOOL, FLOAT, INT, NONE, STR
from colspark.columns.types.enums import Member, is_plain_enum
from colspark.compiler.emit.dispatch import apply, truth
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import pick_item
from colspark.compiler.emit.patterns import HostType, Predicate
from colspark.compiler.emit.rule_table import Priority, rule
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model import captures
from colspark.compiler.model.values import UNKNOWN, Record, Value, integer
from colspark.compiler.python import members
from colspark.compiler.python.objects import from_constant
from colspark.compiler.refusals import Unsupported
from colspark.core.world.thawing import for_rows

ENUM = Predicate(
    ("an enum",), lambda value: isinstance(value.type, HostType) and is_plain_enum(value.type.object)
)


def _is_constant(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_constant, value))
    return value is None or type(value) in (bool, int, float, str, bytes)


def _attributes(cls: Any, key: tuple[tuple[str, ...], str]) -> captures.Pinned:
    names, attribute = key
    found = tuple(vars(cls[name]).get(attribute, captures.MISSING) for name in names)
    return captures.Pinned(found if _is_constant(found) else None)


def _constants(out: Emitter, member: Value, attribute: str) -> tuple[Any, ...]:
    """An attribute of each member."""
    found = out.fetch(
        members.class_ref(out, member), _attributes, (member.type.members, attribute)
    ).object.value
    if found is None:
        raise Unsupported(
            f"the `{attribute.strip('_')}` of a member of `{member.type.name}`",
            "one that is a number, text or a tuple of those in every member does",
        )
    return found


def _chosen(out: Emitter, member: Value, constants: tuple[Any, ...]) -> Value:
    return pick_item(out, tuple(from_constant(out, constant) for constant in constants), member.word)


@rule("attribute of a member", Member, STR)
def _attribute(out: Emitter, member: Value, name: Value, /) -> Value:
    stored = {"name": "_name_", "value": "_value_"}.get(name.const, name.const)
    return _chosen(out, member, _constants(out, member, stored))


def is_mixed(value: Value) -> bool:
    """Whether it is a member that is also an `int` or a `str`."""
    return isinstance(value.type, Member) and issubclass(value.type.cls, int | str)


def plain_value(out: Emitter, value: Value) -> Value:
    return _chosen(out, value, _constants(out, value, "_value_")) if is_mixed(value) else value


def _texts(cls: Any, key: tuple[tuple[str, ...], Callable[..., str], tuple[Any, ...]]) -> captures.Pinned:
    names, function, arguments = key
    return captures.Pinned(tuple(function(cls[name], *arguments) for name in names))


def text_of(out: Emitter, member: Value, function: Callable[..., str], *arguments: Value) -> Value:
    """`str`, `repr` or `format`, as Python's own classes define it."""
    _constants(out, member, "_value_")
    known = out.constant(Record(arguments))
    uses_own_repr = members.special_method(out, member, "__repr__") is not None
    key: Hashable = member.type.members, function, known
    found = (
        None if known is UNKNOWN or uses_own_repr else out.fetch(members.class_ref(out, member), _texts, key)
    )
    if found is None or found.object is captures.MISSING:
        raise Unsupported(f"a member of `{member.type.name}` as text like this", "its `name` or `value` does")
    return _chosen(out, member, found.object.value)


def _shape(cls: Value) -> Member:
    own: Any = cls.type.object
    if for_rows(own) is not own:
        raise Unsupported(f"the enum `{own.__name__}`, which has changed between two steps", "another does")
    return Member(own, tuple(own._member_names_))


def _find(out: Emitter, shape: Member, wanted: Value, keys: list[tuple[Any, int]], error: Any) -> Value:
    position: Operand = -1
    for key, own in keys:
        position = out.select(
            truth(out, apply(out, operator.eq, wanted, from_constant(out, key))), own, position
        )
    out.raise_if(out.compare("slt", position, 0), error)
    return Value(shape, [position])


@rule("instance", ENUM, (NONE, BOOL, INT, FLOAT, STR, Member))
def _by_value(out: Emitter, cls: Value, value: Value, /) -> Any:
    shape = _shape(cls)
    if isinstance(value.type, Member):
        return value if value.type == shape else NotImplemented
    values = _constants(out, Value(shape, [0]), "_value_")
    return _find(out, shape, value, list(zip(values, range(len(values)), strict=True)), ValueError)


@rule(operator.getitem, ENUM, STR, priority=Priority.FIRST)
def _by_name(out: Emitter, cls: Value, name: Value, /) -> Value:
    shape, named = _shape(cls), cls.type.object.__members__
    return _find(
        out, shape, name, [(key, shape.members.index(m._name_)) for key, m in named.items()], KeyError
    )


@rule("items", ENUM, priority=Priority.FIRST)
def _members(out: Emitter, cls: Value, /) -> Record:
    shape = _shape(cls)
    return Record([Value(shape, [position]) for position in range(len(shape.members))])


@rule(len, ENUM, priority=Priority.FIRST)
def _count(out: Emitter, cls: Value, /) -> Value:
    return integer(len(_members(out, cls).items))
