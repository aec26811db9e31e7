"""How each file gives a field of the rows, when the files of a folder do not all agree."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
from pyarrow import types

from colspark.columns.arrow_in import shape_of_arrays
from colspark.columns.shapes import INT, NONE, FixedDecimal, Shape, union
from colspark.io.parquet.folders import key_values
from colspark.io.parquet.footers import Footer
from colspark.io.paths import Location


@dataclass(frozen=True, eq=False)
class TableFile:
    location: Location
    footer: Footer
    # The text of each `key=value` folder above it.
    folders: dict[str, str | None]


@dataclass(frozen=True)
class Field:
    """One field of the rows, in one file."""

    label: str
    # What the file's values are converted to.
    kind: pa.DataType
    is_nullable: bool
    may_pass_int64: bool = False
    # The value of every row, as an array of one, if the file does not store any.
    constant: pa.Array | None = None
    # Whether it holds decimals that fit in a word, though their type would allow more.
    is_short: bool = False

    @cached_property
    def shape(self) -> Shape:
        if self.kind == pa.uint64() and not self.may_pass_int64:
            return union(NONE, INT) if self.is_nullable else INT
        if self.is_short:
            short = FixedDecimal(-self.kind.scale)
            return union(NONE, short) if self.is_nullable else short
        return shape_of_arrays(self.kind, None if self.is_nullable else [])


def column_labels(files: Sequence[TableFile]) -> list[str]:
    """Those that any file stores, and then those of the folders."""
    stored = [label for file in files for label in file.footer.types]
    return list(dict.fromkeys(stored + [key for file in files for key in file.folders]))


def settle_field(label: str, files: Sequence[TableFile]) -> list[Field]:
    """The field in each file. As far as the values allow, all have one shape, so one kernel serves them."""
    storing = [file for file in files if label in file.footer.types]
    own = {file: file.footer.types[label] for file in storing if file.footer.has_values(label)}
    texts = [None if label in file.footer.types else file.folders.get(label) for file in files]
    if storing:
        common = _common_type(label, own) if own else storing[0].footer.types[label]
        constants = _as_stored(label, texts, common)
    else:
        constants = key_values(label, texts, [file.footer.schema for file in files])
        common = constants.type
    is_nullable = any(
        # A struct that gains fields has nulls in them, of which its statistics know nothing.
        file.footer.may_have_nulls(label) or (own[file].num_fields and _plain(own[file]) != _plain(common))
        if file in own
        else file.footer.rows and text is None
        for file, text in zip(files, texts, strict=True)
    )
    is_large = any(file.footer.may_pass_int64(label) for file in own) or any(texts)
    is_short = len(own) == len(files) and all(
        kind == common and file.footer.has_short_decimals(label) for file, kind in own.items()
    )
    return [
        Field(
            label,
            own[file] if _may_not_fit(own[file], common) else common,
            is_nullable,
            is_large,
            None,
            is_short,
        )
        if file in own
        else Field(label, common, is_nullable, is_large, constants.take([i]))
        for i, file in enumerate(files)
    ]


def _as_stored(name: str, texts: list[str | None], kind: pa.DataType) -> pa.Array:
    if all(text is None for text in texts):
        return pa.nulls(len(texts))
    try:
        return pa.array(texts, pa.large_string()).cast(kind)
    except pa.ArrowException as error:
        raise ValueError(f"Some files store {name!r} as {kind}, which its folders are not: {error}") from None


def _common_type(name: str, kinds: dict[TableFile, pa.DataType]) -> pa.DataType:
    common = next(iter(kinds.values()))
    for file, kind in kinds.items():
        if kind != common:
            schemas = [pa.schema({name: _plain(each)}) for each in (common, kind)]
            try:
                common = pa.unify_schemas(schemas, promote_options="permissive").field(name).type
            except pa.ArrowException as error:
                raise ValueError(
                    f"The columns of {file.location} do not make one schema with those before: {error}"
                ) from None
    return common


def _plain(kind: pa.DataType) -> pa.DataType:
    """The type without the choices of layout that make no difference to its values."""
    if types.is_dictionary(kind):
        return _plain(kind.value_type)
    if types.is_struct(kind):
        return pa.struct([(field.name, _plain(field.type)) for field in kind])
    if types.is_map(kind):
        return pa.map_(_plain(kind.key_type), _plain(kind.item_type))
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return pa.large_list(_plain(kind.value_type))
    if kind in (pa.string(), pa.string_view()):
        return pa.large_string()
    return pa.large_binary() if kind in (pa.binary(), pa.binary_view()) else kind


def _may_not_fit(own: pa.DataType, common: pa.DataType) -> bool:
    """Nanoseconds reach only from 1677 to 2262, and int64 holds only half of uint64."""
    return getattr(common, "unit", None) == "ns" or (own == pa.uint64() and types.is_integer(common))
