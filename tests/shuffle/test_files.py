"""Shuffle files: what is written comes back, as Arrow, from near or far, or is known to be damaged."""

import os
import pickle
import random
import threading
from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from colspark.columns.column import Column
from colspark.columns.decode import decode
from colspark.columns.encode import encode
from colspark.columns.gather import take
from colspark.columns.pickling import pickle_rows
from colspark.columns.shapes import Struct
from colspark.core.errors import FetchFailed
from colspark.shuffle import ShuffleStore, files, reader
from colspark.shuffle.output import Summary
from colspark.shuffle.tags import Tag
from colspark.shuffle.writer import BucketWriter

PARTITIONS = 3
ROW_MAKERS = {
    "int": lambda r: r.randrange(-(2**63), 2**63),
    "none": lambda r: None,
    "bool": lambda r: r.random() < 0.5,
    "text": lambda r: "é" * r.randrange(12),
    "empty text": lambda r: "",
    "record": lambda r: (r.random(), {"day": date(2020, 1, r.randrange(1, 9)), "raw": r.randbytes(3)}),
    "optional": lambda r: r.choice([None, "oak", "willow"]),
    "number": lambda r: r.choice([1, 2.5]),
    "list": lambda r: [r.random() for _ in range(r.randrange(4))],
    "empty list": lambda r: ([], 1),
    "nested": lambda r: [[(str(i), None)] * r.randrange(3) for i in range(r.randrange(3))],
    "lists of empty lists": lambda r: ([[]] * r.randrange(3), 7),
    "numpy": lambda r: (np.float32(r.random()), np.int8(3), np.bool_(r.random() < 0.5)),
    "vector": lambda r: np.array([r.random(), 2, 3], np.float32),
}


@pytest.fixture(autouse=True)
def check_bounds(monkeypatch):
    monkeypatch.setenv("COLSPARK_CHECK_BOUNDS", "1")


class Shuffle:
    """Two executors, which take turns at the map tasks."""

    def __init__(self, folder, held_bytes=0):
        self.folder = folder
        self.stores = {name: ShuffleStore(name, folder, held_bytes) for name in "ab"}
        self.outputs = []
        self.expected = [[] for _ in range(PARTITIONS)]
        self.requests = 0

    def map(self, *batches, bits=0):
        number, store = len(self.outputs), self.stores["ab"[len(self.outputs) % 2]]
        rng, tag = np.random.default_rng(number), Tag(map_partition=number)
        with store.writer(0, number, number, PARTITIONS) as writer:
            for batch in batches:
                if isinstance(batch, Column):
                    buckets = rng.integers(0, PARTITIONS << bits, len(batch))
                    writer.add(batch, buckets, bits, tag)
                    for bucket, row in sorted(zip(buckets, decode(batch), strict=True), key=lambda p: p[0]):
                        self.expected[bucket >> bits].append(row)
                else:
                    writer.add_pickles([(1, pickle_rows(batch))], 0, tag)
                    self.expected[1] += batch
            self.outputs = [*self.outputs, store.commit(0, number, number, writer)]

    def open(self, partition, held_bytes=2**30):
        def fetch(executor, request):
            self.requests += 1
            return pickle.loads(pickle.dumps(self.stores[executor].serve(request)))

        store = self.stores["a"]
        source = reader.Reader(store, fetch, held_bytes, lambda: self.folder / "fetched")
        return source.read(0, store.summary(0, self.outputs, PARTITIONS), partition).runs()

    def read(self, partition, held_bytes=2**30, most_rows=10**6):
        runs = self.open(partition, held_bytes)
        return [row for run in runs for chunk in run.chunks(most_rows, 2**30) for row in decode(chunk)]

    def read_all(self, **options):
        return [self.read(partition, **options) for partition in range(PARTITIONS)]


@pytest.fixture
def shuffle(tmp_path):
    return Shuffle(tmp_path)


def column_of(kind, count, seed=0):
    rng = random.Random(seed)
    (column,) = encode([ROW_MAKERS[kind](rng) for _ in range(count)])
    assert isinstance(column, Column)
    return column


@pytest.mark.parametrize("kind", ROW_MAKERS)
@pytest.mark.parametrize("held_bytes", [0, 6000, 2**20])
def test_rows_of_every_shape_come_back_in_map_order(tmp_path, kind, held_bytes):
    shuffle = Shuffle(tmp_path, held_bytes)
    shuffle.map(column_of(kind, 200).slice(13, 170), column_of(kind, 1, 1), bits=2)
    shuffle.map(column_of(kind, 50, 2), [2**70, {1}], column_of("int", 9), column_of(kind, 2, 3))
    shuffle.map()
    shuffle.map(column_of(kind, 77, 4))
    assert repr(shuffle.read_all()) == repr(shuffle.expected)
    assert repr(shuffle.read_all(most_rows=7, held_bytes=0)) == repr(shuffle.expected)
    assert Summary(shuffle.outputs, PARTITIONS).rows.tolist() == list(map(len, shuffle.expected))


@pytest.mark.parametrize("kind", ROW_MAKERS)
def test_take_gathers_rows_of_every_shape(kind):
    column, rows = column_of(kind, 60).slice(9, 50), np.random.default_rng(0).integers(0, 41, 100)
    assert repr(decode(take(column, rows))) == repr([decode(column)[row] for row in rows])


def test_outputs_stay_in_memory_while_the_allowance_lasts(tmp_path):
    store, rows = ShuffleStore("a", tmp_path, 2**20), column_of("int", 40_000)

    def has_file(shuffle_id, column):
        with store.writer(shuffle_id, 0, 0, 1) as writer:
            writer.add(column, np.zeros(len(column), np.int64), 0, Tag())
            store.commit(shuffle_id, 0, 0, writer)
        return any(tmp_path.glob(f"{shuffle_id}-*"))

    assert [has_file(number, rows) for number in range(3)] == [False, False, True]
    assert not has_file(3, rows.slice(0, 30_000))
    store.remove(3)
    store.remove(0)
    assert not has_file(4, rows)


def test_a_file_is_an_arrow_stream(shuffle):
    shuffle.map(column_of("text", 40), column_of("text", 30))
    (path,) = shuffle.folder.iterdir()
    table = pa.ipc.open_stream(path.read_bytes()).read_all()
    table.validate(full=True)
    assert table.num_rows == 70


def test_a_field_that_occurs_twice_is_stored_once(shuffle):
    key = column_of("int", 1000)
    inner = Column(Struct((key.shape, key.shape)), 1000, (), (column_of("int", 1000, 1), key))
    shuffle.map(Column(Struct((key.shape, inner.shape)), 1000, (), (key, inner)))
    assert shuffle.outputs[0].bytes.sum() == 16_000
    assert shuffle.read_all() == shuffle.expected


def test_a_large_partition_is_fetched_in_bounded_replies(shuffle, monkeypatch):
    monkeypatch.setattr(reader, "REPLY_BYTES", 500)
    shuffle.map()
    shuffle.map(*[column_of("int", 150, seed) for seed in range(5)])
    assert shuffle.read(0) == shuffle.expected[0]
    assert shuffle.requests == 5


@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.parametrize("rows", [100, 20_000])
@pytest.mark.parametrize("harm", [os.unlink, lambda path: os.truncate(path, 300)])
def test_a_lost_or_shortened_file_names_its_map_and_executor(shuffle, victim, rows, harm):
    shuffle.map(column_of("int", rows))
    shuffle.map(column_of("int", rows))
    harm(shuffle.folder / f"0-{victim}-{victim}.arrows")
    with pytest.raises(FetchFailed) as caught:
        shuffle.read(0)
    assert (caught.value.map_partition, caught.value.executor_id) == (victim, "ab"[victim])


@pytest.mark.parametrize("descriptors", [0, 1])
@pytest.mark.parametrize("pickled", [False, True])
def test_a_file_cut_short_while_a_task_reads_it_is_noticed(shuffle, monkeypatch, descriptors, pickled):
    monkeypatch.setattr(files, "_descriptors", threading.Semaphore(descriptors))
    shuffle.map(list(range(40_000)) if pickled else column_of("int", 20_000))
    (run,) = shuffle.open(1)
    os.truncate(shuffle.folder / "0-0-0.arrows", 10)
    with pytest.raises(FetchFailed, match="checksum"):
        list(run.chunks(10**6, 2**30))


def test_files_past_the_last_descriptor_are_opened_for_each_copy(shuffle, monkeypatch):
    monkeypatch.setattr(files, "_descriptors", threading.Semaphore(0))
    for seed in range(4):
        shuffle.map(column_of("text", 6000, seed), column_of("text", 50, seed))
    shuffle.map(list(range(40_000)))
    before = len(os.listdir("/dev/fd"))
    assert shuffle.read_all() == shuffle.expected
    assert len(os.listdir("/dev/fd")) <= before
    runs = shuffle.open(1)
    (shuffle.folder / "0-4-4.arrows").unlink()
    with pytest.raises(FetchFailed):
        list(runs[-1].chunks(10**6, 2**30))


def test_no_altered_byte_is_ever_read_as_data(shuffle):
    shuffle.map(column_of("nested", 6), [2**70], column_of("optional", 5))
    path = shuffle.folder / "0-0-0.arrows"
    original, noticed = path.read_bytes(), 0
    for place in range(0, len(original), 3):
        path.write_bytes(original[:place] + bytes([original[place] ^ 0x80]) + original[place + 1 :])
        # Asking for no maps makes the store let go of the copy that it has read.
        shuffle.stores["a"].open(0, np.zeros((0, 2), np.int64), 0)
        try:
            assert shuffle.read_all() == shuffle.expected
        except FetchFailed:
            noticed += 1
    assert noticed > 50


def test_files_go_with_their_shuffle_or_their_failed_task(shuffle):
    shuffle.map(column_of("int", 10))
    with pytest.raises(KeyError), shuffle.stores["a"].writer(1, 0, 0, 1) as writer:
        writer.add_pickles([(0, pickle_rows([1]))], 0, Tag())
        raise KeyError
    assert len(os.listdir(shuffle.folder)) == 1
    shuffle.stores["a"].remove(0)
    assert not os.listdir(shuffle.folder)


def test_columns_of_words_share_a_batch_and_keep_their_order(tmp_path):
    def words(start):
        return [(i, (i / 2, None, -i)) for i in range(start, start + 10)]

    parts = [words(0), words(10), words(20), words(30), ["text"] * 10, words(40), [object], words(50)]
    with BucketWriter(lambda: tmp_path / "file", 2, waiting_bytes=30 * 24) as writer:
        for rows in parts:
            if len(rows) == 1:
                writer.add_pickles([(0, pickle_rows(rows))], 0, Tag())
            else:
                writer.add(*encode(rows), np.arange(10) % 2, 0, Tag())
        pieces = writer.pieces()
    found = [row for run in pieces for chunk in run.chunks(100, 1000) for row in decode(chunk)]
    batches = [parts[0] + parts[1] + parts[2], *parts[3:]]
    assert found == [row for rows in batches for row in rows[::2] + rows[1::2]]


def test_many_words_are_taken_as_few_are():
    (column,) = encode([(i, i / 4) for i in range(100)])
    rows = np.random.default_rng(0).integers(-1, 100, 20_000)
    assert decode(take(column, rows)) == [(max(i, 0), max(i, 0) / 4) for i in rows.tolist()]
