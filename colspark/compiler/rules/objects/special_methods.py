"""Operators and built-ins on instances and the members of enums, by the methods that their classes define."""

from __future__ import annotations

import dataclasses
import inspect
import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from enum import Enum
from typing import Any

from colspark.columns import instances as plain
from colspark.columns.shapes import BOOL, FLOAT, INT, NONE, STR
from colspark.columns.types.enums import Member
from colspark.compiler.emit.dispatch import apply, call, truth
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import Cursor, as_expected, for_each
from colspark.compiler.emit.patterns import ANY, WHOLE, HostType, Predicate
from colspark.compiler.emit.rule_table import IN_PLACE, Priority, rule
from colspark.compiler.ir.operands import FALSE, TRUE
from colspark.compiler.model import captures
from colspark.compiler.model.notes import GATHERS_EARLY
from colspark.compiler.model.values import ObjectType, Record, SequenceType, Value, boolean, integer, kinds_of
from colspark.compiler.python import members
from colspark.compiler.python.attributes import get_attribute
from colspark.compiler.python.bytecode import JUMPS
from colspark.compiler.python.control_flow import runs_of
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.objects import enums
from colspark.compiler.rules.objects.instances import INSTANCE

OWN = Predicate(INSTANCE.names, lambda value: isinstance(value.type, Member) or INSTANCE(value))
_REFLECTED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
# Whether the `__eq__` of a dataclass starts with `self is other`, and then goes field by field.
_ASKS_IF_SAME = sys.version_info >= (3, 13)

# Gives an operator's result, which may be `NotImplemented`; or None if there is no method to call.
Attempt = Callable[[], Value | None]


def _is_not_implemented(value: Value) -> bool:
    return isinstance(value.type, HostType) and value.type.object is NotImplemented


def _first_result(out: Emitter, attempts: Sequence[Attempt], otherwise: Callable[[], Value]) -> Value:
    if not attempts:
        return otherwise()
    first, *others = attempts
    if (result := first()) is None:
        return _first_result(out, others, otherwise)
    if not any(map(_is_not_implemented, getattr(result, "options", [result]))):
        return result
    return out.cases(
        result,
        lambda option: _first_result(out, others, otherwise) if _is_not_implemented(option) else option,
    )


def _attempt(out: Emitter, owner: Value, name: str, other: Value) -> Attempt:
    def attempt() -> Value | None:
        if not OWN(owner):
            return None
        if (method := members.special_method(out, owner, f"__{name}__")) is None:
            return _unequal(out, owner, other) if name == "ne" else None
        if name == "eq" and _ASKS_IF_SAME and plain.is_generated(members.member(out, owner, "__eq__").object):
            return _equal_fields(out, owner, other)
        if (
            name == "radd"
            and other.type == INT
            and _mentions_zero(members.member(out, owner, "__radd__").object)
        ):
            # It is there for the 0 that `sum` starts from, and may take anything else for an instance.
            out.step_aside_if(out.compare("ne", other.word, 0))
            return call(out, method, integer(0))
        return call(out, method, other)

    return attempt


def _equal_fields(out: Emitter, a: Value, b: Value) -> Value | None:
    """A dataclass's `__eq__`. Whether the two are one object matters only if a field differs from itself."""
    cls = members.class_of(a)
    if not OWN(b) or members.class_of(b) is not cls:
        return None

    def equal(name: str, other: Value) -> Any:
        result = apply(out, operator.eq, get_attribute(out, a, name), get_attribute(out, other, name))
        if result.type != BOOL:
            raise Unsupported("comparing dataclasses that hold NumPy's values", "comparing those does")
        return result.word

    def compare(names: list[str]) -> Value:
        def differ() -> Value:
            out.step_aside_if(out.negate(equal(names[0], a)))
            return boolean(False)

        return out.branch(equal(names[0], b), lambda: compare(names[1:]), differ) if names else boolean(True)

    maker = next(base for base in cls.__mro__ if "__eq__" in vars(base))
    return compare([field.name for field in dataclasses.fields(maker) if field.compare])


def _mentions_zero(function: Any) -> bool:
    runs = runs_of(function.__code__).values() if hasattr(function, "__code__") else ()
    return any(
        i.name == "constant" and type(i.argument) is int and not i.argument
        for r in runs
        for i in r.instructions
    )


def _unequal(out: Emitter, a: Value, b: Value) -> Value | None:
    """`object.__ne__`, which turns round what `__eq__` gives."""
    equal = _attempt(out, a, "eq", b)()
    return equal and out.cases(
        equal,
        lambda option: option if _is_not_implemented(option) else boolean(out.negate(truth(out, option))),
    )


def _yields_to_instances(value: Value, function: Any) -> bool:
    """Whether its own operator is sure to give `NotImplemented` for an instance of the user's."""
    is_container = isinstance(value.type, SequenceType) or getattr(value.type, "kind", "") in (
        "tuple",
        "list",
    )
    is_text = value.type == STR and function is not operator.mod
    return OWN(value) or is_container or is_text or value.type in (NONE, BOOL, INT, FLOAT)


def _define_binary(function: Any, name: str) -> None:
    reflected = _REFLECTED.get(name, "r" + name)

    @rule(
        function,
        OWN,
        ANY,
        priority=Priority.FIRST,
        only="with a number, text, tuple, list or instance beside it",
    )
    @rule(function, ANY, OWN, priority=Priority.FIRST)
    def write(out: Emitter, a: Value, b: Value, /) -> Any:
        def otherwise() -> Value:
            if enums.is_mixed(a) or enums.is_mixed(b):
                return apply(out, function, enums.plain_value(out, a), enums.plain_value(out, b))
            if name not in ("eq", "ne") or not _yields_to_instances(b, function):
                raise Unsupported(
                    f"this operator on a `{members.class_of(a if OWN(a) else b).__name__}`",
                    f"it does if the class has `__{name}__`",
                )
            same = _identical(out, a, b)
            return boolean(same if name == "eq" else out.negate(same))

        if not _yields_to_instances(a, function) and not enums.is_mixed(b):
            raise Unsupported(
                f"this operator with a `{members.class_of(b).__name__}` on its right",
                "it does with a number, text, tuple, list or instance on its left",
            )
        attempts = [_attempt(out, a, name, b)]
        ours, theirs = (members.class_of(side) if OWN(side) else None for side in (a, b))
        if ours is not theirs or name in _REFLECTED:
            attempts.append(_attempt(out, b, reflected, a))
        if ours and theirs and ours is not theirs and issubclass(theirs, ours):
            method = f"__{reflected}__"
            if name in _REFLECTED or plain.member_of(ours, method) is not plain.member_of(theirs, method):
                attempts.reverse()
        result = _first_result(out, attempts, otherwise)
        if name == "eq" and ours is theirs and INSTANCE(a):
            _step_aside_if_same(out, a, b, result)
        return result


def _identical(out: Emitter, a: Value, b: Value) -> Any:
    if not (OWN(a) and OWN(b)) or members.class_of(a) is not members.class_of(b):
        return FALSE
    if a.type != b.type or not isinstance(a.type, Member | ObjectType):
        raise Unsupported(
            f"comparing instances of `{members.class_of(a).__name__}`, which has no `__eq__`",
            "comparing their attributes does",
        )
    return out.compare("eq", a.word, b.word)


def _step_aside_if_same(out: Emitter, a: Value, b: Value, equal: Value) -> None:
    """To a container, an object equals itself whatever its `__eq__` says."""
    if equal.const is True or plain.is_generated(members.member(out, a, "__eq__").object):
        return
    with out.when(out.negate(truth(out, equal))):
        may_be_same: Any = TRUE
        if a.type == b.type and not any(hasattr(item, "options") for item in getattr(a, "items", ())):
            for kind, x, y in zip(kinds_of(a.type), a.parts, b.parts, strict=True):
                may_be_same = out.both(
                    may_be_same, out.compare("eq", out.to_word(kind, x), out.to_word(kind, y))
                )
        else:
            may_be_same = out.negate(truth(out, call(out, members.special_method(out, a, "__eq__") or a, a)))
        out.step_aside_if(may_be_same)


def _define_in_place(function: Any, name: str) -> None:
    @rule(function, OWN, ANY, priority=Priority.FIRST)
    def write(out: Emitter, a: Value, b: Value, /) -> Value:
        return _first_result(out, [_attempt(out, a, name, b)], lambda: apply(out, IN_PLACE[function], a, b))


for _in_place, _function in IN_PLACE.items():
    _define_binary(_function, _function.__name__.strip("_"))
    _define_in_place(_in_place, _in_place.__name__.strip("_"))
for _name in _REFLECTED:
    _define_binary(getattr(operator, _name), _name)


def _result_of(out: Emitter, method: Value, type: Any, *arguments: Value) -> Value:
    """Any other type is an error."""

    def checked(option: Value) -> Value:
        if option.type != type:
            raise out.step_aside()
        return option

    return out.cases(call(out, method, *arguments), checked)


def _define_call(operation: Hashable, name: str, result_type: Any = None) -> None:
    @rule(operation, OWN, rest=WHOLE, priority=Priority.FIRST)
    def write(out: Emitter, owner: Value, /, *arguments: Value, **keywords: Value) -> Value:
        if (method := members.special_method(out, owner, f"__{name}__")) is None:
            if enums.is_mixed(owner):
                return apply(out, operation, enums.plain_value(out, owner), *arguments, **keywords)
            raise Unsupported(
                f"this use of a `{members.class_of(owner).__name__}`",
                f"it does if the class has `__{name}__`",
            )
        if result_type is None:
            return call(out, method, *arguments, **keywords)
        if arguments or keywords:
            raise out.step_aside()
        result = _result_of(out, method, result_type)
        if name == "len":
            out.step_aside_if(out.compare("slt", result.word, 0))
        return result


for _name in ("neg", "pos", "invert", "abs", "getitem", "setitem"):
    _define_call(getattr(operator, _name), _name)
_define_call("call", "call")
_define_call(abs, "abs")
_define_call(round, "round")
_define_call(len, "len", INT)
_define_call(int, "int", INT)
_define_call(float, "float", FLOAT)


@rule(operator.contains, INSTANCE, WHOLE, priority=Priority.FIRST)
def _contains(out: Emitter, owner: Value, item: Value, /) -> Value:
    if (method := members.special_method(out, owner, "__contains__")) is None:
        raise Unsupported(
            f"`in` of a `{members.class_of(owner).__name__}`", "it does if the class has `__contains__`"
        )
    return boolean(truth(out, call(out, method, item)))


@rule("items", INSTANCE, priority=Priority.FIRST)
def _items(out: Emitter, owner: Value, /) -> Record:
    """For a class that gives its fields one after another, so that it can be unpacked."""
    code = getattr(members.member(out, owner, "__iter__").object, "__code__", None)
    method, items = members.special_method(out, owner, "__iter__"), list[Value]()
    if code and method and _is_straight(code):
        if isinstance(owner.type, ObjectType):
            out.notes.add(GATHERS_EARLY)
        with out.uncaught():
            iterator = call(out, method)
            if code.co_flags & inspect.CO_GENERATOR:
                for_each(out, iterator, items.append)
                return Record(items)
            if isinstance(iterator, Cursor) and (fields := as_expected(out, iterator)):
                return fields
    raise Unsupported(
        f"iterating over a `{members.class_of(owner).__name__}`",
        "it does if `__iter__` yields some values in a row, or returns `iter` of a tuple",
    )


def _is_straight(code: Any) -> bool:
    steps = (i.name for run in runs_of(code).values() for i in run.instructions)
    return JUMPS.isdisjoint(steps) and all(run.handler is None for run in runs_of(code).values())


@rule(operator.truth, OWN, priority=Priority.FIRST)
def _truth(out: Emitter, owner: Value, /) -> Value:
    if method := members.special_method(out, owner, "__bool__"):
        return _result_of(out, method, BOOL)
    if members.special_method(out, owner, "__len__"):
        return apply(out, operator.truth, apply(out, len, owner))
    return (
        apply(out, operator.truth, enums.plain_value(out, owner)) if enums.is_mixed(owner) else boolean(True)
    )


@captures.pinned
def _shown(cls: Any) -> tuple[str, ...]:
    """A dataclass's name, and the fields in its `repr`."""
    owner = next(base for base in cls.__mro__ if "__repr__" in vars(base))
    return cls.__qualname__, *(field.name for field in dataclasses.fields(owner) if field.repr)


@rule(repr, OWN, priority=Priority.FIRST)
def _repr(out: Emitter, owner: Value, /) -> Value:
    if plain.is_generated(members.member(out, owner, "__repr__").object):
        title, *names = out.fetch(members.class_ref(out, owner), _shown).object.value
        pieces = [out.text(title + "(")]
        for i, name in enumerate(names):
            pieces += [
                out.text(f"{', ' * bool(i)}{name}="),
                apply(out, repr, get_attribute(out, owner, name)),
            ]
        return apply(out, "f-string", *pieces, out.text(")"))
    if method := members.special_method(out, owner, "__repr__"):
        return _result_of(out, method, STR)
    if isinstance(owner.type, Member):
        return enums.text_of(out, owner, repr)
    raise Unsupported(
        f"a `{members.class_of(owner).__name__}` as text", "it does if the class has `__repr__`"
    )


@rule(str, OWN, priority=Priority.FIRST)
def _str(out: Emitter, owner: Value, /) -> Value:
    if method := members.special_method(out, owner, "__str__"):
        return _result_of(out, method, STR)
    return enums.text_of(out, owner, str) if isinstance(owner.type, Member) else _repr(out, owner)


@rule(format, OWN, STR, priority=Priority.FIRST)
def _format(out: Emitter, owner: Value, spec: Value | None = None, /) -> Value:
    spec = spec or out.text("")
    if method := members.special_method(out, owner, "__format__"):
        return _result_of(out, method, STR, spec)
    if isinstance(owner.type, Member) and not members.special_method(out, owner, "__str__"):
        return enums.text_of(out, owner, format, spec)
    out.step_aside_if(out.compare("ne", spec.parts[1], 0))
    if (
        isinstance(owner.type, Member)
        and plain.member_of(owner.type.python_class, "__format__") is not Enum.__format__
    ):
        return enums.text_of(out, owner, format, spec)
    return _str(out, owner)
