"""Race colspark against its peers on the same work: python -m benchmarks.race

Each engine runs each workload in a process of its own. `first` is the first run in that process (kernel
cache empty), `warm` the best of the later ones, and `restart` colspark's first run in a second process
(cache full). Every run builds its job anew from the loaded input. `peak` is the resident memory of that
one process, as Linux reports it. Answers are compared across engines; a mismatch or a crash exits 1.
"""

import argparse
import json
import math
import os
import platform
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

from . import engines, figures, inputs
from .variants import VARIANTS
from .workloads import WORKLOADS

CHECKOUT = Path(__file__).parent.parent
SUITES = {"race": WORKLOADS, "variants": VARIANTS, "all": engines.ALL_WORKLOADS}


def run_here(engine, name, args):
    run = engines.prepare(engine, engines.ALL_WORKLOADS[name], args.scale, args.cores, args.master)
    times = []
    for _ in range(2 if engine == "pyspark" else 6):
        start = time.perf_counter()
        answer = run()
        times.append(time.perf_counter() - start)
    # ru_maxrss would start from the peak of the parent, which generated the inputs.
    peak_mb = int(proc_field("self/status", "VmHWM").split()[0]) // 1024
    return {"first": times[0], "warm": min(times[1:]), "peak_mb": peak_mb, "answer": list(map(float, answer))}


def proc_field(file, name):
    pairs = (line.partition(":") for line in Path("/proc", file).read_text().splitlines())
    return next((value.strip() for key, _, value in pairs if key.strip() == name), None)


def run_apart(engine, name, cache):
    command = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--one", engine, name]
    env = os.environ | {"COLSPARK_CACHE_DIR": cache}
    done = subprocess.run(command, cwd=CHECKOUT, env=env, capture_output=True, text=True)
    if done.returncode:
        return {"error": (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]}
    return json.loads(done.stdout.splitlines()[-1])


def measure(engine, name):
    with tempfile.TemporaryDirectory() as cache:
        result = run_apart(engine, name, cache)
        if engine != "colspark" or "error" in result:
            return result
        again = run_apart(engine, name, cache)
    return again if "error" in again else result | {"restart": again["first"]}


def agree(a, b):
    return len(a) == len(b) and all(math.isclose(x, y, rel_tol=1e-9) for x, y in zip(a, b, strict=True))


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
            elif "colspark" in answers:
                line += f"  colspark is {result['warm'] / results['colspark']['warm']:.2f}x as fast"
        print(f"{name:16}{engine:10}{line}", flush=True)
    same = all(agree(a, b) for a in answers.values() for b in answers.values())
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
    parser.add_argument("--cores", type=int, default=2, help="threads for each engine; numba always has 2")
    parser.add_argument("--master", help="colspark's master (default: local[CORES])")
    parser.add_argument("--json", type=Path, help="write the figures here, for benchmarks.figures")
    parser.add_argument("--chart", type=Path, help="draw them here, as SVG")
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.engines) - set(engines.ENGINES):
        parser.error(f"unknown engine {', '.join(sorted(unknown))}; choose from {', '.join(engines.ENGINES)}")
    return args


def main():
    args = parse_arguments()
    if args.one:
        print(json.dumps(run_here(*args.one, args)))
        return 0
    race, ok = {"conditions": conditions(args), "results": {}}, True
    for name in args.k or SUITES[args.suite]:
        workload = engines.ALL_WORKLOADS[name]
        inputs.materialise(workload.inputs, args.scale)
        results = {engine: measure(engine, name) for engine in args.engines if engines.runs(engine, workload)}
        ok &= report(name, results)
        race["results"][name] = results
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
