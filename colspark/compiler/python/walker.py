"""Inlines a call: walks the function's runs in order, and joins its variables where control meets."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from types import CodeType
from typing import Any

from colspark.compiler.emit.dispatch import Invocable
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.ir.builder import Diverged
from colspark.compiler.ir.graph import Block, Phi
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.notes import LONG_LOOPS, LOOPS
from colspark.compiler.model.values import NULL, UNBOUND, Raised, Value, common_type, kinds_of
from colspark.compiler.python import unrolling
from colspark.compiler.python.control_flow import Run, runs_of
from colspark.compiler.python.ownership import Ownership
from colspark.compiler.refusals import TooLarge, Unsupported

# Writes what consumes a generator's item. It is also told whether the `yield` is within a `try`.
OnYield = Callable[[Value, bool], None]

_UNBOUND = Value(UNBOUND)


class InlinedFunction(Invocable):
    """What a call needs of its function."""

    code: CodeType
    # Whether it is colspark's own, such as the one behind `mapValues`.
    is_built_in: bool
    # Whether it is a library's, and stands for a rule. CPython never runs what is left out of it.
    is_trusted: bool

    def global_name(self, out: Emitter, name: str) -> Value:
        raise NotImplementedError

    def inner(self, code: CodeType) -> InlinedFunction:
        """A function that this one defines."""
        raise NotImplementedError

    def set_part(self, part: str, value: Any) -> None:
        """Give a function that is being defined its cells or defaults."""
        raise NotImplementedError


class Walker:
    """The control flow of one call. `InlinedCall` adds what each instruction does."""

    def __init__(
        self,
        out: Emitter,
        function: InlinedFunction,
        variables: dict[str, Value],
        on_yield: OnYield | None,
    ) -> None:
        self.out = out
        self.function = function
        self.variables = variables
        # As the call began, for `super`.
        self.arguments = dict(variables)
        self.stack: list[Value] = []
        self.on_yield = on_yield
        self.runs = runs_of(function.code)
        self.run = self.runs[0]
        # The runs that were not compiled to their end, and so are known only to CPython.
        self.unread = dict(self.runs)
        # Every value that has been in a variable, or on the stack between two runs.
        self.held: list[Value] = []
        self.ownership = Ownership(out, variables)
        self.sets_items = any(
            i.name == "store_item" or i[:2] == ("attribute", "append")
            for run in self.runs.values()
            for i in run.instructions
        )
        # The offset of the instruction being written, and the place of the one before.
        self.offset = 0
        self.previous: Hashable = None
        # For each open loop that is unrolled: the item of this round, or None after the last.
        self.rounds: dict[int, str | int | None] = {}
        self._site = out.site()
        self._arrivals: dict[int, list[tuple[Block, dict[str, Value], list[Value]]]] = defaultdict(list)
        self._returns: list[tuple[Block, dict[str, Value], list[Value]]] = []
        self._loops: dict[int, tuple[Block, dict[str, tuple[Value, list[Phi]]]]] = {}

    @property
    def is_built_in(self) -> bool:
        return self.function.is_built_in

    @property
    def is_trusted(self) -> bool:
        return self.function.is_trusted

    @property
    def is_generator(self) -> bool:
        return self.on_yield is not None

    @property
    def is_within_try(self) -> bool:
        return self.run.handler is not None

    def walk(self) -> Value:
        """Write the call, and return its result."""
        out = self.out
        outer = out.path, out.loops, out.handlers, out.live_values
        out.live_values = [*out.live_values, lambda: [*self.variables.values(), *self.stack]]
        out.handlers = [*out.handlers, self]
        self._arrivals[0].append((out.block, self.variables, []))
        self.note_source()
        try:
            self._walk(list(self.runs.values()), outer[1])
        finally:
            out.path, out.loops, out.handlers, out.live_values = outer
        self.ownership.check_loops()
        self._enter(self._returns, set())
        return self.stack[0]

    def _walk(self, runs: list[Run], outer_loops: tuple[object, ...]) -> None:
        for run in runs:
            if not (arrivals := self._arrivals.get(run.offset)):
                continue
            if run.offset not in self.rounds and (items := unrolling.rounds(self.out, run, arrivals[0][2])):
                self._unroll(run, items, outer_loops)
                continue
            self.run, self.out.loops = run, (*outer_loops, *((self, head) for head in run.loops))
            self._enter(self._arrivals.pop(run.offset), run.live)
            self._execute(run)

    def _unroll(self, head: Run, items: tuple[str | int, ...], outer_loops: tuple[object, ...]) -> None:
        runs = [run for run in self.runs.values() if head.offset in run.loops]
        for self.rounds[head.offset] in (*items, None):
            self._walk(runs, outer_loops)
            for run in runs:
                self._loops.pop(run.offset, None)
        del self.rounds[head.offset]

    def _enter(self, arrivals: list[tuple[Block, dict[str, Value], list[Value]]], live: set[str]) -> None:
        # A closure may read a cell at any time, so cells are always live.
        cells = {name for _, variables, _ in arrivals for name in variables if name.startswith("*")}
        names = sorted(live | cells)
        for _, variables, stack in arrivals:
            self.held += [*variables.values(), *stack]
        values = self.out.meet(
            [
                (block, [*(held.get(name, _UNBOUND) for name in names), *stack])
                for block, held, stack in arrivals
            ]
        )
        self.variables, self.stack = dict(zip(names, values, strict=False)), values[len(names) :]

    def _execute(self, run: Run) -> None:
        instruction, self.previous = run.instructions[0], None
        stack: tuple[Value, ...] = ()
        try:
            if run.assigned is not None and run.offset not in self.rounds:
                self._begin_loop(run.assigned | (self.ownership.names if self.sets_items else set()))
            for instruction in run.instructions:
                self.offset, stack = instruction.offset, tuple(self.stack)
                self.out.path = (self._site, instruction.offset)
                getattr(self, "do_" + instruction.name)(instruction.argument)
                self.previous = self._site, instruction.offset
            if run.following is not None:
                self.go(run.following)
            self.unread.pop(run.offset, None)
        except Diverged:
            pass
        except Unsupported as refusal:
            is_exceptional = run.is_handler or run.instructions[-1].name == "raise"
            if is_exceptional and not refusal.is_claimed and not isinstance(refusal, TooLarge):
                self.out.step_aside()
                return
            if not self.is_built_in:
                refusal.claim(instruction.place(self.function.code), stack[len(self.stack) :])
            raise

    def note_source(self) -> None:
        """The value that was computed last is leaving the user's function."""
        if not self.is_built_in:
            earlier = (i for i in reversed(self.run.instructions) if i.offset < self.offset)
            latest = next(earlier, self.run.instructions[0]._replace(span=()))
            self.out.source = latest.place(self.function.code)

    def go(self, offset: int, stack: list[Value] | None = None) -> None:
        """End the current block by going to the run at `offset`."""
        if offset in self._loops:
            self._repeat(offset)
        else:
            stack = self.stack if stack is None else stack
            self._arrivals[offset].append((self.out.block, dict(self.variables), list(stack)))

    def leave(self, result: Value) -> None:
        self._returns.append((self.out.block, dict(self.variables), [result]))

    def _begin_loop(self, assigned: set[str]) -> None:
        out = self.out
        before, top = out.block, out.graph.new_block()
        carried = {}
        for name in sorted(assigned & self.variables.keys()):
            value = self.variables[name]
            type = common_type(out.knowledge.types.get((self._site, self.run.offset, name)), value.type)
            out.carried.append(type)
            parts = zip(kinds_of(type), out.convert(value, type).parts, strict=True)
            phis = [Phi(out.graph.new_register(kind), {before: part}) for kind, part in parts]
            top.phis += phis
            self.variables[name] = out.from_phis(type, phis)
            carried[name] = self.variables[name], phis
        out.jump(top)
        out.block = top
        self._loops[self.run.offset] = top, carried
        out.notes.add(LOOPS)
        if not any(instruction.name == "next" for instruction in self.run.instructions):
            out.notes.add(LONG_LOOPS)
        out.poll()

    def _repeat(self, offset: int) -> None:
        out = self.out
        top, carried = self._loops[offset]
        for name, (held, phis) in carried.items():
            value = self.variables.get(name, _UNBOUND)
            out.widen((self._site, offset, name), held.type, value.type)
            for phi, part in zip(phis, out.convert(value, held.type).parts, strict=True):
                phi.sources[out.block] = part
        out.jump(top)

    def catch(self, error: type[BaseException], condition: Operand) -> bool:
        handler, out = self.run.handler, self.out
        if issubclass(error, StopIteration):
            # It ends loops, and generators turn it into another error.
            out.step_aside_if(condition)
            return True
        if handler is None:
            return False
        out.block, after = out.fork(condition)
        stack = [*self.stack[: handler.depth], *[Value(NULL)] * handler.pushes_offset, Value(Raised(error))]
        self.go(handler.target, stack)
        out.block = after
        return True
