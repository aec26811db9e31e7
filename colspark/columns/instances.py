"""Telling the classes whose instances are nothing but their attributes, and taking those apart."""

from __future__ import annotations

import abc
import dataclasses
import sys
import types
import typing
from collections import deque
from collections.abc import Sequence
from itertools import repeat
from typing import Any

from colspark.core.world import modules

MISSING: Any = object()
_NEUTRAL_BASES = (object, abc.ABC, typing.Generic)
# With one of these, making, copying or dropping an instance, or using its attributes, runs the user's code.
_HOOKS = frozenset(
    f"__{name}__"
    for group in (
        "new del init_subclass getattr getattribute setattr delattr",
        "reduce reduce_ex getstate setstate getnewargs getnewargs_ex copy deepcopy",
    )
    for name in group.split()
)


def is_plain_class(cls: type) -> bool:
    """Whether it is the user's, and an instance can be rebuilt from its attributes alone."""
    bases = [base for base in cls.__mro__ if base not in _NEUTRAL_BASES]
    return type(cls) in (type, abc.ABCMeta) and bool(bases) and all(map(_is_plain_base, bases))


def is_own(cls: type) -> bool:
    home = cls.__module__
    return not modules.is_library(home) and not modules.is_installed(sys.modules.get(home))


def _is_plain_base(cls: type) -> bool:
    members = vars(cls)
    return is_own(cls) and all(is_generated(members[name]) for name in _HOOKS.intersection(members))


def is_generated(member: Any) -> bool:
    """Whether it is a method that `dataclass` has given its class."""
    function = getattr(member, "__wrapped__", member)
    if type(function) is not types.FunctionType:
        return False
    return is_generated_code(function.__code__) or function.__code__.co_filename == dataclasses.__file__


def is_generated_code(code: types.CodeType) -> bool:
    return code.co_filename == "<string>" and code.co_qualname.startswith("__create_fn__.")


def member_of(cls: type, name: str, after: type | None = None) -> Any:
    """What the class or a base defines, as it stands there; with `after`, as `super` finds it."""
    bases = cls.__mro__[cls.__mro__.index(after) + 1 if after else 0 :]
    return next((vars(base)[name] for base in bases if name in vars(base)), MISSING)


def can_hold(cls: type, name: str) -> bool:
    """Whether an attribute of this name is simply stored in an instance."""
    member = member_of(cls, name)
    if type(member) is types.MemberDescriptorType:
        return True
    is_intercepted = hasattr(type(member), "__set__") or hasattr(type(member), "__delete__")
    return type(name) is str and bool(cls.__dictoffset__) and not is_intercepted


def goes_by_fields(cls: type, names: Sequence[str]) -> bool:
    """Whether instances with these attributes are equal, and hash, as the tuples of those do."""
    methods = "__eq__", "__hash__"
    owners = {next(base for base in cls.__mro__ if name in vars(base)) for name in methods}
    if len(owners) > 1 or not all(is_generated(member_of(cls, name)) for name in methods):
        return False
    fields = dataclasses.fields(owners.pop())
    return (
        [field.name for field in fields if field.compare and field.hash is not False]
        == list(names)
        == [field.name for field in fields]
    )


def attributes_of(instance: Any) -> dict[str, Any]:
    state: Any = object.__getstate__(instance)
    return {**(state[0] or {}), **state[1]} if type(state) is tuple else state or {}


def all_attributes(instances: Sequence[Any]) -> list[dict[str, Any]]:
    """`attributes_of` each of these instances, which are of one class."""
    has_slots = any(vars(base).get("__slots__") for base in type(instances[0]).__mro__)
    return list(map(attributes_of if has_slots or not type(instances[0]).__dictoffset__ else vars, instances))


def make_instances(cls: type, names: Sequence[str], fields: Sequence[Sequence[Any]], count: int) -> list[Any]:
    """As unpickling makes them, without calling `__init__`."""
    instances: list[Any] = list(map(object.__new__, repeat(cls, count)))
    for name, values in zip(names, fields, strict=True):
        deque(map(object.__setattr__, instances, repeat(name), values), maxlen=0)
    return instances
