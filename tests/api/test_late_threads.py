"""A thread may go on using colspark after the main thread has ended."""

import subprocess
import sys

SCRIPT = """
import threading
import pyarrow as pa
import colspark

sc = colspark.SparkContext("local[2]")

def work():
    threading.main_thread().join()
    print(sc.csvFile("rows.csv").map(lambda row: row.n).sum())
    print(sc.jsonFile("rows.jsonl").map(lambda row: row.n).sum())
    print(colspark.udf(lambda n: n * 2)(pa.array(range(1_000_000)))[-1])

threading.Thread(target=work).start()
"""


def test_readers_and_udfs_work_without_their_pools(tmp_path):
    (tmp_path / "rows.csv").write_text("n,name\n" + "".join(f"{n},x\n" for n in range(1000)))
    (tmp_path / "rows.jsonl").write_text("".join(f'{{"n": {n}}}\n' for n in range(100)))
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["499500", "4950", "1999998"], done.stderr
