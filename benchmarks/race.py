"""Race colspark against its peers on the same work: python -m benchmarks.race

Each engine loads a workload's inputs in a process of its own. Then the engines take turns, a run each in
every round, so that a noisy host slows them alike. `first` is a process's first run (kernel cache empty),
`warm` the median of the rounds after it, and `restart` colspark's first run in a second process (cache full).
A speed-up is the median of the rounds' ratios. Every run builds its job anew from the loaded input. `peak` is
the resident memory of that one process, as Linux reports it. Answers are compared across engines; a mismatch
or a crash exits 1.
"""

import argparse
import json
import math
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import date
from importlib.metadata import version
from pathlib import Path

from . import engines, figures, inputs

CHECKOUT = Path(__file__).parent.parent
SUITES = engines.SUITES | {"all": engines.ALL_WORKLOADS}

# A slow workload stops after this long, once it has the three rounds that a median needs.
ENOUGH_SECONDS = 4
FEWEST_ROUNDS = 3
# Whole answers are compared, but some have thousands of rows.
ANSWER_VALUES_KEPT = 100


def serve(engine, name, args):
    """Load the inputs, then run the workload once for each line of standard input."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    run = engines.prepare(engine, engines.ALL_WORKLOADS[name], args.scale, args.cores, args.master)
    print("{}", file=replies, flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        answer = run()
        seconds = time.perf_counter() - start
        # ru_maxrss would start from the peak of the parent, which generated the inputs.
        peak_mb = int(proc_field("self/status", "VmHWM").split()[0]) // 1024
        answer = [str(value) if isinstance(value, str | date) else float(value) for value in answer]
        print(
            json.dumps({"seconds": seconds, "peak_mb": peak_mb, "answer": answer}), file=replies, flush=True
        )


def proc_field(file, name):
    pairs = (line.partition(":") for line in Path("/proc", file).read_text().splitlines())
    return next((value.strip() for key, _, value in pairs if key.strip() == name), None)


class Entrant:
    """An engine's process, with a workload loaded, and the runs that it has made."""

    def __init__(self, engine, name, cache, stack, flags):
        self.runs, self.error = [], None
        self._log = stack.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        command = [sys.executable, "-m", __spec__.name, *flags, "--one", engine, name]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        env = os.environ | {"COLSPARK_CACHE_DIR": cache}
        self._process = stack.enter_context(
            subprocess.Popen(command, cwd=CHECKOUT, env=env, text=True, **pipes)
        )

    def reply(self):
        """Wait for the process to load or to run. If it ends instead, keep its last words."""
        if line := self._process.stdout.readline():
            return json.loads(line)
        status = self._process.wait()
        self._log.seek(0)
        self.error = (self._log.read().strip().splitlines() or [f"exit status {status}"])[-1]
        return None

    def run(self):
        if not self.error:
            print(file=self._process.stdin, flush=True)
            self.runs.append(self.reply())

    def result(self):
        if self.error:
            return {"error": self.error}
        first, *rounds = (run["seconds"] for run in self.runs)
        times = {"first": first, "warm": statistics.median(rounds or [first]), "rounds": rounds}
        return times | {key: self.runs[-1][key] for key in ("peak_mb", "answer")}


def take_turns(entrants, rounds):
    """The result of each, from a first run and at most `rounds` more."""
    for entrant in entrants:
        entrant.reply()
    for entrant in entrants:
        entrant.run()
    start = time.perf_counter()
    for done in range(rounds):
        if done >= FEWEST_ROUNDS and time.perf_counter() - start > ENOUGH_SECONDS:
            break
        for entrant in entrants:
            entrant.run()
    return [entrant.result() for entrant in entrants]


def race_engines(names, workload, cache, rounds):
    with ExitStack() as stack:
        entrants = [Entrant(engine, workload, cache, stack, sys.argv[1:]) for engine in names]
        return dict(zip(names, take_turns(entrants, rounds), strict=True))


def measure(name, args):
    workload = engines.ALL_WORKLOADS[name]
    with tempfile.TemporaryDirectory() as cache:
        results = race_engines(
            [e for e in args.engines if engines.runs(e, workload)], name, cache, args.rounds
        )
        if "first" in results.get("colspark", {}):
            again = race_engines(["colspark"], name, cache, 0)["colspark"]
            results["colspark"] = (
                again if "error" in again else results["colspark"] | {"restart": again["first"]}
            )
    return results


def agree(a, b):
    def same(x, y):
        return x == y or isinstance(x, float) and isinstance(y, float) and math.isclose(x, y, rel_tol=1e-9)

    return len(a) == len(b) and all(map(same, a, b))


def report(name, results):
    """Print one workload's lines; true when every engine finished with the same answer."""
    answers = {engine: result["answer"] for engine, result in results.items() if "error" not in result}
    for engine, result in results.items():
        if "error" in result:
            line = f"FAILED {result['error']}"
        else:
            line = "first {first:8.3f} s  warm {warm:8.3f} s  peak {peak_mb:5} MB".format_map(result)
            if engine == "colspark":
                line += f"  restart {result['restart']:.3f} s"
            elif ratio := figures.speedup(results, [engine]):
                line += f"  colspark is {ratio.median:.2f}x as fast ({ratio.spread})"
        print(f"{name:16}{engine:10}{line}", flush=True)
    same = all(agree(a, b) for a in answers.values() for b in answers.values())
    for answer in answers.values():
        del answer[ANSWER_VALUES_KEPT:]
    if not same:
        print(f"{name:16}ANSWERS DIFFER {answers}")
    return same and len(answers) == len(results)


def conditions(args):
    return {
        "scale": args.scale,
        "cores": args.cores,
        "master": args.master,
        "processor": proc_field("cpuinfo", "model name") or platform.machine(),
        "versions": {"python": platform.python_version()} | {name: version(name) for name in args.engines},
    }


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.race", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--suite", choices=SUITES, default="race")
    parser.add_argument("-k", nargs="+", choices=engines.ALL_WORKLOADS, metavar="NAME", help="only these")
    parser.add_argument(
        "--engines", type=lambda text: text.split(","), default="colspark,polars,duckdb,numba"
    )
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows of every input")
    parser.add_argument("--rounds", type=int, default=7, help="the most runs of each engine after its first")
    parser.add_argument("--cores", type=int, default=2, help="threads for each engine; numba always has 2")
    parser.add_argument("--master", help="colspark's master (default: local[CORES])")
    parser.add_argument("--json", type=Path, help="write the figures here, for benchmarks.figures")
    parser.add_argument("--chart", type=Path, help="draw them here, as SVG")
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.engines) - set(engines.ENGINES):
        parser.error(f"unknown engine {', '.join(sorted(unknown))}; choose from {', '.join(engines.ENGINES)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    return args


def main():
    args = parse_arguments()
    if args.one:
        serve(*args.one, args)
        return 0
    race, ok = {"conditions": conditions(args), "results": {}}, True
    for name in args.k or SUITES[args.suite]:
        inputs.materialise(engines.ALL_WORKLOADS[name].inputs, args.scale)
        race["results"][name] = measure(name, args)
        ok &= report(name, race["results"][name])
        if args.json:
            args.json.write_text(json.dumps(race, indent=1))
    if not ok:
        return 1
    print(*figures.summary(race), sep="\n")
    if args.chart:
        args.chart.write_text(figures.chart(race), encoding="utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
