"""Turn a race's results into Markdown tables, a summary and a chart.

python -m benchmarks.figures RESULTS.json [--chart CHART.svg] [--page docs/performance.md]
"""

import argparse
import json
import math
import re
from html import escape
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

from .engines import SUITES

NAMES = {
    "colspark": "colspark",
    "polars": "Polars",
    "duckdb": "DuckDB",
    "numba": "hand-written Numba",
    "pyspark": "PySpark",
}
DATAFRAME_ENGINES = ("polars", "duckdb")


class Speedup(NamedTuple):
    """Of the rounds' ratios."""

    median: float
    least: float
    most: float

    @property
    def spread(self):
        return f"{self.least:.2f} to {self.most:.2f}"


def speedup(results, peers):
    """Colspark's speed over the fastest of `peers`, or None if there is nothing to compare."""
    finished = [results[peer] for peer in peers if "warm" in results.get(peer, {})]
    if not finished or "warm" not in results.get("colspark", {}):
        return None
    fastest = min(finished, key=lambda result: result["warm"])
    # A file of an earlier version has no rounds.
    theirs, ours = (result.get("rounds", [result["warm"]]) for result in (fastest, results["colspark"]))
    ratios = [a / b for a, b in zip(theirs, ours, strict=True)]
    return Speedup(median(ratios), min(ratios), max(ratios))


def speedups(workloads, peers=DATAFRAME_ENGINES):
    return {name: ratio for name, results in workloads.items() if (ratio := speedup(results, peers))}


def by_suite(race):
    """The results of each suite that ran, by workload and engine."""
    results = race["results"]
    suites = {
        suite: {name: results[name] for name in names if name in results} for suite, names in SUITES.items()
    }
    return {suite: workloads for suite, workloads in suites.items() if workloads}


def mean_and_worst(ratios):
    worst = min(ratios, key=ratios.get)
    return geometric_mean(ratio.median for ratio in ratios.values()), ratios[worst].median, worst


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{0 if seconds >= 0.01 else 1}f} ms"


def caption(race):
    conditions = race["conditions"]
    versions = ", ".join(f"{name} {number}" for name, number in conditions["versions"].items())
    return "{cores} cores of {processor}, scale {scale:g}; ".format_map(conditions) + f"{versions}."


def summary(race):
    for peers in (DATAFRAME_ENGINES, ("numba",), ("pyspark",)):
        if ratios := speedups(race["results"], peers):
            mean, least, worst = mean_and_worst(ratios)
            whom = ("the faster of " if len(peers) > 1 else "") + " and ".join(NAMES[peer] for peer in peers)
            yield (
                f"Speed over {whom}: {mean:.2f}x (geometric mean of {len(ratios)});"
                f" least {least:.2f}x ({worst})."
            )


def memory_summary(race):
    peaks = {
        name: [results.get(e, {}).get("peak_mb") for e in ("colspark", "polars")]
        for name, results in race["results"].items()
    }
    if ratios := {name: ours / theirs for name, (ours, theirs) in peaks.items() if ours and theirs}:
        worst = max(ratios, key=ratios.get)
        mean = geometric_mean(ratios.values())
        yield f"Peak memory over Polars': {mean:.2f}x (geometric mean); most {ratios[worst]:.2f}x ({worst})."


def markdown(header, rows):
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def overview(race):
    """A row for each suite, and one for them all."""
    rows, suites = [], {f"`{suite}`": workloads for suite, workloads in by_suite(race).items()}
    for title, workloads in (suites | {"**all**": race["results"]}).items():
        if ratios := speedups(workloads):
            mean, least, worst = mean_and_worst(ratios)
            lost = sum(ratio.median < 1 for ratio in ratios.values())
            rows.append([title, str(len(ratios)), f"{mean:.2f}", f"{least:.2f} (`{worst}`)", str(lost)])
    return markdown(["suite", "workloads", "speed-up, geometric mean", "least", "workloads lost"], rows)


def table(workloads):
    present = [engine for engine in NAMES if any(engine in results for results in workloads.values())]
    peer = "polars" if "polars" in present else "duckdb"
    header = ["workload", *map(NAMES.get, present), "speed-up", "spread", "first run", "restart"]
    rows = []
    for name, results in workloads.items():
        ours, theirs = results.get("colspark", {}), results.get(peer, {})
        ratio = speedup(results, DATAFRAME_ENGINES) or speedup(results, ["pyspark"])
        rows.append(
            [f"`{name}`"]
            + [
                duration(results[engine]["warm"]) if "warm" in results.get(engine, {}) else ""
                for engine in present
            ]
            + ([f"{ratio.median:.2f}", ratio.spread] if ratio else ["", ""])
            + [duration(ours[run]) if run in ours else "" for run in ("first", "restart")]
            + [f"{ours.get('peak_mb', '')}" + (f" ({theirs['peak_mb']})" if "peak_mb" in theirs else "")]
        )
    return markdown([*header, f"peak MB ({NAMES[peer]})" if peer in present else "peak MB"], rows)


def tables(race):
    """The Markdown for each of the page's places."""
    if speedups(race["results"], ["pyspark"]):
        return {"pyspark": "\n\n".join([table(race["results"]), *summary(race)])}
    first = "\n\n".join([overview(race), "\n".join([*summary(race), *memory_summary(race)]), caption(race)])
    return {"overview": first} | {suite: table(workloads) for suite, workloads in by_suite(race).items()}


def fill(page, race):
    """Put each table between the page's `<!-- NAME -->` and the next `<!-- end -->`."""
    for name, text in tables(race).items():
        place = re.search(f"<!-- {name} -->\n(.*?)<!-- end -->", page, re.DOTALL)
        if not place:
            raise SystemExit(f"The page has no <!-- {name} --> followed by <!-- end -->.")
        page = f"{page[: place.start(1)]}{text}\n{page[place.end(1) :]}"
    return page


def chart(race):
    """A bar for each speed-up on a logarithmic scale, with its spread, in two columns of suites."""
    suites = {suite: ratios for suite, workloads in by_suite(race).items() if (ratios := speedups(workloads))}
    column_width, axis, doubling, row_height, top = 440, 260, 44, 15, 76
    parts, bottoms = [], [top, top]
    muted = 'fill="#5c677d" font-size="11"'

    def text(x, y, words, style=""):
        parts.append(f'<text x="{x:.0f}" y="{y}" {style}>{escape(words)}</text>')

    def box(x1, x2, y, height, colour):
        size = f'width="{max(abs(x2 - x1), 1):.1f}" height="{height}"'
        parts.append(f'<rect x="{min(x1, x2):.1f}" y="{y}" {size} fill="{colour}"/>')

    def offset(ratio):
        return axis + doubling * min(max(math.log2(ratio), -3), 3)

    text(16, 26, "Speed over the faster of Polars and DuckDB", 'font-size="16" font-weight="600"')
    text(
        16,
        43,
        "Wins go right. A bar is the median of the rounds, and its line their spread.",
        muted,
    )
    for suite, ratios in suites.items():
        column = bottoms.index(min(bottoms))
        x, y = 16 + column * column_width, bottoms[column]
        text(x, y, f"{suite}: {mean_and_worst(ratios)[0]:.2f}×", 'font-weight="600"')
        for tick in (0.25, 0.5, 1, 2, 4):
            text(x + offset(tick), y, f"{tick:g}×", f'{muted} text-anchor="middle"')
            box(x + offset(tick), x + offset(tick), y + 4, len(ratios) * row_height, "#dee2e6")
        for name, ratio in ratios.items():
            y += row_height
            text(x, y, name)
            box(x + axis, x + offset(ratio.median), y - 10, 11, "#d9480f" if ratio.median >= 1 else "#4a7fb5")
            box(x + offset(ratio.least), x + offset(ratio.most), y - 5, 1, "#1c2330")
            text(x + offset(max(ratio.most, 1)) + 5, y, f"{ratio.median:.2f}", muted)
        bottoms[column] = y + 2 * row_height
    width, height = 2 * column_width + 32, max(bottoms) + 16
    text(16, height - 14, caption(race), muted)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"'
        ' font-family="system-ui, sans-serif" font-size="12" fill="#1c2330">\n'
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.figures", description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path, help="what `benchmarks.race --json` wrote")
    parser.add_argument("--chart", type=Path, help="draw the chart here, as SVG")
    parser.add_argument("--page", type=Path, help="replace the tables of this Markdown file")
    args = parser.parse_args()
    race = json.loads(args.results.read_text())
    print(*tables(race).values(), sep="\n\n")
    if args.chart:
        args.chart.write_text(chart(race), encoding="utf-8")
    if args.page:
        args.page.write_text(fill(args.page.read_text(encoding="utf-8"), race), encoding="utf-8")


if __name__ == "__main__":
    main()
