"""A task sees modules as importing their files gives them."""

import builtins
import importlib
import importlib.util
import math
import os
import sys
import textwrap
import warnings

import pytest

from colspark import JobFailed

SOURCE = """
    import collections, threading
    RATE, TABLE, LOCK = 1, {"a": 1}, threading.Lock()
    Pair = collections.namedtuple("Pair", "a b")
    class Config:
        step = 1
    def scale(x):
        return x * RATE * TABLE["a"] * Config.step
    def locked(x):
        with LOCK:
            return x
"""
ROWS = [1] * 40 + [2**70]


@pytest.fixture
def module(tmp_path, monkeypatch):
    """`module(source)` writes the file, and imports or reloads it."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(source):
        (tmp_path / "rates.py").write_text(textwrap.dedent(source))
        importlib.invalidate_caches()
        return importlib.reload(sys.modules["rates"]) if "rates" in sys.modules else __import__("rates")

    yield load
    sys.modules.pop("rates", None)


@pytest.fixture(params=["auto", "require", "never"])
def strict_sc(request, make_sc):
    return make_sc("local[1]", **{"colspark.compile": request.param})


@pytest.mark.parametrize(
    ("change", "name"),
    [("rates.RATE = 5", "RATE"), ("rates.TABLE['a'] = 5", "TABLE"), ("rates.Config.step = 5", "Config.step")],
)
def test_the_drivers_change_stays_there_with_one_warning(strict_sc, module, change, name):
    rates = module(SOURCE)
    exec(change)
    rows = strict_sc.parallelize(ROWS, 2)
    with pytest.warns(UserWarning, match=f"driver's value of rates.{name}") as caught:
        assert rows.map(rates.scale).collect() == rows.map(lambda x: rates.scale(x)).collect() == ROWS
    assert [warning.category for warning in caught].count(UserWarning) == 1


def test_an_unchanged_module_compiles_in_silence(strict_sc, module):
    rates = module(SOURCE)
    with warnings.catch_warnings(action="error"):
        pairs = strict_sc.parallelize(ROWS, 1).map(lambda x: rates.Pair(rates.scale(x), 0)).cache()
        assert pairs.filter(lambda pair: isinstance(pair, rates.Pair)).keys().collect() == ROWS
    assert {type(pair) for pair in pairs.collect()} == {rates.Pair}


def test_what_a_module_cannot_send_stops_only_the_step_that_uses_it(make_sc, module):
    rates = module(SOURCE)
    rdd = make_sc(**{"colspark.compile": "always"}).range(3).map(rates.scale).map(rates.locked)
    assert rdd.sum() == 3
    assert "scale (rates.py" not in "".join(
        line for line in rdd.explain().splitlines() if "not compiled" in line
    )


def test_a_module_is_not_run_again_in_the_driver(strict_sc, module, tmp_path):
    rates = module(
        f"import os; print(os.getpid(), file=open({str(tmp_path / 'log')!r}, 'a'), flush=True); N = 2"
    )
    assert strict_sc.range(3).map(lambda x: x * rates.N).sum() == 6
    assert (tmp_path / "log").read_text().split().count(str(os.getpid())) == 1


def test_an_edited_module_reaches_every_step(any_sc, module):
    source = "import os\ndef plain(x): return x + {0}\ndef uncompiled(x): return os.getpid() * 0 + {0}\n"
    rows = any_sc.parallelize([0] * 8, 8)
    for number in (1, 2, 3):
        rates = module(source.format(number))
        assert rows.map(rates.plain).collect() == rows.map(rates.uncompiled).collect() == [number] * 8


def test_a_module_that_workers_cannot_import_travels_by_value(any_sc, tmp_path, monkeypatch):
    (tmp_path / "plugin.py").write_text(
        "import os\nclass Box: size = 4\ndef size(box): return box.size + 0 * os.getpid()"
    )
    spec = importlib.util.spec_from_file_location("loaded_by_path", tmp_path / "plugin.py")
    monkeypatch.setitem(sys.modules, spec.name, plugin := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(plugin)
    assert any_sc.parallelize([plugin.Box()]).map(lambda box: plugin.size(box)).collect() == [4]


@pytest.mark.parametrize(
    ("library", "name", "patch"),
    [(math, "sqrt", lambda x: 0.0), (math, "sqrt", math.cos), (math, "pi", 3.0), (builtins, "hex", oct)],
)
def test_a_patched_library_is_not_what_tasks_use(any_sc, monkeypatch, library, name, patch):
    rdd = any_sc.parallelize([16]).map(lambda x: (math.sqrt(x), round(math.pi, 2), hex(x)))
    rdd.count()
    with monkeypatch.context() as patching, pytest.warns(UserWarning, match=f"{library.__name__}.{name}"):
        patching.setattr(library, name, patch)
        rows = rdd.collect()
    assert rows == [(4.0, 3.14, "0x10")]


def test_tasks_do_not_read_the_drivers_arguments(any_sc, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["job.py", "7"])
    with pytest.raises(JobFailed, match="IndexError"):
        any_sc.range(3).map(lambda x: x * int(sys.argv[1])).collect()


def test_rows_from_before_a_reload_are_of_the_new_class(any_sc, module):
    rates = module(SOURCE)
    made = any_sc.range(4).map(lambda x: rates.Pair(x, 1))
    cached = any_sc.range(4).map(lambda x: rates.Pair(x, 1)).cache()
    assert made.repartition(2).count() == cached.count() == 4
    module(SOURCE + "    # edited")
    for pairs in made.repartition(2), cached:
        assert pairs.map(lambda p: type(p) is rates.Pair).collect() == [True] * 4
        assert type(pairs.first()) is rates.Pair


def test_a_class_that_is_kept_through_a_reload_stays_itself(any_sc, module):
    rates = module(SOURCE)
    old = rates.Pair
    assert type(any_sc.range(1).map(lambda x: rates.Pair(x, 1)).first()) is old
    module(SOURCE + "    # edited")
    for pairs in any_sc.range(2).map(lambda x: old(x, 1)), any_sc.parallelize([old(0, 1), old(1, 1)]):
        assert pairs.repartition(2).map(lambda p: type(p) is old).collect() == [True, True]
        assert type(pairs.first()) is old
    assert type(any_sc.range(1).map(lambda x: rates.Pair(x, 1)).first()) is rates.Pair


def test_a_module_with_generic_classes_compiles(strict_sc, module):
    rates = module("""
        import typing
        T = typing.TypeVar("T")
        class Rule(typing.Generic[T]):
            step = 3
        def scale(x: T) -> T:
            return x * Rule.step
    """)
    assert strict_sc.range(3).map(rates.scale).collect() == [0, 3, 6]


def test_a_module_whose_copy_fails_to_load_runs_in_a_worker(any_sc, module):
    rates = module("""
        class Node:
            def __hash__(self):
                return self.number
        ROOT = Node()
        ROOT.number, ROOT.links = 3, set()
        ROOT.links.add(ROOT)
        def scale(x):
            return x * ROOT.number * len(ROOT.links)
    """)
    assert any_sc.range(3).map(rates.scale).collect() == [0, 3, 6]
