"""Cutting a block of text into lines."""

from colspark_kernels.memory import copy_bytes, count_ones, equal_mask16, load_u16, trailing_zeros
from colspark_kernels.routine import routine
from colspark_kernels.scanning import low_bits, smaller
from colspark_kernels.words import set_word, word_at

LF = 10
CR = 13
CRLF = CR | LF << 8
# Bytes examined and copied at a time. The source and the target each need this much room past their end, and
# the offsets as many words.
STRIDE = 64
# So many line ends are noted in each stride, whether or not it has them, to spare a branch on their number.
USUAL_ENDS = 4


@routine
def split_lines(source: int, size: int, target: int, offsets: int, capacity: int, consumed: int) -> int:
    """Copy up to `capacity` lines to `target` without their ends, and return how many.

    The last of the `size` bytes must end a line. The number of bytes read is stored at `consumed`.
    """
    # The ends are all found first, so that no search has to wait for the one before it.
    at = count = after_return = 0
    while at < size and count < capacity:
        feeds = returns = 0
        for part in range(0, STRIDE, 16):
            feeds |= equal_mask16(source + at + part, LF) << part
            returns |= equal_mask16(source + at + part, CR) << part
        ends = (returns | (feeds & ~(returns << 1 | after_return))) & low_bits(size - at)
        after_return = (returns >> 63) & 1
        noted, count = count, count + count_ones(ends)
        while True:
            for _ in range(USUAL_ENDS):
                noted += 1
                set_word(offsets, noted, at + trailing_zeros(ends))
                ends &= ends - 1
            if ends == 0:
                break
        at += STRIDE
    count = smaller(count, capacity)
    read = written = 0
    set_word(offsets, 0, 0)
    for line in range(1, count + 1):
        end = word_at(offsets, line)
        copy_bytes(target + written, source + read, STRIDE)
        if end - read > STRIDE:
            copy_bytes(target + written, source + read, end - read)
        written += end - read
        set_word(offsets, line, written)
        read = end + 1 + (load_u16(source + end) == CRLF)
    set_word(consumed, 0, smaller(read, size))
    return count
