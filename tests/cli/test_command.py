import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def colspark(tmp_path):
    def run(*arguments, **files):
        for name, text in files.items():
            (tmp_path / f"{name}.py").write_text(textwrap.dedent(text))
        command = [sys.executable, "-m", "colspark", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=110)

    return run


@pytest.mark.parametrize("master", ["local[2]", "local-cluster[1,1,1024]"])
def test_pyspark_is_colspark_in_the_driver_and_in_tasks(colspark, tmp_path, master):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "plots.py").write_text("from pyspark import Row\ndef plot(n): return Row(n=n + 1)")
    job = """
        import sys
        import pyspark
        from pyspark.sql import SparkSession
        from plots import plot

        def where(rows):
            from pyspark.core.files import SparkFiles
            yield SparkFiles.__module__, pyspark.TaskContext.get().partitionId()

        if __name__ == "__main__":
            sc = SparkSession.builder.getOrCreate().sparkContext
            print(sc.appName, sys.argv[1:])
            print(sc.range(2, numSlices=1).mapPartitions(where).collect(), sc.range(2).map(plot).collect())
    """
    flags = "--master", master, "--py-files", "lib/plots.py", "-c", "colspark.compile=always"
    done = colspark("run", *flags, "job.py", "--master", "x", job=job)
    assert done.stdout.splitlines() == [
        "job.py ['--master', 'x']",
        "[('colspark.core.files', 0)] [Row(n=1), Row(n=2)]",
    ], done.stderr
    assert done.returncode == 0


def test_the_script_wins_over_flags_which_win_over_the_file(colspark, tmp_path):
    (tmp_path / "job.conf").write_bytes(
        b"\xef\xbb\xbf# all\r\nspark.a file\r\n\r\nspark.b=file\r\nspark.c : file\r\n"
    )
    job = """
        from pyspark import SparkConf, SparkContext
        conf = SparkContext(conf=SparkConf().set("spark.c", "script")).getConf()
        print(*(conf.get("spark." + name) for name in ("a", "b", "c", "app.name", "driver.memory")))
    """
    flags = "--properties-file job.conf -c spark.b=x=1 --conf spark.c=flag --name survey --driver-memory 4g"
    done = colspark("run", *flags.split(), "--jars", "a.jar", "job.py", job=job)
    assert done.stdout == "file x=1 script survey 4g\n"
    assert done.stderr == "colspark run: --jars is ignored, since there is no JVM.\n"


@pytest.mark.parametrize(
    "arguments, words",
    [
        ("absent.py", "absent.py"),
        ("--conf nothing job.py", "not of the form K=V"),
        ("--conf colspark.compile=maybe job.py", "must be one of auto"),
        ("--py-files absent.zip job.py", "absent.zip, named in --py-files"),
        ("--deploy-mode cluster job.py", "not offered"),
        ("job.jar", "needs a JVM"),
    ],
)
def test_bad_arguments_are_named(colspark, arguments, words):
    done = colspark("run", *arguments.split(), job="print('ran')")
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("before", [[], ["--"]])
def test_all_that_follows_the_script_is_its_own(colspark, before):
    done = colspark("run", *before, "job.py", "--", "-v", "--", job="import sys; print(*sys.argv)")
    assert done.stdout == "job.py -- -v --\n"


def test_a_script_ends_as_it_would_under_python(colspark):
    assert colspark("run", "job.py", job="raise SystemExit(7)").returncode == 7
    done = colspark("run", "job.py", job="1 / 0")
    assert done.returncode == 1
    assert done.stderr.count("File ") == 1 and done.stderr.endswith("ZeroDivisionError: division by zero\n")


@pytest.mark.parametrize("line", ["from pyspark.ml import Pipeline", "import pyspark.streaming"])
def test_the_rest_of_pyspark_says_that_it_is_not_offered(colspark, line):
    assert "colspark does not offer" in colspark("run", "job.py", job=line).stderr


def test_a_logged_run_becomes_a_report(colspark, tmp_path):
    job = "from pyspark import SparkContext; SparkContext('local', 'tree survey').range(3).count()"
    flags = "--ui -c spark.ui.port=0 -c spark.eventLog.enabled=true -c spark.eventLog.dir=logs"
    assert "http://" in colspark("run", *flags.split(), "job.py", job=job).stderr
    done = colspark("report", "logs", "-o", "out.html")
    assert (done.returncode, done.stdout) == (0, f"Wrote {tmp_path / 'out.html'}\n")
    assert "tree survey" in (tmp_path / "out.html").read_text("utf-8")


def test_report_names_a_missing_log(colspark):
    done = colspark("report", "absent.log")
    assert done.returncode == 1 and "absent.log" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("written", "used", "is_replaced"),
    [
        ("yarn", "local[1]", True),
        ("spark://127.0.0.1:7077", "local[1]", True),
        ("local[2]", "local[2]", False),
    ],
)
def test_master_flag_replaces_only_a_master_that_is_not_offered(colspark, written, used, is_replaced):
    job = f"""
        from pyspark.sql import SparkSession
        sc = SparkSession.builder.master({written!r}).enableHiveSupport().getOrCreate().sparkContext
        print(sc.master, sc.range(4).sum())
    """
    done = colspark("run", "--master", "local[1]", "job.py", job=job)
    assert done.stdout == f"{used} 6\n"
    assert (f"{written!r} is not offered" in done.stderr) == is_replaced


def test_forked_child_gets_a_context_of_its_own(colspark):
    job = """
        import multiprocessing
        from pyspark import SparkContext

        def child():
            parent.stop()
            with SparkContext.getOrCreate("") as own:
                print(own is parent, own.range(10).map(lambda x: x % 3).distinct().count(), flush=True)

        parent = SparkContext("local[1]")
        keys = parent.range(20_000).map(lambda x: x % 5).distinct()
        keys.count()
        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
        process.join(100)
        print(keys.count())
    """
    done = colspark("run", "job.py", job=job)
    assert done.stdout.splitlines() == ["False 3", "5"], done.stderr
