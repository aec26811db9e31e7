import io
import json
import stat
from collections import namedtuple
from datetime import date

import numpy as np
import pytest
from pyarrow.fs import LocalFileSystem

from colspark.columns.decode import decode
from colspark.columns.encode import encode
from colspark.core.errors import ColsparkError, DamagedFile, NewerFormat
from colspark.core.row import Row
from colspark.storage.budget import Budget, available_memory
from colspark.storage.checkpoint import CheckpointWriter, read_checkpoint
from colspark.storage.chunk_file import read_chunks, write_chunks
from colspark.storage.scratch import Scratch
from colspark.storage.spool import Spool


def rows_of(chunks):
    return [row for chunk in chunks for row in decode(chunk)]


def as_file(chunks):
    file = io.BytesIO()
    write_chunks(file, chunks)
    return file.getvalue()


def test_every_shape_survives_a_file():
    Point = namedtuple("Point", "x y")
    kinds = [
        [1, None, 2.5],
        ["é", ""],
        [(b"a", True, date(2020, 1, 2))],
        [Point(1, [2, 3])],
        [Row(a=1), Row(a=None)],
        [{"k": np.float32(1)}],
        [np.arange(3)],
        [{1}, 2**70],
    ]
    chunks = [chunk for rows in kinds for chunk in encode(rows)]
    back = rows_of(read_chunks(io.BytesIO(as_file(chunks))))
    assert repr(back) == repr([row for rows in kinds for row in rows])


def test_any_altered_byte_or_missing_tail_is_noticed():
    data = as_file([*encode([1, 2, 3]), *encode([{1}])])
    for position in range(len(data)):
        altered = data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]
        for damaged in (altered, data[:position]):
            with pytest.raises((DamagedFile, NewerFormat)):
                list(read_chunks(io.BytesIO(damaged)))


@pytest.mark.parametrize("most_bytes", [10, 10**6])
def test_spool_can_be_read_again_and_cleans_up(tmp_path, most_bytes):
    spool = Spool((encode([i, i])[0] for i in range(3)), most_bytes, lambda: tmp_path / "spool")
    assert (spool.rows, spool.is_on_disk) == (6, most_bytes == 10)
    assert rows_of(spool.chunks()) == rows_of(spool.chunks()) == [0, 0, 1, 1, 2, 2]
    del spool
    assert not list(tmp_path.iterdir())


def test_checkpoint_keeps_the_winning_attempts(tmp_path):
    writer = CheckpointWriter(LocalFileSystem(), str(tmp_path / "rdd-1"))
    writer(iter(encode(["loser"])), 0, 7)
    writer.commit([writer(iter(encode(["a", "b"])), 0, 8), writer(iter(()), 1, 9)])
    source = read_checkpoint(LocalFileSystem(), str(tmp_path / "rdd-1"))
    assert [(split.length, rows_of(split.read())) for split in source.splits] == [(2, ["a", "b"]), (0, [])]


def test_unfinished_damaged_and_newer_checkpoints_are_refused(tmp_path):
    writer = CheckpointWriter(LocalFileSystem(), str(tmp_path))
    result = writer(iter(encode([1])), 0, 0)
    with pytest.raises(DamagedFile, match="not a finished checkpoint"):
        read_checkpoint(LocalFileSystem(), str(tmp_path))
    [split] = writer.commit([result]).splits
    (tmp_path / "part-00000").write_bytes((tmp_path / "part-00000").read_bytes()[:-1])
    with pytest.raises(DamagedFile, match="part-00000 cannot be read: it is cut short"):
        list(split.read())
    (tmp_path / "_checkpoint.json").write_text(json.dumps({"version": 99}))
    with pytest.raises(NewerFormat, match="format 99"):
        read_checkpoint(LocalFileSystem(), str(tmp_path))


def test_checkpoint_of_format_1_still_opens(request):
    [split] = read_checkpoint(LocalFileSystem(), str(request.path.parent / "checkpoint-format-1")).splits
    assert rows_of(split.read()) == [(1, "a", [0.5]), (None, "é", []), {2**70}]


def test_scratch_is_private_and_spares_what_is_not_abandoned(tmp_path):
    (tmp_path / "colspark-notes").mkdir()
    first, second = Scratch(str(tmp_path)), Scratch(str(tmp_path))
    assert stat.S_IMODE(first.path.stat().st_mode) == 0o700
    first.close()
    second.close()
    assert [path.name for path in tmp_path.iterdir()] == ["colspark-notes"]


def test_unusable_local_dir_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ColsparkError, match="file/below.*spark.local.dir"):
        Scratch(str(tmp_path / "file/below"))


def test_budget_is_split_between_the_cache_and_the_slots():
    budget = Budget.of(1000, slots=4)
    assert (budget.cache, budget.task_share) == (500, 125)
    assert Budget.of(None, 1, process_limit=1000).total == 600


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/jobs/7", "jobs/memory.max"), ("4:memory:/jobs/7", "memory/jobs/7/memory.limit_in_bytes")],
)
def test_container_limit_is_found(tmp_path, membership, file):
    written = {
        "proc/self/cgroup": membership,
        "sys/fs/cgroup/memory.max": "max\n",
        f"sys/fs/cgroup/{file}": "4096\n",
    }
    for name, text in written.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert available_memory(tmp_path) == 4096
