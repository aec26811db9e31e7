"""Workloads that vary one thing from those of the race, so that tuning serves more than those."""

from operator import add

from .workloads import Q6, FewKeys, Join, WordCount


def squared_sums(table):
    def duckdb(db):
        return db.sql(f"select sum(s * s) from (select sum(v * 2) s from {table} group by k)").fetchall()[0]

    return duckdb


class StringKeys(FewKeys):
    """reduceByKey over a hundred thousand strings of about twenty bytes."""

    inputs = ["text_keys.parquet"]
    duckdb = squared_sums("text_keys")


class FloatKeys(FewKeys):
    """reduceByKey over a hundred thousand prices."""

    inputs = ["float_keys.parquet"]
    duckdb = squared_sums("float_keys")


class Skew(FewKeys):
    """reduceByKey where one of two million keys holds half of the rows."""

    inputs = ["skewed_keys.parquet"]
    duckdb = squared_sums("skewed_keys")


class SkewedJoin(Join):
    """A join where one key holds half of the larger side."""

    inputs = ["skewed_keys.parquet", "dimension.parquet"]

    def duckdb(db):
        return db.sql("select sum(v * w) from skewed_keys join dimension using (k)").fetchall()[0]


class Nulls:
    """A tenth of every column is missing, the key included."""

    inputs = ["gappy.parquet"]

    def rdd(sc, rows):
        known = rows.filter(lambda r: r[1] is not None)
        sums = known.map(lambda r: (r[0], r[1] * (1.0 if r[2] is None else r[2]))).reduceByKey(add)
        return [sums.map(lambda r: r[1] * r[1]).sum()]

    def polars(pl, t):
        sums = t.drop_nulls("v").group_by("k").agg(s=(pl.col("v") * pl.col("w").fill_null(1.0)).sum())
        return sums.select((pl.col("s") * pl.col("s")).sum()).collect().row(0)

    def duckdb(db):
        sums = "select sum(v * coalesce(w, 1.0)) s from gappy where v is not null group by k"
        return db.sql(f"select sum(s * s) from ({sums})").fetchall()[0]


class WideRows:
    """Each key's whole row of sixteen columns with the largest first reading."""

    inputs = ["readings.parquet"]

    def rdd(sc, rows):
        best = rows.map(lambda r: (r[0], r)).reduceByKey(lambda a, b: a if a[1] >= b[1] else b)
        return [best.map(lambda r: sum(r[1][1:])).sum()]

    def polars(pl, t):
        best = t.group_by("k").agg(pl.all().get(pl.col("x0").arg_max()))
        return best.select(pl.sum_horizontal(pl.exclude("k")).sum()).collect().row(0)

    def duckdb(db):
        best = " + ".join(f"arg_max(x{i}, x0)" for i in range(15))
        return db.sql(f"select sum(s) from (select {best} s from readings group by k)").fetchall()[0]


class NonAsciiLower(WordCount):
    """The word count on accented and Chinese letters."""

    inputs = ["foreign_prose.txt"]


class NonAsciiSplit:
    """The same text, split and measured with no change of case."""

    inputs = ["foreign_prose.txt"]

    def rdd(sc, lines):
        return [lines.flatMap(lambda s: s.split()).filter(lambda w: "é" in w).map(len).sum()]

    def polars(pl, path):
        lines = pl.scan_csv(path, separator="\x01", has_header=False, new_columns=["s"], quote_char=None)
        words = lines.select(pl.col("s").str.split(" ").explode())
        kept = words.filter(pl.col("s").str.contains("é", literal=True))
        return kept.select(pl.col("s").str.len_chars().sum()).collect().row(0)

    def duckdb(db, path):
        lines = "read_csv(?, header = false, delim = '|', columns = {'s': 'varchar'})"
        words = f"select unnest(string_split(s, ' ')) w from {lines}"
        return db.execute(f"select sum(length(w)) from ({words}) where contains(w, 'é')", [path]).fetchall()[
            0
        ]


class ParquetScan:
    """`q6` from the file, of whose seven columns it needs four."""

    inputs = ["lineitem.pq"]
    rdd = Q6.rdd

    def polars(pl, path):
        return Q6.polars(pl, pl.scan_parquet(path))

    def duckdb(db, path):
        db.read_parquet(path).create_view("lineitem")
        return Q6.duckdb(db)


class Distinct:
    """Two million distinct values among ten million."""

    inputs = ["wide_keys.parquet"]

    def rdd(sc, rows):
        return [rows.map(lambda r: r[0]).distinct().count()]

    def polars(pl, t):
        return t.select("k").unique().select(pl.len()).collect().row(0)

    def duckdb(db):
        return db.sql("select count(*) from (select distinct k from wide_keys)").fetchall()[0]


class GroupByKey:
    """The median of each of two million groups, which needs the whole group."""

    inputs = ["wide_keys.parquet"]

    def rdd(sc, rows):
        def median(group):
            values = sorted(group)
            return (values[(len(values) - 1) // 2] + values[len(values) // 2]) / 2

        return [rows.groupByKey().mapValues(median).values().sum()]

    def polars(pl, t):
        return t.group_by("k").agg(pl.col("v").median()).select(pl.col("v").sum()).collect().row(0)

    def duckdb(db):
        return db.sql("select sum(m) from (select median(v) m from wide_keys group by k)").fetchall()[0]


class TopK:
    """The hundred best of twenty million rows, by a computed score."""

    inputs = ["narrow_keys.parquet"]

    def rdd(sc, rows):
        return [r[1] for r in rows.top(100, key=lambda r: r[0] * r[1])]

    def polars(pl, t):
        best = t.with_columns(s=pl.col("k") * pl.col("v")).top_k(100, by="s")
        return best.collect().sort("s", descending=True)["v"]

    def duckdb(db):
        return [v for (v,) in db.sql("select v from narrow_keys order by k * v desc limit 100").fetchall()]


WORKLOADS = {
    "string_keys": StringKeys,
    "float_keys": FloatKeys,
    "nulls": Nulls,
    "wide_rows": WideRows,
    "skew": Skew,
    "skewed_join": SkewedJoin,
    "non_ascii_split": NonAsciiSplit,
    "non_ascii_lower": NonAsciiLower,
    "parquet": ParquetScan,
    "distinct": Distinct,
    "group_by_key": GroupByKey,
    "top_k": TopK,
}
