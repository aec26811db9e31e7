"""A cluster started by hand: `dask scheduler` and `dask worker`, with TLS and a folder each."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from operator import add

import dask
import pytest

from colspark import SparkFiles
from colspark.core import events


@pytest.fixture
def cluster(certificate, until, tmp_path):
    """The master, and each worker's process by its folder."""
    key, cert = certificate
    tls = ["--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key, "--protocol", "tls"]
    common = [*tls, "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    common += ["--scheduler-file", tmp_path / "scheduler.json"]
    client = {"require-encryption": True, "tls.ca-file": cert, "tls.client.cert": cert, "tls.client.key": key}
    with contextlib.ExitStack() as undo:

        def start(name, *command):
            (tmp_path / name).mkdir()
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *command, *common],
                cwd=tmp_path / name,
                env=os.environ | {"TMPDIR": str(tmp_path / name)},
            )
            undo.enter_context(process)
            undo.callback(process.kill)
            return process

        def address():
            with contextlib.suppress(OSError, ValueError):
                return json.loads((tmp_path / "scheduler.json").read_text())["address"]

        start("scheduler", "scheduler", "--port", "0")
        workers = {tmp_path / name: start(name, "worker", "--nthreads", "1", "--no-nanny") for name in "ab"}
        undo.enter_context(dask.config.set({f"distributed.comm.{k}": v for k, v in client.items()}))
        yield until(address).replace("tls://", "dask://"), workers


def test_job_outlives_a_frozen_worker_which_is_taken_again_when_it_thaws(
    cluster, make_sc, hear, until, tmp_path
):
    master, workers = cluster
    sc = make_sc(master, **{"spark.network.timeout": "8s", "spark.default.parallelism": 4})

    def executors():
        return len(sc.statusTracker().getExecutorInfos())

    def scale(x):
        with open(SparkFiles.get("factor.txt")) as file:
            return x % 3, x * int(file.read())

    def meet(rows):
        # So that each worker has map output.
        (tmp_path / f"met-{os.path.basename(os.getcwd())}").touch()
        while len(list(tmp_path.glob("met-*"))) < 2:
            time.sleep(0.02)
        return rows

    until(lambda: executors() == 2)
    (tmp_path / "factor.txt").write_text("2")
    sc.addFile(str(tmp_path / "factor.txt"))
    rdd = sc.range(100).mapPartitions(meet).map(scale).reduceByKey(add)
    assert sorted(rdd.collect()) == [(0, 3366), (1, 3234), (2, 3300)]
    # So small an output stays in memory, but each worker has its own folder for larger ones.
    assert all(list(folder.glob("colspark-scratch-*/shuffle")) for folder in workers)

    heard, frozen = hear(sc), workers[tmp_path / "a"]
    frozen.send_signal(signal.SIGSTOP)
    assert sorted(rdd.collect()) == [(0, 3366), (1, 3234), (2, 3300)]
    assert "did not answer for 8 s" in heard(events.ExecutorRemoved)[0].reason
    frozen.send_signal(signal.SIGCONT)
    until(lambda: executors() == 2)
    assert sc.range(100).sum() == 4950
    sc.stop()
    until(lambda: not list(tmp_path.glob("*/colspark-scratch-*")))
