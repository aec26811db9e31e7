"""Puts back what a row has overwritten, when it turns out to step aside."""

from colspark_kernels.memory import copy_bytes, load_i64
from colspark_kernels.routine import called_routine

# An entry is the address of the one before, or zero; the address and the number of its bytes; and the bytes.
ENTRY_BYTES = 24


@called_routine
def undo(entry: int) -> None:
    while entry != 0:
        copy_bytes(load_i64(entry + 8), entry + ENTRY_BYTES, load_i64(entry + 16))
        entry = load_i64(entry)
