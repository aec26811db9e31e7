"""The runtime alone, with no task or context."""

import pytest

from colspark.columns.decode import decode
from colspark.columns.encode import encode
from colspark.core.metrics import RowCounts
from colspark.plan.steps import Kind
from colspark.runtime import columns
from colspark.runtime.columns import ColumnSink
from colspark.runtime.folding import Folder
from colspark.runtime.host import Host
from colspark.runtime.loop import StepLoop
from colspark.runtime.steps import FusedSteps
from colspark.runtime.table.keyed import KeyedTable
from colspark.runtime.table.sink import KeyedSink


def loop_of(kind, function, host=None):
    return StepLoop(FusedSteps([(kind, (function,))]), host or Host())


def rows_of(chunks):
    return [row for chunk in chunks for row in decode(chunk)]


def test_a_function_runs_on_a_column_with_its_odd_rows_in_their_places():
    loop, rows = loop_of(Kind.MAP, lambda x: x * x), [1, 2**40, 3, 2**41]
    assert rows_of(ColumnSink(loop).outputs(*encode(rows))) == [x * x for x in rows]
    assert loop.counts == RowCounts(rows_compiled=2, rows_stepped_aside=2)


@pytest.mark.parametrize(
    ("kind", "function", "rows"),
    [
        (Kind.MAP, lambda i: f"{i:05}" * 4000, range(1000)),
        (Kind.MAP, lambda i: f"{i * 2**62 * (i % 20 == 0) % 7:05}" * 4000, range(1000)),
        (Kind.MAP, lambda i: f"{i * 2**62 % 7:05}" * 4000, range(1000)),
        (Kind.FLAT_MAP, lambda n: (f"{i:05}" * 4000 for i in range(n)), [50] * 20),
    ],
)
def test_batches_of_large_rows_are_cut_by_bytes(monkeypatch, kind, function, rows):
    monkeypatch.setattr(columns, "MAX_BATCH_BYTES", 1 << 20)
    monkeypatch.setattr(columns, "BATCH_BYTES", 1 << 18)
    chunks = list(ColumnSink(loop_of(kind, function)).outputs(*encode(list(rows))))
    outputs = list(map(function, rows))
    assert rows_of(chunks) == (outputs if kind is Kind.MAP else [row for some in outputs for row in some])
    assert max(chunk.nbytes for chunk in chunks) < 5 << 20


def test_states_that_keep_being_replaced_do_not_fill_a_table():
    loop = loop_of(Kind.MAP, lambda i: (i % 10, f"{i:010}" * 100), Host(memory=4 << 20))
    table = KeyedTable([max], loop.steps.none, loop.host)
    Folder(loop, KeyedSink(table, None, max)).fold(*encode(list(range(20_000))))
    table.validate()
    assert table.nbytes < 2 << 20
    assert rows_of(table.drain()) == [(i % 10, f"{i:010}" * 100) for i in range(19_990, 20_000)]
    assert loop.counts == RowCounts(rows_compiled=20_000)


def test_validate_notices_a_key_with_two_states():
    loop = loop_of(Kind.MAP, lambda i: (i, i))
    table = KeyedTable([max], loop.steps.none, loop.host)
    Folder(loop, KeyedSink(table, None, max)).fold(*encode([1, 2]))
    table._objects[1] = 5
    with pytest.raises(AssertionError):
        table.validate()
