"""Times a script's first run, with an empty kernel cache, beside its second.

    python -m benchmarks.first_run [--python PATH] [--rounds 5]

`--python` names the interpreter of another environment, such as one with a fresh wheel. The exit status is 1
if any run imports Numba.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SCRIPT = """
import sys
from operator import add
from colspark import SparkContext

def parse(line):
    user, item, count, price = line.split(",")
    return user, int(count) * float(price)

with SparkContext("local[2]") as sc:
    totals = sc.textFile("sales.csv").map(parse).reduceByKey(add)
    ranked = totals.sortBy(lambda pair: pair[1], ascending=False).collect()
assert ranked[0][1] > ranked[-1][1]
sys.exit("Numba was imported" if "numba" in sys.modules else 0)
"""


def write_lines(path, count):
    draw = random.Random(0).randrange
    with path.open("w") as file:
        for _ in range(count):
            file.write(f"user{draw(50_000)},item{draw(999)},{draw(1, 9)},{draw(9900) / 100}\n")


def seconds(python, folder, cache):
    # An installed package has its bytecode, without which both runs would be slower by the same amount.
    environment = os.environ | {"COLSPARK_CACHE_DIR": cache, "PYTHONPYCACHEPREFIX": "bytecode"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    began = time.perf_counter()
    if subprocess.run([python, "script.py"], cwd=folder, env=environment).returncode:
        sys.exit(1)
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--python", type=os.path.abspath, default=sys.executable)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--lines", type=int, default=1_000_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "script.py").write_text(SCRIPT)
        write_lines(Path(folder, "sales.csv"), arguments.lines)
        seconds(arguments.python, folder, "cache")
        rounds = [
            [seconds(arguments.python, folder, f"cache{n}") for _ in "12"] for n in range(arguments.rounds)
        ]
    first, second = map(statistics.median, zip(*rounds, strict=True))
    ratios = sorted(one / two for one, two in rounds)
    print(f"first run {first:.2f} s, second run {second:.2f} s")
    print(f"ratio {statistics.median(ratios):.2f} (from {ratios[0]:.2f} to {ratios[-1]:.2f})")


if __name__ == "__main__":
    main()
