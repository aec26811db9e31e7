"""Telling the named tuples that are plain records from classes that only look like them."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Sequence
from functools import cache
from types import FunctionType
from typing import Any

# All the special names that `namedtuple` and `NamedTuple` define. Any other changes how the tuple behaves.
_SPECIALS = frozenset(
    f"__{name}__"
    for name in (
        *(
            "doc",
            "slots",
            "new",
            "repr",
            "getnewargs",
            "match_args",
            "module",
            "replace",
            "slotnames",
            "dict",
        ),
        *("annotations", "annotate", "annotate_func", "annotations_cache", "orig_bases", "parameters"),
        *("class_getitem", "type_params", "firstlineno", "static_attributes", "classdictcell"),
    )
)
# Kernels do what these do without calling them.
_METHODS = ("__new__", "__getnewargs__", "__replace__", "_make", "_replace", "_asdict", "count", "index")


def is_named_tuple(cls: type) -> bool:
    """Whether `cls` is as `namedtuple` makes it. It may have more methods, but none has been replaced."""
    members = vars(cls)
    fields = members.get("_fields")
    if (
        cls.__bases__ != (tuple,)
        or members.get("__slots__") != ()
        or type(fields) is not tuple
        or type(cls) is not type
    ):
        return False
    model = vars(_model(len(fields)))
    return (
        {name for name in members if name.startswith("__")} <= _SPECIALS
        and all(_is_same_getter(members.get(name), model[f"_{i}"]) for i, name in enumerate(fields))
        and all(_outline(members.get(name)) == _outline(model.get(name)) for name in {*_METHODS} - {*fields})
        and cls.__new__.__code__.co_varnames[1:] == fields
    )


def hold_only_fields(records: Sequence[tuple[Any, ...]]) -> bool:
    """Whether none has further attributes, as it can if its class lost its `__slots__` in a pickle."""
    return not type(records[0]).__dictoffset__ or not any(map(vars, records))


def field_defaults(cls: Any) -> dict[str, Any]:
    """The constructor's defaults. Programs also set them by assigning to its `__defaults__`."""
    return dict(zip(reversed(cls._fields), reversed(cls.__new__.__defaults__ or ()), strict=False))


@cache
def _model(width: int) -> type:
    # Fields that have no valid name are named by their position.
    return namedtuple("Model", ["_"] * width, rename=True)


def _is_same_getter(member: Any, model: Any) -> bool:
    return type(member) is type(model) and member.__reduce__()[1][0] == model.__reduce__()[1][0]


def _outline(method: Any) -> Any:
    function = getattr(method, "__func__", method)
    if not isinstance(function, FunctionType):
        return function
    return function.__code__.co_code, function.__code__.co_names
