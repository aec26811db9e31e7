"""Times `colspark.udf`, the pandas engine and the bridge to DataFrames, beside what each stands in for.

    python -m benchmarks.other_engines [--scale 1] [call | polars | duckdb | pandas | crossing | sail ...]

`crossing` and `sail` need the `sql` extra. Each pair must give the same answer.
"""

import argparse
import math
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import colspark

RATES = {"Oslo": 2.5, "Rome": 1.5}


def fare(km, city):
    if km is None:
        return None
    return round(3 + km * RATES.get(city, 2.0), 2) if km > 1 else 4.0


def trips(rows):
    draw = np.random.default_rng(0)
    cities = pa.array(["Oslo", "Rome", "Lima"]).take(draw.integers(0, 3, rows))
    return pa.table({"km": draw.random(rows) * 20, "city": cities})


def best(action, rounds):
    """The least time, and the answer."""
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        answer = action()
        times.append(time.perf_counter() - start)
    return min(times), answer


def compare(title, ours, theirs, their_rounds=2):
    (fast, answer), (slow, expected) = best(ours, 6), best(theirs, their_rounds)
    assert math.isclose(answer, expected), (answer, expected)
    print(f"{title}: {fast * 1000:,.1f} ms against {slow * 1000:,.1f} ms, {slow / fast:.2f} times as fast")


def call(scale):
    g = colspark.udf(fare)
    for rows in 1, 2048:
        km, city = trips(rows).columns
        seconds, _ = best(lambda: [g(km, city) for _ in range(1000)], 6)  # noqa: B023
        print(f"a call with {rows} rows: {seconds * 1000:.0f} µs")


def polars(scale):
    import polars as pl

    frame = pl.DataFrame(trips(int(2e6 * scale)))
    ours = colspark.udf(fare, float)(pl.col("km"), pl.col("city"))
    theirs = pl.struct("km", "city").map_elements(lambda r: fare(r["km"], r["city"]), pl.Float64)
    compare("Polars", lambda: frame.select(ours.sum()).item(), lambda: frame.select(theirs.sum()).item())


def duckdb(scale):
    import duckdb

    connection, types = duckdb.connect(), ["DOUBLE", "VARCHAR"]
    connection.from_arrow(trips(int(2e6 * scale))).create("trips")
    colspark.udf(fare, float).register(connection, "ours", types)
    connection.create_function("theirs", fare, types, "DOUBLE", null_handling="special")
    connection.create_function("idle", lambda km, city: km, types, "DOUBLE", type="arrow")

    def total(name):
        return lambda: connection.sql(f"select sum({name}(km, city)) from trips").fetchall()[0][0]

    compare("DuckDB", total("ours"), total("theirs"))
    print(f"DuckDB with an Arrow function that does nothing: {best(total('idle'), 6)[0] * 1000:.1f} ms")


def pandas(scale):
    frame = trips(int(1e6 * scale)).to_pandas()

    def apply(**engine):
        return frame.apply(lambda r: fare(r["km"], r["city"]), axis=1, **engine).sum()

    def map(**engine):
        return frame["km"].map(lambda km: math.log1p(km) * 2, **engine).sum()

    compare("pandas' apply", lambda: apply(engine=colspark), apply, 1)
    compare("pandas' map", lambda: map(engine=colspark), map)


def crossing(scale):
    from colspark.sql import SparkSession, functions

    rows = int(5e6 * scale)
    table = pa.table({"i": np.arange(rows), "x": np.random.default_rng(0).random(rows)})
    with SparkSession.builder.getOrCreate() as spark, tempfile.TemporaryDirectory() as folder:

        def through_a_file():
            path = Path(folder, f"{time.time_ns()}.arrow")
            with pa.ipc.new_file(path, table.schema) as writer:
                writer.write_table(table, 65536)
            with pa.OSFile(str(path)) as file:
                return pc.sum(pa.ipc.open_file(file).read_all()["x"]).as_py()

        # First, since files are slower to write while the system is still flushing others.
        plain, expected = best(through_a_file, 6)
        print(f"writing and reading an Arrow file: {plain * 1000:.1f} ms")
        rdd = spark.sparkContext.fromArrow(table)
        frame = rdd.toDF()
        totals = functions.sum("x"), functions.sum("i")
        for title, cross in [
            ("to a DataFrame", lambda: rdd.toDF().agg(*totals).first()[0]),
            ("to an RDD", lambda: frame.select("*").rdd.map(lambda r: r.x).sum()),
        ]:
            seconds, answer = best(cross, 6)
            assert math.isclose(answer, expected), (answer, expected)
            print(f"{title}: {seconds * 1000:.1f} ms, {seconds / plain:.1f} times as long")


def sail(scale):
    from colspark.sql import SparkSession, functions

    with SparkSession.builder.getOrCreate() as spark, tempfile.TemporaryDirectory() as folder:
        spark.sparkContext.fromArrow(trips(int(2e6 * scale))).saveAsParquetFile(Path(folder, "trips"))
        # A session of the client's own class, which the bridge leaves alone.
        plain = type(spark._connect()).__base__(f"sc://{spark.client._builder.endpoint}")
        g = functions.udf(fare, "double")

        def total(session):
            frame = session.read.parquet(f"{folder}/trips")
            return lambda: frame.agg(functions.sum(g("km", "city"))).first()[0]

        compare("a udf in Sail", total(spark), total(plain))
        plain.stop()


if __name__ == "__main__":
    benchmarks = {f.__name__: f for f in (call, polars, duckdb, pandas, crossing, sail)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("names", nargs="*", default=list(benchmarks))
    options = parser.parse_args()
    for name in options.names:
        benchmarks[name](options.scale)
