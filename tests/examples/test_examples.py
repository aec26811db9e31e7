"""The programs in examples/ run as a user would run them, and print the right answers."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return [line.split() for line in done.stdout.splitlines()]


def test_word_count(tmp_path):
    text = tmp_path / "text"
    text.write_text("To be or\nto BE to\n" * 10_000)
    assert run("word_count.py", text) == [["30000", "to"], ["20000", "be"], ["10000", "or"]]


def test_k_means_finds_the_clouds():
    centres = [float(number) for line in run("k_means.py", "15000") for number in line]
    assert centres == pytest.approx([1, 1, 8, 2, 4, 9], abs=0.1)


def test_page_rank_agrees_with_a_plain_loop(tmp_path):
    links = {"a": "bc", "b": "c", "c": "a"}
    ranks = dict.fromkeys(links, 1.0)
    for _ in range(10):
        ranks = {p: 0.15 + 0.85 * sum(ranks[s] / len(t) for s, t in links.items() if p in t) for p in links}
    graph = tmp_path / "graph"
    graph.write_text("a b\na c\na c\n\nb c\nc a\n")
    assert {page: float(rank) for rank, page in run("page_rank.py", graph)} == pytest.approx(ranks, abs=1e-4)


def test_page_rank_of_the_made_up_graph_favours_the_page_with_most_links():
    assert run("page_rank.py")[0][1] == "0"


def test_parquet_to_pandas():
    expected = [["city", "revenue"], ["Kyoto", "150000.0"], ["Lima", "250000.0"], ["Oslo", "350000.0"]]
    assert run("parquet_to_pandas.py") == expected


def test_udf_in_other_engines():
    explained, *totals = run("udf_in_other_engines.py")
    total = str(
        12_500 * sum(4.0 if km < 2 else 3 + km / 2 * rate for km in range(8) for rate in (2.5, 1.25, 2))
    )
    assert explained[-1] == "compiled"
    assert totals == [["Arrow", total], ["Polars", total], ["DuckDB", total]]
