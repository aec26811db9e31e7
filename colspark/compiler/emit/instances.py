"""Instances of the user's classes.

An instance is a record, and so a few registers, unless the code assigns to an attribute of that class. Then
the kernel is written again with the class's instances in scratch memory, where every alias sees a change.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

from colspark.columns.shapes import NumpyScalar, Scalar
from colspark.compiler.emit.array_ownership import Owned
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.lasting import allocate_plain
from colspark.compiler.emit.merging import Retry
from colspark.compiler.ir.graph import Block
from colspark.compiler.model.notes import CHANGES_IN_PLACE, CHANGES_OBJECTS
from colspark.compiler.model.values import (
    LOST,
    CompileTimeType,
    ObjectType,
    Record,
    RecordType,
    Value,
    common_type,
    kinds_of,
    leaves_of,
)
from colspark.compiler.refusals import Unsupported


def changes(out: Emitter, cls: type) -> bool:
    return _fact(cls) in out.knowledge.facts


def _fact(cls: type) -> Hashable:
    return "its attributes change", cls


class Unfinished(Value):
    """`self` within `__init__`. Its attributes stay in registers, as long as every path sets each of them."""

    def __init__(self, out: Emitter, cls: type, site: Hashable) -> None:
        super().__init__(UnfinishedType(f"a `{cls.__name__}` that its `__init__` has not finished", cls))
        self.fields: dict[str, Value] | None = {}
        self._site, self._loops = site, out.loops
        # Where it was made, and where an attribute was set last.
        self._start = self._latest = out.block

    def attributes(self, out: Emitter) -> dict[str, Value]:
        if self.fields is None or _reaches(self._start, out.block, around=self._latest):
            raise out.relearn((self._site, "needs memory"))
        return self.fields

    def set(self, out: Emitter, name: str, value: Value) -> None:
        if out.loops != self._loops:
            self.fields = None
        self.attributes(out)[name], self._latest = value, out.block

    def finish(self, out: Emitter) -> Record:
        fields, self.fields = self.attributes(out), None
        return Record(list(fields.values()), "object", tuple(fields), self.type.cls)


@dataclass(frozen=True)
class UnfinishedType(CompileTimeType):
    cls: type

    @property
    def python_class(self) -> type:
        return self.cls


def _reaches(start: Block, goal: Block, around: Block) -> bool:
    """Whether control can get from one block to another without passing a third."""
    seen, pending = {around}, [start]
    while pending:
        if (block := pending.pop()) not in seen:
            if block is goal:
                return True
            seen.add(block)
            pending += block.targets
    return False


# In memory, an instance is the number of its attributes that are set, and room for all that it may get.


def fields_of(out: Emitter, cls: type) -> RecordType:
    found: Any = out.knowledge.types.get(ObjectType(cls))
    return found or RecordType((), "object", (), cls)


def _admit(out: Emitter, cls: type, given: dict[str, Value]) -> RecordType:
    known = fields_of(out, cls)
    types = dict(zip(known.names, known.items, strict=True))
    types |= {name: common_type(types.get(name), value.type) for name, value in given.items()}
    wider = replace(known, items=tuple(types.values()), names=tuple(types))
    if any(leaf == LOST or isinstance(leaf, CompileTimeType) for leaf in leaves_of(wider)):
        raise Unsupported(
            f"a function or an iterator as an attribute of a `{cls.__name__}` that changes",
            "numbers, text and containers do",
        )
    if wider != known:
        out.knowledge.types[ObjectType(cls)] = wider
        raise Retry
    return known


def _address(out: Emitter, instance: Value, fields: RecordType, index: int) -> Any:
    return out.add(instance.word, 8 + 8 * sum(len(kinds_of(item)) for item in fields.items[:index]))


def new_object(out: Emitter, cls: type) -> Value:
    """One with no attributes yet."""
    fields = fields_of(out, cls)
    size = 8 + 8 * len(kinds_of(fields))
    is_plain = all(not kinds_of(t) or isinstance(t, Scalar | NumpyScalar) for t in leaves_of(fields))
    address = allocate_plain(out, size) if is_plain else out.allocate(size)
    out.store("i64", address, 0)
    return Owned(out, ObjectType(cls), [address])


def in_memory(out: Emitter, record: Record) -> Value:
    """A copy that can be changed."""
    cls, given = record.type.cls, dict(zip(record.type.names, record.items, strict=True))
    _admit(out, cls, given)
    instance = new_object(out, cls)
    for name, value in given.items():
        store_attribute(out, instance, name, value)
    return instance


def as_record(out: Emitter, instance: Value) -> Record:
    """Its attributes as they are now. If the code gives some instances more, the others step aside."""
    fields = fields_of(out, instance.type.cls)
    out.step_aside_if(out.compare("ne", out.load("i64", instance.word), len(fields.names)))
    record = out.load_value(_address(out, instance, fields, 0), fields)
    assert isinstance(record, Record)
    return record


def load_attribute(out: Emitter, instance: Value, name: str) -> Value | None:
    """None if no instance of the class is given such an attribute."""
    fields = fields_of(out, instance.type.cls)
    if name not in fields.names:
        return None
    index = fields.names.index(name)
    out.step_aside_if(out.compare("sle", out.load("i64", instance.word), index))
    return out.load_value(_address(out, instance, fields, index), fields.items[index])


def store_attribute(out: Emitter, instance: Value, name: str, value: Value) -> None:
    fields = _admit(out, instance.type.cls, {name: value})
    index, count = fields.names.index(name), out.load("i64", instance.word)
    # The order in which attributes are first set shows in `vars` and in pickles.
    out.step_aside_if(out.compare("slt", count, index))
    out.store_value(_address(out, instance, fields, index), out.convert(value, fields.items[index]))
    out.store("i64", instance.word, out.intrinsic("smax", "i64", count, index + 1))


def assign(out: Emitter, instance: Value, cls: type, name: str, value: Value) -> None:
    """The user's code stores an attribute."""
    if isinstance(instance, Unfinished):
        instance.set(out, name, value)
    elif isinstance(instance.type, ObjectType) and (changes(out, cls) or is_being_made(out, instance)):
        if not is_being_made(out, instance):
            out.notes |= {CHANGES_IN_PLACE, CHANGES_OBJECTS}
        store_attribute(out, instance, name, value)
    elif not changes(out, cls):
        raise out.relearn(_fact(cls))
    else:
        raise out.refuse_change(
            f"assigning to an attribute of a `{cls.__name__}` that other code may see",
            "assigning to a new one, or to a `copy.copy` of it, does",
        )


def being_made(out: Emitter) -> list[Value]:
    """The instances whose `__init__` is open."""
    found: list[Value] = out.once("instances being made", list)
    return found


def is_being_made(out: Emitter, instance: Value) -> bool:
    return any(instance is other for other in being_made(out))
