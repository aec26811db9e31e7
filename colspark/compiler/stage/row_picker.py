"""Takes a kernel from row to row: fetching columns ahead, and for a filter, sieving 64 rows at a time."""

from __future__ import annotations

from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.ir.graph import Block
from colspark.compiler.ir.operands import Operand
from colspark.compiler.ir.sieve import LANES, Sieve
from colspark.compiler.model import slots
from colspark_kernels.memory import CACHE_LINE, prefetch

GROUP_ROWS = 64
# The processor does not foresee reads of a row here and there, and each would wait for memory. So groups are
# sieved up to this many ahead, and the rows that they keep are fetched meanwhile.
GROUPS_AHEAD = 4
# While groups keep no more rows than this on average, those alone are fetched, to spare memory's bandwidth.
FEW_KEPT = 3
PREFETCH_BYTES = 1024


def _columns_read(out: Emitter) -> list[tuple[Operand, Operand]]:
    """The address and element size of each input column that is read by row."""
    used = out.graph.prune()
    return list({column: None for load, column in out.graph.row_loads.items() if load in used})


def fetch_ahead(out: Emitter, row_start: Block) -> None:
    """For a kernel that looks at every row, so that no mispredicted branch ends in a wait for memory."""
    columns = _columns_read(out)
    with out.at(row_start):
        for base, size in columns:
            out.run(prefetch, out.add(out.offset(base, out.get(out.shared(slots.ROW)), size), PREFETCH_BYTES))


class RowPicker:
    def __init__(self, out: Emitter) -> None:
        self.out = out
        self._row, self._stop = out.shared(slots.ROW), out.shared(slots.STOP)
        # The first rows of the current group, of the next, and of the first that has not been sieved.
        self._first, self._next, self._sieved = (out.variable(out.get(self._row)) for _ in range(3))
        # A bit for each row of the current group that is still to do.
        self._pending = out.variable(0)
        # About eight times the rows that recent groups have kept.
        self._density = out.variable(0)
        self._masks = out.graph.new_variable("i64", GROUPS_AHEAD)
        self._group: tuple[Block, Operand] = out.block, 0

    def advance(self, finished: Block) -> None:
        """Set the row to the next that is to be done, or go to `finished`."""
        out = self.out
        with out.loop() as found:
            out.jump_unless(out.compare("eq", out.get(self._pending), 0), found)
            first = out.get(self._next)
            out.set(self._row, first)
            out.set(self._first, first)
            left = out.op("sub", out.get(self._stop), first)
            out.jump_if(out.compare("sle", left, 0), finished, is_rare=True)
            out.increase(self._next, out.intrinsic("smin", "i64", left, GROUP_ROWS))
            with out.when(out.compare("slt", left, GROUP_ROWS), is_rare=True):
                out.set(self._pending, out.add(out.op("shl", 1, left), -1))
                raise out.jump(found)
            reach = out.intrinsic("smin", "i64", out.add(left, 1 - GROUP_ROWS), GROUPS_AHEAD * GROUP_ROWS)
            with out.loop() as far_enough:
                out.jump_if(out.compare("sge", out.get(self._sieved), out.add(first, reach)), far_enough)
                # `sieve` fills this in, once the loop's body is known.
                self._group = out.block, out.increase(self._sieved, GROUP_ROWS)
            out.set(self._pending, out.emit("get_item", "i64", self._place_of(first), detail=self._masks))
        pending = out.get(self._pending)
        out.set(self._row, out.add(out.get(self._first), self._lowest(pending)))
        out.set(self._pending, self._without_lowest(pending))

    def sieve(self, body: Block, end: Block) -> bool:
        """Whether any row can be seen to go idly from `body` to `end`."""
        out, (block, first) = self.out, self._group
        columns = _columns_read(out)
        with out.at(block):
            kept: Operand = -1
            for at in range(0, GROUP_ROWS, LANES):
                dropped = Sieve(out.graph, block, out.add(first, at)).dropped(body, end)
                if dropped is None:
                    return False
                kept = out.op("xor", kept, out.op("shl", dropped, at))
            out.emit("set_item", "i64", self._place_of(first), kept, detail=self._masks)
            (top,) = block.targets
            self._fetch(columns, first, kept, top)
        return True

    def _fetch(
        self, columns: list[tuple[Operand, Operand]], first: Operand, kept: Operand, then: Block
    ) -> None:
        out = self.out
        density = out.get(self._density)
        density = out.add(
            out.op("sub", density, out.op("lshr", density, 3)), out.intrinsic("ctpop", "i64", kept)
        )
        out.set(self._density, density)
        with out.when(out.compare("sgt", density, 8 * FEW_KEPT)):
            for base, size in columns:
                for row in range(0, GROUP_ROWS, CACHE_LINE // (size if isinstance(size, int) else 8)):
                    out.run(prefetch, out.add(out.offset(base, out.add(first, row), size), PREFETCH_BYTES))
            raise out.jump(then)
        for _ in range(FEW_KEPT):
            # In place of a row that there is not, the first of the batch costs nothing to fetch again.
            kept_row = out.select(out.compare("ne", kept, 0), out.add(first, self._lowest(kept)), 0)
            for base, size in columns:
                out.run(prefetch, out.offset(base, kept_row, size))
            kept = self._without_lowest(kept)
        out.jump(then)

    def _place_of(self, first: Operand) -> Operand:
        """The index, among the masks, of the group that starts at this row."""
        return self.out.divide("urem", self.out.divide("udiv", first, GROUP_ROWS), GROUPS_AHEAD)

    def _lowest(self, bits: Operand) -> Operand:
        return self.out.intrinsic("cttz", "i64", bits)

    def _without_lowest(self, bits: Operand) -> Operand:
        return self.out.op("and", bits, self.out.add(bits, -1))
