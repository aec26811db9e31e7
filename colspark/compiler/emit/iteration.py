"""Iteration in two styles: cursors, which a loop pulls from, and streams, which push into a loop's body.

A generator is a stream: its consumer is written out at each `yield`. A `for` statement cannot be inlined
like that, so it gets the generator's items in a list, which is the same as long as making them has no effect.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from colspark.columns.shapes import Vector
from colspark.compiler.emit import lengths, origins, sequences
from colspark.compiler.emit.dispatch import apply
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.ir.builder import Diverged
from colspark.compiler.ir.graph import Block
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.notes import CHANGES_IN_PLACE, GATHERS_EARLY
from colspark.compiler.model.values import (
    INT_MAX,
    Choice,
    CompileTimeType,
    ObjectType,
    Record,
    SequenceType,
    Value,
    describe,
    none,
)
from colspark.compiler.refusals import Unsupported

Body = Callable[[Value], object]

# The body of a loop over a record with no more fields than this is written once for each.
MAX_UNROLLED = 4
# A set in braces, or a dict with keys other than constant strings, stays in registers, repeats and all, while
# the code only looks things up in it. This is learned when it does more.
NO_DISPLAYS = "displays are tables"


class Cursor(Value):
    """An iterator. `advance(done)` jumps to the block `done`, or gives the next item."""

    name = "an iterator"

    def __init__(self, advance: Callable[[Block], Value]) -> None:
        super().__init__(CompileTimeType(self.name))
        self._advance = advance
        # The loops that were open when it was made, and whether a gathered generator has read ahead in it.
        self.loops: tuple[object, ...] = ()
        self._reader: object = None

    def next(self, out: Emitter, done: Block) -> Value:
        self._note_reader(out)
        return self._advance(done)

    def _note_reader(self, out: Emitter) -> None:
        gatherings = _gatherings(out)
        is_repeated = any(not set(loops) <= set(self.loops) for loops in gatherings)
        if is_repeated or (self._reader is not None and not any(g is self._reader for g in gatherings)):
            raise Unsupported(
                "reading an iterator both by itself and through a generator in a `for` statement",
                "reading it one way does",
            )
        self._reader = gatherings[-1] if gatherings else None


class Adapter(Cursor):
    """A cursor with no position of its own, over others."""

    def next(self, out: Emitter, done: Block) -> Value:
        return self._advance(done)


class PartitionRows(Cursor):
    """A partition's rows. `skip(done)` passes over one, which unlike reading it keeps nothing in memory."""

    def __init__(
        self,
        advance: Callable[[Block], Value],
        skip: Callable[[Block], object],
        forgetting: Callable[[], AbstractContextManager[None]],
    ) -> None:
        """Within `forgetting()`, code may read rows and allocate, but keeps nothing of either."""
        super().__init__(advance)
        self._skip, self._forgetting = skip, forgetting

    def made_into(self, advance: Callable[[Block], Value]) -> PartitionRows:
        """An iterator of what is made of these rows alone, whose items can be passed over likewise."""

        def skip(done: Block) -> None:
            with self._forgetting():
                advance(done)

        return PartitionRows(advance, skip, self._forgetting)

    def unread(self, out: Emitter) -> Cursor:
        """The same iterator with None for each row, for a caller that will not look at them."""

        def advance(done: Block) -> Value:
            self._note_reader(out)
            self._skip(done)
            return none()

        return Adapter(advance)


def _gatherings(out: Emitter) -> list[list[object]]:
    """For each generator that is being gathered, the loops that were open when that began."""
    gatherings: list[list[object]] = out.once("gatherings", list)
    return gatherings


class Stream(Value):
    """An iterator that can be read once: `feed(body)` writes a loop that runs `body` on each item."""

    def __init__(self, out: Emitter, feed: Callable[[Callable[[Value], None]], object]) -> None:
        super().__init__(CompileTimeType("a generator"))
        self._feed: Callable[[Callable[[Value], None]], object] | None = feed
        self._loops = set(out.loops)

    def feed(self, out: Emitter, body: Body) -> None:
        feed, self._feed = self._feed, None
        if feed is None or not self._loops.issuperset(out.loops):
            raise Unsupported("reading a generator more than once", "a list of its items does")
        feed(body)  # type: ignore[arg-type]


class FewItems(Stream):
    """A stream of a few known items, so that each can keep a type of its own when they are unpacked."""

    def __init__(self, out: Emitter, items: Record) -> None:
        super().__init__(out, lambda body: for_each(out, items, body))
        self._items = items

    def take(self, out: Emitter) -> Record:
        self._feed = self._feed and (lambda _: None)
        self.feed(out, lambda _: None)
        return self._items


def items_of(out: Emitter, record: Record) -> tuple[Value, ...]:
    """What iterating over a record gives."""
    if record.type.kind in ("set", "pairs"):
        if len(record.items) > 1:
            raise out.relearn(NO_DISPLAYS)
        return tuple(item.items[0] if record.type.kind == "pairs" else item for item in record.items)  # type: ignore[attr-defined]
    if record.type.kind == "object":
        return apply(out, "items", record).items  # type: ignore[attr-defined]
    if record.type.kind == "slice":
        raise Unsupported(
            f"iterating over {describe(record.type)}", "iterating over a `list` or `tuple` does"
        )
    return tuple(map(out.text, record.type.names)) if record.type.kind == "dict" else record.items


def pick_item(out: Emitter, items: tuple[Value, ...], index: Operand) -> Value:
    """The item at an index that is known to be in range."""
    if not items:
        raise out.step_aside()
    result = items[-1]
    for i in reversed(range(len(items) - 1)):
        result = out.pick(out.compare("eq", index, i), items[i], result)
    origins.note_choice(out, result, items)
    return result


def indexed(
    out: Emitter, length: Callable[[], Operand], item: Callable[[Operand], Value], may_grow: bool = False
) -> Cursor:
    """A cursor over items by position. The length is asked at each step, as a list's may change."""
    position = out.variable(0)

    def advance(done: Block) -> Value:
        is_done = out.compare("sge", out.get(position), length())
        if may_grow:
            # An iterator that has ended stays so.
            with out.when(is_done):
                out.set(position, INT_MAX)
                raise out.jump(done)
        else:
            out.jump_if(is_done, done)
        return item(out.increase(position))

    cursor = Cursor(advance)
    cursor.loops = out.loops
    return cursor


def cursor_of(out: Emitter, value: Value) -> Cursor:
    """`iter(value)`. Types that are not sequences or records have a rule for "items"."""
    if isinstance(value, Cursor):
        return value
    cursor = _new_cursor(out, value)
    lengths.inherit(out, cursor, value)
    return cursor


def opened(out: Emitter, value: Value) -> Value:
    """What a lazy iterator reads from. Making one fails at once if the value is not iterable."""
    is_iterable = isinstance(value, Stream) or (
        isinstance(value, Record) and value.type.kind not in ("slice", "object")
    )
    return value if is_iterable else cursor_of(out, value)


def _new_cursor(out: Emitter, value: Value) -> Cursor:
    if isinstance(value, Record):
        items = items_of(out, value)
        return indexed(out, lambda: len(items), lambda index: pick_item(out, items, index))
    if isinstance(value, Stream | Choice):
        value = gather_early(out, value)
    if isinstance(own := value.type, SequenceType):
        may_grow = isinstance(own, sequences.ScratchList)
        return indexed(
            out, lambda: own.length(out, value), lambda index: own.item(out, value, index), may_grow
        )
    result = apply(out, "items", value)
    if isinstance(result, Cursor):
        result.loops = out.loops
    return cursor_of(out, result)


def gather_early(out: Emitter, value: Value) -> Value:
    """A list of the items, for code that CPython would give them to one at a time."""
    effects, first_access = out.effects, len(out.accesses)
    _gatherings(out).append(list(out.loops))
    try:
        with out.uncaught():
            gathered = gather(out, value)
    finally:
        _gatherings(out).pop()
    if out.effects != effects:
        raise Unsupported(
            "a `for` statement over a generator that draws numbers or adds to an accumulator",
            "one over a list of its items does",
        )
    out.notes.add(GATHERS_EARLY)
    out.once("early accesses", list).append((first_access, len(out.accesses)))
    return gathered


def check_gatherings(out: Emitter) -> None:
    """The kernel is written. Refuse it if running a generator ahead of its loop could show."""
    may_show = GATHERS_EARLY in out.notes and CHANGES_IN_PLACE in out.notes
    for start, stop in out.once("early accesses", list):
        early, later = set(out.accesses[start:stop]), set(out.accesses[stop:])
        may_show |= any(
            (site, True) in later or (changes and (site, False) in later) for site, changes in early
        )
    if may_show:
        raise Unsupported(
            "a `for` statement over a generator that may read what the code changes",
            "one over a list of its items does",
        )


def for_each(out: Emitter, value: Value, body: Body) -> None:
    """Write a loop over any iterable. If `body` diverges for good, so may this."""
    if isinstance(value, Choice):

        def over(option: Value) -> Value:
            for_each(out, option, body)
            return none()

        out.cases(value, over)
    elif isinstance(value, Stream):
        value.feed(out, body)
    elif isinstance(value, Record) and len(value.items) <= MAX_UNROLLED:
        for i, item in enumerate(items_of(out, value)):
            with out.within(i):
                body(item)
    elif isinstance(value, Cursor | Record) or isinstance(value.type, SequenceType):
        cursor = cursor_of(out, value)
        with out.loop() as done:
            out.poll()
            body(cursor.next(out, done))
    else:
        items = apply(out, "items", value)
        if isinstance(items, Cursor):
            items.loops = out.loops
        for_each(out, items, body)


def for_some(out: Emitter, value: Value, body: Body) -> None:
    """As `for_each`, for a body that may leave the loop."""
    before = out.suspended_tries

    def visit(item: Value) -> None:
        if out.suspended_tries > before:
            raise Unsupported(
                "leaving a generator unfinished within its `try` statement", "reading it to its end does"
            )
        body(item)

    for_each(out, value, visit)


def gather_first(out: Emitter, value: Value, most: int) -> Value:
    """As `gather`, but it asks for no more than `most` items, which is at least one."""
    result = sequences.new_list(out)

    def visit(item: Value) -> None:
        result.type.append(out, result, item)
        out.jump_if(out.compare("eq", result.type.length(out, result), most), enough)

    enough = out.graph.new_block()
    with suppress(Diverged):
        for_some(out, value, visit)
        out.jump(enough)
    out.block = enough
    return result


def gather(out: Emitter, value: Value, kind: str = "list") -> Value:
    """A new list in scratch memory of an iterable's items."""
    result = sequences.new_list(out, kind=kind)
    for_each(out, value, lambda item: result.type.append(out, result, item))
    return lengths.inherit(out, result, value)


def as_expected(out: Emitter, value: Value) -> Record | None:
    """The items, if the code suggests how many there are. A row with another number steps aside."""
    if (count := lengths.expected(out, value)) is None:
        return None
    items = value if isinstance(value.type, SequenceType) else gather(out, value)
    out.step_aside_if(out.compare("ne", items.type.length(out, items), count))
    return Record([items.type.item(out, items, i) for i in range(count)])


def unpack(out: Emitter, value: Value, count: int) -> tuple[Value, ...]:
    """`a, b = value`."""

    def exactly(value: Value) -> Value:
        value = value.take(out) if isinstance(value, FewItems) else value
        value = apply(out, "items", value) if isinstance(value.type, Vector | ObjectType) else value
        if isinstance(value, Record):
            if len(items_of(out, value)) != count:
                raise out.throw(ValueError)
            return Record(items_of(out, value))
        if not isinstance(value.type, SequenceType):
            # CPython stops one item past the last that it wants.
            value = gather_first(out, value, count + 1)
        out.raise_if(out.compare("ne", value.type.length(out, value), count), ValueError)
        return Record([value.type.item(out, value, i) for i in range(count)])

    result = out.cases(value, exactly)
    assert isinstance(result, Record)
    return result.items


def unpack_around(out: Emitter, value: Value, before: int, after: int) -> tuple[Value, ...]:
    """`a, *rest, b = value`."""
    if isinstance(value, Record):
        items = items_of(out, value)
        stop = len(items) - after
        if stop < before:
            raise out.throw(ValueError)
        return (*items[:before], sequences.list_of(out, items[before:stop]), *items[stop:])
    source = value if isinstance(value.type, SequenceType) else gather(out, value)
    end = out.op("sub", source.type.length(out, source), after)
    out.raise_if(out.compare("slt", end, before), ValueError)
    rest = sequences.new_list(out)
    with out.count(before, end) as index:
        rest.type.append(out, rest, source.type.item(out, source, index))
    firsts = [source.type.item(out, source, i) for i in range(before)]
    return (*firsts, rest, *(source.type.item(out, source, out.add(end, i)) for i in range(after)))
