"""Slices of Arrow arrays that hold no memory but their own.

Arrow writes only a slice's part of most buffers, but all the text behind a string view, and the whole of a
dictionary. Those are the layouts that Polars gives its text and its categories.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
_VIEW = np.dtype("V16")


def trimmed_table(table: pa.Table) -> pa.Table:
    """The same rows and types. Metadata may be left out."""
    if not any(map(_needs_trimming, table.schema.types)):
        return table
    columns = [
        pa.chunked_array(list(map(trimmed, column.chunks))) if column.num_chunks else column
        for column in table.columns
    ]
    return pa.table(columns, names=table.column_names)


def trimmed(array: pa.Array) -> pa.Array:
    """The same values with the same type."""
    kind = array.type
    if not _needs_trimming(kind):
        return array
    if kind in _WITHOUT_VIEWS:
        return array.cast(_WITHOUT_VIEWS[kind]).cast(kind)
    if isinstance(kind, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(kind, trimmed(array.storage))
    if pa.types.is_dictionary(kind):
        used = pc.unique(array.indices).drop_null().sort()
        indices = pc.index_in(array.indices, used).cast(kind.index_type)
        values = trimmed(_take(array.dictionary, used))
        return pa.DictionaryArray.from_arrays(indices, values, ordered=kind.ordered)
    # In a copy, the children hold only what the slice uses.
    array = pa.concat_arrays([array])
    children = [trimmed(child) for child in _children(array)]
    kind = _without_metadata(kind, children)
    return pa.Array.from_buffers(kind, len(array), array.buffers()[: kind.num_buffers], children=children)


def _needs_trimming(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        return _needs_trimming(kind.storage_type)
    if kind in _WITHOUT_VIEWS or pa.types.is_dictionary(kind):
        return True
    return any(_needs_trimming(kind.field(index).type) for index in range(kind.num_fields))


def _children(array: pa.Array) -> list[pa.Array]:
    if isinstance(array, pa.StructArray | pa.UnionArray):
        return [array.field(index) for index in range(array.type.num_fields)]
    if isinstance(array, pa.RunEndEncodedArray):
        return [array.run_ends, array.values]
    return [array.values]


def _without_metadata(kind: pa.DataType, children: list[pa.Array]) -> pa.DataType:
    """Polars lists every category of an enum in the metadata of its field."""
    fields = [kind.field(i).with_type(child.type).remove_metadata() for i, child in enumerate(children)]
    if pa.types.is_struct(kind):
        return pa.struct(fields)
    if pa.types.is_large_list(kind):
        return pa.large_list(fields[0])
    return pa.list_(fields[0], kind.list_size) if pa.types.is_fixed_size_list(kind) else kind


def _take(values: pa.Array, indices: pa.Array) -> pa.Array:
    if values.type not in _WITHOUT_VIEWS:
        return values.take(indices)
    # Arrow's `take` refuses views, and a cast would copy the whole dictionary for each slice.
    _, views, *text = values.buffers()
    taken = np.frombuffer(views or b"", _VIEW)[values.offset :][indices.to_numpy()]
    validity = values.is_valid().take(indices).buffers()[1]
    return pa.Array.from_buffers(values.type, len(indices), [validity, pa.py_buffer(taken), *text])
