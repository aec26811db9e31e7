"""Cutting a block of text into lines."""

from colspark_kernels.memory import copy_bytes, equal_mask16, load_u8, store_i64, trailing_zeros
from colspark_kernels.routine import routine

LF = 10
CR = 13
# Bytes examined and copied at a time. The source and the target each need this much room past their end.
STRIDE = 32


@routine
def split_lines(source: int, size: int, target: int, offsets: int, capacity: int, consumed: int) -> int:
    """Copy up to `capacity` lines to `target` without their ends, and return how many.

    The last of the `size` bytes must end a line. The number of bytes read is stored at `consumed`.
    """
    read = 0
    written = 0
    count = 0
    store_i64(offsets, 0)
    while read < size and count < capacity:
        here = source + read
        copy_bytes(target + written, here, STRIDE)
        low = equal_mask16(here, LF) | equal_mask16(here, CR)
        ends = low | (equal_mask16(here + 16, LF) | equal_mask16(here + 16, CR)) << 16
        if ends == 0:
            read += STRIDE
            written += STRIDE
            continue
        length = trailing_zeros(ends)
        written += length
        read += length + 1
        count += 1
        store_i64(offsets + 8 * count, written)
        if load_u8(here + length) == CR and read < size and load_u8(source + read) == LF:
            read += 1
    store_i64(consumed, read)
    return count
