"""Changing the elements of an array that may be changed."""

from __future__ import annotations

from colspark.compiler.emit.arrays import Array, Elements, Matrix, span
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.undo_log import UndoLog
from colspark.compiler.model.values import Value
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.numpy.broadcasting import Broadcastable, reader
from colspark.compiler.rules.numpy.storage import as_type, common_length, item_as


def as_source(out: Emitter, target: Array, source: Broadcastable) -> Array:
    """What is assigned to `target`, as an array. A number becomes one element of the target's dtype."""
    if isinstance(source, Value):
        source = Elements(target.dtype, 1, registers=[item_as(out, source, target.dtype)])
    if len(source.lengths) > len(target.lengths):
        raise Unsupported("assigning a matrix to a vector", "assigning a vector or a number does")
    return source


def assign(out: Emitter, target: Array, source: Broadcastable) -> None:
    """`target[...] = source`, where the two share no memory."""
    source = as_source(out, target, source)
    for ours, theirs in zip(reversed(target.lengths), reversed(source.lengths), strict=False):
        common_length(out, [ours] if theirs == 1 else [ours, theirs])
    # NumPy may have written some elements by the time that a cast fails, so all are cast first.
    given = as_type(out, source, target.dtype)
    UndoLog.of(out).note(out, target)
    if isinstance(target, Elements):
        _assign_row(out, target, given)
        return
    rows = given if isinstance(given, Matrix) else given.as_row(out)
    if 1 not in rows.lengths:
        target.assign(out, rows)
        return
    with out.count(0, target.lengths[0]) as i:
        _assign_row(out, target.row(out, i), rows.row(out, 0 if rows.lengths[0] == 1 else i))


def _assign_row(out: Emitter, target: Elements, source: Elements) -> None:
    if source.length == 1:
        target.fill(out, reader(out, source, target.dtype))
    elif source.registers:
        target.part(out, 0, source.length).assign(out, source)
    else:
        target.assign(out, source)


def apart_from(out: Emitter, source: Array, target: Array) -> Array:
    """The source's elements as they are before any of the target's change."""
    if not source.is_writable or source.dtype != target.dtype:
        return source
    if isinstance(target, Elements) and source.steps != target.steps:
        # Some versions of NumPy copy such vectors element by element, even if they overlap.
        (low, high), (start, stop) = span(out, source), span(out, target)
        overlap = out.both(out.compare("ult", low, stop), out.compare("ult", start, high))
        out.step_aside_if(out.both(overlap, out.compare("ne", source.steps[-1], target.step)))
    return source.copy(out)
