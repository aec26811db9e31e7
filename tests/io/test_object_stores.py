"""S3, as moto serves it on loopback."""

import logging
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from moto.moto_server.werkzeug_app import create_backend_app
from pyarrow import fs
from werkzeug.serving import make_server

from colspark import JobFailed, Row, TaskContext
from colspark.io.output.folder import Part
from colspark.io.output.modes import claim_folder
from colspark.io.output.store import StoreFolder


class Store:
    """A server that notes each request, and refuses to copy, as S3 does for a large object."""

    def __init__(self):
        self.requests, self._app, self._lock = [], create_backend_app("s3"), threading.Lock()
        self.server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self._options = f"endpoint_override=127.0.0.1:{self.server.port}&scheme=http&region=us-east-1"

    def _answer(self, request, respond):
        self.requests.append((request["REQUEST_METHOD"], request.get("HTTP_RANGE")))
        if "HTTP_X_AMZ_COPY_SOURCE" in request:
            respond("400 Bad Request", [])
            return []
        with self._lock:
            return self._app(request, respond)

    def new_bucket(self):
        self.bucket = uuid.uuid4().hex
        self.system, _ = fs.FileSystem.from_uri(self.uri("") + "&allow_bucket_creation=true")
        self.system.create_dir(self.bucket)

    def uri(self, key, scheme="s3"):
        return f"{scheme}://{self.bucket}/{key}?{self._options}"

    def put(self, key, content):
        with self.system.open_output_stream(f"{self.bucket}/{key}") as out:
            out.write(content)

    def names(self, key=""):
        listing = self.system.get_file_info(fs.FileSelector(f"{self.bucket}/{key}"))
        return sorted(info.base_name for info in listing)


@pytest.fixture(scope="module")
def running_store():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        store = Store()
        threading.Thread(target=store.server.serve_forever, args=(0.05,), daemon=True).start()
        yield store
        store.server.shutdown()
        store.server.server_close()


@pytest.fixture
def store(running_store):
    running_store.new_bucket()
    return running_store


def started(uri, mode, content):
    folder = claim_folder(uri, mode, 1, "")
    with folder.write(Part(0, 0)) as out:
        out.write(content)
    return folder


def test_a_save_copies_nothing_and_counts_a_retry_once(make_sc, store):
    def flaky(x):
        if x == 3 and TaskContext.get().attemptNumber() == 0:
            raise OSError("once")
        return x

    sc = make_sc("local[2,2]")
    sc.range(4, numSlices=2).map(flaky).saveAsTextFile(store.uri("out", "s3a"), "gzip")
    assert store.names("out") == ["_SUCCESS", "part-00000.gz", "part-00001.gz"]
    assert sc.textFile(store.uri("out/part-*")).collect() == ["0", "1", "2", "3"]
    assert sc.wholeTextFiles(store.uri("out", "s3a")).first()[0] == f"s3a://{store.bucket}/out/part-00000.gz"
    with pytest.raises(FileExistsError):
        sc.range(1).saveAsTextFile(store.uri("out"))


def test_csv_and_json_go_to_a_store_and_back(sc, store):
    rows = [Row(n=n, word=f"tree {n}") for n in range(5000)]
    sc.parallelize(rows, 1).saveAsCsvFile(store.uri("csv"))
    sc.csvFile(store.uri("csv"), 3).saveAsJsonFile(store.uri("json"), "xz")
    assert store.names("json") == ["_SUCCESS", *(f"part-0000{i}.json.xz" for i in range(3))]
    assert sc.jsonFile(store.uri("json")).collect() == rows


def test_a_failed_save_can_be_run_again(sc, store):
    with pytest.raises(JobFailed):
        sc.parallelize([1, 0], 2).map(lambda x: 1 // x).saveAsTextFile(store.uri("out"))
    assert store.names() == []


def test_an_overwrite_replaces_all_or_nothing(sc, store):
    out, rows = store.uri("out"), [Row(n=1, k="a"), Row(n=2.5, k="b")]
    sc.parallelize(rows, 2).saveAsParquetFile(out, partitionBy="k")
    failing = sc.parquetFile(out).map(lambda row: Row(n=1 / (row.n - 2.5), k="c"))
    with pytest.raises(JobFailed):
        failing.saveAsParquetFile(out, partitionBy="k", mode="overwrite")
    assert (store.names("out"), sc.parquetFile(out).collect()) == (["_SUCCESS", "k=a", "k=b"], rows)
    sc.parquetFile(out).map(lambda row: row.k).saveAsTextFile(out, mode="overwrite")
    assert (len(store.names("out")), sc.textFile(out).collect()) == (3, ["a", "b"])


def test_of_two_saves_that_both_find_the_path_free_one_wins(sc, store, monkeypatch):
    together, mark = threading.Barrier(2, timeout=30), StoreFolder._mark

    def mark_together(folder, state):
        if state == "claiming":
            together.wait()
        mark(folder, state)

    monkeypatch.setattr(StoreFolder, "_mark", mark_together)
    with ThreadPoolExecutor(2) as pool:
        saves = {
            word: pool.submit(sc.parallelize([word] * 2, 2).saveAsTextFile, store.uri("out")) for word in "ab"
        }
    outcomes = {type(save.exception()): word for word, save in saves.items()}
    assert outcomes.keys() == {FileExistsError, type(None)}
    assert sc.textFile(store.uri("out")).collect() == [outcomes[type(None)]] * 2
    assert store.names("out") == ["_SUCCESS", "part-00000", "part-00001"]


@pytest.mark.parametrize("mode, before", [("error", []), ("overwrite", ["old"])])
def test_an_unfinished_save_is_unseen_and_gives_way_to_an_overwrite(sc, store, mode, before):
    out = store.uri("out")
    if before:
        store.put("out/data", b"old")
    stalled = started(out, mode, b"stalled")
    assert sc.textFile(out).collect() == before
    started(out, "overwrite", b"new").commit([Part(0, 0)])
    with pytest.raises(FileExistsError, match="Another save"):
        stalled.commit([Part(0, 0)])
    stalled.abort()
    assert (len(store.names("out")), sc.textFile(out).collect()) == (2, ["new"])


def test_an_overwrite_that_stops_while_it_deletes_reads_as_the_new_data(sc, store, monkeypatch):
    store.put("out/data", b"old")
    folder, delete = started(store.uri("out"), "overwrite", b"new"), StoreFolder._delete

    def refuse_old(self, paths):
        if f"{store.bucket}/out/data" in (paths := list(paths)):
            raise OSError("denied")
        delete(self, paths)

    monkeypatch.setattr(StoreFolder, "_delete", refuse_old)
    with pytest.raises(OSError, match="denied"):
        folder.commit([Part(0, 0)])
    folder.abort()
    assert sc.textFile(store.uri("out")).collect() == ["new"]


def test_an_overwrite_that_is_interrupted_as_it_ends_keeps_the_new_data(sc, store, monkeypatch):
    store.put("out/data", b"old")
    delete = StoreFolder._delete

    def interrupt_last(self, paths):
        delete(self, paths := list(paths))
        if self._marker("replacing").path in paths:
            raise KeyboardInterrupt

    monkeypatch.setattr(StoreFolder, "_delete", interrupt_last)
    with pytest.raises(KeyboardInterrupt):
        sc.parallelize(["new"], 1).saveAsTextFile(store.uri("out"), mode="overwrite")
    assert sc.textFile(store.uri("out")).collect() == ["new"]


def test_a_wide_file_takes_few_requests_and_folder_markers_are_skipped(sc, store):
    table = pa.table({f"c{i}": np.arange(5000) * i for i in range(20)})
    pq.write_table(table, f"{store.bucket}/t/k=1/wide", filesystem=store.system, row_group_size=500)
    store.put("t/k=1_$folder$", b"")
    store.requests.clear()
    assert sc.parquetFile(store.uri("t/k=1/wide"), 2).toArrow() == table
    # One to find the file and two for its footer, then for each task two for the footer and one for the data.
    assert len(store.requests) <= 9
    assert sc.parquetFile(store.uri("t")).map(lambda row: row.k).sum() == 5000
