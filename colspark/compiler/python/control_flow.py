"""A function's basic blocks, its loops, and the variables that are live in each block."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType

from colspark.compiler.python import bytecode
from colspark.compiler.python.bytecode import ENDINGS, JUMPS, Handler, Instruction
from colspark.compiler.refusals import TooLarge

# Longer code would pass the limit on a kernel's instructions anyway, so it is refused unread.
MAX_CODE_BYTES = 60_000


@dataclass(eq=False)
class Run:
    """Instructions that run from first to last, under one handler."""

    offset: int
    instructions: list[Instruction]
    handler: Handler | None
    # The run that follows when the last instruction does not jump.
    following: int | None = None
    successors: list[int] = field(default_factory=list)
    live: set[str] = field(default_factory=set)
    # The first runs of the loops that this one is in.
    loops: tuple[int, ...] = ()
    # If it begins a loop: the variables that the loop assigns.
    assigned: set[str] | None = None
    # Reached only through an exception.
    is_handler: bool = True


@lru_cache(maxsize=1024)
def runs_of(code: CodeType) -> dict[int, Run]:
    """The runs by offset, each after all those that lead to it other than round a loop."""
    if len(code.co_code) > MAX_CODE_BYTES:
        raise TooLarge
    runs = _cut(bytecode.instructions(code), bytecode.handlers(code))
    order = _order(runs)
    runs = {offset: runs[offset] for offset in order}
    _find_loops(runs)
    _find_live(runs)
    runs[0].is_handler = False
    for run in runs.values():
        for offset in run.successors:
            if not run.is_handler and not (run.handler and offset == run.handler.target):
                runs[offset].is_handler = False
    return runs


def keeps_every_item(runs: dict[int, Run], head: int) -> bool:
    """Whether a comprehension's loop has no `if`, which would be a second way back to its start."""
    body = [run for run in runs.values() if head in run.loops]
    return sum(run.successors.count(head) for run in body) == 1


def _target(instruction: Instruction) -> int:
    return int(instruction.argument if instruction.name == "jump" else instruction.argument[0])


def _cut(instructions: list[Instruction], handlers: list[Handler]) -> dict[int, Run]:
    starts = {0} | {offset for handler in handlers for offset in handler[:3]}
    for instruction, after in itertools.zip_longest(instructions, instructions[1:]):
        if instruction.name in JUMPS:
            starts.add(_target(instruction))
        if after and instruction.name in JUMPS | ENDINGS:
            starts.add(after.offset)
    runs: dict[int, Run] = {}
    for instruction in instructions:
        if instruction.offset in starts and instruction.offset not in runs:
            handler = next((h for h in handlers if h.start <= instruction.offset < h.end), None)
            run = runs[instruction.offset] = Run(instruction.offset, [], handler)
        run.instructions.append(instruction)
    for run, following in itertools.zip_longest(runs.values(), list(runs)[1:]):
        last = run.instructions[-1]
        run.following = None if last.name in ENDINGS else following
        targets = [
            run.handler and run.handler.target,
            _target(last) if last.name in JUMPS else None,
            run.following,
        ]
        run.successors = [offset for offset in targets if offset is not None]
    return runs


def _order(runs: dict[int, Run]) -> list[int]:
    finished, seen = [], {0}
    path = [(0, iter(runs[0].successors))]
    while path:
        successor = next((offset for offset in path[-1][1] if offset not in seen), None)
        if successor is None:
            finished.append(path.pop()[0])
        else:
            seen.add(successor)
            path.append((successor, iter(runs[successor].successors)))
    return finished[::-1]


def _find_loops(runs: dict[int, Run]) -> None:
    position = {offset: i for i, offset in enumerate(runs)}
    sources: dict[int, list[int]] = {offset: [] for offset in runs}
    for run in runs.values():
        for offset in run.successors:
            sources[offset].append(run.offset)
    for head in runs.values():
        pending = [offset for offset in sources[head.offset] if position[offset] >= position[head.offset]]
        if not pending:
            continue
        body = {head.offset}
        while pending:
            if (offset := pending.pop()) not in body:
                body.add(offset)
                pending += sources[offset]
        head.assigned = set()
        for run in map(runs.__getitem__, body):
            run.loops += (head.offset,)
            for name, variable, *_ in run.instructions:
                if name in ("store", "take", "delete", "make_cell"):
                    head.assigned.add(variable)
                if name in ("store_cell", "make_cell"):
                    head.assigned.add(cell_key(variable))


def cell_key(name: str) -> str:
    """Where a frame keeps the contents of a cell; the variable itself holds the cell."""
    return "*" + name


def _find_live(runs: dict[int, Run]) -> None:
    is_changed = True
    while is_changed:
        is_changed = False
        for run in reversed(runs.values()):
            live = live_after(runs, run, -1)
            is_changed |= live != run.live
            run.live = live


def live_after(runs: dict[int, Run], run: Run, offset: int) -> set[str]:
    """The variables that may be read after the run's instruction at this offset."""
    live: set[str] = set().union(*(runs[successor].live for successor in run.successors))
    for name, variable, *_ in reversed([each for each in run.instructions if each.offset > offset]):
        if name == "store":
            live.discard(variable)
        elif name in ("load", "take", "delete", "make_cell", "load_cell", "store_cell"):
            live.add(variable)
    return live | runs[run.handler.target].live if run.handler else live
