"""Calls of objects that stay in Python: functions, classes, bound methods, partials and getters."""

from __future__ import annotations

import copy
import functools
import operator
import types
from collections.abc import Sequence
from typing import Any

from colspark.columns.instances import is_generated_code, is_plain_class
from colspark.columns.named_tuples import is_named_tuple
from colspark.columns.shapes import INT, STR, Binary, Nothing, Scalar
from colspark.columns.types.enums import is_plain_enum
from colspark.compiler.emit.dispatch import Invocable, apply, call, call_method
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.missing_rules import no_such_function
from colspark.compiler.emit.patterns import ANY, WHOLE, HostType
from colspark.compiler.emit.rule_table import has_method, has_rule, rule
from colspark.compiler.model import captures
from colspark.compiler.model.captures import Ref
from colspark.compiler.model.values import (
    UNKNOWN,
    Choice,
    CompileTimeType,
    Raised,
    Record,
    Value,
    describe,
    is_mutable,
    python_class,
)
from colspark.compiler.python.attributes import get_attribute
from colspark.compiler.python.functions import captured_function
from colspark.compiler.python.objects import from_constant, from_ref
from colspark.compiler.refusals import Unsupported
from colspark.core.accumulators import Accumulator
from colspark.core.pickling import CACHED_FUNCTION
from colspark.core.row import Row
from colspark.core.world import modules

_keys = captures.pinned(tuple)
_operands = captures.pinned(lambda getter: getter.__reduce__()[1])
_method_name = captures.pinned(lambda method: method.__name__)


@rule("call", HostType, rest=WHOLE)
def _call_object(out: Emitter, callee: Value, /, *arguments: Value, **keywords: Value) -> Value:
    host: HostType = callee.type
    target, ref = host.object, host.ref
    if target is copy.deepcopy and _is_called_by_colspark(out):
        return _copy_zero(out, *arguments)
    if has_rule(target):
        return apply(out, target, *arguments, **keywords)
    if isinstance(target, type) and issubclass(target, BaseException) and _is_plain_error(target):
        # Some errors check their arguments, and OSError picks a subclass by them.
        if keywords or issubclass(target, UnicodeError | BaseExceptionGroup) or len(arguments) > 1:
            raise out.step_aside()
        return Value(Raised(target))
    if is_named_tuple_class(callee):
        return apply(out, "named tuple", callee, *arguments, **keywords)
    if isinstance(target, type) and (is_plain_class(target) or is_plain_enum(target)):
        return apply(out, "instance", callee, *arguments, **keywords)
    if isinstance(target, types.MethodDescriptorType) and arguments:

        def call_on(receiver: Value) -> Value:
            if python_class(receiver.type) is not target.__objclass__:
                raise Unsupported(
                    f"`{target.__qualname__}` of {describe(receiver.type)}",
                    f"it does for `{target.__objclass__.__name__}`",
                )
            return call_method(out, receiver, target.__name__, *arguments[1:], **keywords)

        return out.cases(arguments[0], call_on)
    if ref is None:
        raise no_such_function(target)

    def part(owner: Ref, name: Any, getter: captures.Getter = getattr) -> Value:
        return from_ref(out, out.fetch(owner, getter, name))

    match target:
        case types.FunctionType() if not is_library_function(target):
            return captured_function(out, ref).call(out, arguments, keywords)
        case types.MethodType() | types.BuiltinMethodType() if not isinstance(
            target.__self__, types.ModuleType | None
        ):
            name, receiver = out.fetch(ref, _method_name).object.value, part(ref, "__self__")
            if has_method(name, receiver) or not isinstance(target, types.MethodType):
                return call_method(out, receiver, name, *arguments, **keywords)
            return call(out, part(ref, "__func__"), receiver, *arguments, **keywords)
        case _ if type(target) is CACHED_FUNCTION and len(arguments) == 1 and not keywords:
            return _call_cached(out, part(ref, "__wrapped__"), *arguments)
        case functools.partial() if type(target) is functools.partial:
            given, named = part(ref, "args"), out.fetch(ref, getattr, "keywords")
            preset = {key: part(named, key, operator.getitem) for key in out.fetch(named, _keys).object.value}
            if (
                isinstance(given, Record)
                and (filled := _with_placeholders(given.items, arguments)) is not None
            ):
                return call(out, part(ref, "func"), *filled, **(preset | keywords))
        case operator.itemgetter() | operator.attrgetter() if len(arguments) == 1 and not keywords:
            keys = out.fetch(ref, _operands).object.value
            is_of_items = isinstance(target, operator.itemgetter)
            getter = _Getter([from_constant(out, key) for key in keys] if is_of_items else keys)
            return getter.call(out, arguments, keywords)
        case Row() if not keywords and len(target) <= captures.MAX_RECORD_FIELDS:
            names = Record([part(ref, i, operator.getitem) for i in range(len(target))])
            return apply(out, "row class", names, *arguments)
    raise no_such_function(target)


def _call_cached(out: Emitter, function: Value, argument: Value) -> Value:
    """Calls it every time, where no program could tell. A cache takes `1.0` for `True`, but never for `1`."""
    effects, result = out.effects, call(out, function, argument)
    may_count = out.effects != effects or any(isinstance(r.object, Accumulator) for r in out.knowledge.refs)
    if may_count or argument.type not in (INT, STR) or not _is_constant(result):
        raise Unsupported(
            "this cached function", "one that turns an `int` or a `str` into a value that cannot change does"
        )
    return result


def _is_constant(value: Value) -> bool:
    if isinstance(value, Record | Choice):
        parts = value.items if isinstance(value, Record) else value.options
        return not is_mutable(value.type) and all(map(_is_constant, parts))
    return isinstance(value.type, Scalar | Binary | Nothing)


def _with_placeholders(given: Sequence[Value], arguments: Sequence[Value]) -> list[Value] | None:
    """A partial's arguments. From Python 3.14, a call's first ones take the places of `Placeholder`s."""
    placeholder, rest = getattr(functools, "Placeholder", captures.MISSING), list(arguments)
    are_open = [isinstance(value.type, HostType) and value.type.object is placeholder for value in given]
    if sum(are_open) > len(rest):
        return None
    return [rest.pop(0) if is_open else value for value, is_open in zip(given, are_open, strict=True)] + rest


def _copy_zero(out: Emitter, zero: Value) -> Value:
    try:
        return apply(out, copy.deepcopy, zero)
    except Unsupported:
        refusal = Unsupported(
            f"{describe(zero.type)} as the zero value, of which each key needs its own copy",
            "a number, text, array or container does, if no part of it is in two places",
        )
        # No line of the user's is to blame.
        refusal.claim(None)
        raise refusal from None


def _is_called_by_colspark(out: Emitter) -> bool:
    return any(caller and caller.is_built_in for caller in out.handlers[-1:])


def is_library_function(function: types.FunctionType) -> bool:
    """Such a function is not inlined, as that would only end in a refusal that names its insides."""
    home = function.__globals__.get("__name__") or ""
    is_plain = home.startswith("colspark.") or is_generated_code(function.__code__) or _orders(function)
    return modules.is_library(home) and not is_plain


def _orders(function: types.FunctionType) -> bool:
    """Whether it is a method that `functools.total_ordering` has added."""
    return function.__code__.co_filename == functools.__file__ and "_from_" in function.__code__.co_name


def is_named_tuple_class(value: Value) -> bool:
    target = value.type.object if isinstance(value.type, HostType) else None
    return isinstance(target, type) and is_named_tuple(target)


def _is_plain_error(cls: type) -> bool:
    """Whether making one runs no code, so that it can be left unmade."""
    return not any(isinstance(getattr(cls, name), types.FunctionType) for name in ("__init__", "__new__"))


class _Getter(Invocable):
    """An `itemgetter` of these values, or an `attrgetter` of these names."""

    def __init__(self, keys: Sequence[Value | str]) -> None:
        super().__init__(CompileTimeType("a function"))
        self._keys = keys

    def call(self, out: Emitter, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        if len(arguments) != 1 or keywords:
            raise out.throw(TypeError)
        found = [
            apply(out, operator.getitem, arguments[0], key)
            if isinstance(key, Value)
            else _get_dotted(out, arguments[0], key)
            for key in self._keys
        ]
        return found[0] if len(found) == 1 else Record(found)


@rule(operator.itemgetter, ANY)
def _item_getter(out: Emitter, first: Value, /, *others: Value) -> Value:
    return _Getter([first, *others])


@rule(operator.attrgetter, STR, rest=STR, only="for constant names")
def _attribute_getter(out: Emitter, first: Value, /, *others: Value) -> Any:
    names = out.constant(Record([first, *others]))
    if names is UNKNOWN or not all(
        part.isidentifier() and part[0] != "_" for n in names for part in n.split(".")
    ):
        return NotImplemented
    return _Getter(names)


def _get_dotted(out: Emitter, value: Value, path: str) -> Value:
    return functools.reduce(functools.partial(get_attribute, out), path.split("."), value)
