"""Making instances of the user's classes, assigning to their attributes, and copying them."""

from __future__ import annotations

import copy
import dataclasses
import types
from collections.abc import Hashable
from typing import Any

from colspark.columns import instances as plain
from colspark.columns.shapes import INT, NONE, STR, Binary, Nothing, NumpyScalar, Scalar
from colspark.compiler.emit import instances
from colspark.compiler.emit.dispatch import apply, call
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import ANY, WHOLE, HostType, Predicate
from colspark.compiler.emit.rule_table import Priority, rule
from colspark.compiler.model import captures, words
from colspark.compiler.model.values import (
    UNKNOWN,
    ObjectType,
    Record,
    Value,
    boolean,
    describe,
    leaves_of,
    none,
)
from colspark.compiler.python import members
from colspark.compiler.python.attributes import get_attribute
from colspark.compiler.python.objects import from_ref
from colspark.compiler.python.walker import Walker
from colspark.compiler.refusals import Unsupported
from colspark.core.world.thawing import for_rows


def _is_instance(value: Value) -> bool:
    cls = members.class_of(value)
    return cls is not None and plain.is_plain_class(cls)


def _is_class(value: Value) -> bool:
    found = value.type.object if isinstance(value.type, HostType) else None
    return isinstance(found, type) and plain.is_plain_class(found)


INSTANCE = Predicate(("an instance of your own class",), _is_instance)
DATACLASS = Predicate(
    ("a dataclass",), lambda value: _is_instance(value) and dataclasses.is_dataclass(members.class_of(value))
)


@rule("instance", Predicate(("a class of your own",), _is_class), rest=WHOLE)
def _make(out: Emitter, maker: Value, /, *arguments: Value, **keywords: Value) -> Value:
    cls, site = maker.type.object, out.site()
    if for_rows(cls) is not cls or not out.fetch(maker.type.ref, _can_be_made).object.value:
        raise Unsupported(
            f"making a `{cls.__name__}`, which is abstract or has changed between two steps",
            "making an instance of another class does",
        )
    needs_memory = (site, "needs memory") in out.knowledge.facts
    instance = instances.new_object(out, cls) if needs_memory else instances.Unfinished(out, cls, site)
    instances.being_made(out).append(instance)
    try:
        initialiser = members.bound(out, instance, members.member(out, instance, "__init__"), "__init__")
        out.step_aside_if(out.negate(out.holds(call(out, initialiser, *arguments, **keywords), NONE)))
    finally:
        instances.being_made(out).pop()
    if isinstance(instance, instances.Unfinished):
        return _finished(out, instance.finish(out))
    return instance if instances.changes(out, cls) else instances.as_record(out, instance)


@captures.pinned
def _can_be_made(cls: Any) -> bool:
    return plain.is_plain_class(cls) and not getattr(cls, "__abstractmethods__", None)


def _finished(out: Emitter, record: Record) -> Value:
    return instances.in_memory(out, record) if instances.changes(out, record.type.cls) else record


@rule(object.__init__, INSTANCE)
def _initialise_nothing(out: Emitter, _: Value, /) -> Value:
    return none()


@rule(super, HostType, ANY, only="in a method of your own class")
def _super(out: Emitter, after: Value | None = None, instance: Value | None = None, /) -> Any:
    frame = out.handlers[-1]
    if after is None and isinstance(frame, Walker) and "__class__" in frame.arguments:
        cell: Any = frame.arguments["__class__"]
        name = frame.function.code.co_varnames[0]
        stores = (
            i for run in frame.runs.values() for i in run.instructions if i.name in ("store", "store_cell")
        )
        if all(store.argument != name for store in stores):
            after, instance = cell.get(), frame.arguments.get(name)
    if after is None or instance is None or not _is_instance(instance):
        return NotImplemented
    if after.type.object not in members.class_of(instance).__mro__:
        return NotImplemented
    return members.Super(after.type.object, instance)


def _name(out: Emitter, name: Value) -> str:
    if (known := out.constant(name)) is UNKNOWN:
        raise Unsupported("an attribute whose name is not a constant", "one with a constant name does")
    return str(known)


@rule(setattr, ANY, STR, WHOLE)
def _set_attribute(out: Emitter, instance: Value, name: Value, value: Value, /) -> Value:
    if _is_instance(instance) and members.special_method(out, instance, "__setattr__"):
        # It is a frozen dataclass.
        raise out.step_aside()
    return _store(out, instance, name, value)


@rule(object.__setattr__, ANY, STR, WHOLE)
def _store(out: Emitter, instance: Value, name: Value, value: Value, /) -> Value:
    if not _is_instance(instance):
        raise Unsupported(
            f"assigning to an attribute of {describe(instance.type)}",
            "assigning to that of an object which the function has made does",
        )
    cls, found = members.class_of(instance), members.member(out, instance, known := _name(out, name))
    if type(found.object) is property and found.object.fset:
        call(out, from_ref(out, out.fetch(found, getattr, "fset")), instance, value)
    elif not plain.can_hold(cls, known):
        raise Unsupported(f"assigning to `{cls.__name__}.{known}`", "assigning to a plain attribute does")
    elif isinstance(instance.type, HostType):
        raise Unsupported(
            f"assigning to an attribute of {describe(instance.type)}", "assigning to a `copy.copy` of it does"
        )
    else:
        instances.assign(out, instance, cls, known, value)
    return none()


@rule(getattr, INSTANCE, STR, WHOLE)
def _get_attribute(out: Emitter, instance: Value, name: Value, default: Value | None = None, /) -> Value:
    if default and not _has_attribute(out, instance, name).const:
        return default
    with out.uncaught():
        return get_attribute(out, instance, _name(out, name))


@rule(hasattr, INSTANCE, STR)
def _has_attribute(out: Emitter, instance: Value, name: Value, /) -> Value:
    found = members.member(out, instance, known := _name(out, name)).object
    if type(found) is property:
        with out.uncaught():
            get_attribute(out, instance, known)
    is_shared = found is not captures.MISSING and type(found) is not types.MemberDescriptorType
    return boolean(is_shared or members.own_attribute(out, instance, known) is not None)


@rule(vars, INSTANCE, only="for an instance whose attributes do not change")
def _attributes(out: Emitter, instance: Value, /) -> Any:
    cls = members.class_of(instance)
    has_slots = any(vars(base).get("__slots__") for base in cls.__mro__) or not cls.__dictoffset__
    if isinstance(instance, instances.Unfinished) or isinstance(instance.type, ObjectType) or has_slots:
        return NotImplemented
    fields = members.own_attributes(out, instance)
    return Record(list(fields.values()), "dict", tuple(fields))


@rule(
    type,
    Predicate(INSTANCE.names, lambda value: members.class_of(value) is not None),
    priority=Priority.FIRST,
)
def _class(out: Emitter, instance: Value, /) -> Value:
    return from_ref(out, members.class_ref(out, instance))


def _copy_with(out: Emitter, instance: Value, fields: dict[str, Value]) -> Value:
    cls = members.class_of(instance)
    if for_rows(cls) is not cls:
        raise Unsupported(f"copying a `{cls.__name__}` whose class has changed", "copying another does")
    return _finished(out, Record(list(fields.values()), "object", tuple(fields), cls))


@rule(copy.copy, INSTANCE, priority=Priority.FIRST)
def _copy(out: Emitter, instance: Value, /) -> Value:
    return _copy_with(out, instance, members.own_attributes(out, instance))


def _is_constant(value: Value) -> bool:
    if isinstance(value, Record) and value.type.kind in ("tuple", "named"):
        return all(map(_is_constant, value.items))
    return not isinstance(value, Record) and all(
        isinstance(leaf, Scalar | Binary | NumpyScalar | Nothing) for leaf in leaves_of(value.type)
    )


@rule(copy.deepcopy, INSTANCE, priority=Priority.FIRST)
def _deep_copy(out: Emitter, instance: Value, /) -> Value:
    fields = members.own_attributes(out, instance)
    held = [name for name, value in fields.items() if not _is_constant(value)]
    ref = instance.type.ref if isinstance(instance.type, HostType) else None
    if out.fetch(ref, _has_aliases).object.value if ref else len(held) > 1:
        raise Unsupported("a deep copy of an object whose parts may be one and the same", "a new object does")
    return _copy_with(
        out, instance, fields | {name: apply(out, copy.deepcopy, fields[name]) for name in held}
    )


_has_aliases = captures.pinned(words.has_aliases)


@captures.pinned
def _declared(cls: Any) -> Hashable:
    """A dataclass's fields, with whether `__init__` takes each; or None if it takes anything else."""
    fields = dataclasses.fields(cls)
    taken = set(cls.__init__.__code__.co_varnames[1 : cls.__init__.__code__.co_argcount])
    return tuple((field.name, field.init) for field in fields) if taken <= {f.name for f in fields} else None


def declared_fields(out: Emitter, instance: Value) -> dict[str, bool]:
    fields = out.fetch(members.class_ref(out, instance), _declared).object.value
    if fields is None:
        raise Unsupported("a dataclass with an `InitVar` here", "one with plain fields does")
    return dict(fields)


@rule(dataclasses.replace, DATACLASS, rest=WHOLE)
def _replace(out: Emitter, instance: Value, /, **changes: Value) -> Value:
    fields = declared_fields(out, instance)
    if not all(fields.get(name) for name in changes):
        raise out.step_aside()
    kept = {
        name: get_attribute(out, instance, name)
        for name, is_taken in fields.items()
        if is_taken and name not in changes
    }
    return call(out, _class(out, instance), **changes, **kept)


def _define_conversion(function: Any) -> None:
    @rule(function, DATACLASS)
    def write(out: Emitter, instance: Value, /) -> Value:
        def converted(value: Value) -> Value:
            if DATACLASS(value):
                return write(out, value)
            if not _is_constant(value):
                raise Unsupported(
                    f"`dataclasses.{function.__name__}` with {describe(value.type)} as a field",
                    "it does with numbers, text, dates, tuples of those and dataclasses",
                )
            return value

        names = tuple(declared_fields(out, instance))
        values = Record([out.cases(get_attribute(out, instance, name), converted) for name in names])
        if function is dataclasses.astuple:
            return values
        return apply(out, "dict display", Record(list(map(out.text, names))), values)


_define_conversion(dataclasses.astuple)
_define_conversion(dataclasses.asdict)


@captures.pinned
def _match_args(cls: Any) -> Any:
    return getattr(cls, "__match_args__", ())


@rule("class pattern", ANY, HostType, ANY, INT)
def _match(out: Emitter, subject: Value, cls: Value, keywords: Value, count: Value, /) -> Value:
    """The values for the patterns within `case Point(x, y=0)`, or None if the class differs."""
    if not apply(out, isinstance, subject, cls).const:
        return none()
    if cls.type.object in (bool, int, float, str, bytes, list, tuple, dict) and count.const == 1:
        given, names = [subject], out.constant(keywords)
    else:
        positional = out.fetch(cls.type.ref, _match_args).object.value if cls.type.ref else ()
        given, names = [], (*positional[: count.const], *out.constant(keywords))
        if type(positional) is not tuple or len(positional) < count.const or len(set(names)) < len(names):
            raise out.step_aside()
    with out.uncaught():
        return Record([*given, *(get_attribute(out, subject, name) for name in names)])
