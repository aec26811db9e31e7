"""How the wide operations scale: past the memory budget, with ten times the rows, and over many partitions.

    python benchmarks/scale.py [memory] [growth] [partitions] [--scale 1]

Every job runs in a process of its own and its answer is checked. A wrong answer or a missed target exits 1.
Memory is read from /proc, so this needs Linux. At full scale `memory` needs about 15 GB of temporary disk.
"""

import argparse
import json
import resource
import subprocess
import sys
import threading
import time
from operator import add
from pathlib import Path

from colspark import SparkConf, SparkContext

# Rows of two eight-byte numbers: 4 GB of them.
LARGE_ROWS = 250_000_000
BUDGET_MB = 512
MOST_PRIVATE_MB = 1000
MOST_SLOWDOWN = 3
SMALL_ROWS = 3_000_000
MOST_GROWTH = 13
PARTITIONS = 1000
OPEN_FILES = 256
MOST_SECONDS = 5
ROWS_PER_KEY = 5
# A prime larger than any number of keys here, so that multiplying by it shuffles them.
STIR = 2_147_483_647

# Row i's key, given the number of distinct keys.
KEYS = {
    "spread": lambda i, keys: i * STIR % keys,
    "one heavy": lambda i, keys: i // 2 * STIR % keys if i % 2 else 0,
    "multiples of 2**32": lambda i, keys: (i * STIR % keys) << 32,
    "sorted": lambda i, keys: i // ROWS_PER_KEY,
}


def tally(pairs):
    """The number of (key, int) rows and the sum of their ints, in one pass."""
    return pairs.aggregate(
        (0, 0), lambda t, row: (t[0] + 1, t[1] + row[1]), lambda a, b: tuple(map(add, a, b))
    )


def reduce_by_key(pairs, dimension, rows, keys):
    return tally(pairs.reduceByKey(add)) == (keys, rows * (rows - 1) // 2)


def group_by_key(pairs, dimension, rows, keys):
    return tally(pairs.groupByKey().mapValues(sum)) == (keys, rows * (rows - 1) // 2)


def join(pairs, dimension, rows, keys):
    matches = pairs.join(dimension).map(lambda row: (0, row[1][0] if row[0] == row[1][1] else -1))
    return tally(matches) == (rows, rows * (rows - 1) // 2)


def sort_by_key(pairs, dimension, rows, keys):
    def step(state, row):
        # The values are row numbers, so a stable sort leaves whole rows in strictly rising order.
        return (row[0], row[1], state[2] + (row[0] > state[0] or (row[0] == state[0] and row[1] > state[1])))

    def in_order(a, b):
        return (b[0], b[1], a[2] + b[2]) if b[2] == 0 or a[:2] < b[:2] else a

    return pairs.sortByKey().aggregate((-1, -1, 0), step, in_order)[2] == rows


OPERATIONS = {
    "reduceByKey": reduce_by_key,
    "groupByKey": group_by_key,
    "join": join,
    "sortByKey": sort_by_key,
}


def private_mb(process="self"):
    """The anonymous memory of a process and its descendants."""
    try:
        status = Path(f"/proc/{process}/status").read_text()
        children = [
            c for t in Path(f"/proc/{process}/task").iterdir() for c in (t / "children").read_text().split()
        ]
        return int(status.split("RssAnon:")[1].split()[0]) / 1024 + sum(map(private_mb, children))
    except (OSError, IndexError):
        return 0


def watch_private_memory():
    """A function that gives the most that it has been since this call."""
    peak = [0]

    def watch():
        while True:
            peak[0] = max(peak[0], private_mb())
            time.sleep(0.05)

    threading.Thread(target=watch, daemon=True).start()
    return lambda: peak[0]


def run_job(operation, pattern, rows, settings, repeats):
    sc = SparkContext("local[2]", "scale", conf=SparkConf().setAll(settings.items()))
    key = KEYS[pattern]

    def timed(rows):
        keys = rows // ROWS_PER_KEY
        shift = 32 if pattern == "multiples of 2**32" else 0
        pairs = sc.range(rows).map(lambda i: (key(i, keys), i))
        dimension = sc.range(keys).map(lambda i: (i << shift, i << shift))
        start = time.perf_counter()
        if not OPERATIONS[operation](pairs, dimension, rows, keys):
            raise SystemExit(f"{operation} over {rows:,} rows with {pattern} keys gave a wrong answer")
        return time.perf_counter() - start

    # Compiles the kernels, whose time does not grow with the rows.
    timed(min(rows, SMALL_ROWS))
    peak = watch_private_memory()
    return {"seconds": min(timed(rows) for _ in range(repeats)), "private_mb": peak()}


def run_partitions(rows, settings):
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    sc = SparkContext("local[2]", "scale", conf=SparkConf().setAll(settings.items()))
    seconds = []
    for partitions in 2, PARTITIONS:
        start = time.perf_counter()
        pairs = sc.range(rows, numSlices=partitions).map(lambda i: (i * STIR % (rows // 2), 1))
        if tally(pairs.reduceByKey(add, partitions)) != (rows // 2, rows):
            raise SystemExit("a shuffle over many partitions gave a wrong answer")
        seconds.append(time.perf_counter() - start)
    return {"seconds": seconds[-1]}


def spawn(function, *arguments):
    command = [sys.executable, __file__, "--job", json.dumps([function.__name__, *arguments])]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def whole_keys(rows):
    return int(rows) // (2 * ROWS_PER_KEY) * 2 * ROWS_PER_KEY


def check_memory(scale):
    rows, budget = whole_keys(LARGE_ROWS * scale), {"colspark.memory": f"{int(BUDGET_MB * scale * 1024)}k"}
    for operation in OPERATIONS:
        # A sixteenth of the rows is half the budget, so it stands for work that fits in memory.
        within = spawn(run_job, operation, "spread", whole_keys(rows / 16), {}, 3)
        beyond = spawn(run_job, operation, "spread", rows, budget, 1)
        slowdown = beyond["seconds"] / within["seconds"] / 16
        line = f"{operation:12} {rows:,} rows in {beyond['seconds']:.1f} s, {slowdown:.2f}x the time per row"
        line += f", {beyond['private_mb']:.0f} MB private"
        yield line, slowdown <= MOST_SLOWDOWN and beyond["private_mb"] < MOST_PRIVATE_MB


def check_growth(scale):
    rows = whole_keys(SMALL_ROWS * scale)
    for pattern in KEYS:
        for operation in OPERATIONS:
            small, large = (
                spawn(run_job, operation, pattern, n, {}, 3)["seconds"] for n in (rows, 10 * rows)
            )
            line = f"{operation:12} {pattern:19} {small:.3f} s to {large:.3f} s, {large / small:.1f}x"
            yield line, large / small <= MOST_GROWTH


def check_partitions(scale):
    for rows in 4_000, 1_000_000:
        seconds = spawn(run_partitions, rows, {})["seconds"]
        yield f"{PARTITIONS} by {PARTITIONS}, {rows:,} rows in {seconds:.2f} s", seconds <= MOST_SECONDS


CHECKS = {"memory": check_memory, "growth": check_growth, "partitions": check_partitions}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "checks", nargs="*", metavar="check", help=f"any of {', '.join(CHECKS)} (default: all)"
    )
    parser.add_argument(
        "--scale", type=float, default=1.0, help="multiplies the rows, and the budget with them"
    )
    parser.add_argument("--job", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.job:
        name, *rest = json.loads(arguments.job)
        print(json.dumps(globals()[name](*rest)))
        return 0
    if unknown := set(arguments.checks) - set(CHECKS):
        parser.error(f"no such check: {', '.join(unknown)}")
    missed = False
    for name in arguments.checks or CHECKS:
        for line, met in CHECKS[name](arguments.scale):
            print(f"{name:11}{line}{'' if met else '  MISSED'}", flush=True)
            missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
