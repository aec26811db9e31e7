import datetime
import decimal
import functools
import math
import pickle
import random
import signal
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import datafusion
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import colspark
from colspark.dataframes import bound_call, map_kernel

RATES = {"Oslo": 2.5, "Kraków": 1.5}
KM = [None if i % 11 == 7 else i / 4 for i in range(300)]
CITY = [["Oslo", "Kraków", None, "Lima"][i % 4] for i in range(300)]
TRIPS = pa.table({"km": KM, "city": CITY})


def fare(km, city):
    if km is None:
        return -1.0 if city else None
    return round(3 + km * RATES.get(city, 2.0), 2)


FARES = list(map(fare, KM, CITY))


def check(f, *columns, compiles=True):
    """The second call goes the short way, if there is one."""
    g = colspark.udf(f)
    expected = [f(*row) for row in zip(*(column.to_pylist() for column in columns), strict=True)]
    for _ in range(2):
        result = g(*columns)
        result.validate(full=True)
        assert isinstance(result, pa.Array) and result.to_pylist() == expected
    assert ("not compiled" not in g.explain(*columns)) == compiles


@pytest.mark.parametrize(
    "convert",
    [
        pa.array,
        lambda values: pa.array([values[0], *values])[1:],
        lambda values: pa.chunked_array([values[:7], values[7:]]),
        lambda values: pa.array(values).dictionary_encode(),
        pl.Series,
        pd.Series,
        lambda values: pd.Series(values, dtype=object),
        lambda values: pd.Series(values).convert_dtypes(),
        lambda values: np.array(values, object),
        list,
    ],
)
def test_kinds_of_column(convert):
    g = colspark.udf(fare)
    for _ in range(2):
        assert g(convert(KM), convert(CITY)).to_pylist() == FARES
    assert g.explain(convert(KM), convert(CITY)).endswith("-> None | float: compiled")


def test_numpy_arrays_give_pythons_values():
    assert colspark.udf(lambda i: i * 100)(np.arange(6, dtype=np.int8)[::2]).to_pylist() == [0, 200, 400]
    assert colspark.udf(lambda x: x is None)(np.array([math.nan])).to_pylist() == [False]
    assert colspark.udf(len)(np.array(["a", "bc"])).to_pylist() == [1, 2]
    assert colspark.udf(lambda v: v.sum())(np.ones((2, 3))).to_pylist() == [3.0, 3.0]


def test_scalars_and_keywords():
    g = colspark.udf(fare)
    for city in "Oslo", "Lima", None, pa.scalar("Kraków"):
        name = city.as_py() if isinstance(city, pa.Scalar) else city
        assert g(TRIPS["km"], city).to_pylist() == [fare(km, name) for km in KM]
    assert g(city=TRIPS["city"], km=2.0).to_pylist() == [fare(2.0, city) for city in CITY]
    assert g(2.0, "Oslo").to_pylist() == [8.0]
    assert "not compiled" not in g.explain(city=str, km=2.0)
    assert colspark.udf(lambda city, rates: rates[city])(["Oslo"], RATES).to_pylist() == [2.5]
    with pytest.raises(ValueError, match=r"one length, not \[300, 1\]"):
        g(KM, ["Oslo"])


INTS = pa.array([None if i % 9 == 5 else i - 20 for i in range(400)])
WORDS = pa.array([f"wörd {i}" * (i % 7) for i in range(400)])


@pytest.mark.parametrize(
    "f, columns",
    [
        (lambda i: i, [INTS]),
        (lambda i: i and i * 3, [INTS.cast(pa.int32())]),
        (lambda i: i is not None and i > 3, [INTS.cast(pa.int8(), safe=False)]),
        (lambda i: 0 if not i else i / 2, [INTS.cast(pa.float32())]),
        (lambda i: i and (i << 60) % 1001, [INTS]),
        (lambda i, s: s * 9 if i else None, [INTS, WORDS.cast(pa.large_string())]),
        (lambda s: s.split(), [WORDS.cast(pa.string_view())]),
        (lambda i, s: {"s": s, "t": s[1:], "n": (i or 0) * 2**55 % 7}, [INTS, WORDS]),
        (lambda day: day.isoformat(), [pa.array([datetime.date(2024, 2, 29)])]),
        (lambda xs, r: sum(xs) + r["a"], [pa.array([[1, 2], []]), pa.array([{"a": 1}, {"a": 2}])]),
    ],
)
def test_answers_are_cpythons(f, columns):
    check(f, *columns)


def test_a_function_that_does_not_compile_runs_once_for_each_row_in_order():
    seen = []
    g = colspark.udf(lambda i: seen.append(i) or id(seen) and Decimal(i or 0) / 4)
    assert g(INTS).to_pylist() == [Decimal(i or 0) / 4 for i in INTS.to_pylist()]
    assert "not compiled: <lambda> (test_udf.py:" in g.explain(INTS) and seen == INTS.to_pylist()


def test_nulls_and_types_may_change_between_calls():
    g = colspark.udf(lambda x: -1 if x is None else x * 2)
    for values in [1, 2], [3, 4, 5], [None, 4], [6], [0.5], [None], [7]:
        assert g(pa.array(values)).to_pylist() == [-1 if x is None else x * 2 for x in values]


def test_a_result_outlives_the_next_call():
    g = colspark.udf(lambda s: s + "!")
    results = [g(pa.array([letter * size])) for letter, size in zip("abcd", [1, 1, 10**6, 1], strict=True)]
    assert [result[0].as_py() for result in results] == ["a!", "b!", "c" * 10**6 + "!", "d!"]


def test_a_long_call_is_done_in_parts(monkeypatch):
    monkeypatch.setattr(bound_call, "BATCH_ROWS", 64)
    check(fare, pa.chunked_array([KM[:100], KM[100:]]), TRIPS["city"])
    with pytest.raises(ZeroDivisionError, match="row 200 "):
        colspark.udf(lambda i: 1 / (i - 200))(np.arange(300))


@pytest.mark.parametrize("f", [lambda i, s: 1 // i, lambda i, s: id(s) // i])
def test_an_exception_names_its_row(f):
    with pytest.raises(ZeroDivisionError, match="In row 2 of the udf <lambda>: 0, 'c'"):
        colspark.udf(f)(np.array([2, 1, 0, 0]), list("abcd"))


def test_numbers_in_a_list_do_not_become_text():
    with pytest.raises(ValueError, match=r"row 0, \[1\], does not fit"):
        colspark.udf(lambda i: [i], list[str])([1])
    assert colspark.udf(lambda i: [i], list[float])([1]).to_pylist() == [[1.0]]


def test_a_long_call_on_a_system_without_processor_affinity(monkeypatch):
    monkeypatch.delattr("os.sched_getaffinity", raising=False)
    map_kernel._threads.cache_clear()
    assert colspark.udf(lambda i: i + 1)(np.arange(200_000)) == pa.array(np.arange(1, 200_001))


def test_returns():
    @colspark.udf(returns=pa.int16())
    def double(i):
        """Twice."""
        return i * 2

    assert (double.__name__, double.__doc__, double.func(2)) == ("double", "Twice.", 4)
    assert double(np.arange(2)) == pa.array([0, 2], pa.int16()) and double([]).type == pa.int16()
    with pytest.raises(ValueError, match="row 1, 40000, does not fit the type int16"):
        double(np.array([1, 20000]))
    for returns in float, "double", np.float64, pl.Float64, float | None:
        assert colspark.udf(lambda i: 2**i, returns)([1, 70]) == pa.array([2.0, 2.0**70])
    with pytest.raises(ValueError, match="row 0, 1, does not fit the type large_string"):
        colspark.udf(lambda i: i, str)([1])
    with pytest.raises(ValueError, match="row 2, 'two', does not fit one Arrow type"):
        colspark.udf(lambda i: "two" if i == 2 else i)([0, 1, 2])
    with pytest.raises(TypeError, match="does not name the type of a column"):
        colspark.udf(fare, "money")
    assert colspark.udf(fare)(pa.nulls(0, pa.float64()), "Oslo").type == pa.float64()


def test_it_sees_what_the_program_has_changed(monkeypatch):
    factor, table, weights = 1, {"a": [1]}, np.ones(2)
    f = lambda key, i: table[key][0] * factor + float(weights[i]) + math.floor(math.e)  # noqa: E731
    g, keys, zero = colspark.udf(f), pa.array(["a"]), pa.array([0])

    def check_same():
        for _ in range(3):
            assert g(keys, zero).to_pylist() == [f("a", 0)]

    check_same()
    assert "not compiled" not in g.explain(keys, zero)
    check_same()
    factor = 5
    check_same()
    table["a"][0] = 2
    check_same()
    table["a"] = [3]
    check_same()
    weights[0] = 9
    check_same()
    monkeypatch.setattr(math, "e", 4.0)
    check_same()


def test_an_equal_value_of_another_type_is_a_change():
    table = [1]
    g = colspark.udf(lambda i: str(table[i]))
    assert g(np.array([0])).to_pylist() == ["1"]
    table[0] = 1.0
    assert g(np.array([0])).to_pylist() == ["1.0"]


def test_seeds_errstate_and_warnings_are_the_callers():
    random.seed(3)
    draws = colspark.udf(lambda i: random.random())([0, 1]).to_pylist()
    random.seed(3)
    assert draws == [random.random(), random.random()]
    random.seed()
    g = colspark.udf(lambda x: np.exp(x))
    with warnings.catch_warnings(action="error"):
        assert g(np.array([-1e4])).to_pylist() == [0.0]
    with pytest.warns(RuntimeWarning, match="overflow"):
        g(np.array([1e4]))
    for x in 1e4, -1e4:
        with np.errstate(all="raise"), pytest.raises(FloatingPointError):
            g(np.array([x]))


def test_it_follows_the_decimal_context():
    g, thirds = colspark.udf(lambda i: str(Decimal(i) / 3)), pa.array([1])
    assert g(thirds).to_pylist() == ["0." + "3" * 28] and "not compiled" not in g.explain(thirds)
    for digits in 4, 4, 6:
        with decimal.localcontext(prec=digits):
            assert g(thirds).to_pylist() == ["0." + "3" * digits]


def test_a_set_has_this_processs_order():
    f = lambda text: " ".join(set(text.split()))  # noqa: E731
    text = " ".join(map(str, range(50)))
    assert colspark.udf(f)([text]).to_pylist() == [f(text)]


def test_the_callers_own_objects_are_changed():
    def note(items, record):
        items.append(7)
        record["seen"] = True
        return len(items)

    lists, records = [[1], [2, 3]], [{"seen": False}, {"seen": False}]
    assert colspark.udf(note)(lists, records).to_pylist() == [2, 3]
    assert (lists, records) == ([[1, 7], [2, 3, 7]], [{"seen": True}] * 2)
    generator, twin = random.Random(1), random.Random(1)
    g = colspark.udf(lambda i: generator.random())
    assert [g([0]).to_pylist() for _ in range(3)] == [[twin.random()] for _ in range(3)]
    assert generator.random() == twin.random()


def test_many_threads_share_it():
    g = colspark.udf(fare)
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(lambda i: g(*TRIPS[i:].columns).to_pylist(), range(200)))
    assert results == [FARES[i:] for i in range(200)]


def test_it_pickles_and_needs_no_context():
    g = colspark.udf(functools.partial(lambda i, k: i * k, k=3), pa.int8())
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer)([1, 2]).to_pylist(), "
    program += "[m for m in sys.modules if m.startswith(('colspark.api', 'colspark.executor'))])"
    done = subprocess.run([sys.executable, "-c", program], input=pickle.dumps(g), capture_output=True)
    assert done.stdout == b"[3, 6] []\n", done.stderr


def test_an_endless_kernel_holds_no_gil_and_can_be_interrupted():
    def spin(i):
        while i % 2:
            i = i * 3 % 1024
        return i

    g = colspark.udf(spin)
    g(np.array([2]))
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            # It repeats, as an interrupt that lands in a finalizer is lost.
            signal.setitimer(signal.ITIMER_REAL, 0.2, 10)
            g(np.array([1]))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert g(np.array([4])).to_pylist() == [4]


def test_in_polars():
    trips, g = pl.DataFrame(TRIPS), colspark.udf(fare)
    assert trips.select(g(pl.col("km"), pl.col("city")))["km"].to_list() == FARES
    assert trips.lazy().select(g(pl.col("km"), city=pl.col("city"))).collect()["km"].to_list() == FARES
    for oslo in "Oslo", pl.lit("Oslo"):
        assert trips.select(g(pl.col("km"), oslo))["km"].to_list() == [fare(km, "Oslo") for km in KM]
    # It would raise on the rows that Polars makes up to find a type.
    number = colspark.udf(lambda text: int(text))(pl.col("a"))
    assert pl.DataFrame({"a": ["4"]}).select(number)["a"].to_list() == [4]
    with pytest.raises(Exception, match="give `returns=`"):
        trips.select(colspark.udf(lambda city: id(city[3]))(pl.col("city")))
    assert trips.select(colspark.udf(lambda km: id(km) > 0)(pl.col("km")))["km"].all()


def test_in_duckdb():
    def letters(text: str, extra: int = 1) -> int:
        return len(text) + extra

    with duckdb.connect() as connection:
        connection.register("trips", pa.concat_tables([TRIPS] * 20))
        colspark.udf(fare, float).register(connection)
        colspark.udf(fare).register(connection, "inferred", ["DOUBLE", str])
        colspark.udf(letters).register(connection)
        rows = connection.sql("select fare(km, city), inferred(km, city) from trips").fetchall()
        assert rows == list(zip(FARES, FARES, strict=True)) * 20
        assert connection.sql("select letters('abc')").fetchall() == [(4,)]
        with pytest.raises(duckdb.Error, match="(?s)TypeError.*In row 2 of the udf letters"):
            connection.sql("select letters(city) from trips").fetchall()
        with pytest.raises(TypeError, match="give `returns=`"):
            colspark.udf(fare).register(connection, "untyped")


def test_in_datafusion():
    context = datafusion.SessionContext()
    context.from_arrow(TRIPS, "trips")
    g = colspark.udf(fare, float)
    context.register_udf(datafusion.udf(g, [pa.float64(), pa.string()], pa.float64(), "immutable", "fare"))
    assert context.sql("select fare(km, city) as fare from trips").to_pydict() == {"fare": FARES}
