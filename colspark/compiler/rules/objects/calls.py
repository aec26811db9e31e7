"""Calls of objects that stay in Python: functions, classes, bound methods, partials and getters."""

from __future__ import annotations

import copy
import functools
import operator
import sys
import types
from typing import Any

from colspark.compiler.emit.dispatch import (
    WHOLE,
    HostType,
    apply,
    call,
    call_method,
    has_method,
    has_rule,
    rule,
)
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.model import captures
from colspark.compiler.model.captures import Ref
from colspark.compiler.model.values import (
    Raised,
    Record,
    Value,
    describe,
    python_class,
)
from colspark.compiler.python.attributes import get_attribute
from colspark.compiler.python.functions import captured_function
from colspark.compiler.python.objects import from_constant, from_ref, is_named_tuple
from colspark.compiler.refusals import Unsupported
from colspark.core.row import Row

_keys = captures.pinned(tuple)
_operands = captures.pinned(lambda getter: getter.__reduce__()[1])
_method_name = captures.pinned(lambda method: method.__name__)


@rule("call", HostType, rest=WHOLE)
def _call_object(out: Emitter, callee: Value, /, *arguments: Value, **keywords: Value) -> Value:
    host: HostType = callee.type
    target, ref = host.object, host.ref
    if has_rule(target):
        return apply(out, target, *arguments, **keywords)
    if isinstance(target, type) and issubclass(target, BaseException) and _is_plain_error(target):
        # Some errors check their arguments, and OSError picks a subclass by them.
        if keywords or issubclass(target, UnicodeError | BaseExceptionGroup) or len(arguments) > 1:
            raise out.step_aside()
        return Value(Raised(target))
    if is_named_tuple_class(callee):
        return apply(out, "named tuple", callee, *arguments, **keywords)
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
        case types.FunctionType() if not is_library(target):
            return captured_function(out, ref).call(out, arguments, keywords)
        case types.FunctionType() if target is copy.deepcopy and _is_called_by_colspark(out):
            raise Unsupported(
                f"a zero value of type {describe(arguments[0].type)}, of which each key needs its own copy; "
                "a number, a string, a tuple of those or an array compiles"
            )
        case types.MethodType() | types.BuiltinMethodType() if not isinstance(
            target.__self__, types.ModuleType | None
        ):
            name, receiver = out.fetch(ref, _method_name).object.value, part(ref, "__self__")
            if has_method(name, receiver) or not isinstance(target, types.MethodType):
                return call_method(out, receiver, name, *arguments, **keywords)
            return call(out, part(ref, "__func__"), receiver, *arguments, **keywords)
        case functools.partial() if type(target) is functools.partial:
            given, named = part(ref, "args"), out.fetch(ref, getattr, "keywords")
            preset = {key: part(named, key, operator.getitem) for key in out.fetch(named, _keys).object.value}
            if isinstance(given, Record):
                return call(out, part(ref, "func"), *given.items, *arguments, **(preset | keywords))
        case operator.itemgetter() | operator.attrgetter() if len(arguments) == 1 and not keywords:
            get = _get_item if isinstance(target, operator.itemgetter) else _get_dotted
            found = [get(out, arguments[0], key) for key in out.fetch(ref, _operands).object.value]
            return found[0] if len(found) == 1 else Record(found)
        case Row() if not keywords and len(target) <= captures.MAX_RECORD_FIELDS:
            names = Record([part(ref, i, operator.getitem) for i in range(len(target))])
            return apply(out, "row class", names, *arguments)
    raise Unsupported(f"calling {describe(host)}")


def _is_called_by_colspark(out: Emitter) -> bool:
    return any(caller and caller.is_built_in for caller in out.handlers[-1:])


def is_library(function: types.FunctionType) -> bool:
    """Reading on into a library would only end in a reason that names its insides."""
    package = (function.__module__ or "").partition(".")[0]
    return package in sys.stdlib_module_names or package in ("numpy", "pandas", "scipy")


def is_named_tuple_class(value: Value) -> bool:
    target = value.type.object if isinstance(value.type, HostType) else None
    return isinstance(target, type) and is_named_tuple(target)


def _is_plain_error(cls: type) -> bool:
    """Whether making one runs no code, so that it can be left unmade."""
    return not any(isinstance(getattr(cls, name), types.FunctionType) for name in ("__init__", "__new__"))


def _get_item(out: Emitter, value: Value, key: Any) -> Value:
    return apply(out, operator.getitem, value, from_constant(out, key))


def _get_dotted(out: Emitter, value: Value, path: str) -> Value:
    return functools.reduce(functools.partial(get_attribute, out), path.split("."), value)
