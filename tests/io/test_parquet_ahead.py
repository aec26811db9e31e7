import subprocess
import sys
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from colspark.columns.column import Column, LazyColumn
from colspark.columns.decode import decode
from colspark.columns.encode import encode
from colspark.columns.shapes import INT, Struct
from colspark.io.parquet import ahead


def chunks_noting(reads, failing=None):
    def field(chunk, number):
        def load():
            reads.append((chunk, number))
            if (chunk, number) == failing:
                raise OSError("damaged")
            return encode([10 * chunk + number])[0]

        return LazyColumn(INT, 1, load)

    return (Column(Struct((INT,) * 3), 1, (), [field(c, n) for n in range(3)]) for c in range(4))


@pytest.mark.parametrize("is_idle", [False, True])
def test_only_the_fields_in_use_are_read_and_in_order(is_idle):
    reads, values, loaded = [], [], []
    for chunk in ahead.read_ahead(chunks_noting(reads), lambda: is_idle):
        loaded.append(chunk.children[1].is_loaded)
        values += decode(chunk.children[1])
    assert values == [1, 11, 21, 31]
    assert reads == [(c, 1) for c in range(4)]
    assert loaded == [False, is_idle, is_idle, is_idle]


def test_an_error_waits_until_its_field_is_read():
    values = []
    with pytest.raises(OSError, match="damaged"):
        for chunk in ahead.read_ahead(chunks_noting([], failing=(2, 1)), lambda: True):
            values += decode(chunk.children[1])
    assert values == [1, 11]


@pytest.mark.parametrize(("master", "helps"), [("local[1]", False), ("local[2]", True)])
def test_a_task_takes_no_more_cores_than_its_master_has(make_sc, tmp_path, monkeypatch, master, helps):
    table = pa.table({"n": range(5000), "name": [f"é{n % 7}" for n in range(5000)], "xs": [[1]] * 5000})
    pq.write_table(table, tmp_path / "t", row_group_size=500)
    threads, help = set(), ahead._help
    monkeypatch.setattr(
        ahead, "_help", lambda fields: (threads.add(threading.current_thread()), help(fields))
    )
    rows = make_sc(master, **{"colspark.compile": "require"}).parquetFile(tmp_path / "t", minPartitions=1)
    assert rows.map(lambda r: f"{r.name} {r.n + r.xs[0]}").collect() == [
        f"é{n % 7} {n + 1}" for n in range(5000)
    ]
    assert bool(threads) == helps
    assert not any(thread.is_alive() for thread in threads)


def test_a_job_that_outlives_the_main_thread(tmp_path):
    pq.write_table(pa.table({"n": range(5000)}), tmp_path / "t", row_group_size=500)
    script = """
import sys, threading
from colspark import SparkContext

numbers = SparkContext("local[2]").parquetFile(sys.argv[1], minPartitions=1).map(lambda r: r.n + 1)
numbers.sum()
threading.Thread(target=lambda: (threading.main_thread().join(), print(numbers.sum()))).start()
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "t"], capture_output=True, text=True)
    assert done.stdout.split() == ["12502500"], done.stderr
