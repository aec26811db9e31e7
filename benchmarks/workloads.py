"""The race's workloads, each a namespace with one function per engine.

`rdd` is plain PySpark code, and the others are each peer's native way. A function takes the loaded
`inputs` and returns a few numbers, on which all the engines must agree.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from operator import add

import numpy as np


@cache
def jit(function):
    import numba

    return numba.njit(nogil=True, error_model="numpy")(function)


def on_halves(function, *columns):
    """The hand-written limit: one unchecked Numba loop on each of two threads."""
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(jit(function), *(np.array_split(c, 2) for c in columns)))


class Arithmetic:
    """Narrow steps into a sum."""

    inputs = ["narrow_keys.parquet"]

    def rdd(sc, rows):
        kept = rows.map(lambda r: (r[0] * 3 + 1, r[1])).filter(lambda r: r[0] % 7 != 0)
        return [kept.map(lambda r: r[1] * r[1] + 1.0).sum()]

    def polars(pl, t):
        kept = t.filter((pl.col("k") * 3 + 1) % 7 != 0)
        return kept.select((pl.col("v") * pl.col("v") + 1.0).sum()).collect().row(0)

    def duckdb(db):
        return db.sql("select sum(v * v + 1.0) from narrow_keys where (k * 3 + 1) % 7 <> 0").fetchall()[0]

    def loop(k, v):
        total = 0.0
        for i in range(len(k)):
            total += v[i] * v[i] + 1.0 if (k[i] * 3 + 1) % 7 != 0 else 0.0
        return total

    def numba(columns):
        return [sum(on_halves(Arithmetic.loop, *columns))]


def collatz_steps(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


class Branchy:
    """A data-dependent loop, which dataframe expressions cannot state."""

    inputs = ["edges.parquet"]

    def rdd(sc, rows):
        return [rows.map(lambda r: collatz_steps(r[1] + 1)).sum()]

    def loop(dst):
        steps = 0
        for start in dst:
            n = start + 1
            while n != 1:
                n = n // 2 if n % 2 == 0 else 3 * n + 1
                steps += 1
        return steps

    def numba(columns):
        return [sum(on_halves(Branchy.loop, columns[1]))]


class Q6:
    """The shape of TPC-H query 6: a selective filter and a sum."""

    inputs = ["lineitem.parquet"]

    def rdd(sc, rows):
        kept = rows.filter(lambda r: 730 <= r[6] < 1095 and 0.05 <= r[2] <= 0.07 and r[0] < 24)
        return [kept.map(lambda r: r[1] * r[2]).sum()]

    def polars(pl, t):
        c = pl.col
        kept = t.filter(
            c("shipday").is_between(730, 1094), c("discount").is_between(0.05, 0.07), c("qty") < 24
        )
        return kept.select((c("price") * c("discount")).sum()).collect().row(0)

    def duckdb(db):
        return db.sql(
            "select sum(price * discount) from lineitem"
            " where shipday between 730 and 1094 and discount between 0.05 and 0.07 and qty < 24"
        ).fetchall()[0]


class Q1:
    """The shape of TPC-H query 1: two string keys, four sums."""

    inputs = ["lineitem.parquet"]

    def rdd(sc, rows):
        groups = (
            rows.filter(lambda r: r[6] <= 2400)
            .map(lambda r: ((r[4], r[5]), (r[0], r[1] * (1 - r[2]), r[1] * (1 - r[2]) * (1 + r[3]), 1)))
            .reduceByKey(lambda a, b: (a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]))
        )
        return [x for _, sums in sorted(groups.collect()) for x in sums]

    def polars(pl, t):
        net = pl.col("price") * (1 - pl.col("discount"))
        sums = {
            "q": pl.col("qty").sum(),
            "a": net.sum(),
            "b": (net * (1 + pl.col("tax"))).sum(),
            "n": pl.len(),
        }
        groups = t.filter(pl.col("shipday") <= 2400).group_by("flag", "status").agg(**sums)
        return [x for row in sorted(groups.collect().rows()) for x in row[2:]]

    def duckdb(db):
        rows = db.sql(
            "select sum(qty), sum(price * (1 - discount)), sum(price * (1 - discount) * (1 + tax)), count(*)"
            " from lineitem where shipday <= 2400 group by flag, status order by flag, status"
        ).fetchall()
        return [x for row in rows for x in row]


class FewKeys:
    """reduceByKey over a thousand keys."""

    inputs = ["narrow_keys.parquet"]

    def rdd(sc, rows):
        return [rows.map(lambda r: (r[0], r[1] * 2)).reduceByKey(add).map(lambda r: r[1] * r[1]).sum()]

    def polars(pl, t):
        sums = t.group_by("k").agg(s=(pl.col("v") * 2).sum())
        return sums.select((pl.col("s") * pl.col("s")).sum()).collect().row(0)

    def duckdb(db):
        return db.sql("select sum(s * s) from (select sum(v * 2) s from narrow_keys group by k)").fetchall()[
            0
        ]


class ManyKeys(FewKeys):
    """reduceByKey over two million sparse keys."""

    inputs = ["wide_keys.parquet"]

    def duckdb(db):
        return db.sql("select sum(s * s) from (select sum(v * 2) s from wide_keys group by k)").fetchall()[0]


class Join:
    """Ten million rows against two million."""

    inputs = ["wide_keys.parquet", "dimension.parquet"]

    def rdd(sc, facts, dimension):
        return [facts.join(dimension).map(lambda r: r[1][0] * r[1][1]).sum()]

    def polars(pl, facts, dimension):
        return facts.join(dimension, on="k").select((pl.col("v") * pl.col("w")).sum()).collect().row(0)

    def duckdb(db):
        return db.sql("select sum(v * w) from wide_keys join dimension using (k)").fetchall()[0]


class Sort:
    """A total order, checked by weighting each row with its rank."""

    inputs = ["wide_keys.parquet"]

    def rdd(sc, rows):
        return [rows.sortBy(lambda r: r[1]).zipWithIndex().map(lambda r: r[0][0] * 1e-9 * r[1]).sum()]

    def polars(pl, t):
        ranked = t.sort("v").with_row_index("i")
        return ranked.select((pl.col("k") * 1e-9 * pl.col("i")).sum()).collect().row(0)

    def duckdb(db):
        ranked = "select k, row_number() over (order by v) - 1 i from wide_keys"
        return db.sql(f"select sum(k * 1e-9 * i) from ({ranked})").fetchall()[0]


class WordCount:
    """From a text file to the ten largest counts."""

    inputs = ["prose.txt"]

    def rdd(sc, lines):
        counts = (
            lines.flatMap(lambda s: s.lower().split()).map(lambda w: (w, 1)).reduceByKey(lambda a, b: a + b)
        )
        return counts.values().top(10)

    def polars(pl, path):
        lines = pl.scan_csv(path, separator="\x01", has_header=False, new_columns=["s"], quote_char=None)
        words = lines.select(pl.col("s").str.to_lowercase().str.split(" ").explode())
        return sorted(words.group_by("s").len().top_k(10, by="len").collect()["len"], reverse=True)

    def duckdb(db, path):
        lines = "read_csv(?, header = false, delim = '|', columns = {'s': 'varchar'})"
        words = f"select unnest(string_split(lower(s), ' ')) w from {lines}"
        query = f"select count(*) n from ({words}) group by w order by n desc limit 10"
        return [n for (n,) in db.execute(query, [path]).fetchall()]


class Parse:
    """Split and convert comma-separated lines in a lambda, against the peers' CSV readers."""

    inputs = ["sales.txt"]

    def rdd(sc, lines):
        revenue = lines.map(lambda s: s.split(",")).map(lambda f: (f[1], int(f[2]) * float(f[3])))
        return [total for _, total in sorted(revenue.reduceByKey(add).collect())]

    def polars(pl, path):
        t = pl.scan_csv(path, has_header=False, new_columns=["id", "store", "n", "price", "paid"])
        return t.group_by("store").agg(r=(pl.col("n") * pl.col("price")).sum()).sort("store").collect()["r"]

    def duckdb(db, path):
        table = "read_csv(?, header = false)"
        query = f"select sum(column2 * column3) from {table} group by column1 order by column1"
        return [total for (total,) in db.execute(query, [path]).fetchall()]


class KMeans:
    """Five rounds over NumPy vectors; the centres in the closure change every round."""

    inputs = ["points.parquet"]

    def rdd(sc, rows):
        def nearest(p, centres):
            best, best_distance = 0, float("inf")
            for i in range(len(centres)):
                distance = np.sum((p - centres[i]) ** 2)
                if distance < best_distance:
                    best, best_distance = i, distance
            return best

        vectors = rows.map(lambda r: np.array([r[0], r[1], r[2], r[3]])).cache()
        centres = list(np.vstack([np.eye(4), -np.eye(4)]))
        for _ in range(5):
            assigned = vectors.map(lambda p: (nearest(p, centres), (p, 1)))  # noqa: B023
            sums = assigned.reduceByKey(lambda a, b: (a[0] + b[0], a[1] + b[1])).collectAsMap()
            centres = [sums[i][0] / sums[i][1] for i in range(8)]
        vectors.unpersist()
        return np.ravel(centres)

    def loop(x0, x1, x2, x3, centres):
        sums = np.zeros((8, 5))
        for i in range(len(x0)):
            p = (x0[i], x1[i], x2[i], x3[i], 1.0)
            best, best_distance = 0, np.inf
            for c in range(8):
                distance = 0.0
                for d in range(4):
                    distance += (p[d] - centres[c, d]) ** 2
                if distance < best_distance:
                    best, best_distance = c, distance
            for d in range(5):
                sums[best, d] += p[d]
        return sums

    def numba(columns):
        centres = np.vstack([np.eye(4), -np.eye(4)])
        for _ in range(5):
            sums = sum(on_halves(KMeans.loop, *columns, np.vstack([centres, centres])))
            centres = sums[:, :4] / sums[:, 4:]
        return centres.ravel()


class PageRank:
    """Five rounds of join, flatMap and reduceByKey over a cached adjacency list."""

    inputs = ["edges.parquet"]

    def rdd(sc, edges):
        links = edges.groupByKey().cache()
        ranks = links.mapValues(lambda _: 1.0)
        for _ in range(5):
            shares = links.join(ranks).flatMap(lambda r: [(dst, r[1][1] / len(r[1][0])) for dst in r[1][0]])
            ranks = shares.reduceByKey(add).mapValues(lambda total: 0.15 + 0.85 * total)
        answer = ranks.map(lambda r: r[1] * r[1]).sum()
        links.unpersist()
        return [answer]

    def polars(pl, edges):
        links = edges.with_columns(n=pl.len().over("src")).collect().lazy()
        ranks = links.select("src").unique().with_columns(r=1.0)
        for _ in range(5):
            shares = links.join(ranks, on="src").group_by("dst").agg(s=(pl.col("r") / pl.col("n")).sum())
            ranks = shares.select(src="dst", r=0.15 + 0.85 * pl.col("s")).collect().lazy()
        return ranks.select((pl.col("r") * pl.col("r")).sum()).collect().row(0)

    def duckdb(db):
        db.execute("create or replace table links as select *, count(*) over (partition by src) n from edges")
        db.execute("create or replace table ranks as select distinct src, 1.0::double r from links")
        for _ in range(5):
            db.execute(
                "create or replace table ranks as select dst src, 0.15 + 0.85 * sum(r / n) r"
                " from links join ranks using (src) group by dst"
            )
        return db.sql("select sum(r * r) from ranks").fetchall()[0]


WORKLOADS = {
    "arithmetic": Arithmetic,
    "branchy": Branchy,
    "q6": Q6,
    "q1": Q1,
    "few_keys": FewKeys,
    "many_keys": ManyKeys,
    "join": Join,
    "sort": Sort,
    "wordcount": WordCount,
    "parse": Parse,
    "kmeans": KMeans,
    "pagerank": PageRank,
}
