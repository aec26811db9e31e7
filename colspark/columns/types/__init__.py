"""The types of shapes, a file for each family. CONTRIBUTING.md says how to add one."""

from __future__ import annotations

from colspark.columns.layouts import Shape, Union
from colspark.columns.types.arrays import Array, NumpyScalar, Vector
from colspark.columns.types.dates import Date, Datetime
from colspark.columns.types.decimals import FixedDecimal, GeneralDecimal
from colspark.columns.types.enums import Member
from colspark.columns.types.foreign import ForeignFixed, ForeignNested
from colspark.columns.types.hashed import Dict, Set
from colspark.columns.types.lists import List, VariableTuple
from colspark.columns.types.missing import NotATime, NotAvailable
from colspark.columns.types.none import Nothing
from colspark.columns.types.numbers import Bool, Float, Int
from colspark.columns.types.opaque import Opaque
from colspark.columns.types.pandas_times import PandasTimedelta, Timestamp
from colspark.columns.types.parsed_json import ParsedJson
from colspark.columns.types.records import ListRecord, Struct
from colspark.columns.types.text import Bytes, Str
from colspark.columns.types.times import Time, Timedelta, WithOffset, Zoned, ZoneKey

# Where several take a Python class or an Arrow type, the earliest that fits is chosen.
TYPES: list[type[Shape]] = [
    Int,
    Float,
    Str,
    Struct,
    List,
    ListRecord,
    VariableTuple,
    Set,
    Dict,
    Nothing,
    Bool,
    Bytes,
    Date,
    Datetime,
    FixedDecimal,
    GeneralDecimal,
    Zoned,
    WithOffset,
    Timedelta,
    Time,
    ZoneKey,
    Timestamp,
    PandasTimedelta,
    NumpyScalar,
    Vector,
    NotAvailable,
    NotATime,
    Array,
    Member,
    Union,
    Opaque,
    ParsedJson,
    # These take every Arrow type that is left.
    ForeignFixed,
    ForeignNested,
]
