"""Machine code: builds it from LLVM IR and hand-written routines, caches it on disk, and calls it."""

from colspark.compiler.native.bounds import allow
from colspark.compiler.native.loader import address_of, call, load

__all__ = ["address_of", "allow", "call", "load"]
