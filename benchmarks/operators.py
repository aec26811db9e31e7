"""Workloads for the operators: nulls, long string keys, compound keys, groups and `stats`."""

import math
from operator import add


class NullableMean:
    inputs = ["visits.parquet"]

    def rdd(sc, rows):
        timed = rows.filter(lambda r: r[2] is not None).map(lambda r: (r[1], r[2]))
        sums = timed.aggregateByKey(
            (0.0, 0), lambda a, x: (a[0] + x, a[1] + 1), lambda a, b: (a[0] + b[0], a[1] + b[1])
        )
        return [sums.values().map(lambda a: a[0] / a[1]).sum()]

    def polars(pl, t):
        return t.group_by("page").agg(m=pl.col("seconds").mean()).select(pl.col("m").sum()).collect().row(0)

    def duckdb(db):
        return db.sql("select sum(m) from (select avg(seconds) m from visits group by page)").fetchall()[0]


class DistinctPairs:
    inputs = ["visits.parquet"]

    def rdd(sc, rows):
        return [rows.map(lambda r: (r[0], r[1] % 10)).distinct().count()]

    def polars(pl, t):
        return t.select("user", pl.col("page") % 10).unique().select(pl.len()).collect().row(0)

    def duckdb(db):
        return db.sql('select count(*) from (select distinct "user", page % 10 from visits)').fetchall()[0]


class OuterStringJoin:
    inputs = ["visits.parquet", "accounts.parquet"]

    def rdd(sc, visits, accounts):
        joined = visits.map(lambda r: (r[0], r[1])).leftOuterJoin(accounts)
        return [joined.values().map(lambda v: v[0] * (v[1] or 0)).sum()]

    def polars(pl, visits, accounts):
        joined = visits.join(accounts, on="user", how="left")
        return joined.select((pl.col("page") * pl.col("tier").fill_null(0)).sum()).collect().row(0)

    def duckdb(db):
        return db.sql(
            'select sum(page * coalesce(tier, 0)) from visits left join accounts using ("user")'
        ).fetchall()[0]


class TopPerGroup:
    inputs = ["visits.parquet"]

    def rdd(sc, rows):
        groups = rows.filter(lambda r: r[2] is not None).map(lambda r: (r[1], r[2])).groupByKey()
        return [groups.mapValues(lambda xs: sum(sorted(xs, reverse=True)[:3])).values().sum()]

    def polars(pl, t):
        tops = t.drop_nulls("seconds").group_by("page").agg(s=pl.col("seconds").top_k(3).sum())
        return tops.select(pl.col("s").sum()).collect().row(0)

    def duckdb(db):
        return db.sql(
            "select sum(s) from (select list_sum(max(seconds, 3)) s from visits group by page)"
        ).fetchall()[0]


def kilometres(lat1, lon1, lat2, lon2):
    a = math.sin((lat2 - lat1) / 2) ** 2 + math.cos(lat1) * math.cos(lat2) * math.sin((lon2 - lon1) / 2) ** 2
    return 2 * 6371.0 * math.asin(math.sqrt(a))


class Haversine:
    inputs = ["trips.parquet"]

    def rdd(sc, rows):
        stats = rows.map(lambda r: kilometres(*r)).filter(lambda km: km > 20).stats()
        return [stats.count(), stats.mean(), stats.max()]

    def polars(pl, t):
        c = pl.col
        a = ((c("lat2") - c("lat1")) / 2).sin() ** 2 + c("lat1").cos() * c("lat2").cos() * (
            (c("lon2") - c("lon1")) / 2
        ).sin() ** 2
        far = t.select(km=2 * 6371.0 * a.sqrt().arcsin()).filter(c("km") > 20)
        return far.select(n=pl.len(), mean=c("km").mean(), most=c("km").max()).collect().row(0)

    def duckdb(db):
        a = "sin((lat2 - lat1) / 2) ** 2 + cos(lat1) * cos(lat2) * sin((lon2 - lon1) / 2) ** 2"
        lengths = f"select 2 * 6371.0 * asin(sqrt({a})) km from trips"
        return db.sql(f"select count(*), avg(km), max(km) from ({lengths}) where km > 20").fetchall()[0]


class Journal:
    inputs = ["journal.txt"]

    def rdd(sc, lines):
        def parse(line):
            when, level, city, took = line.split("|")
            return level, (city, int(when[11:13])), int(took.rstrip("ms"))

        slow = lines.map(parse).filter(lambda e: e[0] in ("WARN", "ERROR")).map(lambda e: e[1:])
        return sorted(slow.reduceByKey(add).values().collect())

    def polars(pl, path):
        c = pl.col
        t = pl.scan_csv(path, separator="|", has_header=False, new_columns=["at", "level", "city", "took"])
        groups = t.filter(c("level").is_in(["WARN", "ERROR"])).group_by(
            "city", c("at").str.slice(11, 2).cast(int)
        )
        return sorted(groups.agg(s=c("took").str.strip_chars_end("ms").cast(int).sum()).collect()["s"])

    def duckdb(db, path):
        lines = "read_csv(?, delim = '|', header = false, all_varchar = true)"
        groups = f"{lines} where column1 in ('WARN', 'ERROR') group by column2, column0[12:13]::int"
        query = f"select sum(rtrim(column3, 'ms')::int) s from {groups} order by s"
        return [s for (s,) in db.execute(query, [path]).fetchall()]


class CompoundSort:
    inputs = ["visits.parquet"]

    def rdd(sc, rows):
        ordered = rows.map(lambda r: ((r[0], -r[1]), r[1])).sortByKey()
        return [ordered.values().zipWithIndex().map(lambda r: r[0] * (r[1] % 1000)).sum()]

    def polars(pl, t):
        ranked = t.select("user", "page").sort("user", "page", descending=[False, True]).with_row_index("i")
        return ranked.select((pl.col("page").cast(int) * (pl.col("i") % 1000)).sum()).collect().row(0)

    def duckdb(db):
        ranked = 'select page, row_number() over (order by "user", page desc) - 1 i from visits'
        return db.sql(f"select sum(page * (i % 1000)) from ({ranked})").fetchall()[0]


WORKLOADS = {
    "null_mean": NullableMean,
    "distinct_pairs": DistinctPairs,
    "outer_join": OuterStringJoin,
    "top_group": TopPerGroup,
    "haversine": Haversine,
    "journal": Journal,
    "key_sort": CompoundSort,
}
