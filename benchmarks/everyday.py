"""Workloads written as people write PySpark, with no thought for a compiler."""

import csv
import json
import re
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, date, datetime
from operator import add

import numpy as np


def polars_lines(pl, path):
    return pl.scan_csv(path, separator="\x01", has_header=False, new_columns=["s"], quote_char=None)


LINES = "read_csv(?, header = false, delim = '|', quote = '', columns = {'s': 'varchar'})"
ENTRY = re.compile(r'^(\S+) \S+ \S+ \[([^\]]+)\] "(\w+) (\S+) [^"]*" (\d{3}) (\d+|-)$')


class WebLog:
    """A regular expression with groups, and lines that do not match it."""

    inputs = ["access.txt"]

    def rdd(sc, lines):
        def parse(line):
            match = ENTRY.match(line)
            if not match:
                return None
            host, when, method, path, status, size = match.groups()
            return {
                "host": host,
                "method": method,
                "status": int(status),
                "size": 0 if size == "-" else int(size),
            }

        entries = lines.map(parse).filter(lambda e: e is not None)
        return sorted(
            entries.map(lambda e: ((e["method"], e["status"]), e["size"])).reduceByKey(add).values().collect()
        )

    def polars(pl, path):
        t = (
            polars_lines(pl, path)
            .select(pl.col("s").str.extract_groups(ENTRY.pattern))
            .unnest("s")
            .drop_nulls("1")
        )
        sizes = pl.col("6").cast(int, strict=False).sum()
        return sorted(t.group_by("3", pl.col("5").cast(int)).agg(n=sizes).collect()["n"])

    def duckdb(db, path):
        parsed = f"select unnest(regexp_extract(s, ?, ['h', 'w', 'm', 'p', 'c', 'n'])) from {LINES}"
        total = "coalesce(sum(try_cast(n as int)), 0)"
        query = f"select {total} t from ({parsed}) where h <> '' group by m, c order by t"
        return [t for (t,) in db.execute(query, [ENTRY.pattern, path]).fetchall()]


class Tokens:
    """`re.findall`, with the pattern written in the call."""

    inputs = ["essays.txt"]

    def rdd(sc, lines):
        words = lines.flatMap(lambda s: re.findall(r"[a-z']+", s.lower())).filter(lambda w: len(w) > 3)
        return words.map(lambda w: (w, 1)).reduceByKey(add).values().top(10)

    def polars(pl, path):
        words = polars_lines(pl, path).select(
            pl.col("s").str.to_lowercase().str.extract_all("[a-z']+").explode()
        )
        counts = words.filter(pl.col("s").str.len_chars() > 3).group_by("s").len()
        return sorted(counts.top_k(10, by="len").collect()["len"], reverse=True)

    def duckdb(db, path):
        words = f"select unnest(regexp_extract_all(lower(s), '[a-z'']+')) w from {LINES}"
        query = f"select count(*) n from ({words}) where length(w) > 3 group by w order by n desc limit 10"
        return [n for (n,) in db.execute(query, [path]).fetchall()]


class TermCounts:
    """A `Counter` for each line, and a dict comprehension."""

    inputs = ["essays.txt"]

    def rdd(sc, lines):
        def shares(line):
            words = line.split()
            return {word: count / len(words) for word, count in Counter(words).items()}

        squares = lines.map(shares).flatMap(lambda d: d.items()).mapValues(lambda share: share * share)
        return squares.reduceByKey(add).values().top(10)

    def polars(pl, path):
        c = pl.col
        words = polars_lines(pl, path).with_row_index("i").with_columns(c("s").str.split(" "))
        counts = words.with_columns(n=c("s").list.len()).explode("s").group_by("i", "n", "s").len()
        sums = counts.group_by("s").agg(t=((c("len") / c("n")) ** 2).sum())
        return sorted(sums.top_k(10, by="t").collect()["t"], reverse=True)

    def duckdb(db, path):
        lines = f"select row_number() over () i, string_split(s, ' ') ws from {LINES}"
        words = f"select i, len(ws) n, unnest(ws) w from ({lines})"
        shares = f"select w, count(*) / n share from ({words}) group by i, n, w"
        query = f"select sum(share * share) t from ({shares}) group by w order by t desc limit 10"
        return [t for (t,) in db.execute(query, [path]).fetchall()]


class JsonLines:
    """`json.loads`, with a nested object and a field that is often missing."""

    inputs = ["events.txt"]

    def rdd(sc, lines):
        bought = lines.map(json.loads).filter(lambda e: e["type"] == "buy")
        return sorted(
            bought.map(lambda e: (e["user"]["country"], e.get("amount", 0.0)))
            .reduceByKey(add)
            .values()
            .collect()
        )

    def polars(pl, path):
        bought = pl.scan_ndjson(path).filter(pl.col("type") == "buy")
        return sorted(
            bought.group_by(pl.col("user").struct["country"]).agg(pl.col("amount").sum()).collect()["amount"]
        )

    def duckdb(db, path):
        query = (
            """select sum(amount) t from read_json(?) where type = 'buy' group by "user".country order by t"""
        )
        return [t for (t,) in db.execute(query, [path]).fetchall()]


class QuotedCsv:
    """`csv.reader` over a partition, after the usual way of dropping a header."""

    inputs = ["films.txt"]

    def rdd(sc, lines):
        header = lines.first()
        rows = lines.filter(lambda s: s != header).mapPartitions(lambda part: csv.reader(part))
        return sorted(
            rows.map(lambda f: ((f[1], int(f[2]) // 10), float(f[3]))).reduceByKey(add).values().collect()
        )

    def polars(pl, path):
        return sorted(
            pl.scan_csv(path)
            .group_by("title", pl.col("year") // 10)
            .agg(pl.col("stars").sum())
            .collect()["stars"]
        )

    def duckdb(db, path):
        query = "select sum(stars) t from read_csv(?) group by title, year // 10 order by t"
        return [t for (t,) in db.execute(query, [path]).fetchall()]


@dataclass
class Click:
    user: int
    second: int
    page: int
    spent: float

    @property
    def hour(self):
        return self.second // 3600

    def is_long(self, limit=2.0):
        return self.spent > limit


class Records:
    """A dataclass as the row."""

    inputs = ["clicks.parquet"]

    def rdd(sc, rows):
        kept = rows.map(lambda r: Click(*r)).filter(lambda c: c.is_long())
        return sorted(kept.map(lambda c: (c.hour, c.spent)).reduceByKey(add).values().collect())

    def polars(pl, t):
        c = pl.col
        return sorted(
            t.filter(c("spent") > 2).group_by(c("second") // 3600).agg(c("spent").sum()).collect()["spent"]
        )

    def duckdb(db):
        return [
            t
            for (t,) in db.sql(
                "select sum(spent) t from clicks where spent > 2 group by second // 3600 order by t"
            ).fetchall()
        ]


class SetsByKey:
    """A set as each key's state."""

    inputs = ["clicks.parquet"]

    def rdd(sc, rows):
        def note(pages, page):
            pages.add(page)
            return pages

        pages = rows.map(lambda r: (r[0], r[2])).aggregateByKey(set(), note, lambda a, b: a | b)
        return [pages.mapValues(len).map(lambda p: p[1] * p[1]).sum()]

    def polars(pl, t):
        return (
            t.group_by("user")
            .agg(n=pl.col("page").n_unique())
            .select((pl.col("n").cast(int) ** 2).sum())
            .collect()
            .row(0)
        )

    def duckdb(db):
        return db.sql(
            'select sum(n * n) from (select count(distinct page) n from clicks group by "user")'
        ).fetchall()[0]


class Sessions:
    """Lists joined by `reduceByKey`, then sorted and walked."""

    inputs = ["clicks.parquet"]

    def rdd(sc, rows):
        def split(times):
            sessions = []
            for t in sorted(times):
                if sessions and t - sessions[-1][-1] <= 1800:
                    sessions[-1].append(t)
                else:
                    sessions.append([t])
            return sessions

        return [
            rows.map(lambda r: (r[0], [r[1]])).reduceByKey(lambda a, b: a + b).flatMapValues(split).count()
        ]

    def polars(pl, t):
        gaps = t.group_by("user").agg(n=(pl.col("second").sort().diff() > 1800).sum() + 1)
        return gaps.select(pl.col("n").sum()).collect().row(0)

    def duckdb(db):
        gaps = 'select second - lag(second) over (partition by "user" order by second) gap from clicks'
        return db.sql(f"select count(*) from ({gaps}) where gap is null or gap > 1800").fetchall()[0]


class Money:
    """Decimals and dates from a Parquet file."""

    inputs = ["ledger.pq"]

    def rdd(sc, rows):
        due = rows.filter(lambda r: r.due <= date(2025, 6, 30))
        return sorted(
            due.map(lambda r: (r.region, r.price * (1 - r.discount))).reduceByKey(add).values().collect()
        )

    def polars(pl, path):
        c = pl.col
        net = c("price").cast(pl.Decimal(20, 4)) * (1 - c("discount"))
        return sorted(
            pl.scan_parquet(path)
            .filter(c("due") <= date(2025, 6, 30))
            .group_by("region")
            .agg(t=net.sum())
            .collect()["t"]
        )

    def duckdb(db, path):
        due = "read_parquet(?) where due <= date '2025-06-30'"
        query = f"select sum(price * (1 - discount)) t from {due} group by region order by t"
        return [t for (t,) in db.execute(query, [path]).fetchall()]


class Recent:
    """A tenth of a Parquet file that is in order of a zoned timestamp."""

    inputs = ["ledger.pq"]
    since = datetime(2025, 4, 1, tzinfo=UTC)

    def rdd(sc, rows):
        since = Recent.since
        return sorted(
            rows.filter(lambda r: r.at >= since)
            .map(lambda r: (r.region, r.units))
            .reduceByKey(add)
            .values()
            .collect()
        )

    def polars(pl, path):
        recent = pl.scan_parquet(path).filter(pl.col("at") >= Recent.since)
        return sorted(recent.group_by("region").agg(pl.col("units").sum()).collect()["units"])

    def duckdb(db, path):
        recent = """read_parquet(?) where "at" >= timestamptz '2025-04-01 00:00:00+00'"""
        query = f"select sum(units) t from {recent} group by region order by t"
        return [t for (t,) in db.execute(query, [path]).fetchall()]


class Logistic:
    """Vectors of a width that only the data shows, parsed once, then ten rounds of gradient descent."""

    inputs = ["samples.txt"]

    def rdd(sc, lines):
        def parse(line):
            values = [float(x) for x in line.split(" ")]
            return values[0], np.array(values[1:])

        points, w = lines.map(parse).cache(), np.zeros(64)
        for _ in range(10):
            w = w - 1e-5 * points.map(
                lambda p: (1 / (1 + np.exp(-p[0] * w.dot(p[1]))) - 1) * p[0] * p[1]
            ).reduce(add)
        points.unpersist()
        return [w @ w]

    def polars(pl, path):
        data, w = pl.read_csv(path, separator=" ", has_header=False).to_numpy(), np.zeros(64)
        y, x = data[:, 0], data[:, 1:]
        for _ in range(10):
            w = w - 1e-5 * (((1 / (1 + np.exp(-y * (x @ w))) - 1) * y) @ x)
        return [w @ w]


class Stations:
    """The shape of the One Billion Row Challenge: least, mean and most by name."""

    inputs = ["readings.txt"]

    def rdd(sc, lines):
        def parse(line):
            name, degrees = line.split(";")
            degrees = float(degrees)
            return name, [degrees, degrees, degrees, 1]

        totals = lines.map(parse).reduceByKey(
            lambda a, b: [min(a[0], b[0]), max(a[1], b[1]), a[2] + b[2], a[3] + b[3]]
        )
        return [totals.map(lambda p: p[1][1] - p[1][0] + p[1][2] / p[1][3]).sum()]

    def polars(pl, path):
        t, c = pl.scan_csv(path, separator=";", has_header=False, new_columns=["name", "d"]), pl.col("d")
        return (
            t.group_by("name").agg(t=c.max() - c.min() + c.mean()).select(pl.col("t").sum()).collect().row(0)
        )

    def duckdb(db, path):
        rows = "read_csv(?, header = false, delim = ';', columns = {'name': 'varchar', 'd': 'double'})"
        return db.execute(
            f"select sum(t) from (select max(d) - min(d) + avg(d) t from {rows} group by name)", [path]
        ).fetchall()[0]


WORKLOADS = {
    "web_log": WebLog,
    "tokens": Tokens,
    "term_counts": TermCounts,
    "json_lines": JsonLines,
    "quoted_csv": QuotedCsv,
    "records": Records,
    "sets_by_key": SetsByKey,
    "sessions": Sessions,
    "money": Money,
    "recent": Recent,
    "logistic": Logistic,
    "stations": Stations,
}
