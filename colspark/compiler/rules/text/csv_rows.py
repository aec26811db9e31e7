"""`csv.reader` and `csv.DictReader`, and the `io.StringIO` that they are often given."""

from __future__ import annotations

import csv
import io
from typing import Any, NamedTuple

from colspark.columns.shapes import NONE, STR
from colspark.compiler.emit import parsed_json, sequences
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import Cursor, PartitionRows, cursor_of, for_each
from colspark.compiler.emit.json_text import BUILDS_NODES
from colspark.compiler.emit.parsed_json import CSV_ROW, JsonDict, set_words
from colspark.compiler.emit.patterns import ANY, WHOLE, HostType
from colspark.compiler.emit.rule_table import rule
from colspark.compiler.ir.graph import Block
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model import slots
from colspark.compiler.model.values import UNKNOWN, Record, Value, describe, integer
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.objects.spreading import constant_names
from colspark.compiler.rules.text.views import between, first_byte, size_of
from colspark_kernels import csv_reading, splitting
from colspark_kernels import json_reading as nodes
from colspark_kernels.csv_reading import ABSENT, BETWEEN_RECORDS, STATE_BITS
from colspark_kernels.memory import copy_bytes
from colspark_kernels.splitting import PIECE
from colspark_kernels.text import SLACK

# CPython refuses a longer field, unless it has been told otherwise. A longer record is left to it.
MAX_RECORD_BYTES = 128 << 10
_DIALECTS = {"excel": csv.excel, "excel-tab": csv.excel_tab, "unix": csv.unix_dialect}
_QUOTINGS = csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC, csv.QUOTE_NONE


class Dialect(NamedTuple):
    """As the routines take it."""

    delimiter: int
    quote: int
    escape: int
    options: int

    @property
    def has_numbers(self) -> bool:
        return bool(self.options & csv_reading.MARKS_UNQUOTED)

    @property
    def has_tidy_lines(self) -> bool:
        skips_delimiters = self.delimiter == ord(" ") and self.options & csv_reading.SKIP_SPACES
        return not (self.has_numbers or skips_delimiters)


def _dialect(out: Emitter, base: Value | None, options: dict[str, Value]) -> Dialect:
    refusal = Unsupported(
        "this dialect of CSV", "one of the `csv` module's own does, with constant options that are ASCII"
    )
    named: Any = "excel" if base is None else base.type.object if isinstance(base.type, HostType) else None
    named = _DIALECTS.get(named or base and out.constant(base), named)  # type: ignore[arg-type]
    known = {name: out.constant(value) for name, value in options.items()}
    if named not in _DIALECTS.values() or UNKNOWN in known.values():
        raise refusal
    try:
        own = csv.reader((), named, **known).dialect
    except (TypeError, ValueError):
        raise refusal from None
    marks = own.delimiter, own.quotechar if own.quoting != csv.QUOTE_NONE else None, own.escapechar
    present = "".join(filter(None, marks))
    is_numeric = own.quoting == csv.QUOTE_NONNUMERIC
    # Versions of Python differ on marks that clash, and on whether an escaped field is a number.
    clashes = len({*present, "\r", "\n"}) < len(present) + 2 or " " in marks[1:]
    if not present.isascii() or clashes or own.quoting not in _QUOTINGS or (is_numeric and own.escapechar):
        raise refusal
    delimiter, quote, escape = (ord(mark) if mark else ABSENT for mark in marks)
    bits = (
        csv_reading.DOUBLE_QUOTE * own.doublequote
        | csv_reading.SKIP_SPACES * own.skipinitialspace
        | csv_reading.STRICT * own.strict
        | csv_reading.MARKS_UNQUOTED * is_numeric
    )
    return Dialect(delimiter, quote, escape, bits)


def _hold_scratch(out: Emitter) -> None:
    """Keep what is in scratch memory when a partition's next row is read, which frees all above the base."""
    if out.streams_input:
        out.set(out.shared(slots.SCRATCH.base), out.get(out.shared(slots.SCRATCH.top)))


class _Record:
    """Writes the reading of one record, which takes as many lines as it needs from one place in the code."""

    def __init__(self, out: Emitter, dialect: Dialect) -> None:
        self.out, self.dialect = out, dialect
        self.state = out.variable(BETWEEN_RECORDS)
        # The fields so far of a record that is not tidy: their address, their bytes, and the room for them.
        self.bytes, self.size, self.room = (out.variable(0) for _ in range(3))
        # The base and the end of the scratch memory before those were held.
        self.base, self.end = out.variable(0), out.variable(0)

    def read(self, lines: Cursor, done: Block) -> Value:
        out, ended = self.out, self.out.graph.new_block()
        arrivals: list[tuple[Block, list[Value]]] = []
        with out.loop() as scanned:
            line = out.cases(lines.next(out, ended), _as_line)
            out.step_aside_if(
                out.compare("sgt", out.add(size_of(line), out.get(self.size)), MAX_RECORD_BYTES)
            )
            if self.dialect.has_tidy_lines:
                with out.when(self._is_in(BETWEEN_RECORDS)):
                    arrivals.append(self._split_tidy(line))
            self._scan(line)
            out.jump_if(self._is_in(BETWEEN_RECORDS), scanned)
        with out.at(ended):
            out.jump_if(self._is_in(BETWEEN_RECORDS), done)
            # The lines have ended within quotes, which closes the last field.
            is_strict = self.dialect.options & csv_reading.STRICT
            out.step_aside_if(
                out.compare("ne", out.get(self.state), -1 if is_strict else csv_reading.IN_QUOTES)
            )
            out.increase(self.size)
            out.jump(scanned)
        pieces = self._split_scanned()
        items, count = out.meet([*arrivals, (out.block, pieces)])
        fields = sequences.list_at(out, STR, items.word, count.word)
        return _with_numbers(out, fields) if self.dialect.has_numbers else fields

    def _is_in(self, state: int) -> Operand:
        return self.out.compare("eq", self.out.get(self.state), state)

    def _split_tidy(self, line: Value) -> tuple[Block, list[Value]]:
        """Gives the unfinished block where that has worked, with the pieces. It goes on where it has not."""
        out, size = self.out, size_of(line)
        spare = out.allocate(out.offset(PIECE + SLACK, size, PIECE + 1))
        items = out.add(spare, out.add(size, SLACK))
        count = out.run(csv_reading.split_tidy_line, *line.parts, *self.dialect, spare, items)
        out.block, tidy = out.fork(out.compare("eq", count, csv_reading.UNTIDY), is_rare=True)
        out.release(spare)
        with out.at(tidy):
            out.release(out.offset(items, count, PIECE))
        return tidy, [integer(items), integer(count)]

    def _scan(self, line: Value) -> None:
        out, size = self.out, self.out.get(self.size)
        needed = out.add(out.offset(size, size_of(line), 2), 2)
        with out.when(out.compare("sgt", needed, out.get(self.room))):
            is_first = out.compare("eq", out.get(self.room), 0)
            out.set(self.room, out.op("mul", needed, 2))
            moved = out.allocate(out.get(self.room))
            out.run(copy_bytes, moved, out.select(is_first, moved, out.get(self.bytes)), size)
            out.set(self.bytes, moved)
            with out.when(is_first):
                out.set(self.base, out.get(out.shared(slots.SCRATCH.base)))
                out.set(self.end, out.get(out.shared(slots.SCRATCH.end)))
            _hold_scratch(out)
        at = out.add(out.get(self.bytes), size)
        result = out.run(csv_reading.scan_line, *line.parts, *self.dialect, out.get(self.state), at)
        out.set(self.state, out.op("and", result, 2**STATE_BITS - 1))
        out.raise_if(self._is_in(csv_reading.FAILED), csv.Error)
        out.increase(self.size, out.op("lshr", result, STATE_BITS))

    def _split_scanned(self) -> list[Value]:
        out, size = self.out, self.out.get(self.size)
        base = out.shared(slots.SCRATCH.base)
        is_same_block = out.compare("eq", out.get(out.shared(slots.SCRATCH.end)), out.get(self.end))
        out.set(base, out.select(is_same_block, out.get(self.base), out.get(base)))
        room = out.offset(splitting.WINDOW_ROOM + PIECE, size, PIECE)
        items = out.allocate(room)
        # The last field's end is left out. A record without it is an empty line.
        length = out.intrinsic("smax", "i64", out.add(size, -1), 0)
        count = out.run(
            splitting.split_byte,
            out.get(self.bytes),
            length,
            csv_reading.FIELD_END,
            items,
            out.add(items, room),
        )
        out.release(out.offset(items, count, PIECE))
        return [integer(items), integer(out.select(out.compare("eq", size, 0), 0, count))]


def _as_line(line: Value) -> Value:
    if line.type != STR:
        raise Unsupported(f"reading CSV from lines of {describe(line.type)}", "reading lines of `str` does")
    return line


def _with_numbers(out: Emitter, fields: Value) -> Value:
    result = sequences.new_list(out)

    def add(field: Value) -> None:
        is_number = out.compare("eq", first_byte(out, field), csv_reading.UNQUOTED)
        item = out.branch(is_number, lambda: apply(out, float, between(out, field, 1)), lambda: field)
        result.type.append(out, result, item)

    with out.uncaught():
        for_each(out, fields, add)
    return result


def _cursor(out: Emitter, advance: Any) -> Cursor:
    cursor = Cursor(advance)
    cursor.loops = out.loops
    return cursor


@rule(csv.reader, WHOLE, ANY, rest=WHOLE)
def _reader(out: Emitter, source: Value, /, dialect: Value | None = None, **options: Value) -> Cursor:
    own, lines = _dialect(out, dialect, options), cursor_of(out, source)

    def advance(done: Block) -> Value:
        return _Record(out, own).read(lines, done)

    rows = lines.made_into(advance) if isinstance(lines, PartitionRows) else Cursor(advance)
    rows.loops = out.loops
    return rows


@rule(csv.DictReader, WHOLE, ANY, WHOLE, WHOLE, ANY, rest=WHOLE)
def _dict_reader(
    out: Emitter,
    f: Value,
    fieldnames: Value | None = None,
    restkey: Value | None = None,
    restval: Value | None = None,
    dialect: Value | None = None,
    **options: Value,
) -> Cursor:
    """A row with more or fewer fields than names steps aside, so `restkey` and `restval` are CPython's."""
    rows = _reader(out, f, dialect, **options)
    if fieldnames is None or fieldnames.type == NONE:
        if _dialect(out, dialect, options).has_numbers:
            raise Unsupported("`QUOTE_NONNUMERIC` without `fieldnames`", "it does with them")
        return _by_first_row(out, rows)
    names = constant_names(out, fieldnames)
    if not names:
        raise Unsupported("`csv.DictReader` with these `fieldnames`", "constant or captured strings do")

    def advance(done: Block) -> Value:
        with out.loop() as found:
            fields = rows.next(out, done)
            count = fields.type.length(out, fields)
            out.jump_unless(out.compare("eq", count, 0), found)
        out.step_aside_if(out.compare("ne", count, len(names)))
        values = [fields.type.item(out, fields, i) for i in range(len(names))]
        return apply(out, "dict display", Record(list(map(out.text, names))), Record(values))

    return _cursor(out, advance)


def _by_first_row(out: Emitter, rows: Cursor) -> Cursor:
    """The keys are known only at run time, so the rows are made as parsed JSON is."""
    if BUILDS_NODES not in out.knowledge.facts:
        raise out.learn(BUILDS_NODES)
    # The header's pieces and their number, which is negative until it has been read.
    keys, width, outlasts_rows = out.variable(0), out.variable(-1), not out.loops
    if not outlasts_rows:
        # If it goes on to read the partition's rows, those must not free the header's memory.
        out.allocate(0)

    def advance(done: Block) -> Value:
        with out.loop() as found:
            fields = rows.next(out, done)
            pieces, count = fields.type.address(out, fields), fields.type.length(out, fields)
            has_header = out.compare("sge", out.get(width), 0)
            out.jump_if(out.both(has_header, out.compare("ne", count, 0)), found)
            with out.when(out.negate(has_header), is_rare=True):
                # The line may be in a batch that is about to be dropped.
                with out.count(0, count) as i:
                    key = fields.type.item(out, fields, i)
                    copy = out.allocate(size_of(key))
                    out.run(copy_bytes, copy, *key.parts)
                    fields.type.set_item(out, fields, i, Value(STR, [copy, size_of(key)]))
                out.set(keys, pieces)
                out.set(width, count)
                if outlasts_rows:
                    _hold_scratch(out)
        out.step_aside_if(out.compare("ne", count, out.get(width)))
        node = parsed_json.new_node(out, dict, out.text(""))
        members = out.allocate(out.op("mul", count, nodes.MEMBER_BYTES))
        set_words(
            out,
            node,
            {nodes.MEMBERS: members, nodes.COUNT: count, nodes.ROOM: count, nodes.FLAGS: nodes.CHANGED},
        )
        with out.count(0, count) as i:
            parts = [part for run in (out.get(keys), pieces) for part in _piece(out, run, i).parts]
            words = dict(zip((nodes.KEY, nodes.KEY_LENGTH, nodes.ADDRESS, nodes.LENGTH), parts, strict=True))
            set_words(
                out,
                out.offset(members, i, nodes.MEMBER_BYTES),
                words | {nodes.KIND: nodes.STRING, nodes.NODE: 0},
            )
        return Value(JsonDict(loops=len(out.loops), path=(CSV_ROW,)), [parsed_json.note_read(out, node)])

    return _cursor(out, advance)


def _piece(out: Emitter, pieces: Operand, index: Operand) -> Value:
    return out.load_value(out.offset(pieces, index, PIECE), STR)


@rule(io.StringIO, STR, STR, only="for reading lines, with `newline` left out or empty")
def _lines_of(out: Emitter, initial_value: Value, newline: Value | None = None) -> Any:
    ending = "\n" if newline is None else out.constant(newline)
    if ending not in ("\n", ""):
        return NotImplemented
    position = out.variable(0)

    def advance(done: Block) -> Value:
        out.jump_if(out.compare("sge", out.get(position), size_of(initial_value)), done)
        rest = between(out, initial_value, out.get(position))
        size = out.run(csv_reading.line_length, *rest.parts, int(not ending), writes=False)
        out.increase(position, size)
        return between(out, rest, 0, size)

    return _cursor(out, advance)
