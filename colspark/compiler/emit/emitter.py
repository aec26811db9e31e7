"""What rules write code with: instructions and joins, plus the frame, scratch memory and exceptions."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

from colspark.columns.shapes import BYTES, STR
from colspark.compiler.emit.merging import Knowledge, Merger
from colspark.compiler.ir.builder import Diverged
from colspark.compiler.ir.graph import Callee, Variable
from colspark.compiler.ir.operands import FALSE, TRUE, Operand
from colspark.compiler.ir.operations import Effect
from colspark.compiler.model import captures, slots
from colspark.compiler.model.captures import Getter, Ref
from colspark.compiler.model.frame import FrameLayout, Request
from colspark.compiler.model.notes import MAY_MUTATE
from colspark.compiler.model.slots import Slot
from colspark.compiler.model.values import (
    UNKNOWN,
    Record,
    Type,
    Value,
    assemble,
    kinds_of,
)
from colspark.compiler.refusals import Place, Unsupported
from colspark.native.routines import describe

# No row gets this much scratch memory, and sums of sizes below it cannot overflow.
_ABSURD_BYTES = 1 << 40


class OpenCall(Protocol):
    """A call that is being inlined."""

    @property
    def is_built_in(self) -> bool: ...

    @property
    def is_trusted(self) -> bool: ...

    @property
    def is_generator(self) -> bool: ...

    @property
    def is_within_try(self) -> bool: ...

    def catch(self, error: type[BaseException], condition: Operand) -> bool:
        """Go to the handler when the condition holds. False if there is none here."""


class Emitter(Merger):
    def __init__(self, knowledge: Knowledge, checks_bounds: bool) -> None:
        super().__init__(knowledge, checks_bounds)
        self.layout = FrameLayout()
        # Where in the user's code the latest result came from.
        self.source: Place | None = None
        # The slot that each of these registers was read from.
        self.frame_reads: dict[Operand, Slot] = {}
        # By the id of each value that is an input column's current row: that column's path, and the value.
        self.whole_columns: dict[int, tuple[slots.ColumnPath, Value]] = {}
        # Where the kernel returns, having done its rows.
        self.done = self.graph.new_block()
        # Whether the input's buffers change during the call, as they do for a function of a whole partition.
        self.streams_input = False
        # For each function that is open, the values that it may still read.
        self.live_values: list[Callable[[], Iterable[Value]]] = []
        # The calls that an exception here would pass through, with None for those that may not catch it.
        self.handlers: list[OpenCall | None] = []
        # How many generators wait at a `yield` within a `try`, whose handler would run if they were closed.
        self.suspended_tries = 0
        # How many changes to state outside the row have been written: accumulators, random streams.
        self.effects = 0
        # Facts about the kernel, such as `LONG_LOOPS`, that its planner reads.
        self.notes: set[Hashable] = set()
        # Each variable that a row changes as it goes, with the one that holds it as of the last whole row.
        self.journal: list[tuple[Variable, Variable]] = []
        # For some operands, a cheaper one that is zero exactly when they are.
        self.zero_when: dict[Operand, Operand] = {}
        # A token for the current input row, or for a `flatMap`'s current output. An object that was made
        # under an earlier token may be in other rows too.
        self.row = object()
        # Each container's site, or closure's variable, that the code has used, with whether it changed it.
        self.accesses: list[tuple[Hashable, bool]] = []
        self._homes: dict[Variable, int] = {}
        self._memo: dict[Hashable, Any] = {}
        # The entry block stays open for what `once` writes.
        self.jump(first := self.graph.new_block())
        self.block = first

    # The frame

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """The result of `make`, which runs once for each `key`. Any code that it writes goes at the start."""
        if key not in self._memo:
            with self.at(self.graph.entry):
                self._memo[key] = make()
        return self._memo[key]

    def argument(self, slot: Slot, kind: str | None = None) -> Operand:
        """A word of the frame as it was when the kernel started. It need be set only if it is used."""

        def read() -> Operand:
            return self.from_word(kind or slot.kind, self.current(slot))

        return self.once(("argument", slot), read)

    def current(self, slot: Slot) -> Operand:
        """A word of the frame as it is now, which a request may have changed."""
        word = self.emit("read_frame", "i64", detail=self.layout.add(slot))
        self.frame_reads[word] = slot
        return word

    def shared(self, slot: Slot, kind: str | None = None) -> Variable:
        """A variable that starts from a word of the frame, and is written back when the kernel returns."""

        def make() -> Variable:
            variable = self.variable(self.argument(slot, kind), kind or slot.kind)
            self._homes[variable] = self.layout.add(slot)
            return variable

        return self.once(("shared", slot), make)

    def journalled(self, slot: Slot) -> Variable:
        """As `shared`, but a row that steps aside leaves the frame's word as it found it."""

        def make() -> Variable:
            self.journal.append((self.variable(self.argument(slot), slot.kind), self.shared(slot)))
            return self.journal[-1][0]

        self.effects += 1
        return self.once(("journalled", slot), make)

    def save(self, variables: Sequence[Variable] | None = None) -> None:
        for variable in self._homes if variables is None else variables:
            word = self.to_word(variable.kind, self.get(variable))
            self.emit("write_frame", "i64", word, detail=self._homes[variable])

    def ask(self, request: Request, amount: Operand, variables: Sequence[Variable], detail: int = 0) -> None:
        """Have the executor do something that changes these shared variables. It may refuse the row."""
        variables = [*variables, self.shared(slots.STOP)]
        self.save(variables)
        granted = self.emit("call_host", "i64", self.argument(slots.HOST), request.value, detail, amount)
        for variable in variables:
            word = self.emit("read_frame", "i64", detail=self._homes[variable], effect=Effect.READ)
            self.set(variable, self.from_word(variable.kind, word))
        self.step_aside_if(self.compare("eq", granted, 0))

    def poll(self) -> None:
        """Stop if the task has been cancelled. Every loop that might not end does this."""
        self.step_aside_if(self.compare("ne", self.emit("watch", "i64", self.argument(slots.CANCEL)), 0))

    # Memory

    def allocate(self, size: Operand, arena: Request = Request.SCRATCH) -> Operand:
        """The address of `size` bytes, which last for the input row, or from KEEP, as long as the sink."""
        words = slots.SCRATCH if arena is Request.SCRATCH else slots.KEPT
        top, end = self.shared(words.top), self.shared(words.end)
        self.notes.add(arena)
        if not isinstance(size, int):
            self.step_aside_if(self.compare("ugt", size, _ABSURD_BYTES))
        with self.when(self.compare("sgt", self.add(self.get(top), size), self.get(end)), is_rare=True):
            self.ask(arena, size, [top, end, self.shared(words.base)])
        return self.increase(top, size)

    def release(self, address: Operand) -> None:
        """Give back the end of the latest allocation of scratch memory, from `address` on."""
        self.set(self.shared(slots.SCRATCH.top), address)

    def text(self, value: str | bytes) -> Value:
        """A constant string. Its bytes are data that the kernel is given, never part of its code."""
        try:
            data = value.encode() if isinstance(value, str) else value
        except UnicodeEncodeError:
            raise Unsupported("a string with a lone surrogate", "text that UTF-8 can hold does") from None
        address = self.once(
            ("text", data), lambda: self.add(self.argument(slots.TEXTS), self.layout.add_text(data))
        )
        return Value(STR if isinstance(value, str) else BYTES, [address, len(data)], value)

    def store_value(self, address: Operand, value: Value) -> None:
        """Write a value's parts as consecutive words."""
        for i, (kind, part) in enumerate(zip(kinds_of(value.type), value.parts, strict=True)):
            stored = (kind, part) if kind == "double" else ("i64", self.to_word(kind, part))
            self.store(stored[0], self.add(address, 8 * i), stored[1])

    def load_value(self, address: Operand, type: Type) -> Value:
        parts = [
            self.load(kind, self.add(address, 8 * i))
            if kind == "double"
            else self.from_word(kind, self.load("i64", self.add(address, 8 * i)))
            for i, kind in enumerate(kinds_of(type))
        ]
        return assemble(type, iter(parts))

    def run(self, function: Callable[..., Any], *operands: Operand, writes: bool = True) -> Operand:
        """Call a routine. One that `writes` nothing is dropped if its result is not used."""
        routine = describe(function)
        callee = Callee(routine.symbol, routine.parameters, routine.result, routine)
        return self.call(callee, *operands, writes=writes)

    def libm(self, name: str, *operands: Operand, kind: str = "double") -> Operand:
        """Call the C library's function, as CPython does."""
        return self.call(Callee(name, (kind,) * len(operands), kind), *operands, writes=False)

    # Captured objects

    def fetch(self, parent: Ref, getter: Getter, key: Hashable = None) -> Ref:
        return self.knowledge.trace.fetch(self.knowledge.refs, parent, getter, key)

    def constant(self, value: Value) -> Any:
        """The Python value, or UNKNOWN. If it was captured, the kernel now serves that value alone."""
        if isinstance(value, Record) and value.type.kind == "tuple":
            items = tuple(map(self.constant, value.items))
            return UNKNOWN if any(item is UNKNOWN for item in items) else items
        if value.const is UNKNOWN and value.ref and captures.leaf_shape(value.ref.object):
            return self.fetch(value.ref, captures.pin).object.value
        return value.const

    # Exceptions

    @property
    def is_within_try(self) -> bool:
        return any(call and call.is_within_try for call in self.handlers)

    @contextmanager
    def handled_by(self, handlers: list[OpenCall | None]) -> Iterator[None]:
        before, self.handlers = self.handlers, handlers
        try:
            yield
        finally:
            self.handlers = before

    def uncaught(self) -> AbstractContextManager[None]:
        """Within this, an error steps aside rather than reach the handlers that are open."""
        return self.handled_by([None] * len(self.handlers))

    def raise_if(self, condition: Operand, error: type[BaseException]) -> None:
        """CPython raises exactly `error` when the condition holds. Unless that is caught, step aside."""
        if condition is FALSE:
            return
        if not any(call and call.catch(error, condition) for call in reversed(self.handlers)):
            self.step_aside_if(condition)

    def throw(self, error: type[BaseException]) -> Diverged:
        """CPython raises `error` whenever it gets here. Raise what this returns."""
        self.raise_if(TRUE, error)
        return self.step_aside()

    def refuse_change(self, construct: str, remedy: str) -> Unsupported:
        """Raise what this returns, where the user's code changes an object that the kernel may not.

        If the object is one option of several, only its rows step aside, and CPython makes the change.
        """
        self.notes.add(MAY_MUTATE)
        return Unsupported(construct, remedy)
