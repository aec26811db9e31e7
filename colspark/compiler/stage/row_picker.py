"""Takes a kernel from row to row: fetching columns ahead, and for a filter, sieving 64 rows at a time."""

from __future__ import annotations

from colspark.compiler.emitter import Emitter
from colspark.compiler.ir.graph import Block, Operand
from colspark.compiler.ir.sieve import LANES, Sieve
from colspark_kernels.memory import CACHE_LINE, prefetch

GROUP_ROWS = 64
# The processor does not foresee reads of a row here and there, and each would wait for memory. So columns are
# fetched this many rows ahead, for as long as one of the last few groups has kept a row.
PREFETCH_ROWS = 128
RECENT_GROUPS = 4
PREFETCH_BYTES = 1024


def _columns_read(out: Emitter) -> list[tuple[Operand, int]]:
    """The address and element size of each input column that is read by row."""
    used = out.graph.prune()
    return list({(base, size): None for name, (_, base, size) in out.graph.row_loads.items() if name in used})


def fetch_ahead(out: Emitter, row_start: Block) -> None:
    """For a kernel that looks at every row, so that no mispredicted branch ends in a wait for memory."""
    columns = _columns_read(out)
    with out.at(row_start):
        for base, size in columns:
            out.run(prefetch, out.add(out.offset(base, out.get(out.shared("row")), size), PREFETCH_BYTES))


class RowPicker:
    def __init__(self, out: Emitter) -> None:
        self.out = out
        self._row, self._stop = out.shared("row"), out.shared("stop")
        # The current group's first row, the row after it, and a bit for each of its rows that is still to do.
        self._first, self._next = (out.variable(out.get(self._row)) for _ in range(2))
        self._pending, self._recent = out.variable(0), out.variable(0)
        self._group = out.block, ""

    def advance(self, finished: Block) -> None:
        """Set the row to the next that is to be done, or go to `finished`."""
        out = self.out
        with out.loop() as found:
            out.jump_if(out.compare("ne", out.get(self._pending), 0), found)
            first = out.get(self._next)
            out.set(self._row, first)
            out.set(self._first, first)
            left = out.op("sub", out.get(self._stop), first)
            out.jump_if(out.compare("sle", left, 0), finished, is_rare=True)
            out.increase(self._next, out.intrinsic("smin", "i64", left, GROUP_ROWS))
            with out.when(out.compare("slt", left, GROUP_ROWS), is_rare=True):
                out.set(self._pending, out.add(out.op("shl", 1, left), -1))
                raise out.jump(found)
            # `sieve` fills this in, once the loop's body is known.
            self._group = out.block, first
        pending = out.get(self._pending)
        out.set(
            self._row,
            out.add(out.get(self._first), out.let(f"call i64 @llvm.cttz.i64(i64 {pending}, i1 true)")),
        )
        out.set(self._pending, out.op("and", pending, out.add(pending, -1)))

    def sieve(self, body: Block, end: Block) -> bool:
        """Whether any row can be seen to go idly from `body` to `end`."""
        out, (block, first) = self.out, self._group
        columns = _columns_read(out)
        with out.at(block):
            kept: int | str = -1
            for at in range(0, GROUP_ROWS, LANES):
                dropped = Sieve(out.graph, block, out.add(first, at), out.checks_bounds).dropped(body, end)
                if dropped is None:
                    return False
                kept = out.op("xor", kept, out.op("shl", dropped, at))
            out.set(self._pending, kept)
            recent = out.op(
                "or", out.op("shl", out.get(self._recent), 1), out.to_word("i1", out.compare("ne", kept, 0))
            )
            out.set(self._recent, recent)
            (top,) = block.targets
            with out.when(out.compare("ne", out.op("and", recent, 2**RECENT_GROUPS - 1), 0)):
                for base, size in columns:
                    ahead = out.offset(base, out.add(first, PREFETCH_ROWS), size)
                    for at in range(0, GROUP_ROWS * size, CACHE_LINE):
                        out.run(prefetch, out.add(ahead, at))
            out.jump(top)
        return True
