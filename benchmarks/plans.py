"""What a stage costs when not all of it compiles, or its rows are large: python -m benchmarks.plans

Every job runs in a process of its own and its answer is checked. A wrong answer or a missed target exits 1.
Memory and bytes read come from /proc, so this needs Linux.
"""

import argparse
import ctypes
import json
import re
import signal
import subprocess
import sys
import tempfile
import timeit
import zlib
from operator import add
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from colspark import SparkConf, SparkContext, native
from colspark.events import TaskEnded

from . import engines
from .race import CHECKOUT, proc_field
from .scale import watch_private_memory

ROWS = 1_000_000
MOST_RESUMED = 1.5
WIDE_COLUMNS = 40
MOST_FOR_PARTITIONS = 1.5
MOST_GIL_SHARE = 0.05
LARGE_ROW_BYTES = 100_000
LARGE_ROWS = 10_000
MOST_PEAK_MB = 400
MOST_SHUFFLED_BYTES = 32_000
GROUP_ROWS = 20_000_000
MOST_GROUP_GROWTH = 1.5


def context(master="local[2]", **settings):
    return SparkContext(master, conf=SparkConf().setAll((f"colspark.{k}", v) for k, v in settings.items()))


def best_times(*functions):
    """They take turns, so that a noisy moment does not fall on one alone."""
    return np.min(
        [[timeit.timeit(function, number=1) for function in functions] for _ in range(4)], 0
    ).tolist()


def peak_mb():
    return int(proc_field("self/status", "VmHWM").split()[0]) >> 10


def spawn(function, *arguments):
    command = [sys.executable, "-m", __spec__.name, "--job", json.dumps([function.__name__, *arguments])]
    return json.loads(subprocess.run(command, cwd=CHECKOUT, stdout=subprocess.PIPE, check=True).stdout)


def collatz_steps(n):
    steps, n = 0, n % 1000 + 1
    while n > 1:
        steps, n = steps + 1, 3 * n + 1 if n % 2 else n // 2
    return steps


# `zlib.adler32` stands for any call that does not compile. Each case has that step, and the rest of its job.
RESUMED = {
    "number, loop": (lambda s: zlib.adler32(s.encode()), lambda rows: rows.map(collatz_steps).sum()),
    "number, one operation": (
        lambda s: zlib.adler32(s.encode()),
        lambda rows: rows.map(lambda x: x % 7).sum(),
    ),
    "pair, by key": (
        lambda s: (s[:2], zlib.adler32(s.encode())),
        lambda rows: sorted(rows.mapValues(collatz_steps).reduceByKey(add).collect()),
    ),
    "list, loop": (
        lambda s: [zlib.adler32(part.encode()) for part in s.split("-")],
        lambda rows: rows.map(lambda parts: collatz_steps(parts[0] + parts[1])).sum(),
    ),
}


def run_resumed(name):
    first, rest = RESUMED[name]
    with context() as sc:
        texts = sc.range(ROWS).map(lambda i: f"{i}-{i % 97}").cache()
        kept = texts.map(first).cache()
        assert rest(texts.map(first)) == rest(kept)
        return best_times(texts.map(first).count, lambda: rest(kept), lambda: rest(texts.map(first)))


def check_resume():
    for name in RESUMED:
        first, second, both = spawn(run_resumed, name)
        ratio = both / (first + second)
        yield (
            f"{name:22} {first:.3f} s + {second:.3f} s apart, {both:.3f} s together: {ratio:.2f}x",
            ratio <= MOST_RESUMED,
        )


def wide_table(rows, columns=WIDE_COLUMNS):
    chance = np.random.default_rng(0)
    return pa.table({f"c{i}": chance.integers(0, 2**30, rows) for i in range(columns)})


def checksum(*numbers):
    return zlib.adler32(b"") + sum(numbers)


# The table's width, and a function of a `Row` with the same one of the dict that `to_pylist` gives.
INTERPRETED = {
    "one attribute of 40": (40, lambda r: checksum(r.c1), lambda d: checksum(d["c1"])),
    "every attribute of 3": (
        3,
        lambda r: checksum(r.c0, r.c1, r.c2),
        lambda d: checksum(d["c0"], d["c1"], d["c2"]),
    ),
    "every key of 3": (3, *[lambda r: checksum(r["c0"], r["c1"], r["c2"])] * 2),
    "whole row of 3": (
        3,
        lambda r: checksum(*r, r.c0, r.c1),
        lambda d: checksum(*d.values(), d["c0"], d["c1"]),
    ),
    "asDict of 10": (10, lambda r: checksum(r.asDict()["c1"]), lambda d: checksum(dict(d)["c1"])),
    "every row steps aside": (
        3,
        lambda r: r.c0 * 2**40 * r.c1 % 1001,
        lambda d: d["c0"] * 2**40 * d["c1"] % 1001,
    ),
}


def run_interpreted(name):
    width, of_row, of_dict = INTERPRETED[name]
    table = wide_table(ROWS // 2 if width < 10 else ROWS // 8, width)

    def loop():
        return sum([of_dict(row) for row in table.to_pylist()])

    with context("local[1]") as sc:
        job = sc.fromArrow(table).map(of_row).sum
        assert job() == loop()
        return best_times(job, loop)


def check_interpreted():
    for name in INTERPRETED:
        ours, loop = spawn(run_interpreted, name)
        yield f"{name:22} {ours:.3f} s, a plain loop {loop:.3f} s: {ours / loop:.2f}x", ours <= loop


SCANS = {
    "compiled": lambda rows: rows.map(lambda r: r.c0 // 2).sum(),
    "one odd row": lambda rows: rows.map(lambda r: r.c0 * 4).sum(),
    "uncompiled map": lambda rows: rows.map(lambda r: checksum(r.c0)).sum(),
    "uncompiled filter": lambda rows: (
        rows.filter(lambda r: checksum(r.c0) % 2).map(lambda r: r.c0 // 2).sum()
    ),
}


def run_scans():
    table = wide_table(ROWS // 4)
    table = table.set_column(0, "c0", pa.array(np.append(table["c0"][1:], 2**62)))
    read = {}
    with tempfile.TemporaryDirectory() as folder, context() as sc:
        pq.write_table(table, path := Path(folder, "wide.parquet"))
        # Reading from its workers counts too, so this errs on the high side.
        for name, scan in [*SCANS.items()] * 2:
            before = int(proc_field("self/io", "rchar"))
            scan(sc.parquetFile(str(path)))
            read[name] = (int(proc_field("self/io", "rchar")) - before) / path.stat().st_size
    return read


def check_columns():
    for name, share in spawn(run_scans).items():
        yield (
            f"{name:22} reads {share * WIDE_COLUMNS:.1f} columns of {WIDE_COLUMNS}",
            share * WIDE_COLUMNS < 2,
        )


# A handler for the profiling signal, which the system sends to whichever thread is using the processor.
# Called with 0 or 1, it gives the number of samples that were without the GIL, or with it.
_GIL_SAMPLER = """
@samples = internal global [2 x i64] zeroinitializer
declare i32 @PyGILState_Check()
define i64 @entry(i64 %signal) {
  %number = trunc i64 %signal to i32
  %is_query = icmp ult i32 %number, 2
  %holds = call i32 @PyGILState_Check()
  %index = select i1 %is_query, i32 %number, i32 %holds
  %added = select i1 %is_query, i64 0, i64 1
  %count = getelementptr i64, ptr @samples, i32 %index
  %before = atomicrmw add ptr %count, i64 %added monotonic
  ret i64 %before
}"""
GIL_SAMPLES = 1500


def run_gil(name):
    run, sampler = engines.prepare("colspark", engines.ALL_WORKLOADS[name], 1.0, 2), native.load(_GIL_SAMPLER)
    run()
    ctypes.CDLL(None).signal(signal.SIGPROF, sampler)
    signal.setitimer(signal.ITIMER_PROF, 0.001, 0.001)
    while sampler(0) + sampler(1) < GIL_SAMPLES:
        run()
    signal.setitimer(signal.ITIMER_PROF, 0)
    return sampler(1) / (sampler(0) + sampler(1))


def check_gil():
    for name in "many_keys", "join", "sort":
        share = spawn(run_gil, name)
        yield f"{name:22} {share:.1%} of processor time holds the GIL", share <= MOST_GIL_SHARE


def run_partitions(keys):
    chance = np.random.default_rng(0)
    table = pa.table({"k": chance.integers(0, keys, 10 * ROWS) * 1_000_003, "v": chance.random(10 * ROWS)})
    with context() as sc:
        few, many = (sc.fromArrow(table, count).map(lambda r: (r.k, r.v * 2)) for count in (4, 64))
        jobs = lambda: few.reduceByKey(add).count(), lambda: many.reduceByKey(add).count()
        assert jobs[0]() == jobs[1]() == len(table["k"].unique())
        return np.median([best_times(*jobs) for _ in range(3)], 0).tolist()


def check_partitions():
    few, many = spawn(run_partitions, 2 * ROWS)
    yield (
        f"reduceByKey takes {few:.3f} s in 4 partitions and {many:.3f} s in 64: {many / few:.2f}x",
        many / few <= MOST_FOR_PARTITIONS,
    )


ROUTES = {
    "filter": lambda rows: rows.filter(lambda r: r.k % 2),
    "join": lambda rows: rows.keyBy(lambda r: r.k).join(rows.map(lambda r: (r.k, 1))).map(lambda p: p[1][0]),
    "sort": lambda rows: rows.sortBy(lambda r: -r.k),
    "cache": lambda rows: rows.filter(lambda r: r.k % 2).cache(),
}


def run_unread(name):
    """Whether columns that no step reads come out as they went in, and the times with ints and with those."""
    words = pa.array(np.random.default_rng(0).integers(0, 10**12, ROWS))
    wide = words.cast(pa.decimal128(38, 10))
    plain = pa.table({"k": np.arange(ROWS), "a": words, "b": words, "c": words})
    typed = pa.table(
        {"k": np.arange(ROWS), "price": wide, "at": words.cast(pa.timestamp("ns", "Asia/Tokyo"))}
    )
    with context() as sc:
        jobs = [lambda table=table: ROUTES[name](sc.fromArrow(table)).toArrow() for table in (plain, typed)]
        found = jobs[1]().sort_by("k")
        return found == typed.take(found["k"]), *best_times(*jobs)


def check_unread():
    for name in ROUTES:
        is_unchanged, plain, typed = spawn(run_unread, name)
        yield (
            f"{name:22} {typed:.3f} s with decimals and zoned stamps, {plain:.3f} s with ints",
            is_unchanged,
        )


LARGE = {
    "compiled": lambda rows: rows.map(lambda i: (i, f"{i:010}" * (LARGE_ROW_BYTES // 10))),
    "flatMap": lambda rows: rows.filter(lambda i: i % 5000 == 0).flatMap(
        lambda i: ((j, f"{j:010}" * (LARGE_ROW_BYTES // 10)) for j in range(i, i + 5000))
    ),
    "some step aside": lambda rows: rows.map(
        lambda i: (i + i % 20 // 19 * 2**62 * 4 % 4, f"{i:010}" * (LARGE_ROW_BYTES // 10))
    ),
    "all step aside": lambda rows: rows.map(
        lambda i: (i + (i + 2) * 2**62 % 4, f"{i:010}" * (LARGE_ROW_BYTES // 10))
    ),
    "interpreted": lambda rows: rows.map(lambda i: (checksum(i) - 1, f"{i:010}" * (LARGE_ROW_BYTES // 10))),
}
MOVES = {
    "repartition": lambda pairs: pairs.repartition(3),
    "sort": lambda pairs: pairs.sortByKey(False, 3),
    "sort by text": lambda pairs: pairs.sortBy(lambda p: p[1], False, 3),
}


def run_large(kind, move):
    with context(memory="64m") as sc:
        moved = MOVES[move](LARGE[kind](sc.range(LARGE_ROWS)))
        assert moved.map(lambda p: len(p[1]) + p[0] - int(p[1][:10])).sum() == LARGE_ROWS * LARGE_ROW_BYTES
        workers = sc.range(2).map(lambda _: open("/proc/self/status").read()).collect()  # noqa: SIM115
    return peak_mb(), max(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) >> 10 for status in workers)


def check_large_rows():
    for kind in LARGE:
        for move in MOVES:
            peak, worker = spawn(run_large, kind, move)
            yield (
                f"{kind:16} {move:12} peak {peak} MB, a worker {worker} MB",
                max(peak, worker) < MOST_PEAK_MB,
            )


def run_strings():
    tasks = []
    with context(memory="64m") as sc:
        sc.addSparkListener(lambda event: isinstance(event, TaskEnded) and tasks.append(event.metrics))
        largest = sc.range(100_000).map(lambda i: (i % 10, f"{i:010}" * 100)).reduceByKey(max).collectAsMap()
    assert largest == {i % 10: f"{i:010}" * 100 for i in range(99_990, 100_000)}
    return sum(task.shuffle_write_bytes for task in tasks)


def check_strings():
    shuffled = spawn(run_strings)
    yield (
        f"reduceByKey(max) over 1 KB strings shuffles {shuffled / 1000:,.0f} KB",
        shuffled <= MOST_SHUFFLED_BYTES,
    )


TOTAL = GROUP_ROWS * (GROUP_ROWS - 1) // 2
# A row's value, a function of the group, and its answer.
GROUPS = {
    "plain": (lambda i: i, sum, TOTAL),
    "one 2**70": (lambda i: 2**70 if i == 7 else i, sum, TOTAL - 7 + 2**70),
    "max of str": (lambda i: i, lambda group: max(str(v) for v in group), "9999999"),
}


def run_group(name):
    value, function, answer = GROUPS[name]
    with context(memory="64m") as sc:
        groups = sc.range(GROUP_ROWS).map(lambda i: (0, value(i))).groupByKey().mapValues(function)
        found, peak = [], watch_private_memory()
        seconds = timeit.timeit(lambda: found.extend(groups.collect()), number=1)
    assert found == [(0, answer)]
    return seconds, peak()


def check_huge_group():
    results = {name: spawn(run_group, name) for name in GROUPS}
    for name, (seconds, peak) in results.items():
        yield (
            f"{name:22} {seconds:.2f} s, {peak:.0f} MB private",
            peak <= MOST_GROUP_GROWTH * results["plain"][1],
        )


CHECKS = {
    name.removeprefix("check_"): check for name, check in list(globals().items()) if name.startswith("check_")
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "checks", nargs="*", metavar="check", help=f"any of {', '.join(CHECKS)} (default: all)"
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
        for line, met in CHECKS[name]():
            print(f"{name:12}{line}{'' if met else '  MISSED'}", flush=True)
            missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
