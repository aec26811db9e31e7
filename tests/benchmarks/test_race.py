"""The race's command works from end to end. Nothing here looks at how long anything takes."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree


def run(*arguments):
    command = [sys.executable, "-m", *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_engines_agree_and_the_results_become_a_table_and_a_chart(tmp_path):
    results, chart = tmp_path / "results.json", tmp_path / "chart.svg"
    flags = "-k", "nulls", "tpch_12", "--scale", "0.001", "--rounds", "2"
    run("benchmarks.race", *flags, "--json", results, "--chart", chart)
    nulls, query = json.loads(results.read_text())["results"].values()
    assert list(nulls) == ["colspark", "polars", "duckdb"]
    assert set(nulls["colspark"]) == {"first", "warm", "rounds", "restart", "peak_mb", "answer"}
    assert query["colspark"]["answer"][::3] == query["duckdb"]["answer"][::3] == ["MAIL", "SHIP"]
    assert {"nulls", "tpch_12"} <= set(ElementTree.parse(chart).getroot().itertext())

    page = tmp_path / "page.md"
    page.write_text(
        "".join(f"<!-- {name} -->\nstale\n<!-- end -->\n" for name in ("overview", "variants", "tpch"))
    )
    run("benchmarks.figures", results, "--page", page)
    assert "stale" not in page.read_text()
    assert "| `nulls` |" in page.read_text().split("<!-- variants -->")[1]


def test_speedup_is_the_median_of_the_rounds_ratios_to_the_faster_peer(tmp_path):
    rounds = {"colspark": [1, 10, 2], "polars": [3, 20, 8], "duckdb": [1, 30, 30]}
    results = {engine: {"warm": sorted(times)[1], "rounds": times} for engine, times in rounds.items()}
    conditions = {"cores": 2, "processor": "any", "scale": 1, "versions": {}}
    path = tmp_path / "results.json"
    path.write_text(json.dumps({"conditions": conditions, "results": {"join": results}}))
    assert "| 3.00 | 2.00 to 4.00 |" in run("benchmarks.figures", path)
