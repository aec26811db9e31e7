"""Calls two kernels by turns: one fills a backlog with a few rows, and the other empties it.

The rows are then still in the nearest caches, and no turn waits for the GIL.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

from colspark import native
from colspark.compiler.ir.builder import Builder
from colspark.compiler.ir.llvm_text import to_llvm
from colspark.compiler.ir.operands import Operand
from colspark.compiler.ir.operations import Effect
from colspark.compiler.model.frame import Status


class KernelAddresses(NamedTuple):
    """A kernel's address, its frame's, and those of two words in that frame."""

    kernel: Any
    frame: Any
    row: Any
    stop: Any


class Turns(NamedTuple):
    """The words that follow the filler's and the folder's `KernelAddresses` in the frame of `alternate`."""

    # The addresses of the filler's words: the rows in the backlog, and the ends of its scratch memory in use.
    count: Any
    scratch_base: Any
    scratch_top: Any
    # The rows that a turn should leave in the backlog, and the input rows that are thought to give as many.
    wanted: Any
    step: Any = 1
    # The rows that whole turns have folded.
    folded: Any = 0


FOLDED_AT = 2 * len(KernelAddresses._fields) + Turns._fields.index("folded")


@cache
def alternate() -> Any:
    """A function that stands in for the filler. Its frame has both kernels' addresses, and then the `Turns`.

    It returns as soon as either kernel steps aside or is paused. The folder's `row` then says how much of
    the backlog is done.
    """
    out = Builder(checks_bounds=False)
    width = len(KernelAddresses._fields)
    places = range(2 * width + len(Turns._fields))

    def read(place: int) -> Operand:
        return out.emit("read_frame", "i64", detail=place, effect=Effect.READ)

    words = [read(place) for place in places]
    filler, folder = KernelAddresses(*words[:width]), KernelAddresses(*words[width : 2 * width])
    turns, at = Turns(*words[2 * width :]), Turns(*places[2 * width :])
    done, aside = out.graph.new_block(), out.graph.aside
    done.status, aside.status = Status.DONE, Status.STEP_ASIDE

    def run(side: KernelAddresses, stop: Operand) -> tuple[Operand, Operand]:
        """Whether the kernel stepped aside, and whether it was paused."""
        out.store("i64", side.stop, stop)
        status = out.emit("call_kernel", "i64", side.kernel, side.frame)
        is_paused = out.compare("ne", out.load("i64", side.stop), stop)
        return out.compare("ne", status, Status.DONE.value), is_paused

    end = out.load("i64", filler.stop)
    with out.loop():
        row, step = out.load("i64", filler.row), read(at.step)
        out.jump_if(out.compare("sge", row, end), done)
        stepped_aside, is_paused = run(filler, out.intrinsic("smin", "i64", out.add(row, step), end))
        out.step_aside_if(stepped_aside)
        out.jump_if(is_paused, done)
        count = out.load("i64", turns.count)
        out.jump_if(out.either(*run(folder, count)), done)
        for address in turns.count, folder.row:
            out.store("i64", address, 0)
        out.store("i64", turns.scratch_top, out.load("i64", turns.scratch_base))
        out.emit("write_frame", "i64", out.add(read(at.folded), count), detail=at.folded)
        fitting = out.divide("udiv", out.op("mul", step, turns.wanted), out.add(count, 1))
        most = out.intrinsic("umin", "i64", out.op("mul", step, 2), end)
        out.emit(
            "write_frame", "i64", out.add(out.intrinsic("umin", "i64", fitting, most), 1), detail=at.step
        )
    return native.load(to_llvm(out.graph))
