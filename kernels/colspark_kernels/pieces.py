"""Tables of a shuffle's pieces: indexing a batch that is in bucket order, and checked copies out of files."""

# mypy: disable-error-code="empty-body"

from colspark_kernels.memory import copy_bytes, load_i64, load_u8, shift_right, store_i64
from colspark_kernels.routine import primitive, routine
from colspark_kernels.words import set_word, word_at

# The words of a piece. From SPANS on come an address and a length for each of its buffers, depth first.
MAP, PARTITION, BUCKET, LAYOUT, ROWS, BYTES, CHECKSUM, SPANS = range(8)
# The checksum of a piece that has never left memory. Any other is odd.
UNCHECKED = 0
CHECKSUM_STEP = 0x61C8864680B583EB
# The words that describe a buffer to `index_pieces`: its address, the bytes of an element, how many elements
# a range has beyond its rows, and the number of the buffer of offsets that gives its ranges, or -1.
BUFFER_WORDS = 4
# A negative address is a place in a file: the file's number above this many bits of offset.
OFFSET_BITS = 42
# A lower number is a descriptor. From this one on, a file is opened by its path for each copy.
FIRST_NAMED = 1 << 20
# The words of `system`: three functions of the C library, the flags for `open`, then each named file's path.
PREAD, OPEN, CLOSE, FLAGS, PATHS = range(5)


@primitive(
    "%f = inttoptr i64 %pread to ptr\n%d = trunc i64 %descriptor to i32\n%t = inttoptr i64 %target to ptr\n"
    "call void @check(i64 %target, i64 %count)\n"
    "%r = call i64 %f(i32 %d, ptr %t, i64 %count, i64 %offset)\nret i64 %r"
)
def read_at(pread: int, descriptor: int, target: int, count: int, offset: int) -> int:
    """Call the C library's `pread`, given its address."""


@primitive(
    "%f = inttoptr i64 %function to ptr\n%v = call i32 %f(i64 %first, i64 %second)\n"
    "%r = sext i32 %v to i64\nret i64 %r"
)
def call_c(function: int, first: int, second: int) -> int:
    """Call a C function that takes up to two words and returns an int, given its address."""


@routine
def checksum(at: int, length: int) -> int:
    total = length
    salt = 0
    for word in range(length >> 3):
        salt += CHECKSUM_STEP
        value = word_at(at, word) ^ salt
        total += (value & (2**32 - 1)) * shift_right(value, 32) + value
    for byte in range(length & -8, length):
        total = (total + load_u8(at + byte) + 1) * CHECKSUM_STEP
    return total


@routine
def index_pieces(
    starts: int,
    bucket_count: int,
    bits: int,
    map_partition: int,
    layout: int,
    buffers: int,
    buffer_count: int,
    is_checked: int,
    table: int,
) -> int:
    """Write a piece for each bucket that has rows, given where they start. Returns how many there are."""
    count = 0
    for bucket in range(bucket_count):
        first_row, last_row = word_at(starts, bucket), word_at(starts, bucket + 1)
        if first_row == last_row:
            continue
        piece = table + 8 * count * (SPANS + 2 * buffer_count)
        count += 1
        size = total = 0
        for i in range(buffer_count):
            buffer = buffers + 8 * BUFFER_WORDS * i
            first, last, width, within = first_row, last_row, word_at(buffer, 1), word_at(buffer, 3)
            if within >= 0:
                offsets, length = word_at(piece, SPANS + 2 * within), word_at(piece, SPANS + 2 * within + 1)
                first = load_i64(offsets) if length else 0
                last = load_i64(offsets + length - 8) if length else 0
            at, length = word_at(buffer, 0) + first * width, (last - first + word_at(buffer, 2)) * width
            set_word(piece, SPANS + 2 * i, at)
            set_word(piece, SPANS + 2 * i + 1, length)
            size += length
            if is_checked:
                total = total * CHECKSUM_STEP + checksum(at, length)
        set_word(piece, MAP, map_partition)
        set_word(piece, PARTITION, bucket >> bits)
        set_word(piece, BUCKET, bucket & ((1 << bits) - 1))
        set_word(piece, LAYOUT, layout)
        set_word(piece, ROWS, last_row - first_row)
        set_word(piece, BYTES, size)
        set_word(piece, CHECKSUM, 2 * total + 1 if is_checked else UNCHECKED)
    return count


@routine
def read_pieces(
    table: int, count: int, width: int, system: int, cursors: int, buffer_count: int, checks: int
) -> int:
    """Append each buffer of each piece at its address in `cursors`. A piece is `width` words.

    If it `checks`, returns the number of the first piece that is damaged. Otherwise, or if none is, -1.
    """
    named = opened = damaged = -1
    for number in range(count):
        piece = table + 8 * width * number
        is_checked = checks and word_at(piece, CHECKSUM) != UNCHECKED
        total = 0
        for i in range(buffer_count):
            at, length = word_at(piece, SPANS + 2 * i), word_at(piece, SPANS + 2 * i + 1)
            target = word_at(cursors, i)
            set_word(cursors, i, target + length)
            if at >= 0:
                copy_bytes(target, at, length)
            else:
                descriptor, offset = (at & (2**63 - 1)) >> OFFSET_BITS, at & ((1 << OFFSET_BITS) - 1)
                if descriptor >= FIRST_NAMED and length:
                    if descriptor != named:
                        if opened >= 0:
                            call_c(word_at(system, CLOSE), opened, 0)
                        named, path = descriptor, word_at(system, PATHS + descriptor - FIRST_NAMED)
                        opened = call_c(word_at(system, OPEN), path, word_at(system, FLAGS))
                    descriptor = opened
                pread, done = word_at(system, PREAD), 0
                # An open or a read that fails leaves bytes that the checksum refuses.
                while done < length:
                    got = read_at(pread, descriptor, target + done, length - done, offset + done)
                    done = done + got if got > 0 else length
            if is_checked:
                total = total * CHECKSUM_STEP + checksum(target, length)
        if is_checked and 2 * total + 1 != word_at(piece, CHECKSUM) and damaged < 0:
            damaged = number
    if opened >= 0:
        call_c(word_at(system, CLOSE), opened, 0)
    return damaged


@routine
def join_offsets(offsets: int, lengths: int, count: int) -> None:
    """Make one array of offsets, in place, from `count` of them that lie end to end.

    `lengths` comes with the rows in each and leaves with the items.
    """
    source = offsets
    target = offsets
    total = 0
    first = load_i64(source)
    store_i64(target, 0)
    for i in range(count):
        if i:
            first = load_i64(source)
        last = first
        for _ in range(word_at(lengths, i)):
            source += 8
            target += 8
            last = load_i64(source)
            store_i64(target, total + last - first)
        source += 8
        total += last - first
        set_word(lengths, i, last - first)
