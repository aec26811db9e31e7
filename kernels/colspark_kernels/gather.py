"""Moving rows: counting sorts, gathers of variable-length rows, and checked copies out of files."""

# mypy: disable-error-code="empty-body"

from colspark_kernels.memory import copy_bytes, load_i64, load_u8, prefetch, shift_right, store_i64
from colspark_kernels.routine import primitive, routine
from colspark_kernels.words import set_word, word_at

CHECKSUM_STEP = 0x61C8864680B583EB
# Copying this many bytes whatever a shorter run's length takes no call and no branch on that length.
SHORT_RUN = 32
# A run is fetched this many rows before it is copied, and its offset twice as many.
AHEAD = 8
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
def count_buckets(buckets: int, count: int, starts: int, summed: int) -> None:
    """Count each row in the word of `starts` after its bucket's; then total up the first `summed`."""
    for i in range(count):
        at = starts + 8 + 8 * word_at(buckets, i)
        store_i64(at, load_i64(at) + 1)
    total = 0
    for i in range(summed):
        total += word_at(starts, i)
        set_word(starts, i, total)


@routine
def scatter_words(
    buckets: int, count: int, cursors: int, source: int, target: int, second_source: int, second_target: int
) -> None:
    """Append each word to its bucket in `target`; without a `source`, append its row number.

    A second array, if there is one, moves in the same pass.
    """
    for i in range(count):
        cursor = cursors + 8 * word_at(buckets, i)
        place = load_i64(cursor)
        store_i64(cursor, place + 1)
        prefetch(target + 8 * place + 64)
        set_word(target, place, word_at(source, i) if source else i)
        if second_source:
            prefetch(second_target + 8 * place + 64)
            set_word(second_target, place, word_at(second_source, i))


@routine
def take_words(source: int, rows: int, count: int, target: int) -> None:
    """Gather the words of some rows; a negative row gives the first."""
    for i in range(count):
        row = word_at(rows, i)
        set_word(target, i, word_at(source, row & ~(row >> 63)))


@routine
def take_runs(
    offsets: int, rows: int, count: int, width: int, source: int, size: int, ends: int, target: int
) -> int:
    """Gather the runs of `width`-byte items of some rows; a negative row is an empty run.

    A first call, without a `target`, only stores where each run will end. `source` has `size` bytes.
    Returns the number of items.
    """
    total = 0
    room = word_at(ends, count - 1) * width if target else 0
    for i in range(count):
        if target and i + 2 * AHEAD < count:
            ahead = word_at(rows, i + AHEAD)
            prefetch(offsets + 8 * word_at(rows, i + 2 * AHEAD))
            prefetch(source + width * word_at(offsets, ahead if ahead > 0 else 0))
        row = word_at(rows, i)
        if row >= 0:
            start = word_at(offsets, row)
            length = word_at(offsets, row + 1) - start
            if target:
                at, to = start * width, total * width
                if length * width <= SHORT_RUN and at + SHORT_RUN <= size and to + SHORT_RUN <= room:
                    copy_bytes(target + to, source + at, SHORT_RUN)
                else:
                    copy_bytes(target + to, source + at, length * width)
            total += length
        set_word(ends, i, total)
    return total


@routine
def copy_checked(spans: int, count: int, stride: int, system: int, target: int, sums: int) -> None:
    """Copy spans of memory or of files end to end, and add each one's checksum to `sums`.

    A span is an address and a length, and the next is `stride` bytes on. Without a `target`, only sums.
    """
    named = opened = -1
    for i in range(count):
        at = load_i64(spans + i * stride)
        length = load_i64(spans + i * stride + 8)
        if target:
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
            at = target
            target += length
        total = length
        salt = 0
        for word in range(length >> 3):
            salt += CHECKSUM_STEP
            value = word_at(at, word) ^ salt
            total += (value & (2**32 - 1)) * shift_right(value, 32) + value
        for byte in range(length & -8, length):
            total = (total + load_u8(at + byte) + 1) * CHECKSUM_STEP
        set_word(sums, i, word_at(sums, i) * CHECKSUM_STEP + total)
    if opened >= 0:
        call_c(word_at(system, CLOSE), opened, 0)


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
