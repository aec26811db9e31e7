"""Turn a race's results into a Markdown table, a summary and a chart.

python -m benchmarks.figures RESULTS.json [--chart CHART.svg]
"""

import argparse
import json
from html import escape
from pathlib import Path
from statistics import geometric_mean

NAMES = {
    "colspark": "colspark",
    "polars": "Polars",
    "duckdb": "DuckDB",
    "numba": "hand-written Numba",
    "pyspark": "PySpark",
}
COLOURS = {
    "colspark": "#d9480f",
    "polars": "#4a7fb5",
    "duckdb": "#9dbad5",
    "numba": "#adb5bd",
    "pyspark": "#5c677d",
}
DATAFRAME_ENGINES = ("polars", "duckdb")


def warm_times(race):
    """Seconds by workload and engine, without the runs that failed."""
    return {
        name: {engine: result["warm"] for engine, result in results.items() if "error" not in result}
        for name, results in race["results"].items()
    }


def speedup(times, peers):
    """Colspark's speed over the fastest of `peers`, or None if there is nothing to compare."""
    theirs = [times[peer] for peer in peers if peer in times]
    return min(theirs) / times["colspark"] if theirs and "colspark" in times else None


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{0 if seconds >= 0.01 else 1}f} ms"


def caption(race):
    conditions = race["conditions"]
    versions = ", ".join(f"{name} {number}" for name, number in conditions["versions"].items())
    return (
        f"{conditions['cores']} cores of {conditions['processor']}, scale {conditions['scale']:g}",
        versions,
    )


def summary(race):
    for peers in (DATAFRAME_ENGINES, ("numba",), ("pyspark",)):
        ratios = {name: r for name, times in warm_times(race).items() if (r := speedup(times, peers))}
        if ratios:
            worst = min(ratios, key=ratios.get)
            whom = ("the faster of " if len(peers) > 1 else "") + " and ".join(NAMES[peer] for peer in peers)
            yield (
                f"Speed over {whom}: {geometric_mean(ratios.values()):.2f}x (geometric mean of"
                f" {len(ratios)}); least {ratios[worst]:.2f}x ({worst})."
            )


def table(race):
    warm = warm_times(race)
    present = [engine for engine in NAMES if any(engine in times for times in warm.values())]
    header = ["workload", *map(NAMES.get, present), "speed-up", "first run", "restart", "peak MB (Polars)"]
    rows = [header, ["---"] + ["--:"] * (len(header) - 1)]
    for name, times in warm.items():
        ours, polars = (race["results"][name].get(engine, {}) for engine in ("colspark", "polars"))
        ratio = speedup(times, DATAFRAME_ENGINES) or speedup(times, ["pyspark"])
        rows.append(
            [f"`{name}`"]
            + [duration(times[engine]) if engine in times else "" for engine in present]
            + [f"{ratio:.2f}" if ratio else ""]
            + [duration(ours[run]) if run in ours else "" for run in ("first", "restart")]
            + [f"{ours.get('peak_mb', '')}" + (f" ({polars['peak_mb']})" if "peak_mb" in polars else "")]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def chart(race):
    """A group of bars per workload, in two columns. Each group has its own scale."""
    warm = {name: times for name, times in warm_times(race).items() if times}
    present = [engine for engine in NAMES if any(engine in times for times in warm.values())]
    column_width, label_width, bar_width, bar_height, top = 440, 120, 240, 13, 84
    group_height = max(2, *map(len, warm.values())) * bar_height + 16
    per_column = (len(warm) + 1) // 2
    width, height = 2 * column_width + 32, top + per_column * group_height + 44
    parts = []

    def text(x, y, words, style=""):
        parts.append(f'<text x="{x:.0f}" y="{y}" {style}>{escape(words)}</text>')

    def bar(x, y, length, engine):
        parts.append(f'<rect x="{x}" y="{y}" width="{length:.1f}" height="11" fill="{COLOURS[engine]}"/>')

    muted = 'fill="#5c677d" font-size="11"'
    text(16, 26, "Time of a warm run; shorter is better", 'font-size="16" font-weight="600"')
    text(16, 43, "Under each name: colspark's speed over the faster of Polars and DuckDB.", muted)
    x = 16
    for engine in present:
        bar(x, 55, 11, engine)
        text(x + 16, 65, NAMES[engine])
        x += 40 + 7 * len(NAMES[engine])
    for index, (name, times) in enumerate(warm.items()):
        x, y = 16 + index // per_column * column_width, top + index % per_column * group_height
        text(x, y + 10, name, 'font-weight="600"')
        if ratio := speedup(times, DATAFRAME_ENGINES):
            text(x, y + 25, f"{ratio:.2f}×", muted)
        for row, engine in enumerate(engine for engine in present if engine in times):
            length = max(1, bar_width * times[engine] / max(times.values()))
            bar(x + label_width, y + row * bar_height, length, engine)
            text(x + label_width + length + 5, y + row * bar_height + 10, duration(times[engine]), muted)
    for row, line in enumerate(caption(race)):
        text(16, height - 28 + 14 * row, line, muted)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"'
        ' font-family="system-ui, sans-serif" font-size="12" fill="#1c2330">\n'
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.figures", description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path, help="what `benchmarks.race --json` wrote")
    parser.add_argument("--chart", type=Path, help="draw the chart here, as SVG")
    args = parser.parse_args()
    race = json.loads(args.results.read_text())
    print(table(race), "", *summary(race), "; ".join(caption(race)), sep="\n")
    if args.chart:
        args.chart.write_text(chart(race), encoding="utf-8")


if __name__ == "__main__":
    main()
