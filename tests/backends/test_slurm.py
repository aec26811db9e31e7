"""A job on a real SLURM of one node, which the test starts on loopback and stops again."""

import contextlib
import getpass
import os
import socket
import subprocess
import time
from operator import add

import pytest
from distributed import Client

pytestmark = pytest.mark.skipif(not os.environ.get("COLSPARK_TEST_SLURM"), reason="set COLSPARK_TEST_SLURM=1")

CONFIGURATION = """
ClusterName=test
SlurmctldHost={node}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
NodeName={node} NodeAddr=127.0.0.1 CPUs=2 RealMemory=4096
PartitionName=main Nodes=ALL Default=YES
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


@pytest.fixture
def slurm(tmp_path_factory, monkeypatch, until):
    folder, node = tmp_path_factory.mktemp("slurm"), socket.gethostname().partition(".")[0]
    # SLURM's daemons listen on the address of the host's name.
    assert socket.gethostbyname(socket.gethostname()) == "127.0.0.1"
    ports = free_port(), free_port()
    (folder / "slurm.conf").write_text(
        CONFIGURATION.format(node=node, ports=ports, user=getpass.getuser(), folder=folder)
    )
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    subprocess.run(["mungekey", "--create", f"--keyfile={folder}/munge.key-file"], check=True)
    munge_files = [
        f"--{name}={folder}/munge.{name}" for name in ("socket", "key-file", "pid-file", "seed-file")
    ]
    with contextlib.ExitStack() as undo:

        def start(*command):
            undo.callback(undo.enter_context(subprocess.Popen(command)).terminate)

        start("munged", "--foreground", "--force", *munge_files)
        until((folder / "munge.socket").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        until(lambda: output("sinfo", "--noheader", "--format=%t") == "idle\n")
        yield
        output("scancel", "--partition=main")
        until(lambda: not output("squeue", "--noheader"))


def test_adaptive_cluster_queues_slurm_jobs_for_a_job_and_ends_them_after_it(slurm, make_sc, until, tmp_path):
    from dask_jobqueue import SLURMCluster

    def meet(rows):
        (tmp_path / f"met-{os.environ['SLURM_JOB_ID']}").touch()
        while len(list(tmp_path.glob("met-*"))) < 2:
            time.sleep(0.05)
        return rows

    cluster = SLURMCluster(
        cores=1,
        memory="2GB",
        log_directory=str(tmp_path),
        scheduler_options={"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"],
    )
    with cluster, Client(cluster):
        cluster.adapt(maximum_jobs=2)
        sc = make_sc("dask", **{"spark.local.dir": tmp_path / "scratch"})
        pairs = sc.range(3_000_000, numSlices=8).map(lambda x: (x % 3, x)).mapPartitions(meet)
        job = pairs.reduceByKey(add).collectAsync()
        assert sorted(job.result(120)) == [(key, sum(range(key, 3_000_000, 3))) for key in range(3)]
        until(lambda: not output("squeue", "--noheader"))
        sc.stop()
    # SLURM may kill a worker before it has deleted its files. The next context on that machine does it.
    make_sc(**{"spark.local.dir": tmp_path / "scratch"}).stop()
    assert not list((tmp_path / "scratch").iterdir())
