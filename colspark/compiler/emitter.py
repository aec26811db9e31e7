"""What rules write code with: the builder's instructions, plus values, scratch memory and exceptions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from colspark.columns.shapes import BYTES, STR
from colspark.compiler import captures
from colspark.compiler.captures import Getter, Recipe, Ref
from colspark.compiler.frame_layout import FrameLayout, Request
from colspark.compiler.ir.builder import Builder, Diverged, TooLarge, Unsupported
from colspark.compiler.ir.graph import Block, Effect, Operand, Phi, Variable
from colspark.compiler.native.routines import Routine, describe
from colspark.compiler.values import (
    LOST,
    UNKNOWN,
    Choice,
    Record,
    RecordType,
    Type,
    Value,
    assemble,
    blank,
    is_either_float,
    join,
    kinds_of,
    options_of,
    outline,
)

# No row gets this much scratch memory, and sums of sizes below it cannot overflow.
_ABSURD_BYTES = 1 << 40


class Retry(Exception):
    """Something was learned that changes code already written, so the kernel is written again."""


@dataclass
class Knowledge:
    """What outlives one attempt at writing a kernel."""

    refs: list[Ref]
    recipe: Recipe = field(default_factory=Recipe)
    # By site: the type that a loop's variable, a list's items or a sink's state turned out to need.
    types: dict[Hashable, Type] = field(default_factory=dict)
    facts: set[Hashable] = field(default_factory=set)


class Emitter(Builder):
    def __init__(self, knowledge: Knowledge, checks_bounds: bool) -> None:
        super().__init__(checks_bounds)
        self.knowledge = knowledge
        self.layout = FrameLayout()
        # Where the kernel returns, having done its rows.
        self.done = self.graph.new_block()
        # Whether the input's buffers change during the call, as they do for a function of a whole partition.
        self.streams_input = False
        # For each function that is open, the values that it may still read.
        self.live_values: list[Callable[[], Iterable[Value]]] = []
        self.routines: set[Routine] = set()
        self.declarations: set[str] = set()
        # The calls and cases that lead here, which name a site in the same way in every attempt.
        self.path: tuple[Hashable, ...] = ()
        # For each function that is open, what takes an exception to its handler if it has one here.
        self.handlers: list[Callable[[type[BaseException], Operand], bool]] = []
        # How many changes to state outside the row have been written: accumulators, random streams.
        self.effects = 0
        # Facts about the kernel, such as "loops", that its planner reads.
        self.notes: set[Hashable] = set()
        # Each variable that a row changes as it goes, with the one that holds it as of the last whole row.
        self.journal: list[tuple[Variable, Variable]] = []
        # For some operands, a cheaper one that is zero exactly when they are.
        self.zero_when: dict[Operand, Operand] = {}
        self._homes: dict[Variable, int] = {}
        self._memo: dict[Hashable, Any] = {}
        self._sites: Counter[Hashable] = Counter()

    # The frame

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """What `make` writes at the kernel's start, the first time that `key` is asked for."""
        if key not in self._memo:
            with self.at(self.graph.entry):
                self._memo[key] = make()
        return self._memo[key]

    def slot(self, name: Hashable) -> str:
        """A pointer to the frame's word of this name."""
        return self.once(
            ("slot", name), lambda: self.let(f"getelementptr i64, ptr %frame, i64 {self.layout.add(name)}")
        )

    def argument(self, name: Hashable, kind: str = "i64") -> Operand:
        """A word of the frame as it was when the kernel started. It need be set only if it is used."""

        def read() -> Operand:
            return self.from_word(kind, self.current(name))

        return self.once(("argument", name), read)

    def current(self, name: Hashable) -> Operand:
        """A word of the frame as it is now, which a request may have changed."""
        word = self.let(f"load i64, ptr {self.slot(name)}")
        self.layout.loads[word] = name
        return word

    def shared(self, name: Hashable, kind: str = "i64") -> Variable:
        """A variable that starts from a word of the frame, and is written back when the kernel returns."""

        def make() -> Variable:
            variable = self.variable(self.argument(name, kind), kind)
            self._homes[variable] = self.layout.add(name)
            return variable

        return self.once(("shared", name), make)

    def journalled(self, name: Hashable, kind: str = "i64") -> Variable:
        """As `shared`, but a row that steps aside leaves the frame's word as it found it."""

        def make() -> Variable:
            self.journal.append((self.variable(self.argument(name, kind), kind), self.shared(name, kind)))
            return self.journal[-1][0]

        self.effects += 1
        return self.once(("journalled", name), make)

    def save(self, variables: Sequence[Variable] | None = None) -> None:
        for variable in self._homes if variables is None else variables:
            word = self.to_word(variable.kind, self.get(variable))
            self.emit(Effect.WRITE, f"store i64 {word}, ptr {self._home(variable)}", has_result=False)

    def ask(self, request: Request, amount: Operand, variables: Sequence[Variable], detail: int = 0) -> None:
        """Have the executor do something that changes these shared variables. It may refuse the row."""
        variables = [*variables, self.shared("stop")]
        self.save(variables)
        host = self.let(f"inttoptr i64 {self.argument('host')} to ptr")
        call = f"call i64 {host}(ptr %frame, i64 {request.value}, i64 {detail}, i64 {amount}) cold"
        granted = self.emit(Effect.WRITE, call)
        for variable in variables:
            word = self.let_unsafe(f"load i64, ptr {self._home(variable)}")
            self.set(variable, self.from_word(variable.kind, word))
        self.step_aside_if(self.compare("eq", granted, 0))

    def _home(self, variable: Variable) -> str:
        return self.let(f"getelementptr i64, ptr %frame, i64 {self._homes[variable]}")

    def poll(self) -> None:
        """Stop if the task has been cancelled. Every loop that might not end does this."""
        flag = self.once("cancel", lambda: self.let(f"inttoptr i64 {self.argument('cancel')} to ptr"))
        self.step_aside_if(self.compare("ne", self.let(f"load volatile i64, ptr {flag}"), 0))

    # Memory

    def allocate(self, size: Operand, arena: Request = Request.SCRATCH) -> Operand:
        """The address of `size` bytes, which last for the input row, or from KEEP, as long as the sink."""
        top, end = self.shared((arena, "top")), self.shared((arena, "end"))
        self.notes.add(arena)
        if not isinstance(size, int):
            self.step_aside_if(self.compare("ugt", size, _ABSURD_BYTES))
        with self.when(self.compare("sgt", self.add(self.get(top), size), self.get(end)), is_rare=True):
            self.ask(arena, size, [top, end, self.shared((arena, "base"))])
        return self.increase(top, size)

    def release(self, address: Operand) -> None:
        """Give back the end of the latest allocation of scratch memory, from `address` on."""
        self.set(self.shared((Request.SCRATCH, "top")), address)

    def text(self, value: str | bytes) -> Value:
        """A constant string. Its bytes are data that the kernel is given, never part of its code."""
        try:
            data = value.encode() if isinstance(value, str) else value
        except UnicodeEncodeError:
            raise Unsupported("a string with a lone surrogate") from None
        address = self.once(
            ("text", data), lambda: self.add(self.argument("texts"), self.layout.add_text(data))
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

    def run(self, function: Callable[..., Any], *operands: Operand, writes: bool = True) -> str:
        """Call a routine. One that `writes` nothing is dropped if its result is not used."""
        routine = describe(function)
        self.routines.add(routine)
        arguments = ", ".join(f"{k} {o}" for k, o in zip(routine.parameters, operands, strict=True))
        call = f"call {routine.result} @{routine.symbol}({arguments})"
        return self.emit(Effect.WRITE if writes else Effect.READ, call, has_result=routine.result != "void")

    def libm(self, name: str, *operands: Operand, kind: str = "double") -> str:
        """Call the C library's function, as CPython does; LLVM may not replace it by a near equivalent."""
        self.declarations.add(f"declare {kind} @{name}({', '.join([kind] * len(operands))}) nounwind")
        arguments = ", ".join(f"{kind} {operand}" for operand in operands)
        return self.let_unsafe(f"call {kind} @{name}({arguments}) nobuiltin memory(none) willreturn")

    # Captured objects

    def fetch(self, parent: Ref, getter: Getter, key: Hashable = None) -> Ref:
        return self.knowledge.recipe.fetch(self.knowledge.refs, parent, getter, key)

    def constant(self, value: Value) -> Any:
        """The Python value, or UNKNOWN. If it was captured, the kernel now serves that value alone."""
        if isinstance(value, Record) and value.type.kind == "tuple":
            items = tuple(map(self.constant, value.items))
            return UNKNOWN if any(item is UNKNOWN for item in items) else items
        if value.const is UNKNOWN and value.ref and captures.leaf_shape(value.ref.object):
            return self.fetch(value.ref, captures.pin).object.value
        return value.const

    # Types that are found by trying

    def site(self) -> Hashable:
        self._sites[self.path] += 1
        return self.path, self._sites[self.path]

    @contextmanager
    def within(self, place: Hashable) -> Iterator[None]:
        before, self.path = self.path, (*self.path, place)
        try:
            yield
        finally:
            self.path = before

    def widen(self, site: Hashable, held: Type | None, type: Type) -> None:
        """Start again with a wider type at `site`, unless `held` already holds `type`."""
        if (wider := join(held, type)) != held:
            self.knowledge.types[site] = wider
            raise Retry

    def learn(self, fact: Hashable) -> Retry:
        """Raise what this returns."""
        self.knowledge.facts.add(fact)
        return Retry()

    # Values that meet

    def convert(self, value: Value, type: Any) -> Value:
        """The value in a type that holds its own. This never branches."""
        if value.type == type:
            return self.share_floats(value)
        if type == LOST:
            return Value(LOST)
        if isinstance(type, RecordType) and isinstance(value, Record):
            return value.with_items(list(map(self.convert, value.items, type.items)))
        places = {outline(option): i for i, option in enumerate(options_of(type))}
        options = [blank(option) for option in options_of(type)]
        tag: Operand | None = None
        for i, option in enumerate(value.options if isinstance(value, Choice) else [value]):
            place = places[outline(option.type)]
            options[place] = self.convert(option, options[place].type)
            tag = place if tag is None else self.select(self.compare("eq", value.parts[0], i), place, tag)
        assert tag is not None
        return self.share_floats(Choice(tag, options))

    def share_floats(self, value: Value) -> Value:
        """The same value. If it is either kind of float, both options hold the float, in one register."""
        if not isinstance(value, Choice) or not is_either_float(value.type):
            return value
        first, second = (option.word for option in value.options)
        is_first = str(value.tag == 0).lower() if value.tag in (0, 1) else self.compare("eq", value.tag, 0)
        chosen = self.select(is_first, first, second, "double")
        return Choice(value.tag, [Value(option.type, [chosen]) for option in value.options])

    def without(self, value: Value, type: Type) -> Value:
        """A value that is known not to be of this type."""
        if not isinstance(value, Choice) or type not in value.type.options:
            return value
        gone = value.type.options.index(type)
        rest = value.options[:gone] + value.options[gone + 1 :]
        if len(rest) == 1:
            return rest[0]
        return Choice(
            self.op("sub", value.tag, self.to_word("i1", self.compare("sgt", value.tag, gone))), rest
        )

    def holds(self, value: Value, type: Type) -> Operand:
        """Whether a value is of this type."""
        if isinstance(value, Choice) and type in value.type.options:
            return self.compare("eq", value.tag, value.type.options.index(type))
        return "true" if value.type == type else "false"

    def pick(self, condition: Operand, yes: Value, no: Value) -> Value:
        """`yes if condition else no`, for values that are both already computed."""
        if condition in ("true", "false"):
            return yes if condition == "true" else no
        type = join(yes.type, no.type)
        pairs = zip(self.convert(yes, type).parts, self.convert(no, type).parts, kinds_of(type), strict=True)
        return assemble(type, iter([self.select(condition, a, b, kind) for a, b, kind in pairs]))

    def meet(self, arrivals: Sequence[tuple[Block, Sequence[Value]]]) -> list[Value]:
        """Continue where these unfinished blocks meet. Each brings the same number of values."""
        if not arrivals:
            raise Diverged
        if len(arrivals) == 1:
            self.block = arrivals[0][0]
            return list(arrivals[0][1])
        blocks = [block for block, _ in arrivals]
        self.block = self.graph.new_block()
        for block in blocks:
            block.targets = (self.block,)
        return [self._merge(blocks, values) for values in zip(*(v for _, v in arrivals), strict=True)]

    def _merge(self, blocks: list[Block], values: Sequence[Any]) -> Value:
        first = values[0]
        if all(value is first for value in values):
            return first
        if isinstance(first, Record) and all(outline(value.type) == first.type.outline for value in values):
            fields = zip(*(value.items for value in values), strict=True)
            return first.with_items([self._merge(blocks, field) for field in fields])
        type = None
        for value in values:
            type = join(type, value.type)
        sources = []
        for block, value in zip(blocks, values, strict=True):
            with self.at(block):
                sources.append(self.convert(value, type).parts)
        phis = [
            Phi(self.graph.new_name(), kind, dict(zip(blocks, operands, strict=True)))
            for kind, *operands in zip(kinds_of(type), *sources, strict=True)
        ]
        self.block.phis += phis
        return self.from_phis(type, phis)

    def from_phis(self, type: Type, phis: Sequence[Phi]) -> Value:
        """The value in phis whose sources have all been through `convert`."""
        parts = [phi.result for phi in phis]
        return assemble(type, iter([*parts[:2], parts[1]] if is_either_float(type) else parts))

    def branch(
        self, condition: Operand, yes: Callable[[], Value], no: Callable[[], Value], is_rare: bool = False
    ) -> Value:
        """`yes() if condition else no()`, running only the arm that is chosen."""
        if condition in ("true", "false"):
            return yes() if condition == "true" else no()
        arrivals = []
        for self.block, arm in zip(self.fork(condition, is_rare), (yes, no), strict=True):  # noqa: B020
            try:
                value = arm()
                arrivals.append((self.block, [value]))
            except Diverged:
                continue
        return self.meet(arrivals)[0]

    def cases(self, value: Value, action: Callable[[Value], Value]) -> Value:
        """Do `action` for whichever option a value holds. Options that it cannot take step aside."""
        if not isinstance(value, Choice):
            return action(value)
        arrivals = []
        refusals: list[Unsupported] = []
        for i, option in enumerate(value.options):
            rest = self.block
            if i < len(value.options) - 1:
                self.block, rest = self.fork(self.compare("eq", value.tag, i))
            try:
                with self.within(("case", outline(option.type))):
                    result = self._case(option, action, refusals)
                arrivals.append((self.block, [result]))
            except Diverged:
                pass
            self.block = rest
        if refusals and not arrivals:
            raise refusals[-1]
        return self.meet(arrivals)[0]

    def _case(self, option: Value, action: Callable[[Value], Value], refusals: list[Any]) -> Value:
        try:
            return action(option)
        except TooLarge:
            raise
        except Unsupported as refusal:
            # A refusal with a place is that of the code that the option was handed to.
            if refusal.place:
                raise
            refusals.append(refusal)
            raise self.step_aside() from None

    # Exceptions

    def raise_if(self, condition: Operand, error: type[BaseException]) -> None:
        """CPython raises exactly `error` when the condition holds. Unless that is caught, step aside."""
        if condition == "false":
            return
        if not any(handler(error, condition) for handler in reversed(self.handlers)):
            self.step_aside_if(condition)

    def throw(self, error: type[BaseException]) -> Diverged:
        """Raise what this returns."""
        self.raise_if("true", error)
        return self.step_aside()


class Cell:
    """A variable for a value whose type may widen, as a running total's does."""

    def __init__(self, out: Emitter, initial: Value | None = None) -> None:
        """Without an initial value, it must be set before it is read."""
        self.out = out
        self._site = out.site()
        self.type = out.knowledge.types.get(self._site)
        if initial is not None:
            self.type = join(self.type, initial.type)
        start = blank(self.type) if initial is None else out.convert(initial, self.type)
        self._variables = list(map(out.variable, start.parts, kinds_of(self.type)))

    def get(self) -> Value:
        if self.type is None:
            raise self.out.step_aside()
        return assemble(self.type, iter([self.out.get(variable) for variable in self._variables]))

    def set(self, value: Value) -> None:
        self.out.widen(self._site, self.type, value.type)
        for variable, part in zip(self._variables, self.out.convert(value, self.type).parts, strict=True):
            self.out.set(variable, part)
