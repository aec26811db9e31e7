"""A finished kernel: its text for LLVM, the layout of its frame, and its machine code once that is wanted."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from colspark import native
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.ir.column_functions import column_functions
from colspark.compiler.ir.graph import Instruction
from colspark.compiler.ir.llvm_text import to_llvm
from colspark.compiler.ir.passes import optimise
from colspark.compiler.model.frame import FrameLayout, Narrow, Status
from colspark.native.routines import Routine


@dataclass
class Code:
    text: str
    routines: frozenset[Routine]
    layout: FrameLayout
    checks_bounds: bool
    # By each column's number, how many rows of it are loaded at a time.
    lanes: dict[int, list[int]]
    _entries: dict[Narrow, Any] = field(default_factory=dict)

    def entry(self, narrow: Narrow = ()) -> Any:
        """A function of a frame's address, which returns a `Status`."""
        if narrow not in self._entries:
            stored = dict(narrow)
            functions = [
                column_functions(number, stored.get(path, dtype), self.lanes[number], self.checks_bounds)
                for path, (number, dtype) in self.layout.word_columns.items()
            ]
            self._entries.setdefault(narrow, native.load("\n".join([self.text, *functions]), self.routines))
        return self._entries[narrow]


def write_exits(out: Emitter) -> None:
    """Call this when every shared variable has been made."""
    for block, status in ((out.done, Status.DONE), (out.graph.aside, Status.STEP_ASIDE)):
        with out.at(block):
            out.save()
        block.status = status


def finish(out: Emitter) -> Code:
    used = optimise(out.graph)
    out.layout.arguments = list({slot: None for load, slot in out.frame_reads.items() if load in used})
    routines = frozenset(callee.routine for callee in out.graph.callees() if callee.routine)
    lanes: dict[int, list[int]] = {}
    for number, each in sorted({(i.detail, i.lanes) for i in out.graph.instructions() if _is_of_column(i)}):
        lanes.setdefault(number, []).append(each)
    out.layout.word_columns = {path: own for path, own in out.layout.word_columns.items() if own[0] in lanes}
    return Code(to_llvm(out.graph), routines, out.layout, out.graph.checks_bounds, lanes)


def _is_of_column(instruction: Instruction) -> bool:
    return instruction.operation in ("width", "load_column")
