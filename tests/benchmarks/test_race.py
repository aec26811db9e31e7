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
    run("benchmarks.race", "-k", "nulls", "--scale", "0.0005", "--json", results, "--chart", chart)
    assert list(json.loads(results.read_text())["results"]["nulls"]) == ["colspark", "polars", "duckdb"]
    assert {"nulls", "Polars", "DuckDB"} <= set(ElementTree.parse(chart).getroot().itertext())
    assert "| `nulls` |" in run("benchmarks.figures", results)
