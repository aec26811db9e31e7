import logging
import math
import random
import warnings
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import colspark
from colspark.dataframes import pandas_engine

N = 200


@pytest.fixture(autouse=True)
def fallbacks(monkeypatch, caplog):
    """The reasons that the engine gave for leaving calls to pandas."""
    monkeypatch.setattr(pandas_engine, "MIN_ROWS", 1)
    monkeypatch.setattr(pandas_engine, "BATCH_ROWS", 64)
    caplog.set_level(logging.INFO, pandas_engine.log.name)
    return lambda: [record.getMessage() for record in caplog.records if record.name == pandas_engine.log.name]


FRAME = pd.DataFrame(
    {
        "i": np.arange(N) - 5,
        "j": np.arange(N)[::-1],
        "x": np.where(np.arange(N) % 9 == 4, np.nan, np.arange(N) / 7),
        "half": np.arange(N, dtype=np.float32) / 3,
        "flag": np.arange(N) % 3 == 0,
        "s": [f"é{i}" for i in range(N)],
        "gaps": [None if i % 7 == 1 else "ab" for i in range(N)],
        "mixed": pd.Series([[1, 2.5, None][i % 3] for i in range(N)], dtype=object).to_numpy(),
        "when": pd.date_range("2024-01-01", periods=N),
        "kind": pd.Categorical(["p", "q"] * (N // 2)),
        "name": np.arange(N) * 2,
    },
    index=pd.Index([f"row{i % 150}" for i in range(N)], name="label"),
)


def assert_same(ours, theirs):
    if isinstance(theirs, pd.DataFrame):
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    else:
        pd.testing.assert_series_equal(ours, theirs, check_exact=True)
        assert repr(ours.tolist()) == repr(theirs.tolist())


@pytest.mark.parametrize(
    "columns, f",
    [
        (["i", "j"], lambda r: r["i"] * r.j + 1),
        (["i", "x"], lambda r: r.i * 2),
        (["i", "x"], lambda r: r.x if r.i > 50 else 0),
        (["i", "x"], lambda r: r.x > r.i),
        (["half"], lambda r: r.half * 2),
        (["i", "flag"], lambda r: r.i if r.flag else None),
        (["i", "half", "s", "when"], lambda r: (r.i, r.half)),
        (["i", "s", "when"], lambda r: r.i * 2**62),
        (["s", "gaps"], lambda r: r.s + "!"),
        (["gaps", "i"], lambda r: r.gaps),
        (["mixed", "kind"], lambda r: r.mixed if r.kind == "p" else 1),
    ],
)
def test_apply_in_kernels(columns, f, fallbacks):
    assert_same(FRAME[columns].apply(f, axis=1, engine=colspark), FRAME[columns].apply(f, axis=1))
    assert fallbacks() == []


@pytest.mark.parametrize(
    "frame, f, options",
    [
        (FRAME[["i", "name"]], lambda r: r.name, {"axis": 1}),
        (FRAME[["i", "j"]], lambda r: r, {"axis": 1}),
        (FRAME[["i", "j"]], lambda r: pd.Series({"sum": r.sum()}), {"axis": 1}),
        (FRAME[["i", "j"]], max, {"axis": "columns"}),
        (FRAME[["i", "j"]], lambda column: column.max(), {}),
        (FRAME[["i", "j"]], lambda r, a, b=0: r.i * a + b, {"axis": 1, "args": (2,), "b": 0.5}),
        (FRAME[["i", "x"]], lambda v: v[0] * v[1], {"axis": 1, "raw": True}),
        (FRAME[["i", "x"]], lambda v: 0 if v[0] < 0 else v[0] / 2, {"axis": 1, "raw": True}),
        (FRAME[["i", "x"]], lambda v: v * 2, {"axis": 1, "raw": True}),
        (FRAME[["i", "j"]].astype("Int64"), lambda r: r.i + 1, {"axis": 1}),
        (FRAME[["i", "j"]].set_axis([0, 1], axis=1), lambda r: r[1], {"axis": 1}),
        (FRAME[["i", "when"]], lambda r: r.when.day, {"axis": 1}),
    ],
)
def test_apply_whether_or_not_it_compiles(frame, f, options):
    assert_same(frame.apply(f, engine=colspark, **options), frame.apply(f, **options))


@pytest.mark.parametrize(
    "column, f, na_action",
    [
        ("i", lambda v: v * v + 1, None),
        ("i", lambda v: v * 2**62, None),
        ("i", lambda v: v / 2 if v % 2 else v, None),
        ("i", lambda v: v if v > 0 else None, None),
        ("i", lambda v: "up" if v > 0 else "down", None),
        ("x", lambda v: math.sqrt(v), None),
        ("x", lambda v: v * 2, "ignore"),
        ("x", lambda v: int(v), "ignore"),
        ("x", lambda v: v > 3, "ignore"),
        ("half", lambda v: v * 0.1, None),
        ("flag", lambda v: not v, None),
        ("s", len, None),
        ("s", lambda v: v + "!", None),
        ("gaps", lambda v: v.upper(), "ignore"),
        ("mixed", lambda v: v is None, None),
    ],
)
def test_map_in_kernels(column, f, na_action, fallbacks):
    assert_same(FRAME[column].map(f, na_action, engine=colspark), FRAME[column].map(f, na_action))
    assert fallbacks() == []


@pytest.mark.parametrize("series", [FRAME["kind"], FRAME["when"], FRAME["i"].astype("Int64"), FRAME["i"][:0]])
def test_map_of_other_types(series):
    assert_same(series.map(str, engine=colspark), series.map(str))


def test_exceptions_side_effects_and_seeds_are_pandas_own():
    with pytest.raises(ZeroDivisionError):
        FRAME["i"].map(lambda v: 1 // v, engine=colspark)
    seen = []
    FRAME["i"].map(lambda v: seen.append(v), engine=colspark)
    assert seen == FRAME["i"].tolist()
    draws = []
    for engine in (colspark, None):
        random.seed(1)
        draws.append(FRAME["i"].map(lambda v: v + random.random() if v > 50 else 0.0, engine=engine))
    random.seed()
    assert_same(*draws)


def test_the_engine_and_a_context_leave_each_other_alone(make_sc, capfd):
    sc, root = make_sc(), colspark.SparkFiles.getRootDirectory()
    assert FRAME["i"].map(lambda v: v + 5, engine=colspark).tolist() == list(range(N))
    assert (sc.range(4).sum(), colspark.SparkFiles.getRootDirectory()) == (6, root)
    sc.stop()
    assert FRAME["i"].map(lambda v: v + 5, engine=colspark).tolist() == list(range(N))
    assert capfd.readouterr() == ("", "")


def with_gaps(values, dtype):
    return pd.Series([None if i % 5 == 3 else value for i, value in enumerate(values)], dtype=dtype)


WHOLE = [i % 50 - 5 for i in range(N)]
NUMBERS = {
    **{dtype: with_gaps(WHOLE, dtype) for dtype in ("Int64", "Int8", "int64[pyarrow]", "int16[pyarrow]")},
    **{t: with_gaps(np.array(WHOLE) / 4, t) for t in ("Float64", "Float32", "double[pyarrow]", "float64")},
    **{dtype: with_gaps([i > 9 for i in WHOLE], dtype) for dtype in ("boolean", "bool[pyarrow]")},
}
TEXTS = {
    str(i): with_gaps([f"é{i}" for i in WHOLE], dtype)
    for i, dtype in enumerate(["str", "string", "string[python]", pd.ArrowDtype(pa.string()), object])
}
TEXTS["text among NaNs"] = TEXTS["0"].astype(object)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_map_of_numbers_with_gaps(dtype, fallbacks):
    functions = [
        lambda v: v * 100 + 1,
        lambda v: v / 3,
        lambda v: "none" if pd.isna(v) else "some",
        lambda v: (math.nan if v > 20 else v) if pd.notnull(v) else None,
        lambda v: v is pd.NA or v == 2,
    ]
    for f in functions:
        for na_action in None, "ignore":
            assert_same(NUMBERS[dtype].map(f, na_action, engine=colspark), NUMBERS[dtype].map(f, na_action))
    assert fallbacks() == []


@pytest.mark.parametrize("dtype", TEXTS)
def test_map_of_text_with_gaps(dtype, fallbacks):
    functions = [
        lambda v: v.upper() if isinstance(v, str) else v,
        lambda v: 0 if pd.isna(v) else len(v),
        lambda v: pd.NA if pd.isna(v) else v > "é2",
    ]
    for f in functions:
        for na_action in None, "ignore":
            assert_same(TEXTS[dtype].map(f, na_action, engine=colspark), TEXTS[dtype].map(f, na_action))
    assert fallbacks() == []


@pytest.mark.parametrize(
    "a, b",
    [
        (NUMBERS["Int64"], NUMBERS["Int8"]),
        (NUMBERS["Int64"], NUMBERS["float64"]),
        (NUMBERS["int64[pyarrow]"], NUMBERS["double[pyarrow]"]),
        (NUMBERS["Float32"], TEXTS["1"]),
        (NUMBERS["int16[pyarrow]"], NUMBERS["boolean"]),
        (with_gaps(WHOLE, "category"), TEXTS["0"].astype("category")),
    ],
)
def test_apply_to_nullable_arrow_and_categorical_columns(a, b, fallbacks):
    frame = pd.DataFrame({"a": a, "b": b[::-1].reset_index(drop=True)})
    for f in (
        lambda r: r.a * 2 - 1,
        lambda r: r.a if pd.notna(r["a"]) else r["b"],
        lambda r: pd.isna(r.a) or pd.notna(r.b),
    ):
        assert_same(frame.apply(f, axis=1, engine=colspark), frame.apply(f, axis=1))
    assert fallbacks() == []


# Across the night when clocks go back in Oslo.
WHEN = with_gaps(pd.date_range("2024-10-24", periods=N, freq="37min"), "datetime64[us]")
TIMES = {
    "microseconds": WHEN,
    "no gaps": WHEN.ffill().astype("datetime64[s]"),
    "nanoseconds": WHEN.astype("datetime64[ns]") + pd.Timedelta(5),
    "zoned": WHEN.dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo"),
    "arrow": WHEN.astype("timestamp[ms][pyarrow]"),
}


@pytest.mark.parametrize("kind", TIMES)
def test_timestamps_and_their_attributes(kind, fallbacks, caplog):
    caplog.set_level(logging.DEBUG, pandas_engine.log.name)
    times, first = TIMES[kind], TIMES[kind][50]
    functions = [
        lambda t: -1 if pd.isna(t) else t.hour * 7 + t.day_of_week,
        lambda t: t + timedelta(hours=30) if pd.notna(t) else None,
        lambda t: None if pd.isna(t) else t.date(),
    ]
    if kind != "arrow":
        functions += [lambda t: t.year, lambda t: t - first, lambda t: (t >= first, first != t)]
    for f in functions:
        assert_same(times.map(f, engine=colspark), times.map(f))
    for others in {}, {"n": range(N)}:
        frame = pd.DataFrame({"start": times, "end": times[::-1].reset_index(drop=True), **others})
        f = lambda r: math.nan if pd.isna(r.start) or pd.isna(r.end) else (r.end - r.start).days  # noqa: E731
        assert_same(frame.apply(f, axis=1, engine=colspark), frame.apply(f, axis=1))
    # At this level, rows that step aside are logged too.
    assert fallbacks() == []


def test_durations_and_arrows_dates_and_decimals(fallbacks):
    for values, f in [
        (with_gaps(WHEN.ffill().dt.date, object), lambda d: d and d.day),
        (pd.Series([WHEN[0].date(), 3.0, "a"] * N), lambda v: isinstance(v, float)),
        (pd.Series([WHEN[0].date(), 3.0] * N), lambda v: isinstance(v, float) and v > 1),
        (WHEN - WHEN[0], lambda d: d.total_seconds()),
        (WHEN.dt.date.astype("date32[pyarrow]"), lambda d: 0 if pd.isna(d) else d.day),
        (NUMBERS["double[pyarrow]"].astype(pd.ArrowDtype(pa.decimal128(6, 2))), lambda d: str(d)),
    ]:
        assert_same(values.map(f, engine=colspark), values.map(f))
    assert fallbacks() == []


def test_a_column_without_a_shape_matters_only_if_it_is_used(fallbacks):
    frame = pd.DataFrame({"i": range(N), "any": [[object(), None, "a"][i % 3] for i in range(N)]})
    assert frame.apply(lambda r: r.get("i"), axis=1, engine=colspark).tolist() == list(range(N))
    assert fallbacks() == []
    for f in (lambda r: r["any"] is None, lambda r: r.get("any") is None):
        assert_same(frame.apply(f, axis=1, engine=colspark), frame.apply(f, axis=1))
    assert ["column 'any'" in reason for reason in fallbacks()] == [True, True]


def test_a_fallback_says_why(fallbacks):
    FRAME["i"].map(lambda v: id(v) > 0, engine=colspark)
    (reason,) = fallbacks()
    assert "`id` does not compile" in reason and "fail" not in reason and "job" not in reason.lower()


def test_odd_rows_get_pandas_own_row():
    def f(r):
        try:
            return 10 // r.i
        except ArithmeticError:
            return r.name

    frame = FRAME[["i", "s"]]
    assert_same(frame.apply(f, axis=1, engine=colspark), frame.apply(f, axis=1))


def test_errstate_and_warnings_are_the_callers():
    frame = pd.DataFrame({"a": np.full(N, 1e-200), "b": np.arange(N, dtype=float)[::-1]})
    for f in (lambda r: r.a / r.b, lambda r: r.a * r.a):
        with np.errstate(all="raise"), pytest.raises(FloatingPointError):
            frame.apply(f, axis=1, engine=colspark)
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        frame.apply(lambda r: r.a / r.b, axis=1, engine=colspark)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="error"):
        assert frame.apply(lambda r: r.a / r.b, axis=1, engine=colspark).iloc[-1] == math.inf


def test_the_function_sees_live_modules_and_objects(monkeypatch):
    marker = object()
    monkeypatch.setattr(math, "tau", 7.0)
    assert FRAME["i"].map(lambda v: math.tau, engine=colspark).iloc[0] == 7.0
    assert FRAME["i"].map(lambda v: v * 2**62 if v else marker, engine=colspark).iloc[5] is marker


def test_objects_in_a_frame_are_changed_in_place():
    def mark(record):
        record["n"] = record["n"] + 1
        return record["n"]

    records, lists = [{"n": i} for i in range(N)], [[i] for i in range(N)]
    pd.Series(records).map(mark, engine=colspark)
    pd.DataFrame({"items": lists, "s": "a"}).apply(lambda r: r["items"].append(0), axis=1, engine=colspark)
    assert (records[-1], lists[-1]) == ({"n": N}, [N - 1, 0])
