"""The ten group-by and five join questions of H2O's database-like benchmark.

As there, each engine keeps the whole result in memory. The answer is its number of rows and the totals of
its last columns, which hold the measures.
"""

import heapq
import statistics
from operator import add


def checked_rdd(result, measures):
    result.cache()
    totals = [result.map(lambda row, i=i: row[i] or 0).sum() for i in range(-measures, 0)]
    answer = [result.count(), *totals]
    result.unpersist()
    return answer


def checked_frame(query, measures):
    result = query.collect()
    return [len(result), *(result[name].fill_nan(None).sum() for name in result.columns[-measures:])]


def checked_table(db, query, measures):
    db.execute(f"create temporary table result as {query}")
    totals = ", ".join(f"fsum({name})" for name in db.table("result").columns[-measures:])
    answer = db.sql(f"select count(*), {totals} from result").fetchall()[0]
    db.execute("drop table result")
    return answer


def question(inputs, measures, rdd, polars, sql):
    """A workload, from a function of RDDs, a function of Polars frames and a query."""
    members = {
        "inputs": [f"h2o_{name}.parquet" for name in inputs],
        "reads_names": True,
        "rdd": lambda sc, *tables: checked_rdd(rdd(*tables), measures),
        "polars": lambda pl, *tables: checked_frame(polars(pl.col, *tables), measures),
        "duckdb": lambda db: checked_table(db, sql, measures),
    }
    return type(rdd.__name__, (), members)


def grouping(rdd, measures, polars, sql):
    return question(["groups"], measures, rdd, polars, sql)


def sum_by_one_label(x):
    return x.map(lambda r: (r.id1, r.v1)).reduceByKey(add)


def sum_by_two_labels(x):
    return x.map(lambda r: ((r.id1, r.id2), r.v1)).reduceByKey(add)


def sum_and_mean(x):
    totals = x.map(lambda r: (r.id3, (r.v1, r.v3, 1))).reduceByKey(
        lambda a, b: (a[0] + b[0], a[1] + b[1], a[2] + b[2])
    )
    return totals.map(lambda kv: (kv[0], kv[1][0], kv[1][1] / kv[1][2]))


def three_means(x):
    totals = x.map(lambda r: (r.id4, r)).aggregateByKey(
        (0, 0, 0.0, 0),
        lambda a, r: (a[0] + r.v1, a[1] + r.v2, a[2] + r.v3, a[3] + 1),
        lambda a, b: tuple(p + q for p, q in zip(a, b, strict=True)),
    )
    return totals.map(lambda kv: (kv[0], kv[1][0] / kv[1][3], kv[1][1] / kv[1][3], kv[1][2] / kv[1][3]))


def three_sums(x):
    totals = x.map(lambda r: (r.id6, (r.v1, r.v2, r.v3))).reduceByKey(
        lambda a, b: (a[0] + b[0], a[1] + b[1], a[2] + b[2])
    )
    return totals.map(lambda kv: (kv[0], *kv[1]))


def median_and_deviation(x):
    def describe(group):
        key, values = group[0], list(group[1])
        n = len(values)
        mean = sum(values) / n
        deviation = (sum((v - mean) ** 2 for v in values) / (n - 1)) ** 0.5 if n > 1 else None
        return key[0], key[1], statistics.median(values), deviation

    return x.map(lambda r: ((r.id4, r.id5), r.v3)).groupByKey().map(describe)


def value_range(x):
    ends = x.map(lambda r: (r.id3, (r.v1, r.v2))).reduceByKey(lambda a, b: (max(a[0], b[0]), min(a[1], b[1])))
    return ends.mapValues(lambda v: v[0] - v[1])


def largest_two(x):
    return x.map(lambda r: (r.id6, r.v3)).groupByKey().flatMapValues(lambda values: heapq.nlargest(2, values))


def squared_correlation(x):
    def moments(r):
        return (r.id2, r.id4), (1, r.v1, r.v2, r.v1 * r.v1, r.v2 * r.v2, r.v1 * r.v2)

    def r_squared(sums):
        n, sx, sy, sxx, syy, sxy = sums
        spread = (n * sxx - sx * sx) * (n * syy - sy * sy)
        return (n * sxy - sx * sy) ** 2 / spread if spread else None

    return x.map(moments).reduceByKey(lambda a, b: tuple(map(add, a, b))).mapValues(r_squared)


def sum_and_count_by_everything(x):
    pairs = x.map(lambda r: ((r.id1, r.id2, r.id3, r.id4, r.id5, r.id6), (r.v3, 1)))
    return pairs.reduceByKey(lambda a, b: (a[0] + b[0], a[1] + b[1])).map(lambda kv: kv[0] + kv[1])


def small_on_int(x, small):
    joined = x.keyBy(lambda r: r.id1).join(small.map(lambda r: (r.id1, (r.id4, r.v2))))
    return joined.values().map(lambda v: (*v[0][:-1], v[1][0], v[0].v1, v[1][1]))


def with_medium(left, right):
    return (*left[:-1], *right[:-1], left.v1, right[-1])


def medium_on_int(x, medium):
    right = medium.map(lambda r: (r.id2, (r.id1, r.id4, r.id5, r.v2)))
    return x.keyBy(lambda r: r.id2).join(right).map(lambda kv: with_medium(*kv[1]))


def medium_outer_on_int(x, medium):
    right = medium.map(lambda r: (r.id2, (r.id1, r.id4, r.id5, r.v2)))
    joined = x.keyBy(lambda r: r.id2).leftOuterJoin(right)
    return joined.map(lambda kv: with_medium(kv[1][0], kv[1][1] or (None, None, None, None)))


def medium_on_label(x, medium):
    right = medium.map(lambda r: (r.id5, (r.id1, r.id2, r.id4, r.v2)))
    return x.keyBy(lambda r: r.id5).join(right).map(lambda kv: with_medium(*kv[1]))


def big_on_int(x, big):
    def widen(pair):
        left, right = pair
        return (*left[:-1], right.id1, right.id2, right.id4, right.id5, right.id6, left.v1, right.v2)

    return x.keyBy(lambda r: r.id3).join(big.keyBy(lambda r: r.id3)).values().map(widen)


def joining(rdd, right, key, how="inner"):
    def polars(c, x, y):
        return x.join(y, on=key, how=how).select(c("*").exclude("v1", "v2"), "v1", "v2")

    columns = f"x.* exclude (v1), y.* exclude ({key}, v2), v1, v2"
    sql = f"select {columns} from h2o_left x {how} join h2o_{right} y using ({key})"
    return question(["left", right], 2, rdd, polars, sql)


def polars_r_squared(c, x):
    import polars

    return x.group_by("id2", "id4").agg(r2=polars.corr("v1", "v2") ** 2)


WORKLOADS = {
    "groupby_1": grouping(
        sum_by_one_label,
        1,
        lambda c, x: x.group_by("id1").agg(c("v1").sum()),
        "select id1, sum(v1) v1 from h2o_groups group by id1",
    ),
    "groupby_2": grouping(
        sum_by_two_labels,
        1,
        lambda c, x: x.group_by("id1", "id2").agg(c("v1").sum()),
        "select id1, id2, sum(v1) v1 from h2o_groups group by id1, id2",
    ),
    "groupby_3": grouping(
        sum_and_mean,
        2,
        lambda c, x: x.group_by("id3").agg(c("v1").sum(), c("v3").mean()),
        "select id3, sum(v1) v1, avg(v3) v3 from h2o_groups group by id3",
    ),
    "groupby_4": grouping(
        three_means,
        3,
        lambda c, x: x.group_by("id4").agg(c("v1", "v2", "v3").mean()),
        "select id4, avg(v1) v1, avg(v2) v2, avg(v3) v3 from h2o_groups group by id4",
    ),
    "groupby_5": grouping(
        three_sums,
        3,
        lambda c, x: x.group_by("id6").agg(c("v1", "v2", "v3").sum()),
        "select id6, sum(v1) v1, sum(v2) v2, sum(v3) v3 from h2o_groups group by id6",
    ),
    "groupby_6": grouping(
        median_and_deviation,
        2,
        lambda c, x: x.group_by("id4", "id5").agg(middle=c("v3").median(), sd=c("v3").std()),
        "select id4, id5, quantile_cont(v3, 0.5) middle, stddev(v3) sd from h2o_groups group by id4, id5",
    ),
    "groupby_7": grouping(
        value_range,
        1,
        lambda c, x: x.group_by("id3").agg(width=c("v1").max() - c("v2").min()),
        "select id3, max(v1) - min(v2) width from h2o_groups group by id3",
    ),
    "groupby_8": grouping(
        largest_two,
        1,
        lambda c, x: x.group_by("id6").agg(c("v3").top_k(2)).explode("v3"),
        "select id6, unnest(max(v3, 2)) v3 from h2o_groups group by id6",
    ),
    "groupby_9": grouping(
        squared_correlation,
        1,
        polars_r_squared,
        "select id2, id4, nullif(corr(v1, v2) ** 2, 'nan') r2 from h2o_groups group by id2, id4",
    ),
    "groupby_10": grouping(
        sum_and_count_by_everything,
        2,
        lambda c, x: x.group_by("id1", "id2", "id3", "id4", "id5", "id6").agg(c("v3").sum(), n=c("v1").len()),
        "select id1, id2, id3, id4, id5, id6, sum(v3) v3, count(*) n from h2o_groups group by all",
    ),
    "join_1": joining(small_on_int, "small", "id1"),
    "join_2": joining(medium_on_int, "medium", "id2"),
    "join_3": joining(medium_outer_on_int, "medium", "id2", "left"),
    "join_4": joining(medium_on_label, "medium", "id5"),
    "join_5": joining(big_on_int, "big", "id3"),
}
