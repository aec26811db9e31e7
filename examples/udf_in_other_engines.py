"""One Python function, compiled once, and called from Arrow, Polars and DuckDB, which it needs installed."""

import duckdb
import numpy as np
import polars as pl

import colspark

RATES = {"Oslo": 2.5, "Lima": 1.25}


@colspark.udf(returns=float)
def fare(km, city):
    if km is None:
        return None
    return 4.0 if km < 1 else 3 + km * RATES.get(city, 2.0)


rows = np.arange(300_000)
trips = pl.DataFrame({"km": rows % 8 / 2, "city": np.array(["Oslo", "Lima", "Kyoto"])[rows % 3]})

print(fare.explain(trips["km"], trips["city"]))
print("Arrow", fare(trips["km"], trips["city"]).sum())
print("Polars", trips.select(fare(pl.col("km"), pl.col("city")).sum()).item())

connection = duckdb.connect()
fare.register(connection)
print("DuckDB", connection.sql("select sum(fare(km, city)) from trips").fetchall()[0][0])
