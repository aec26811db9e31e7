"""The reducing side of a combine: the loop over a shuffle's pieces, which calls a stage's kernels on each."""

# mypy: disable-error-code="empty-body"

from colspark_kernels.memory import fill_bytes, load_i64, load_u32, shift_right, store_i64, store_u32
from colspark_kernels.pieces import BUCKET, LAYOUT, MAP, ROWS
from colspark_kernels.routine import called_routine, primitive, routine
from colspark_kernels.words import set_word, word_at

# A table is the words that a kernel's frame has for it and for its heap, and then the words in an entry.
ENTRIES, LENGTH, ROOM, CELLS, SHIFT, MASK, HEAP_BASE, HEAP_TOP, HEAP_END, WIDTH = range(10)
# A kernel is its address and its frame's, then the addresses of words in that frame, and last a table's.
CODE, FRAME, ROW, STOP, SCRATCH_BASE, SCRATCH_TOP, BACKLOG, BACKLOG_ROWS, TABLE_WORDS = range(9)
# The words of a plan. A hasher writes rows of the input to the backlog, and a folder takes them to a table.
HASH_COMBINERS, FOLD_COMBINERS, HASH_VALUES, FOLD_VALUES, DRAIN = range(5)
# The table of all maps so far, that of the current map, and the one of the two that a kernel is working on.
TOTAL, CURRENT, IN_USE = range(5, 8)
# The backlog, and how many rows go through it at a time.
WAITING, TURN_ROWS = range(8, 10)
# What a piece holds: all the combiners of a map, those of one that gave up, or the values that it passed on.
WHOLE, SEED, RAW = range(3)
# Emptying an entry's cell by itself costs as much as filling this many.
CELLS_PER_ENTRY = 12


@primitive("%f = inttoptr i64 %code to ptr\n%r = call i64 %f(i64 %frame)\nret i64 %r")
def call_kernel(code: int, frame: int) -> int: ...


@called_routine
def run_rows(kernel: int, table: int, backlog: int, start: int, stop: int) -> int:
    """Returns zero, unless the kernel has stepped aside."""
    for i in range(WIDTH):
        store_i64(word_at(kernel, TABLE_WORDS + i), word_at(table, i))
    store_i64(word_at(kernel, BACKLOG), backlog)
    store_i64(word_at(kernel, BACKLOG_ROWS), 0)
    store_i64(word_at(kernel, SCRATCH_TOP), load_i64(word_at(kernel, SCRATCH_BASE)))
    store_i64(word_at(kernel, ROW), start)
    status = 0
    # A kernel that has asked for memory returns early.
    while not status and load_i64(word_at(kernel, ROW)) < stop:
        store_i64(word_at(kernel, STOP), stop)
        status = call_kernel(word_at(kernel, CODE), word_at(kernel, FRAME))
    for i in range(WIDTH):
        set_word(table, i, load_i64(word_at(kernel, TABLE_WORDS + i)))
    return status


@routine
def empty_into(kernel: int, target: int, table: int) -> int:
    """Run a kernel on the entries of a table, and clear that. Returns as `run_rows` does."""
    entries, length = word_at(table, ENTRIES), word_at(table, LENGTH)
    cells, mask = word_at(table, CELLS), word_at(table, MASK)
    status = run_rows(kernel, target, entries, 0, length)
    if length * CELLS_PER_ENTRY > mask:
        fill_bytes(cells, 0, 4 * (mask + 1))
    else:
        for i in range(length):
            cell = shift_right(word_at(entries, i * word_at(table, WIDTH)), word_at(table, SHIFT))
            while load_u32(cells + 4 * cell):
                store_u32(cells + 4 * cell, 0)
                cell = (cell + 1) & mask
    set_word(table, LENGTH, 0)
    set_word(table, HEAP_TOP, word_at(table, HEAP_BASE))
    return status


@routine
def merge_pieces(plan: int, pieces: int, count: int, width: int, shift: int, roles: int) -> int:
    """Give one row for each key, a bucket at a time. Returns how many pieces the finished buckets have.

    The pieces are `width` words each, by `BUCKET >> shift` and then as they were written. `roles` has that of
    each layout. The hashers' inputs are the pieces' rows, end to end.
    """
    total, current, waiting = word_at(plan, TOTAL), word_at(plan, CURRENT), word_at(plan, WAITING)
    done = combiners = values = 0
    target = total
    for number in range(count):
        piece = pieces + 8 * width * number
        role, rows = word_at(roles, word_at(piece, LAYOUT)), word_at(piece, ROWS)
        if role == RAW:
            hasher, folder, start = word_at(plan, HASH_VALUES), word_at(plan, FOLD_VALUES), values
            values += rows
        else:
            hasher, folder, start = word_at(plan, HASH_COMBINERS), word_at(plan, FOLD_COMBINERS), combiners
            combiners += rows
        table = total if role == WHOLE else target
        set_word(plan, IN_USE, table)
        stop = start + rows
        while start < stop:
            turn = min(word_at(plan, TURN_ROWS), stop - start)
            if run_rows(hasher, table, waiting, start, start + turn):
                return done
            if run_rows(folder, table, waiting, 0, turn):
                return done
            start += turn
        following = piece + 8 * width
        ends_bucket = (
            number + 1 == count or word_at(following, BUCKET) >> shift != word_at(piece, BUCKET) >> shift
        )
        if ends_bucket or word_at(following, MAP) != word_at(piece, MAP):
            set_word(plan, IN_USE, total)
            if word_at(current, LENGTH) and empty_into(word_at(plan, FOLD_COMBINERS), total, current):
                return done
            target = current
        if ends_bucket:
            if empty_into(word_at(plan, DRAIN), total, total):
                return done
            done, target = number + 1, total
    return done
