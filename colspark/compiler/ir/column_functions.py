"""What the operations "width" and "load_column" stand for, once it is known how each column is stored.

A kernel's text is the same for a column of 64-bit numbers as for a narrower one. These definitions go after
it, and LLVM folds them in.
"""

from __future__ import annotations

import numpy as np

from colspark.compiler.ir.llvm_text import type_text

_WIDENINGS = {"i": "sext", "u": "zext", "f": "fpext"}


def column_functions(number: int, dtype: str, lanes: list[int], checks_bounds: bool) -> str:
    """Those of one column, which is read so many `lanes` at a time."""
    info = np.dtype(dtype)
    width = f"@width.{number} = private constant i64 {info.itemsize}"
    return "\n".join([width, *(_loader(number, info, each, checks_bounds) for each in lanes)])


def _loader(number: int, info: np.dtype, lanes: int, checks_bounds: bool) -> str:
    wide = type_text("double" if info.kind == "f" else "i64", lanes)
    stored = type_text("float" if info.kind == "f" else f"i{8 * info.itemsize}", lanes)
    lines = [f"define private {wide} @column.{number}.{lanes}(i64 %address) alwaysinline {{"]
    if checks_bounds:
        lines.append(f"call void @check(i64 %address, i64 {info.itemsize * lanes})")
    lines.append("%at = inttoptr i64 %address to ptr")
    if info.itemsize == 8:
        lines.append(f"%value = load {wide}, ptr %at, align 1")
    else:
        lines.append(f"%stored = load {stored}, ptr %at, align 1")
        lines.append(f"%value = {_WIDENINGS[info.kind]} {stored} %stored to {wide}")
    return "\n".join([*lines, f"ret {wide} %value", "}"])
