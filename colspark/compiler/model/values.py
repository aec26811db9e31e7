"""What the compiler knows about a Python value: its type, and the machine words that hold it.

A type is a shape from `columns.shapes`, for leaves, or one of the classes here. Tuples are taken apart into
their fields, and strings are views of UTF-8, so a value is a few registers and never an object.
"""

from __future__ import annotations

import collections.abc
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from colspark.columns import shapes
from colspark.columns.shapes import BOOL, FLOAT, INT, NONE, Binary, Nothing, NumpyScalar, Scalar, Vector
from colspark.compiler.ir.operands import Operand, Truth, double, zero
from colspark.compiler.refusals import Unsupported, listed
from colspark.core.result_iterable import ResultIterable
from colspark.core.row import Row
from colspark.core.world.thawing import for_rows

if TYPE_CHECKING:
    from colspark.compiler.emit.emitter import Emitter
    from colspark.compiler.model.captures import Ref

Type = Hashable

INT_MIN, INT_MAX = -(2**63), 2**63 - 1
# A wider vector lives in memory, and its value is the address of its elements.
REGISTER_VECTOR_WIDTH = 16
# Every operation on a choice is compiled once for each option. JSON has seven, and a default is one more.
MAX_OPTIONS = 8

UNKNOWN: Any = type("Unknown", (), {})()
# The type in which a state holds each of these shapes, which are not types themselves.
STATE_TYPES: dict[shapes.Shape, Type] = {}

_CONTAINER_CLASSES: dict[str, type] = {
    "tuple": tuple,
    "list": list,
    "dict": dict,
    "row": Row,
    "group": ResultIterable,
    "range": range,
    "slice": slice,
    "set": set,
    # A dict display whose keys are not all constant strings: its items are (key, value) tuples.
    "pairs": dict,
    "view": collections.abc.MappingView,
}


class OwnType:
    """A type that is not a shape. Subclasses are frozen dataclasses."""

    # The kinds of a value's parts.
    kinds: tuple[str, ...] = ()
    # What refusals call it: Python's name for it, or a phrase that begins with "a" or "an".
    name: Any
    # If so, `value and ...` never gives a value of this type.
    is_always_true = False

    @property
    def may_have_effects(self) -> bool:
        """Whether using it in a way that has no rule may run code that the compiler has not read."""
        return False

    @property
    def python_class(self) -> type:
        raise Unsupported(f"the class of {describe(self)}", "that of a number, text, date or container does")

    def value(self, parts: Sequence[Operand]) -> Value:
        return Value(self, parts)

    def attribute(self, out: Emitter, value: Value, name: str) -> Value | None:
        """For a type whose attributes are too many, or too private, to have a rule each."""
        return None


@dataclass(frozen=True)
class RecordType(OwnType):
    """A `Struct` whose fields may be of any type, or with the kind "list", a list of known length."""

    items: tuple[Type, ...]
    kind: str = "tuple"
    names: tuple[str, ...] = ()
    cls: type | None = None
    arrow_types: bytes | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "cls", for_rows(self.cls))

    @property
    def outline(self) -> Hashable:
        return self.kind, self.names, self.cls, len(self.items)

    @property
    def python_class(self) -> type:
        return self.cls or _CONTAINER_CLASSES.get(self.kind) or super().python_class


@dataclass(frozen=True)
class ChoiceType(OwnType):
    options: tuple[Type, ...]


@dataclass(frozen=True)
class CarriedType(OwnType):
    """A column's value that no rule reads, such as an Arrow interval. It can be passed on to a column."""

    shape: shapes.Shape
    # The type of the same words in `shapes.carried_as(shape)`.
    inner: Type

    @property
    def kinds(self) -> tuple[str, ...]:  # type: ignore[override]
        return kinds_of(self.inner)

    @property
    def name(self) -> str:
        return self.shape.describe()

    @property
    def python_class(self) -> type:
        return self.shape.python_class or super().python_class


@dataclass(frozen=True)
class ArrayType(OwnType):
    """A NumPy array in memory, or a view of one.

    Its parts are the address, the lengths that are not fixed, and unless it is dense, the number of elements
    from one index to the next along each axis.
    """

    dtype: str
    # None where it is known only at run time.
    lengths: tuple[int | None, ...]
    # Whether a matrix's columns, rather than its rows, lie together.
    is_transposed: bool = False
    is_dense: bool = True
    # Whether the kernel may change it: it is not a column's memory, nor that of something captured.
    is_writable: bool = False

    name = "ndarray"

    @property
    def kinds(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("i64",) * (1 + self.lengths.count(None) + (0 if self.is_dense else len(self.lengths)))

    @property
    def python_class(self) -> type:
        return np.ndarray

    @property
    def shape(self) -> shapes.Shape:
        """The shape of a column of such arrays."""
        if len(self.lengths) == 1 and self.lengths[0]:
            return Vector(self.dtype, self.lengths[0])
        return shapes.Array(self.dtype, len(self.lengths), self.is_transposed)


@dataclass(frozen=True)
class ObjectType(OwnType):
    """An instance in scratch memory, whose attributes may change. One that cannot is a record."""

    cls: type
    kinds = ("i64",)

    @property
    def name(self) -> str:
        return self.cls.__name__

    @property
    def python_class(self) -> type:
        return self.cls


class SequenceType(OwnType):
    """A sequence whose length is known only at run time."""

    # A key of `_CONTAINER_CLASSES`.
    kind: str

    @property
    def python_class(self) -> type:
        return _CONTAINER_CLASSES[self.kind]

    def item_type(self, out: Emitter) -> Type | None:
        """None if it is always empty."""
        raise NotImplementedError

    def length(self, out: Emitter, value: Value) -> Operand:
        raise NotImplementedError

    def item(self, out: Emitter, value: Value, index: Operand) -> Value:
        """The item at an index that is known to be in range."""
        raise NotImplementedError


class HashedType(OwnType):
    """A set, or a dict whose keys vary. Its items are its members, or its (key, value) tuples."""

    # `set`, `frozenset`, `dict`, `Counter`, `defaultdict` or `OrderedDict`.
    cls: type
    # For a `defaultdict`: None, a class, or what stands for a function.
    factory: Hashable

    @property
    def python_class(self) -> type:
        return self.cls

    @property
    def name(self) -> str:
        return self.cls.__name__

    @property
    def is_dict(self) -> bool:
        return issubclass(self.cls, dict)

    def item_type(self, out: Emitter) -> Type | None:
        """None if it is always empty."""
        raise NotImplementedError

    def length(self, out: Emitter, value: Value) -> Operand:
        raise NotImplementedError

    def each(self, out: Emitter, value: Value, body: Callable[[Value], object]) -> None:
        """Write a loop over its items."""
        raise NotImplementedError


class MadeType(OwnType):
    """A container that a kernel makes. What it holds has the type of all that its `site` is ever given."""

    site: Hashable

    @property
    def item_sites(self) -> tuple[Hashable, ...]:
        """Where the emitter's knowledge has the types of what it holds."""
        return (self.site,)

    def at(self, site: Hashable) -> MadeType:
        return replace(self, site=site)  # type: ignore[type-var]


@dataclass(frozen=True)
class StoredTuple(SequenceType):
    """A tuple of any length, as a key or a state. Its parts are its items' address, and their number."""

    element: Type
    kind = "tuple"
    kinds = ("i64", "i64")

    @property
    def stride(self) -> int:
        return 8 * len(kinds_of(self.element))

    def item_type(self, out: Emitter) -> Type:
        return self.element

    def length(self, out: Emitter, value: Value) -> Operand:
        return value.parts[1]

    def item(self, out: Emitter, value: Value, index: Operand) -> Value:
        return out.load_value(out.offset(value.parts[0], index, self.stride), self.element)


@dataclass(frozen=True)
class CompileTimeType(OwnType):
    """The type of values that exist only while compiling, such as closures and iterators."""

    name: str


@dataclass(frozen=True)
class Raised(OwnType):
    """An exception, of which only the class is known."""

    error: type[BaseException]
    name = "an exception object"


# An unassigned variable; the slot that CPython's calls leave empty; what differing functions merge into.
UNBOUND, NULL, LOST = (
    CompileTimeType("an unbound variable"),
    CompileTimeType("a missing value"),
    CompileTimeType("a choice of functions or iterators"),
)


class Value:
    """`const` is the Python value when the code spells it out; `ref` says where a captured one came from."""

    __slots__ = ("const", "parts", "ref", "type")

    def __init__(self, type: Any, parts: Sequence[Operand] = (), const: Any = UNKNOWN) -> None:
        self.type = type
        self.parts = tuple(parts)
        self.const = const
        self.ref: Ref | None = None

    @property
    def word(self) -> Operand:
        (part,) = self.parts
        return part


class Record(Value):
    __slots__ = ("items",)

    def __init__(
        self,
        items: Sequence[Value],
        kind: str = "tuple",
        names: tuple[str, ...] = (),
        cls: type | None = None,
        arrow_types: bytes | None = None,
    ) -> None:
        self.items = tuple(items)
        own = RecordType(tuple(item.type for item in items), kind, names, cls, arrow_types)
        super().__init__(own, [part for item in items for part in item.parts])

    def with_items(self, items: Sequence[Value]) -> Record:
        return record_like(self.type, items)


def record_like(model: RecordType | shapes.Struct, items: Sequence[Value]) -> Record:
    return Record(items, model.kind, model.names, model.cls, model.arrow_types)


class Choice(Value):
    """One of several options, numbered by `tag`. The others' parts are arbitrary."""

    __slots__ = ("options", "tag")

    def __init__(self, tag: Operand, options: Sequence[Value]) -> None:
        self.tag = tag
        self.options = tuple(options)
        own = ChoiceType(tuple(option.type for option in options))
        super().__init__(own, [tag, *(part for option in options for part in option.parts)])


def integer(operand: Operand) -> Value:
    return Value(INT, [operand], operand if isinstance(operand, int) else UNKNOWN)


def real(operand: Operand | float) -> Value:
    return Value(FLOAT, [double(operand)], operand) if isinstance(operand, float) else Value(FLOAT, [operand])


def boolean(operand: Operand | bool) -> Value:
    part = Truth(operand) if isinstance(operand, bool) else operand
    return Value(BOOL, [part], part.value if isinstance(part, Truth) else UNKNOWN)


def none() -> Value:
    return Value(NONE, (), None)


def element_kind(dtype: str) -> str:
    """How a NumPy element is held in a register: floats as they are, bools as conditions, ints in 64 bits."""
    kind = {"float64": "double", "float32": "float", "bool": "i1"}.get(dtype)
    if kind is None and np.dtype(dtype).kind not in "iu":
        raise Unsupported(f"NumPy's `{dtype}`", "`bool`, the ints, `float32` and `float64` do")
    return kind or "i64"


def kinds_of(type: Type) -> tuple[str, ...]:
    match type:
        case Scalar():
            return ("i1",) if type == BOOL else ("double",) if type == FLOAT else ("i64",) * type.words
        case Binary():
            return ("i64", "i64")
        case NumpyScalar(dtype=dtype):
            return (element_kind(dtype),)
        case Vector(dtype=dtype, width=width):
            return (element_kind(dtype),) * width if width <= REGISTER_VECTOR_WIDTH else ("i64",)
        case RecordType(items=items):
            return tuple(kind for item in items for kind in kinds_of(item))
        case ChoiceType(options=options):
            return ("i64", *(kind for option in options for kind in kinds_of(option)))
    return type.kinds if isinstance(type, OwnType) else ()


def assemble(type: Type, parts: Iterator[Operand]) -> Value:
    """The value of this type that the next few `parts` hold."""
    match type:
        case RecordType(items=items):
            return record_like(type, [assemble(item, parts) for item in items])
        case ChoiceType(options=options):
            return Choice(next(parts), [assemble(option, parts) for option in options])
        case Nothing():
            return none()
    own = [next(parts) for _ in kinds_of(type)]
    return type.value(own) if isinstance(type, OwnType) else Value(type, own)


def blank(type: Type) -> Value:
    return assemble(type, map(zero, kinds_of(type)))


def options_of(type: Type) -> tuple[Type, ...]:
    return type.options if isinstance(type, ChoiceType) else (type,)


def is_either_float(type: Type) -> bool:
    """Whether it is Python's float or NumPy's, as a variable that starts at infinity often is."""
    return set(options_of(type)) == {FLOAT, NumpyScalar("float64")}


def leaves_of(type: Type) -> list[Type]:
    """The types within records and choices."""
    if isinstance(type, RecordType | ChoiceType):
        inner = type.items if isinstance(type, RecordType) else type.options
        return [leaf for item in inner for leaf in leaves_of(item)]
    return [type]


def leaves(values: Iterable[Value]) -> Iterator[Value]:
    """The values within records and choices."""
    for value in values:
        if isinstance(value, Record | Choice):
            yield from leaves(value.items if isinstance(value, Record) else value.options)
        else:
            yield value


def outline(type: Type) -> Hashable:
    """What two types must share to be one option of a choice."""
    return type.outline if isinstance(type, RecordType | shapes.AnyDecimal) else type


def common_type(a: Type | None, b: Type) -> Type:
    """The narrowest type that holds both. It equals `a` if that holds `b`; None holds nothing."""
    options = {outline(option): option for option in (() if a is None else options_of(a))}
    for option in options_of(b):
        held = options.setdefault(outline(option), option)
        if isinstance(held, RecordType) and isinstance(option, RecordType) and held != option:
            items = tuple(map(common_type, held.items, option.items))
            arrow_types = held.arrow_types if held.arrow_types == option.arrow_types else None
            options[held.outline] = replace(held, items=items, arrow_types=arrow_types)
        elif isinstance(held, shapes.AnyDecimal):
            options[held.outline] = held.widened(option, ())
    if any(isinstance(option, CompileTimeType) and option not in (UNBOUND, NULL) for option in options):
        return LOST
    if len(options) > MAX_OPTIONS:
        raise Unsupported("a value of too many possible types", f"one of up to {MAX_OPTIONS} does")
    first, *others = options.values()
    return ChoiceType((first, *others)) if others else first


def type_of(shape: shapes.Shape) -> Type:
    """The type of a shape that holds no list."""
    match shape:
        case shapes.Struct():
            return RecordType(
                tuple(map(type_of, shape.items)), shape.kind, shape.names, shape.cls, shape.arrow_types
            )
        case shapes.Union():
            return ChoiceType(tuple(map(type_of, shape.options)))
        case shapes.Array():
            return ArrayType(shape.dtype, (None,) * shape.ndim, shape.is_transposed)
        case shapes.VariableTuple():
            return StoredTuple(type_of(shape.item))
        case shapes.List() | shapes.Set() | shapes.Dict():
            raise Unsupported(
                f"a `{shape.python_class.__name__}` that is kept from row to row",
                "a number, text, date, array or tuple of those does",
            )
    if shape in STATE_TYPES:
        return STATE_TYPES[shape]
    if not shapes.kernels_can_read(shape):
        raise Unsupported(
            f"keeping {describe(shape)} from row to row", "a number, text, date, array or tuple of those does"
        )
    return shape


def python_class(type: Type) -> type:
    match type:
        case Scalar() | Binary() | Nothing() | NumpyScalar() | Vector() | OwnType():
            return type.python_class
    raise Unsupported(f"the class of {describe(type)}", "that of a number, text, date or container does")


def is_mutable(type: Type) -> bool:
    if isinstance(type, CarriedType):
        return type.shape.is_container
    if isinstance(type, HashedType | MadeType):
        return type.python_class not in (frozenset, tuple, ResultIterable)
    kind = type.kind if isinstance(type, RecordType | SequenceType) else None
    is_named = getattr(type, "name", None) == "dict"
    return (
        isinstance(type, Vector | ArrayType | ObjectType)
        or kind in ("list", "dict", "pairs", "set", "series", "object")
        or is_named
    )


def describe(type: Any) -> str:
    """The type as a refusal names it: Python's name for it in backticks, or a phrase."""
    match type:
        case RecordType(kind="series"):
            return "`Series`"
        case RecordType(kind="view") | SequenceType(kind="view"):
            return "a view of a `dict`"
        case RecordType() | SequenceType():
            return quoted(type.python_class.__name__)
        case ChoiceType():
            return listed(dict.fromkeys(map(describe, type.options)), "or")
        case OwnType():
            return quoted(type.name)
    return quoted(type.describe())


def quoted(name: str) -> str:
    return name if name.startswith(("a ", "an ")) else f"`{name}`"
