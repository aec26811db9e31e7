"""Where a kernel's rows go. A sink changes its state only after the last check of the row that it gets."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from colspark.columns.shapes import BOOL, FLOAT, INT, NONE, Shape, Vector
from colspark.compiler.emit import keys, new_containers
from colspark.compiler.emit.dispatch import apply, as_int, call, truth
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import unpack
from colspark.compiler.emit.json_text import for_storing
from colspark.compiler.emit.parsed_json import JSON_CHANGES
from colspark.compiler.ir.builder import Diverged
from colspark.compiler.ir.operands import FALSE, Operand
from colspark.compiler.ir.operations import Effect
from colspark.compiler.model import slots
from colspark.compiler.model.frame import Request
from colspark.compiler.model.notes import KEEPS_SCRATCH, READS_CONTAINER
from colspark.compiler.model.values import (
    ArrayType,
    ChoiceType,
    HashedType,
    MadeType,
    Record,
    RecordType,
    SequenceType,
    Value,
    assemble,
    blank,
    boolean,
    describe,
    integer,
    is_mutable,
    kinds_of,
    none,
    options_of,
    type_of,
)
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.numbers import floats
from colspark.compiler.stage import fixed_lists, in_place
from colspark.compiler.stage.column_writes import ColumnWriter, Output
from colspark.compiler.stage.keeping import keep, keep_in_place_of
from colspark.compiler.stage.storing import as_state, settle, shape_for, with_records
from colspark.compiler.stage.tables import KEY_AT, MOVED, KeyedTableWriter, TableLayout


@dataclass
class SinkPlan:
    """What a sink is told about the steps before it, and what it tells the executor."""

    # The sink's own functions.
    functions: Sequence[Value]
    # Whether an input row may give no output, and whether it may give several.
    drops: bool
    expands: bool
    # False if every row is dropped or steps aside before the sink.
    is_reached: bool = False
    output: Output | None = None
    # Whether one list, dict or array may be in several places of the output, which columns would not show.
    may_alias: bool = False
    # Whether some container of the output may not have been made for its row alone.
    has_old_containers: bool = False
    # The sites of the output's containers, each with how many accesses had been written when it was output.
    output_sites: list[tuple[Hashable, int]] = field(default_factory=list)
    state: Shape | None = None
    table: TableLayout | None = None
    # For rows from a backlog: the key, already hashed, and whether one value may be in several rows.
    key: keys.Key | None = None
    shares_values: bool = False
    # For a sum: whether any term may be a float, and whether it adds to the float total.
    meets_floats: bool = False
    adds_floats: bool = False


class Sink:
    def write(self, out: Emitter, row: Value, plan: SinkPlan) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class Columns(Sink):
    """Builds columns. If `is_limited`, the kernel returns as soon as they are full."""

    is_limited: bool = False

    def write(self, out: Emitter, row: Value, plan: SinkPlan) -> None:
        row = with_records(out, row)
        stored = for_storing(out, row)
        shape = settle(out, "output", stored.type)
        if plan.output is None:
            plan.output = Output(shape)
            if not (plan.drops or plan.expands or self.is_limited or JSON_CHANGES in out.knowledge.facts):
                plan.output.borrow(out, row, shape)
            plan.output.plan(shape)
        mutables = _mutables(out, row.type)
        is_shared = plan.expands or READS_CONTAINER in out.notes
        plan.may_alias |= len(set(mutables)) < len(mutables) or (bool(mutables) and is_shared)
        is_new = new_containers.place(out, row)
        plan.has_old_containers |= not is_new
        since = len(out.accesses) if is_new else out.once("first expansion", lambda: len(out.accesses))
        plan.output_sites += [(own.site, since) for own in mutables if isinstance(own, MadeType)]
        # With room for every input row, a row can be written before it is known to stay.
        writer = ColumnWriter(
            out, plan.output, Effect.WRITE if plan.expands or self.is_limited else Effect.TENTATIVE
        )

        def is_full() -> Operand:
            return out.compare("eq", out.get(writer.filled(0)), out.get(writer.room(0)))

        if plan.expands and not self.is_limited:
            with out.when(is_full(), is_rare=True):
                levels = range(len(plan.output.levels))
                out.ask(
                    Request.FLUSH, 0, [variable for level in levels for variable in writer.variables(level)]
                )
        writer.append(stored)
        if self.is_limited:
            out.jump_if(is_full(), out.done)


def _mutables(out: Emitter, type: Any) -> list[Any]:
    inner: list[Any] = []
    if isinstance(type, RecordType | ChoiceType):
        inner = [
            found
            for item in getattr(type, "items", None) or options_of(type)
            if item != type
            for found in _mutables(out, item)
        ]
    elif isinstance(type, SequenceType | HashedType) and not hasattr(type, "place"):
        inner = 2 * _mutables(out, type.item_type(out))
    # Arrays of different types may be views of each other.
    return [Vector if isinstance(type, Vector | ArrayType) else type] * is_mutable(type) + inner


@dataclass(frozen=True)
class Count(Sink):
    def write(self, out: Emitter, row: Value, plan: SinkPlan) -> None:
        out.increase(out.shared(slots.COUNT))


@dataclass(frozen=True)
class Sum(Sink):
    """The built-in `sum` of ints and floats. Until the total `is_float`, ints add up exactly in two words."""

    is_float: bool

    def write(self, out: Emitter, row: Value, plan: SinkPlan) -> None:
        types = set(options_of(row.type)) - {NONE}
        if not types <= {BOOL, INT, FLOAT}:
            raise Unsupported(f"`sum` of {describe(row.type)}", "that of `int`, `float` or `bool` does")
        if types != {FLOAT} and "sum of ints" not in out.knowledge.facts and not self.is_float:
            if plan.adds_floats:
                raise out.learn("sum of ints")
            out.knowledge.facts.add("sum of ints")
        plan.meets_floats |= FLOAT in types
        plan.adds_floats = self.is_float or "sum of ints" not in out.knowledge.facts

        def add(term: Value) -> Value:
            if term.type == NONE or (term.type == FLOAT and not plan.adds_floats):
                raise out.step_aside()
            if plan.adds_floats:
                self._add_float(out, term)
            else:
                low, high, word = out.shared(slots.LOW), out.shared(slots.HIGH), as_int(out, term).word
                carry = out.compare("ult", out.add(out.increase(low, word), word), word)
                out.increase(high, out.add(out.op("ashr", word, 63), out.to_word("i1", carry)))
            return none()

        out.cases(row, add)

    def _add_float(self, out: Emitter, term: Value) -> None:
        total = out.shared(slots.TOTAL)
        before, x = out.get(total), floats.as_float(out, as_int(out, term))
        after = out.float_op("fadd", before, x)
        out.set(total, after)
        out.increase(out.shared(slots.COUNT))
        if floats.SUM_COMPENSATES and (term.type == FLOAT or floats.SUM_COMPENSATES_INTS):
            error = out.shared(slots.ERROR)
            out.set(error, out.float_op("fadd", out.get(error), floats.rounding_error(out, before, x, after)))


@dataclass(frozen=True)
class Fold(Sink):
    """Folds with its function. If it `may_be_empty`, the first row becomes the state.

    A number may follow the function. The first row is then folded into that, which no state need hold.
    """

    least: Shape | None
    may_be_empty: bool

    def write(self, out: Emitter, row: Value, plan: SinkPlan) -> None:
        function, *number = plan.functions
        if number and "state" not in out.knowledge.types:
            as_state(out, "state", call(out, function, *number, row), None)
            raise out.learn("state")
        if self.may_be_empty and not number:
            if self.least is None:
                fixed_lists.try_as_records(out, function, row, row)
            as_state(out, "state", row, self.least)
        firsts = [row]
        shape: Any = out.knowledge.types.setdefault("state", self.least)
        plan.state, type = shape, type_of(shape)
        variables = [out.shared(slots.State(i), kind) for i, kind in enumerate(kinds_of(type))]

        def change(state: Value, old: Value | None) -> Value:
            for variable, part in zip(
                variables, keep_in_place_of(out, as_state(out, "state", state, None), old).parts, strict=True
            ):
                out.set(variable, part)
            return none()

        def first() -> Value:
            firsts.append(call(out, function, *number, row) if number else row)
            change(firsts[-1], None)
            out.set(out.shared(slots.HAS_STATE), 1)
            return none()

        def later() -> Value:
            old = assemble(type, iter([out.get(variable) for variable in variables]))
            began_as = firsts[-1] if self.may_be_empty else None
            change(in_place.combine(out, function, old, row, began_as, plan.expands), old)
            in_place.settled(out)
            return none()

        is_empty = out.compare("eq", out.get(out.shared(slots.HAS_STATE)), 0) if self.may_be_empty else FALSE
        out.branch(is_empty, first, later, is_rare=True)


@dataclass(frozen=True)
class Top(Sink):
    """Builds (key, row) columns of the rows whose key beats the bound in the frame, if there is one."""

    largest: bool

    def write(self, out: Emitter, row: Value, plan: SinkPlan) -> None:
        (function,) = plan.functions
        key = as_state(out, "state", row if function.type == NONE else call(out, function, row), None)
        plan.state = shape_for(out, key.type, as_records=True)
        bound = assemble(
            key.type, (out.argument(slots.State(i), k) for i, k in enumerate(kinds_of(key.type)))
        )

        def beats() -> Value:
            return boolean(
                truth(out, apply(out, operator.lt, *((bound, key) if self.largest else (key, bound))))
            )

        plan.drops = True
        passes = out.branch(
            out.compare("eq", out.argument(slots.HAS_STATE), 0), lambda: boolean(True), beats, is_rare=True
        )
        with out.when(passes.word, is_rare=True):
            Columns().write(out, Record([key, row]), plan)


@dataclass(frozen=True)
class Keyed(Sink):
    """Folds (key, value) rows into a table, by a function that starts a state (or None) and one that adds."""

    least: TableLayout | None

    def write(self, out: Emitter, row: Value, plan: SinkPlan) -> None:
        create, merge = plan.functions
        raw_key, value = unpack(out, row, 2)
        stored_key = as_state(out, "key", raw_key, self.least.key if self.least else None)
        key = plan.key or keys.prepare(out, stored_key)
        if "state" not in out.knowledge.types:
            first = value if create.type == NONE else call(out, create, value)
            if self.least is None:
                fixed_lists.try_as_records(out, merge, first, value)
            as_state(out, "state", first, self.least.state if self.least else None)
            raise out.learn("state")
        plan.table = TableLayout(*(out.knowledge.types[name] for name in ("key", "state")))  # type: ignore[arg-type]
        table = KeyedTableWriter(out, plan.table)
        table.make_room()
        found, entry, cell = table.find(key)

        firsts = [value]

        def add_key() -> None:
            firsts.append(value if create.type == NONE else call(out, create, value))
            state = keep(out, as_state(out, "state", firsts[-1], None))
            table.set_state(table.insert(key, cell), state)

        def add_value() -> None:
            out.step_aside_if(out.compare("ne", out.op("and", out.load("i64", entry), MOVED), 0))
            old = table.state(entry)
            merged = in_place.combine(out, merge, old, value, firsts[-1], plan.expands or plan.shares_values)
            table.set_state(entry, keep_in_place_of(out, as_state(out, "state", merged, None), old))
            in_place.settled(out)

        arrivals = []
        for out.block, arm in ((out.block, add_key), (found, add_value)):  # noqa: B020
            try:
                arm()
                arrivals.append((out.block, ()))
            except Diverged:
                continue
        out.meet(arrivals)


@dataclass(frozen=True)
class Deferred(Sink):
    """Hashes (key, value) rows into a backlog. They point into scratch memory, so no row reuses that."""

    key: Shape

    def write(self, out: Emitter, row: Value, plan: SinkPlan) -> None:
        out.notes.add(KEEPS_SCRATCH)
        raw_key, raw_value = unpack(out, row, 2)
        key, value = (
            keys.prepare(out, as_state(out, "key", raw_key, self.key)),
            as_state(out, "state", raw_value, None),
        )
        if plan.expands:
            in_place.note_waiting(out, raw_value, plan.expands)
        plan.table = layout = TableLayout(
            shape_for(out, key.value.type), shape_for(out, value.type, as_records=True)
        )
        count = out.shared(slots.BACKLOG_ROWS)
        with out.when(out.compare("eq", out.get(count), out.argument(slots.BACKLOG_ROOM)), is_rare=True):
            out.ask(Request.FLUSH, 0, [count])
        address = out.offset(out.argument(slots.BACKLOG), out.increase(count), 8 * layout.width)
        out.store("i64", address, key.hash)
        key.store(out, out.add(address, 8 * KEY_AT), key.value)
        out.store_value(out.add(address, 8 * layout.state_at), value)


@dataclass(frozen=True)
class Locate(Sink):
    """Leaves the address of a key's entry in the frame. A key that is new gets an entry that has moved."""

    layout: TableLayout

    def write(self, out: Emitter, row: Value, plan: SinkPlan) -> None:
        key, table = keys.prepare(out, row), KeyedTableWriter(out, self.layout)
        table.make_room()
        found, entry, cell = table.find(key)
        new = table.insert(key, cell, MOVED)
        out.store_value(out.add(new, 8 * self.layout.state_at), blank(type_of(self.layout.state)))
        (address,) = out.meet([(out.block, [integer(new)]), (found, [integer(entry)])])
        out.set(out.shared(slots.ENTRY), address.word)
