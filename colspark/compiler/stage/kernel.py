"""Writes a kernel: the loop over a source's rows, through the steps, into the sink."""

from __future__ import annotations

import logging
import operator
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from colspark.columns.instances import is_plain_class
from colspark.columns.named_tuples import is_named_tuple
from colspark.columns.shapes import Shape, own_classes
from colspark.columns.types.enums import is_plain_enum
from colspark.compiler import rules
from colspark.compiler.emit import copies, lasting, new_containers, reuse
from colspark.compiler.emit.array_ownership import with_more_in_memory
from colspark.compiler.emit.code import Code, finish, write_exits
from colspark.compiler.emit.column_reads import ColumnPlace
from colspark.compiler.emit.dispatch import call, truth
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import PartitionRows, check_gatherings, for_each
from colspark.compiler.emit.lasting import HOLDS_ROWS
from colspark.compiler.emit.merging import Knowledge, Retry
from colspark.compiler.emit.parsed_json import as_wanted
from colspark.compiler.ir.builder import Diverged
from colspark.compiler.ir.checker import InvalidGraph
from colspark.compiler.ir.graph import Block
from colspark.compiler.ir.operands import FALSE, Operand
from colspark.compiler.ir.operations import Effect
from colspark.compiler.model import slots
from colspark.compiler.model.captures import CaptureTrace, Ref
from colspark.compiler.model.frame import FrameLayout, Request
from colspark.compiler.model.notes import (
    CHANGES_OUTPUTS,
    CHANGES_ROWS,
    DRAWS,
    KEEPS_SCRATCH,
    READS_CONTAINER,
    REBINDS_ARRAY,
    SHOWS_SET_ORDER,
)
from colspark.compiler.model.slots import INPUT
from colspark.compiler.model.values import (
    INT_MAX,
    Record,
    Value,
    assemble,
    integer,
    kinds_of,
    leaves_of,
    type_of,
)
from colspark.compiler.python import members, objects, ownership, purity
from colspark.compiler.python.functions import check_purity
from colspark.compiler.refusals import Refusal, TooLarge, Unsupported
from colspark.compiler.stage import in_place
from colspark.compiler.stage.refused_columns import columns_behind
from colspark.compiler.stage.row_picker import RowPicker, fetch_ahead
from colspark.compiler.stage.sinks import Columns, Count, Sink, SinkPlan
from colspark.compiler.stage.storing import LISTS_ARE_RECORDS
from colspark.compiler.stage.tables import Backlog, KeyedTableWriter, TableLayout, read_backlog
from colspark.plan.steps import Kind

log = logging.getLogger("colspark.compiler")

# Each attempt settles one type. Code that needs more has types that grow without end, or is too large.
MAX_ATTEMPTS = 40
# All the attempts together may write this many instructions, which takes about a second.
MAX_EFFORT = 120_000


@dataclass(frozen=True)
class Given:
    """A source of one row, which is in the frame."""

    shape: Shape


@dataclass(frozen=True)
class KernelSpec:
    """All that a kernel depends on besides its functions: one for each step, and then the sink's."""

    # A table's rows are its (key, state) pairs.
    source: Shape | TableLayout | Backlog | Given
    # Only filters can come before a MAP_PARTITIONS step.
    kinds: tuple[Kind, ...]
    sink: Sink
    checks_bounds: bool


@dataclass
class Kernel:
    code: Code
    sink_plan: SinkPlan
    notes: set[Hashable]
    # Whether it would do nothing but count rows: it only rearranges columns.
    is_idle: bool
    # Set if it turns out that no machine code can be made of it.
    failure: Refusal | None = None

    @property
    def layout(self) -> FrameLayout:
        return self.code.layout


def write(spec: KernelSpec, root: Ref) -> tuple[CaptureTrace, list[Ref], Kernel | Refusal]:
    """The kernel for the functions in `root`, or a refusal; with the trace of the captures it depends on."""
    rules.load()
    knowledge = Knowledge([root])
    effort = 0
    for _ in range(MAX_ATTEMPTS):
        writer = _KernelWriter(spec, knowledge)
        try:
            return knowledge.trace, knowledge.refs, writer.write()
        except Retry:
            if (effort := effort + writer.out.size) <= MAX_EFFORT:
                continue
            error: Unsupported = TooLarge()
        except Unsupported as unsupported:
            if REBINDS_ARRAY in writer.out.notes and with_more_in_memory(writer.out):
                continue
            error = unsupported
        except RecursionError:
            error = Unsupported("code that is nested so deeply", "flatter code does")
        except InvalidGraph:
            raise
        except Exception as fault:
            log.debug("The compiler failed", exc_info=True)
            error = Unsupported(
                "this code", f"that is a fault of the compiler's own, so please report it: {fault!r}"
            )
        break
    else:
        error = Unsupported("a value whose type keeps changing", "one that has a few types does")
    return knowledge.trace, knowledge.refs, writer.refusal(error)


class _KernelWriter:
    def __init__(self, spec: KernelSpec, knowledge: Knowledge) -> None:
        self.spec = spec
        self.out = Emitter(knowledge, spec.checks_bounds)
        self.root = knowledge.refs[0]
        # The input's row, once it has been read.
        self._row: Value | None = None
        # The step being written, and the last that any row has reached.
        self.step = self._furthest = 0
        # The position of the function of a whole partition, if there is one.
        self._whole = spec.kinds.index(Kind.MAP_PARTITIONS) if Kind.MAP_PARTITIONS in spec.kinds else 0
        self._row_start: Block | None = None
        self._sieving: tuple[RowPicker, Block, Block] | None = None

    def write(self) -> Kernel:
        out, kinds = self.out, self.spec.kinds
        expands = Kind.FLAT_MAP in kinds or Kind.MAP_PARTITIONS in kinds
        try:
            self._write(expands)
        except Exception:
            if not out.is_stale:
                raise
        if out.is_stale:
            raise Retry
        self._check()
        return self._finish()

    def _write(self, expands: bool) -> None:
        out, kinds = self.out, self.spec.kinds
        self.step = len(kinds)
        functions = [self._function(i) for i in range(len(kinds), len(self.root.object))]
        self.plan = SinkPlan(functions, Kind.FILTER in kinds, expands)
        self.step = 0
        self._check_classes()
        for slot in slots.ROW, slots.STOP, slots.EMITTED:
            out.shared(slot)
        if Kind.MAP_PARTITIONS in kinds:
            self._whole_partition()
        else:
            self._row_by_row()

    def refusal(self, error: Unsupported) -> Refusal:
        error.claim(self.out.source and self.out.source._replace(span=()))
        columns = columns_behind(error, self._row) if self._row else ()
        return Refusal(self.step, error.construct, error.remedy, error.place, columns)

    def _check_classes(self) -> None:
        """A class of the rows may have changed since they were put in columns."""
        source = self.spec.source
        for cls in own_classes(source) if isinstance(source, Shape) else ():
            found = self.out.fetch(self.root, members.class_for_rows, cls).object
            purity.left_out(self.out).classes[found] = None
            if not issubclass(cls, tuple):
                if not (isinstance(found, type) and (is_plain_class(found) or is_plain_enum(found))):
                    raise Unsupported(
                        f"the class `{cls.__name__}` as it now is",
                        "it does as it was when its rows were made",
                    )
            elif not (
                isinstance(found, type)
                and is_named_tuple(found)
                and vars(found).get("_fields") == vars(cls).get("_fields")
            ):
                raise Unsupported(
                    f"the named tuple `{cls.__name__}`, of which a part has been replaced",
                    "one as `namedtuple` made it does",
                )

    def _function(self, index: int) -> Value:
        return objects.from_ref(self.out, self.out.fetch(self.root, operator.getitem, index))

    def _row_by_row(self) -> None:
        out = self.out
        row, stop = out.shared(slots.ROW), out.shared(slots.STOP)
        is_sieved = Kind.FILTER in self.spec.kinds and _UNSIEVED not in out.knowledge.facts
        picker = RowPicker(out) if is_sieved else None
        with out.loop() as finished:
            if picker:
                picker.advance(finished)
            out.jump_if(out.compare("sge", out.get(row), out.get(stop)), finished, is_rare=True)
            start = self._row_start = out.block
            out.set(out.shared(slots.EMITTED), 0)
            out.jump(body := out.graph.new_block())
            out.block = body
            self._run(0, self._read(out.get(row)))
            out.jump(end := out.graph.new_block())
            out.block = end
            self._commit()
            out.increase(row)
            self._sieving = (picker, body, end) if picker else None
        out.jump(out.done)
        if picker and not self._sieving:
            raise out.learn(_UNSIEVED)
        if Request.SCRATCH in out.notes and KEEPS_SCRATCH not in out.notes:
            with out.at(start):
                out.release(out.get(out.shared(slots.SCRATCH.base)))

    def _whole_partition(self) -> None:
        """The function pulls its rows, and the kernel asks for each batch. It cannot stop between rows."""
        out = self.out
        out.streams_input = True
        self.step = self._whole
        function: Any = self._function(self._whole)
        reader, with_index = function.items
        if not out.constant(with_index):
            self._call_on_partition(reader)
        elif _FIRST_APART in out.knowledge.facts:
            self._first_apart(reader, out.argument(slots.PARTITION))
        else:
            try:
                self._call_on_partition(reader, integer(out.argument(slots.PARTITION)))
            except Unsupported as refusal:
                if self.step != self._whole or out.is_stale or isinstance(refusal, TooLarge):
                    raise
                raise out.learn(_FIRST_APART) from None

    def _first_apart(self, reader: Value, index: Operand) -> None:
        """Write the function once for partition 0 and once for the rest, as one that skips a header needs."""
        out = self.out
        out.block, later = out.fork(out.compare("eq", index, 0))
        with out.within("first partition"):
            self._call_on_partition(reader, integer(0))
        # No task runs both, so what the first keeps in memory is nothing to the second.
        set_aside = out.notes & {Request.SCRATCH}
        out.notes -= set_aside
        out.carried.clear()
        out.block, out.bounds[index] = later, (1, INT_MAX)
        self._call_on_partition(reader, integer(index))
        out.notes |= set_aside

    def _call_on_partition(self, reader: Value, *index: Value) -> None:
        out = self.out
        with suppress(Diverged):
            self._expand(self._whole + 1, call(out, reader, *index, self._partition_rows()))
            self._commit()
            out.jump(out.done)

    def _partition_rows(self) -> PartitionRows:
        out = self.out
        row, stop = out.shared(slots.ROW), out.shared(slots.BATCH_ROWS)
        holds_rows, has_read = HOLDS_ROWS in out.knowledge.facts, False

        def reach(done: Block) -> Operand:
            if has_read or self._holds_memory():
                if not has_read:
                    lasting.make_last(out, [*lasting.containers_made(out), *out.carried])
                if not holds_rows:
                    raise out.learn(HOLDS_ROWS)
                out.notes.add(HOLDS_ROWS)
            with out.when(out.compare("sge", out.get(row), out.get(stop)), is_rare=True):
                out.ask(Request.NEXT_BATCH, 0, [row, stop])
            out.jump_if(out.compare("sge", out.get(row), out.get(stop)), done, is_rare=True)
            if not holds_rows:
                out.release(out.get(out.shared(slots.SCRATCH.base)))
            return out.increase(row)

        def advance(done: Block) -> Value:
            nonlocal has_read
            # A list in a column is read from the batch that is current, so one that may be kept is copied.
            value, has_read = self._read(reach(done), copies_containers=holds_rows), True
            return in_place.changeable_row(out, value, expands=False)

        @contextmanager
        def forgetting() -> Iterator[None]:
            nonlocal has_read
            had_read, unnoted = has_read, {Request.SCRATCH} - out.notes
            yield
            has_read, out.notes = had_read, out.notes - unnoted

        rows = PartitionRows(advance, reach, forgetting)
        return rows.made_into(lambda done: self._next_kept(advance, done)) if self._whole else rows

    def _next_kept(self, advance: Callable[[Block], Value], done: Block) -> Value:
        """The next row that passes the filters before a function of a whole partition."""
        out, dropped = self.out, self.out.graph.new_block()
        with out.loop() as kept:
            row, before = advance(done), (out.effects, out.ways_aside)
            with out.handled_by([]):
                for index in range(self._whole):
                    out.jump_if(out.negate(truth(out, call(out, self._function(index), row))), dropped)
            out.jump(kept)
            out.block = dropped
        if (out.effects, out.ways_aside) != before:
            # An odd row here would replay the whole partition. In a kernel of its own, it costs one row.
            raise Unsupported("this filter within a function of a partition", "it does by itself")
        return row

    def _holds_memory(self) -> bool:
        """Whether anything may point into earlier rows or scratch memory at the first place that reads a row.

        Only a loop leads back there, so it would have to be allocated beforehand or be carried round.
        """
        leaves = [leaf for type in self.out.carried for leaf in leaves_of(type)]
        carries = not all(lasting.is_self_contained(self.out, leaf) for leaf in leaves)
        return carries or Request.SCRATCH in self.out.notes

    def _read(self, row: Operand, copies_containers: bool = False) -> Value:
        out, source = self.out, self.spec.source
        if isinstance(source, TableLayout):
            table = KeyedTableWriter(out, source)
            out.notes.add(LISTS_ARE_RECORDS)
            return Record([table.key(table.entry(row)), table.state(table.entry(row))])
        if isinstance(source, Backlog):
            sink: Any = self.spec.sink
            self.plan.key, value = read_backlog(out, source, KeyedTableWriter(out, sink.least), row)
            self.plan.shares_values = source.expands
            return Record([self.plan.key.value, value])
        if isinstance(source, Given):
            type = type_of(source.shape)
            return assemble(
                type, (out.argument(slots.Given(i), kind) for i, kind in enumerate(kinds_of(type)))
            )
        self._row = as_wanted(out, ColumnPlace(source, INPUT, ()).read(out, row, always_valid=True))
        return copies.own_row(out, self._row, copies_containers)

    def _run(self, index: int, row: Value) -> None:
        """Write the steps from `index` on, and the sink."""
        out, kinds = self.out, self.spec.kinds
        before, self.step, self._furthest = self.step, index, max(self._furthest, index)
        try:
            with out.handled_by([]), out.within(("step", index)):
                if index == len(kinds):
                    effects, self.plan.is_reached = out.effects, True
                    self.spec.sink.write(out, row, self.plan)
                    if out.effects != effects and DRAWS in out.notes:
                        raise Unsupported(
                            "drawing random numbers while combining rows",
                            "drawing them in a `map` before does",
                        )
                    if out.effects != effects and self.plan.expands:
                        # A row that steps aside takes back its additions, but not the outputs that made them.
                        raise Unsupported(
                            "adding to an accumulator while combining the rows of a `flatMap`",
                            "adding in a `map` before does",
                        )
                    if self.plan.expands:
                        out.increase(out.shared(slots.EMITTED))
                else:
                    out.source = None
                    self._step(index, call(out, self._function(index), self._argument(index, row)), row)
        except Unsupported as refusal:
            # The code that handed this row on must not take the refusal for its own.
            refusal.claim(out.source, [row])
            raise
        except Diverged:
            self.step = before
            raise
        self.step = before

    def _run_anew(self, index: int, row: Value) -> None:
        """As `_run`, for one of the several outputs of a step."""
        before, self.out.row = self.out.row, object()
        try:
            self._run(index, row)
        finally:
            self.out.row = before

    def _argument(self, index: int, row: Value) -> Value:
        """A map may change the parts of its row that no other row, and nothing captured, can hold."""
        *before, kind = self.spec.kinds[: index + 1]
        if kind is not Kind.FILTER:
            expands = not {*before} <= {Kind.MAP, Kind.FILTER}
            row = in_place.changeable_row(self.out, row, expands)
        if kind is not Kind.MAP or not {*before} <= {Kind.MAP, Kind.FILTER}:
            return row
        is_own = Kind.MAP not in before or READS_CONTAINER not in self.out.notes
        return ownership.hand_over(self.out, row) if is_own else row

    def _step(self, index: int, result: Value, row: Value) -> None:
        out, kind = self.out, self.spec.kinds[index]
        if kind is Kind.MAP:
            self._run(index + 1, result)
        elif kind is Kind.FILTER:
            keeps = truth(out, result)
            if keeps is not FALSE:
                with out.when(keeps):
                    self._run(index + 1, row)
        else:
            self._expand(index + 1, result)

    def _expand(self, index: int, outputs: Value) -> None:
        """Run the steps from `index` on for each of the outputs."""
        out = self.out
        out.once("first expansion", lambda: len(out.accesses))
        are_new = new_containers.has_own_items(out, outputs)

        def run(item: Value) -> None:
            if are_new:
                new_containers.renew(out, item)
            self._run_anew(index, item)

        for_each(out, outputs, run)

    def _commit(self) -> None:
        for working, committed in self.out.journal:
            self.out.set(committed, self.out.get(working))

    def _check(self) -> None:
        out = self.out
        self._check_purity()
        in_place.check_sharing(out)
        check_gatherings(out)
        reuse.check(out)
        if copies.changes_rows(out):
            out.notes.add(CHANGES_ROWS)
        if any((site, True) in out.accesses[since:] for site, since in self.plan.output_sites):
            out.notes.add(CHANGES_OUTPUTS)
        if SHOWS_SET_ORDER in out.notes and self.plan.expands and self.spec.sink not in (Columns(), Count()):
            # CPython gives an odd row's outputs in another order, so those in the sink must be taken back.
            self.step = len(self.spec.kinds)
            raise Unsupported("combining rows that come in the order of a `set`", "`sorted(...)` of it does")

    def _check_purity(self) -> None:
        check_purity(self.out)
        # Rows of other types get further than the kernel's, so all that lies beyond is left out.
        for index in range(self._furthest + 1, 0 if self.plan.is_reached else len(self.root.object)):
            self.step, left_out = min(index, len(self.spec.kinds)), purity.left_out(self.out)
            left_out.exists = True
            left_out.held.append([self._function(index)])
            check_purity(self.out)

    def _finish(self) -> Kernel:
        out, graph = self.out, self.out.graph
        changes = [i for i in graph.instructions() if i.effect not in _HARMLESS]
        branches = sum(len(block.targets) != 1 for block in graph.blocks())
        # The three blocks that do not jump are the loop's test and the two exits.
        is_idle = not changes and branches == 3 and not out.journal and self.plan.output is not None
        write_exits(out)
        if self._row_start and not self._sieving and not is_idle:
            fetch_ahead(out, self._row_start)
        if self._sieving:
            picker, body, end = self._sieving
            if not picker.sieve(body, end):
                raise out.learn(_UNSIEVED)
        return Kernel(finish(out), self.plan, out.notes, is_idle)


_FIRST_APART = "the first partition has code of its own"
_UNSIEVED = "no row can be sieved out"
_HARMLESS = (Effect.PURE, Effect.READ, Effect.GET, Effect.SET)
