"""What a class of the user's defines for its instances: methods, properties and shared attributes."""

from __future__ import annotations

import enum
import types
from collections.abc import Hashable, Sequence
from typing import Any

from colspark.columns import instances as plain
from colspark.columns.instances import is_plain_class
from colspark.columns.types.enums import Member
from colspark.compiler.emit import instances
from colspark.compiler.emit.dispatch import Invocable, apply, call
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.patterns import HostType
from colspark.compiler.model import captures
from colspark.compiler.model.captures import Ref
from colspark.compiler.model.values import CompileTimeType, ObjectType, Record, RecordType, Type, Value
from colspark.compiler.python import purity
from colspark.compiler.python.objects import from_ref
from colspark.compiler.refusals import Unsupported
from colspark.core.world import classes
from colspark.core.world.thawing import for_rows


class Method(Invocable):
    """A function, with the value that it gets first."""

    def __init__(self, function: Value, receiver: Value) -> None:
        super().__init__(CompileTimeType("a method"))
        self.function, self.owner = function, receiver

    def call(self, out: Emitter, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        return call(out, self.function, self.owner, *arguments, **keywords)


class Super(Value):
    def __init__(self, after: type, instance: Value) -> None:
        super().__init__(CompileTimeType("`super`"))
        self.after, self.instance = after, instance


def class_of(value: Value) -> Any:
    """The class of an instance, a named tuple or a member of an enum, if that is the user's."""
    own = value.type
    if isinstance(own, HostType):
        return type(own.object) if own.ref and plain.is_plain_class(type(own.object)) else None
    if isinstance(own, RecordType | ObjectType | instances.UnfinishedType):
        return own.cls
    return own.python_class if isinstance(own, Member) else None


def class_for_rows(_: Any, cls: type) -> Any:
    return for_rows(cls)


def class_ref(out: Emitter, value: Value) -> Ref:
    """Its class, reached so that a kernel serves only for the same one."""
    if isinstance(value.type, HostType) and value.type.ref:
        return out.fetch(value.type.ref, _class_of_captured)
    purity.left_out(out).classes[class_of(value)] = None
    return out.fetch(out.knowledge.refs[0], class_for_rows, classes.original(class_of(value)))


def _class_of_captured(instance: Any, _: None) -> type:
    return type(instance)


def _member(cls: type, key: tuple[str, Any]) -> Any:
    found = plain.member_of(cls, *key)
    return captures.MISSING if found is plain.MISSING else found


def member(out: Emitter, value: Value, name: str, after: type | None = None) -> Ref:
    return out.fetch(class_ref(out, value), _member, (name, after))


def has_method(out: Emitter, value: Value, name: str) -> bool:
    """Whether the user's class of the value has a function of this name."""
    if class_of(value) is None or name.startswith("__") or _is_of_named_tuples(value, name):
        return False
    return type(member(out, value, name).object) in (types.FunctionType, staticmethod, classmethod)


def special_method(out: Emitter, value: Value, name: str) -> Value | None:
    """The method behind an operator, bound, unless the class leaves that to one of Python's own."""
    found = member(out, value, name)
    if _is_from_python(found.object):
        return None
    return bound(out, value, found, name)


def _is_from_python(found: Any) -> bool:
    home = getattr(getattr(found, "__code__", None), "co_filename", None)
    is_native = isinstance(found, types.WrapperDescriptorType | types.MethodDescriptorType)
    return found is captures.MISSING or is_native or home == enum.__file__


def bound(out: Emitter, value: Value, found: Ref, name: str) -> Value:
    """What reading a member of its class through an instance gives."""
    kind = type(found.object)
    if kind in (types.FunctionType, types.WrapperDescriptorType):
        return Method(from_ref(out, found), value)
    if kind is property and found.object.fget:
        return call(out, from_ref(out, out.fetch(found, getattr, "fget")), value)
    if kind in (staticmethod, classmethod):
        function = from_ref(out, out.fetch(found, getattr, "__func__"))
        return function if kind is staticmethod else Method(function, from_ref(out, class_ref(out, value)))
    if hasattr(kind, "__get__"):
        raise Unsupported(
            f"`{class_of(value).__name__}.{name}`, which is a `{kind.__name__}`",
            "plain attributes, methods and properties do",
        )
    return from_ref(out, found)


@captures.pinned
def _own_names(instance: Any) -> Hashable:
    return tuple(plain.attributes_of(instance))


def _own_attribute(instance: Any, name: str) -> Any:
    return plain.attributes_of(instance)[name]


def own_attributes(out: Emitter, value: Value) -> dict[str, Value]:
    """All that an instance holds."""
    if isinstance(value, instances.Unfinished):
        return dict(value.attributes(out))
    if isinstance(value.type, HostType) and (ref := value.type.ref):
        names = out.fetch(ref, _own_names).object.value
        return {name: from_ref(out, out.fetch(ref, _own_attribute, name)) for name in names}
    record = value if isinstance(value, Record) else instances.as_record(out, value)
    return dict(zip(record.type.names, record.items, strict=True))


def own_attribute(out: Emitter, value: Value, name: str) -> Value | None:
    own = value.type
    if isinstance(own, Member):
        return (
            apply(out, "attribute of a member", value, out.text(name)) if _members_have(own, name) else None
        )
    if isinstance(own, ObjectType):
        return instances.load_attribute(out, value, name)
    if isinstance(own, HostType) and own.ref:
        found = out.fetch(own.ref, _own_attribute, name)
        return None if found.object is captures.MISSING else from_ref(out, found)
    return own_attributes(out, value).get(name)


def _members_have(shape: Member, name: str) -> bool:
    if name in ("name", "value"):
        return isinstance(plain.member_of(shape.python_class, name), enum.property)
    return any(name in vars(each) for each in shape.python_class)


def attribute_of(out: Emitter, value: Value, name: str) -> Value | None:
    """None if the value is of no class of the user's, or that leaves the attribute to one of Python's."""
    if isinstance(value, Super):
        found = member(out, value.instance, name, value.after)
        return None if found.object is captures.MISSING else bound(out, value.instance, found, name)
    if name == "__class__" and not (isinstance(value.type, HostType) and class_of(value) is None):
        return apply(out, type, value)
    if class_of(value) is None:
        return None
    if name == "__dict__":
        return apply(out, vars, value)
    found = member(out, value, name)
    if type(found.object) is not property and (own := own_attribute(out, value, name)) is not None:
        return own
    if _is_from_python(found.object) or _is_of_named_tuples(value, name):
        return None
    if isinstance(value.type, Member) and isinstance(found.object, enum.property | enum.Enum):
        return None
    return bound(out, value, found, name)


def _is_of_named_tuples(value: Value, name: str) -> bool:
    """Whether `namedtuple` has defined it, and rules stand for it."""
    return (
        isinstance(value, Record) and value.type.kind == "named" and name in ("_replace", "_asdict", "_make")
    )


def is_captured_instance(own: Type) -> bool:
    return isinstance(own, HostType) and own.ref is not None and is_plain_class(type(own.object))
