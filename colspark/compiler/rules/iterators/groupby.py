"""`itertools.groupby`. The runs are cut beforehand, and each is given as an iterator over its part."""

from __future__ import annotations

import itertools

from colspark.columns.shapes import NONE
from colspark.compiler.emit.dispatch import call
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import Body, Cursor, Stream, for_each, gather_early, opened
from colspark.compiler.emit.patterns import ANY, WHOLE
from colspark.compiler.emit.rule_table import rule
from colspark.compiler.ir.graph import Block
from colspark.compiler.ir.operands import Operand
from colspark.compiler.model.values import Record, Value
from colspark.compiler.rules.containers.records import same_item


@rule(itertools.groupby, WHOLE, ANY)
def _groupby(out: Emitter, iterable: Value, key: Value | None = None) -> Value:
    source = opened(out, iterable)

    def keyed(body: Body) -> None:
        def visit(item: Value) -> None:
            body(Record([item if key is None or key.type == NONE else call(out, key, item), item]))

        for_each(out, source, visit)

    pairs = gather_early(out, Stream(out, keyed))
    count = pairs.type.length(out, pairs)
    # The next item that a run may give, and where the latest run ends.
    position, end = out.variable(0), out.variable(0)

    def part(index: Operand, field: int) -> Value:
        return pairs.type.item(out, pairs, index).items[field]

    def next_run(done: Block) -> Value:
        out.set(position, start := out.get(end))
        out.jump_if(out.compare("sge", start, count), done)
        own = part(start, 0)
        with out.loop() as ended:
            out.increase(end)
            out.jump_if(out.compare("sge", out.get(end), count), ended)
            with out.uncaught():
                out.jump_if(out.negate(same_item(out, own, part(out.get(end), 0))), ended)
        stop = out.get(end)

        def next_item(finished: Block) -> Value:
            # Once a later run has been asked for, the position is past this one's stop.
            out.jump_if(out.compare("sge", out.get(position), stop), finished)
            return part(out.increase(position), 1)

        run = Cursor(next_item)
        run.loops = out.loops
        return Record([own, run])

    runs = Cursor(next_run)
    runs.loops = out.loops
    return runs
