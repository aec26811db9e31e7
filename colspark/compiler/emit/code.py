"""A finished kernel: its text for LLVM, the layout of its frame, and its machine code once that is wanted."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from colspark import native
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.ir.llvm_text import to_llvm
from colspark.compiler.ir.passes import optimise
from colspark.compiler.model.frame import FrameLayout, Status
from colspark.native.routines import Routine


@dataclass
class Code:
    text: str
    routines: frozenset[Routine]
    layout: FrameLayout

    @cached_property
    def entry(self) -> Any:
        """A function of a frame's address, which returns a `Status`."""
        return native.load(self.text, self.routines)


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
    return Code(to_llvm(out.graph), routines, out.layout)
