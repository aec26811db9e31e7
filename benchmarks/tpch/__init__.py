"""The 22 queries of TPC-H with its validation parameters, as RDD programs and as SQL, on Parquet files.

They are derived from the TPC's specification, and the figures are not comparable to audited TPC-H results.
"""

from . import programs, sql


def query(number):
    class Query:
        inputs = ["tpch"]

        def rdd(sc, table):
            return [value for row in getattr(programs, f"q{number}")(sc, table) for value in row]

        def duckdb(db):
            return [value for row in db.sql(sql.QUERIES[number]).fetchall() for value in row]

    return Query


WORKLOADS = {f"tpch_{number}": query(number) for number in sql.QUERIES}
