"""Users' Arrow arrays as columns whose values are those that pyarrow gives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter

import numpy as np

from colspark.columns.arrow_buffers import validity_of, values_of
from colspark.columns.arrow_restore import freeze, thaw
from colspark.columns.blanks import blank
from colspark.columns.column import Column, LazyColumn
from colspark.columns.lazy_arrow import pa
from colspark.columns.narrow import from_narrow
from colspark.columns.reshape import options_of
from colspark.columns.shapes import BYTES, FLOAT, INT, NONE, STR, Binary, Shape, Struct, Union, union
from colspark.columns.spans import by_codes
from colspark.columns.types import TYPES
from colspark.columns.types.foreign import ForeignFixed
from colspark.columns.types.text import without_views

# A table's types travel with every batch, so only small dictionaries and metadata are remembered.
MOST_BYTES_PER_FIELD = 8 << 10
# With fewer rows than this, having Arrow expand a dictionary is quicker than loading our routine.
FEWEST_CODED_ROWS = 1024
_IN_PLACE = {
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "float", "double"),
    *("string", "large_string", "binary", "large_binary"),
}


def shape_of_arrays(kind: pa.DataType, arrays: Sequence[pa.Array] | None) -> Shape:
    """The one shape for these arrays, optional only where they hold nulls.

    Arrays not yet read are None if they may hold nulls, and an empty list if they are known not to.
    """

    def child_shape(field: pa.Field, part: Callable[[pa.Array], pa.Array]) -> Shape:
        unread: list[pa.Array] | None = (
            None if arrays is None and (field.nullable or not pa.types.is_map(kind)) else []
        )
        return shape_of_arrays(field.type, [part(array) for array in arrays] if arrays else unread)

    shape: Shape | None
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        values = attrgetter("dictionary" if pa.types.is_dictionary(kind) else "values")
        shape = child_shape(pa.field("values", kind.value_type), values)
    elif kind == pa.uint64() and not (
        arrays and all(values_of(a, np.int64).min(initial=0) >= 0 for a in arrays)
    ):
        shape = union(INT, large_unsigned())
    else:
        shape = next(filter(None, (entry.of_arrow(kind, child_shape) for entry in TYPES)))
    return union(NONE, shape) if arrays is None or any(array.null_count for array in arrays) else shape


def is_flat(kind: pa.DataType) -> bool:
    """Whether an array's shape follows from this type and from whether it has nulls."""
    is_encoded = pa.types.is_dictionary(kind) or isinstance(kind, pa.BaseExtensionType)
    return not (kind.num_fields or is_encoded or kind == pa.uint64())


def large_unsigned() -> Shape:
    """The option of a uint64 column that holds the numbers beyond int64."""
    shape = ForeignFixed.of_arrow(pa.uint64())
    assert shape is not None
    return shape


def row_shape(shapes: Sequence[Shape], sample: pa.RecordBatch | pa.Schema) -> Struct:
    """The shape of a table's `Row`s, which remember the sample's names, types and dictionaries."""
    schema = sample if isinstance(sample, pa.Schema) else sample.schema
    kept = [_model(field, None if sample is schema else sample.column(i)) for i, field in enumerate(schema)]
    empty = pa.record_batch([model for _, model in kept], schema=pa.schema([field for field, _ in kept]))
    return Struct(tuple(shapes), "row", tuple(schema.names), None, freeze(empty))


def _model(field: pa.Field, sample: pa.Array | None) -> tuple[pa.Field, pa.Array]:
    """The field and an array without rows, less any dictionary or metadata that is too large."""
    bare = pa.nulls(0, field.type)
    if not field.metadata and "dictionary<" not in str(field.type):
        return field, bare
    for model in [bare] if sample is None else [sample[:0], bare]:
        frozen = freeze(pa.record_batch([model], schema=pa.schema([field])))
        if len(frozen) <= MOST_BYTES_PER_FIELD:
            return field, thaw(frozen).column(0)
    # No values fit this type, so they go out as if there had been none.
    return pa.field(field.name, pa.null()), pa.nulls(0)


def is_in_place(kind: pa.DataType, shape: Shape) -> bool:
    """Whether `to_column` uses an array's memory as it is."""
    return str(kind) in _IN_PLACE and shape in (INT, FLOAT, STR, BYTES)


def from_array(array: pa.Array) -> Column:
    """The array in the narrowest shape that holds it."""
    return to_column(array, shape_of_arrays(array.type, [array]))


def from_batch(batch: pa.RecordBatch) -> Column:
    """The batch's rows as `Row`s. A field is converted when it is first read."""
    columns = [lazy_column(array, shape_of_arrays(array.type, [array])) for array in batch.columns]
    # Dictionaries may change from batch to batch, and each new shape costs a kernel.
    sample = batch if "ordered=1" in str(batch.schema.types) else batch.schema
    return Column(row_shape([c.shape for c in columns], sample), len(batch), (), columns)


def lazy_column(array: pa.Array, shape: Shape) -> Column:
    if is_in_place(array.type, shape):
        return to_column(array, shape)
    return LazyColumn(shape, len(array), partial(to_column, array, shape))


def to_column(array: pa.Array, shape: Shape) -> Column:
    """The array in a shape that `shape_of_arrays` gave for it, or for it and others."""
    if not len(array) or shape == NONE:
        return blank(shape, len(array))
    if _has_short_dictionary(array) and isinstance(text := options_of(shape)[-1], Binary):
        codes = values_of(array.indices).astype(np.int32, copy=False)
        strings = by_codes(to_column(array.dictionary, text), codes)
        return (
            strings
            if shape == text
            else Column(shape, len(array), [validity_of(array)], [blank(NONE, len(array)), strings])
        )
    array = _expanded(array)
    if isinstance(shape, Union):
        tags = validity_of(array) if shape.options[0] == NONE else np.zeros(len(array), np.uint8)
        if array.type == pa.uint64() and shape.options[-1] != INT:
            tags = tags + ((values_of(array, np.int64) < 0) & validity_of(array))
        return Column(shape, len(array), (tags,), [to_column(array, option) for option in shape.options])
    buffers, children = shape.from_arrow(array)
    if not children:
        return from_narrow(shape, len(array), buffers)
    return Column(shape, len(array), buffers, list(map(lazy_column, children, shape.children)))


def _has_short_dictionary(array: pa.Array) -> bool:
    """Whether it has a dictionary, and pointing each row at its entry is cheaper than copying that out."""
    if not pa.types.is_dictionary(array.type) or len(array) < FEWEST_CODED_ROWS:
        return False
    return 0 < len(array.dictionary) <= len(array) and not array.dictionary.null_count


def _expanded(array: pa.Array) -> pa.Array:
    """The values of a dictionary or of runs, one for each row."""
    if pa.types.is_dictionary(array.type):
        return _expanded(without_views(array.dictionary).take(array.indices))
    if pa.types.is_run_end_encoded(array.type):
        rows = np.arange(array.offset, array.offset + len(array))
        return _expanded(
            without_views(array.values).take(array.run_ends.to_numpy().searchsorted(rows, "right"))
        )
    return array
