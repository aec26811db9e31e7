"""Real Python objects as values: constants, what functions capture, their attributes, and calls to them."""

from __future__ import annotations

import functools
import inspect
import operator
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from colspark.columns.column import Column
from colspark.columns.encode import encode
from colspark.compiler import captures
from colspark.compiler.captures import MISSING, Ref
from colspark.compiler.column_reads import ColumnList, ColumnPlace
from colspark.compiler.emitter import Emitter
from colspark.compiler.ir.builder import Unsupported
from colspark.compiler.python.purity import READS_CONTAINER
from colspark.compiler.rules import table
from colspark.compiler.rules.table import HostType, call, call_method
from colspark.compiler.values import (
    INT_MAX,
    INT_MIN,
    Choice,
    Marker,
    Raised,
    Record,
    Value,
    assemble,
    boolean,
    describe,
    integer,
    kinds_of,
    none,
    python_class,
    real,
)
from colspark.core.broadcast import Broadcast
from colspark.core.row import Row, field_names

# How a captured object of a class becomes a value, where that is more than a `HostType`. Rules add to this.
CONVERTERS: dict[type, Callable[[Emitter, Ref], Value]] = {}


class Bound(Value):
    """A callable that has been given its first arguments."""

    def __init__(self, finish: Callable[..., Value]) -> None:
        super().__init__(Marker("a method"))
        self.finish = finish

    def call(self, out: Emitter, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        return self.finish(*arguments, **keywords)


def from_constant(out: Emitter, constant: Any) -> Value:
    """A value for something that is the same whenever this code is."""
    kind = type(constant)
    if constant is None:
        return none()
    if kind is bool:
        return boolean(constant)
    if kind is int and INT_MIN <= constant <= INT_MAX:
        return integer(constant)
    if kind is float:
        return real(constant)
    if kind in (str, bytes):
        return out.text(constant)
    if kind is tuple:
        return Record([from_constant(out, item) for item in constant])
    if kind is slice:
        return Record(from_constant(out, (constant.start, constant.stop, constant.step)).items, "slice")  # type: ignore[attr-defined]
    return Value(HostType(constant, None), const=constant)


def from_ref(out: Emitter, ref: Ref) -> Value:
    """A value for a captured object."""
    value: Value = out.once(("captured", ref.index), lambda: _convert(out, ref))
    return value


def _convert(out: Emitter, ref: Ref) -> Value:
    found, kind = ref.object, type(ref.object)
    if (shape := captures.leaf_shape(found)) is not None:
        return captured_leaf(out, ref, shape)
    if kind in CONVERTERS:
        return CONVERTERS[kind](out, ref)
    if kind is int:
        # Too large for a word, so it is known only by its value.
        return from_constant(out, out.fetch(ref, captures.pin).object.value)
    if isinstance(found, tuple) and len(found) <= captures.MAX_RECORD_FIELDS:
        names = out.fetch(ref, _field_names).object.value
        if kind is tuple or (names is not None and (kind is Row or is_named_tuple(kind))):
            items = [from_ref(out, out.fetch(ref, operator.getitem, i)) for i in range(len(found))]
            own = "tuple" if kind is tuple else "row" if kind is Row else "named"
            return Record(items, own, names or (), kind if own == "named" else None)
    if kind in (list, tuple):
        return _captured_list(out, ref, kind.__name__)
    return Value(HostType(found, ref))


def captured_leaf(out: Emitter, ref: Ref, shape: Any) -> Value:
    """A captured object whose parts are arguments of the kernel."""
    out.layout.captured[ref.index] = shape
    kinds = enumerate(kinds_of(shape))
    value = assemble(shape, (out.argument(("captured", ref.index, i), kind) for i, kind in kinds))
    value.ref = ref
    return value


def captured_column(out: Emitter, ref: Ref) -> tuple[ColumnPlace, Any]:
    """Where a kernel finds the column that a conversion has made, and its length."""
    out.notes.add(READS_CONTAINER)
    out.layout.captured[ref.index] = None
    place = ColumnPlace(ref.object.shape, ref.index, ())
    return place, place.length(out)


def as_column(items: list[Any]) -> Column | None:
    """The items as one column, if they all fit one shape."""
    chunks = encode(items)
    return chunks[0] if len(chunks) == 1 and isinstance(chunks[0], Column) else None


@captures.conversion
def _list_column(items: Any, _: None) -> Column | None:
    return as_column(list(items))


def _captured_list(out: Emitter, ref: Ref, kind: str) -> Value:
    column = out.fetch(ref, _list_column)
    if column.object is not None:
        place, length = captured_column(out, column)
        return Value(ColumnList(place, kind), [0, length])
    count = out.fetch(ref, _length).object.value
    if count > captures.MAX_RECORD_FIELDS:
        raise Unsupported(f"a captured {kind} whose items are not of one type")
    out.notes.add(READS_CONTAINER)
    return Record([from_ref(out, out.fetch(ref, operator.getitem, i)) for i in range(count)], kind)


_length = captures.pinned(len)
_sorted_keys = captures.pinned(lambda mapping: tuple(mapping))
_operands = captures.pinned(lambda getter: getter.__reduce__()[1])
_method_name = captures.pinned(lambda method: method.__name__)


@captures.pinned
def _field_names(record: Any) -> tuple[str, ...] | None:
    names = field_names(record) if type(record) is Row else getattr(record, "_fields", None)
    return None if names is None else tuple(names)


def is_named_tuple(cls: type) -> bool:
    """Whether it is a class as `namedtuple` makes it, so that its instances are plain tuples otherwise."""
    own = vars(cls)
    added = {name for name, held in own.items() if name.startswith("__") and inspect.isfunction(held)}
    is_plain = added <= {"__repr__", "__getnewargs__", "__replace__", "__annotate_func__", "__annotate__"}
    return cls.__bases__ == (tuple,) and "_fields" in own and is_plain


def classes_in(out: Emitter, value: Value) -> tuple[type, ...]:
    """The classes of an `except` clause or an `isinstance`."""
    if isinstance(value, Record):
        return tuple(cls for item in value.items for cls in classes_in(out, item))
    if isinstance(value.type, HostType) and isinstance(value.type.object, type):
        return (value.type.object,)
    if isinstance(value.const, types.UnionType):
        return value.const.__args__
    raise Unsupported(f"{describe(value.type)} in place of a class")


# Attributes


def get_attribute(out: Emitter, value: Value, name: str) -> Value:
    if isinstance(value, Choice):
        has_fields = any(name in getattr(option.type, "names", ()) for option in value.options)
        if table.has_method(name) and not has_fields and not table.has_attribute(name):
            return Bound(functools.partial(_call_method, out, value, name))
        return out.cases(value, lambda option: get_attribute(out, option, name))
    if isinstance(value, Record) and name in value.type.names and _shows_field(value, name):
        return value.items[value.type.names.index(name)]
    if (found := table.find_attribute(out, value, name)) is not None:
        return found
    if table.has_method(name, value):
        return Bound(functools.partial(_call_method, out, value, name))
    if isinstance(value.type, HostType) and value.type.ref:
        return _captured_attribute(out, value, value.type.ref, name)
    raise Unsupported(f"{describe(value.type)}.{name}")


def _call_method(out: Emitter, value: Value, name: str, /, *arguments: Value, **keywords: Value) -> Value:
    return call_method(out, value, name, *arguments, **keywords)


def _shows_field(record: Record, name: str) -> bool:
    """A class's own attributes hide the fields of a `Row` or a `Series`."""
    if record.type.kind == "series":
        import pandas

        return not hasattr(pandas.Series, name)
    return record.type.kind == "named" or (record.type.kind == "row" and not hasattr(Row, name))


def _plain_attribute(owner: Any, name: str) -> Any:
    """An attribute, if reading it runs no code of the user's. Methods come bound."""
    if isinstance(owner, types.ModuleType):
        return getattr(owner, name)
    found = inspect.getattr_static(owner, name)
    lookup = type(owner).__getattribute__
    safe = (
        types.FunctionType,
        staticmethod,
        classmethod,
        types.MemberDescriptorType,
        types.MethodDescriptorType,
    )
    is_descriptor = hasattr(type(found), "__get__") and not isinstance(found, safe)
    if isinstance(found, types.ClassMethodDescriptorType | types.WrapperDescriptorType):
        is_descriptor = False
    return MISSING if is_descriptor or isinstance(lookup, types.FunctionType) else getattr(owner, name)


def _captured_attribute(out: Emitter, value: Value, owner: Ref, name: str) -> Value:
    if isinstance(owner.object, Broadcast) and name == "value":
        return from_ref(out, out.fetch(owner, captures.broadcast_value))
    is_container = isinstance(owner.object, list | dict | set | frozenset | np.ndarray)
    ref = None if is_container else out.fetch(owner, _plain_attribute, name)
    if ref is None or ref.object is MISSING:
        raise Unsupported(f"{describe(value.type)}.{name}")
    return from_ref(out, ref)


# Calls


@table.rule("call", HostType, rest=table.WHOLE)
def _call_object(out: Emitter, callee: Value, /, *arguments: Value, **keywords: Value) -> Value:
    host: HostType = callee.type
    target, ref = host.object, host.ref
    if table.has_rule(target):
        return table.apply(out, target, *arguments, **keywords)
    if isinstance(target, type) and issubclass(target, BaseException) and _is_plain_error(target):
        # Some errors check their arguments, and OSError picks a subclass by them.
        if keywords or issubclass(target, UnicodeError | BaseExceptionGroup) or len(arguments) > 1:
            raise out.step_aside()
        return Value(Raised(target))
    if isinstance(target, type) and is_named_tuple(target):
        return table.apply(out, "named tuple", callee, *arguments, **keywords)
    if isinstance(target, types.MethodDescriptorType) and arguments:

        def call_on(receiver: Value) -> Value:
            if python_class(receiver.type) is not target.__objclass__:
                raise Unsupported(f"{target.__qualname__} on {describe(receiver.type)}")
            return call_method(out, receiver, target.__name__, *arguments[1:], **keywords)

        return out.cases(arguments[0], call_on)
    if ref is None:
        raise Unsupported(f"calling {describe(host)}")

    def part(owner: Ref, name: Any, getter: captures.Getter = getattr) -> Value:
        return from_ref(out, out.fetch(owner, getter, name))

    match target:
        case types.FunctionType() if not _is_library(target):
            return table.apply(out, "function", callee).call(out, arguments, keywords)
        case types.MethodType() | types.BuiltinMethodType() if not isinstance(
            target.__self__, types.ModuleType | None
        ):
            name, receiver = out.fetch(ref, _method_name).object.value, part(ref, "__self__")
            if table.has_method(name, receiver) or not isinstance(target, types.MethodType):
                return call_method(out, receiver, name, *arguments, **keywords)
            return call(out, part(ref, "__func__"), receiver, *arguments, **keywords)
        case functools.partial() if type(target) is functools.partial:
            given, named = part(ref, "args"), out.fetch(ref, getattr, "keywords")
            preset = {
                key: part(named, key, operator.getitem) for key in out.fetch(named, _sorted_keys).object.value
            }
            if isinstance(given, Record):
                return call(out, part(ref, "func"), *given.items, *arguments, **(preset | keywords))
        case operator.itemgetter() | operator.attrgetter() if len(arguments) == 1 and not keywords:
            get = _get_item if isinstance(target, operator.itemgetter) else _get_dotted
            found = [get(out, arguments[0], key) for key in out.fetch(ref, _operands).object.value]
            return found[0] if len(found) == 1 else Record(found)
        case Row() if not keywords and len(target) <= captures.MAX_RECORD_FIELDS:
            names = Record([part(ref, i, operator.getitem) for i in range(len(target))])
            return table.apply(out, "row class", names, *arguments)
    raise Unsupported(f"calling {describe(host)}")


def _is_library(function: types.FunctionType) -> bool:
    """Reading on into a library would only end in a reason that names its insides."""
    package = (function.__module__ or "").partition(".")[0]
    return package in sys.stdlib_module_names or package in ("numpy", "pandas", "scipy")


def _is_plain_error(cls: type) -> bool:
    """Whether making one runs no code, so that it can be left unmade."""
    return not any(isinstance(getattr(cls, name), types.FunctionType) for name in ("__init__", "__new__"))


def _get_item(out: Emitter, value: Value, key: Any) -> Value:
    return table.apply(out, operator.getitem, value, from_constant(out, key))


def _get_dotted(out: Emitter, value: Value, path: str) -> Value:
    return functools.reduce(functools.partial(get_attribute, out), path.split("."), value)
