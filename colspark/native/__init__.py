"""Machine code: builds it from LLVM IR and hand-written routines, caches it on disk, and calls it.

The compiler, the shuffle and the readers all stand on it. May import `core`.
"""

from colspark.native import costs, turns
from colspark.native.addresses import address_of, function_address
from colspark.native.bounds import allow
from colspark.native.loader import BuildFailed, call, in_turn, load, words_of

__all__ = [
    "BuildFailed",
    "address_of",
    "allow",
    "call",
    "costs",
    "function_address",
    "in_turn",
    "load",
    "turns",
    "words_of",
]
