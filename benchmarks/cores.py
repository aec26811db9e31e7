"""What a second core gains on the workloads of `race`: python -m benchmarks.cores

colspark on one core and on two take turns, as the engines of a race do. A gain is the median of the rounds'
ratios.
"""

import statistics
import sys
import tempfile
from contextlib import ExitStack

from . import inputs
from .race import SUITES, Entrant, take_turns

ROUNDS = 15


def gain(name):
    with tempfile.TemporaryDirectory() as cache, ExitStack() as stack:
        entrants = [Entrant("colspark", name, cache, stack, ["--cores", cores]) for cores in ("1", "2")]
        one, two = take_turns(entrants, ROUNDS)
    if error := one.get("error") or two.get("error"):
        sys.exit(f"{name} failed: {error}")
    return statistics.median(a / b for a, b in zip(one["rounds"], two["rounds"], strict=True))


def main():
    gains = []
    for name, workload in SUITES["race"].items():
        inputs.materialise(workload.inputs, 1.0)
        gains.append(gain(name))
        print(f"{name:16}{gains[-1]:.2f}x", flush=True)
    print(f"Two cores over one: {statistics.geometric_mean(gains):.2f}x (geometric mean of {len(gains)})")


if __name__ == "__main__":
    main()
