"""Python gets only the fields that its functions can touch, and cannot tell."""

from collections import namedtuple

import pytest

from colspark import Row
from colspark.columns.column import Column, LazyColumn
from colspark.columns.decode import decode
from colspark.columns.encode import encode
from colspark.core import pickling
from colspark.plan.steps import Kind
from colspark.runtime.interpreter import composed
from colspark.runtime.projection import Projector

ROWS = [Row(a=i, b=str(i), count=2.5, at=Row(x=-i, y=[i])) for i in range(5)]
EVERY_FIELD = {"a", "b", "count", "at"}
Tree = namedtuple("Tree", "kind height")


def scaled(row, factor):
    return row.a * factor


def unless_large(row):
    try:
        return [0][row.a]
    except IndexError:
        return row["b"]


def renamed(row):
    other = row
    return other.a


def carried_round(row):
    for turn in range(2):
        if turn:
            return tuple(last)  # noqa: F821
        last = row  # noqa: F841
    return None


def outputs_and_fields(steps, rows=ROWS):
    """What the steps make of the projected rows, which have been to another process, and the fields read."""
    (whole,), read = encode(rows), set()
    names = whole.shape.names or range(len(whole.children))
    fields = [
        LazyColumn(field.shape, field.length, lambda name=name, field=field: read.add(name) or field)
        for name, field in zip(names, whole.children, strict=True)
    ]
    projected = Projector(steps).project(Column(whole.shape, whole.length, (), fields))
    outputs = list(composed(steps, 0)(decode(pickling.loads(pickling.dumps(projected)))))
    assert repr(outputs) == repr(list(composed(steps, 0)(rows)))
    return read


@pytest.mark.parametrize(
    ("function", "fields"),
    [
        (lambda r: r.a + 1, {"a"}),
        (lambda r: (r["b"], r["count"]), {"b", "count"}),
        (lambda r: r[1].upper(), {"b"}),
        (lambda r: f"{r.a}{r[1]}", {"a", "b"}),
        (lambda r: r.at.y + [r.at.x], {"at"}),
        (lambda r: r.a if r.a > 2 else r.b, {"a", "b"}),
        (lambda r: scaled(r, 2), {"a"}),
        (lambda r: [r.a for _ in r.b], {"a", "b"}),
        (unless_large, {"a", "b"}),
        (lambda r: 1, set()),
        (lambda r: r, EVERY_FIELD),
        (lambda r: r.count(0), EVERY_FIELD),
        (lambda r: r[-1], EVERY_FIELD),
        (lambda r: r[:2], EVERY_FIELD),
        (lambda r: r[r.a % 2], EVERY_FIELD),
        (lambda r: (r.a, len(r)), EVERY_FIELD),
        (lambda r: r.a and r, EVERY_FIELD),
        (lambda r: r.asDict()["a"], EVERY_FIELD),
        (lambda r: scaled(factor=2, row=r), EVERY_FIELD),
        (lambda r: (lambda: r)(), EVERY_FIELD),
        (lambda r: locals()["r"].b, EVERY_FIELD),
        (lambda *rows: rows[0].b, EVERY_FIELD),
        (renamed, {"a"}),
        (lambda r: (r.a, r.at)[1].x, {"a", "at"}),
        (lambda r: r is None or r.b, {"b"}),
        (carried_round, EVERY_FIELD),
        (repr, EVERY_FIELD),
    ],
)
def test_fields_of_a_row(function, fields):
    assert outputs_and_fields([(Kind.MAP, (function,))]) == fields


def test_other_records():
    def unpacked(pair):
        _, (first, _) = pair
        return first

    assert outputs_and_fields([(Kind.MAP, (unpacked,))], [(1, Row(a=2, b=3))]) == {0, 1}
    assert outputs_and_fields([(Kind.MAP, (unpacked,))], [(1, {"a": 2, "b": 3})]) == {0, 1}
    assert outputs_and_fields([(Kind.MAP, (lambda t: t.height,))], [Tree("oak", 3)]) == {"height"}
    assert outputs_and_fields([(Kind.MAP, (lambda d: d["n"],))], [{"m": 1, "n": 2}]) == {"n"}
    assert outputs_and_fields([(Kind.MAP, (lambda d: d.get("n"),))], [{"m": 1, "n": 2}]) == {"m", "n"}
    assert outputs_and_fields([(Kind.MAP, (lambda p: p[1],))], [(1, 2, 3)]) == {1}


def test_a_filter_passes_its_row_on_to_the_next_reader():
    odd = Kind.FILTER, (lambda r: r.a % 2,)
    assert outputs_and_fields([odd, (Kind.FLAT_MAP, (lambda r: r.b,))]) == {"a", "b"}
    assert outputs_and_fields([odd, (Kind.COUNT, ())]) == {"a"}
    assert outputs_and_fields([odd]) == outputs_and_fields([odd, (Kind.TAKE, (1,))]) == EVERY_FIELD
