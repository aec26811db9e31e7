"""Arrow tables as pandas frames, with no int rounded."""

from __future__ import annotations

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from colspark.columns.arrow_columns import EXACT_FLOAT_LIMIT

_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Ints beside nulls become floats, as pandas has them, unless that would change one."""
    frame = table.to_pandas()
    for i, column in enumerate(table.columns):
        leaves = [leaf for chunk in column.chunks for leaf in _long_ints(chunk)]
        if any(leaf.null_count for leaf in leaves) and any(map(_would_round, leaves)):
            exact = column.to_pandas(types_mapper=_NULLABLE.get, integer_object_nulls=True)
            frame.isetitem(i, exact.array)
    return frame


def _long_ints(array: pa.Array) -> list[pa.Array]:
    """The arrays of 64-bit ints in this one, at any depth."""
    if types.is_struct(array.type):
        return [leaf for field in array.flatten() for leaf in _long_ints(field)]
    if array.type.num_fields == 1 and not types.is_union(array.type):
        return _long_ints(array.values)
    return [array] if array.type in _NULLABLE else []


def _would_round(ints: pa.Array) -> bool:
    return any(abs(end or 0) > EXACT_FLOAT_LIMIT for end in pc.min_max(ints).as_py().values())
