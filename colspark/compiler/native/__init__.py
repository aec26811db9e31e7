"""Machine code: builds it from LLVM IR and hand-written routines, caches it on disk, and calls it."""

from colspark.columns.buffers import address_of
from colspark.compiler.native.bounds import allow
from colspark.compiler.native.loader import call, load

__all__ = ["address_of", "allow", "call", "load"]
