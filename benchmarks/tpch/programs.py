"""The queries as PySpark programs. `table(name)` is an RDD of `Row`s, and each program returns its rows.

Nations and regions are collected into dicts, as anyone would. The other tables are joined.
"""

import re
from datetime import date
from decimal import Decimal
from operator import add


def revenue(item):
    return item.l_extendedprice * (1 - item.l_discount)


def add_each(a, b):
    return tuple(x + y for x, y in zip(a, b, strict=True))


def nation_names(table, region=None):
    """The name of each nation by its key, or of those in one region."""
    nations = table("nation")
    if region:
        key = table("region").filter(lambda r: r.r_name == region).first().r_regionkey
        nations = nations.filter(lambda n: n.n_regionkey == key)
    return nations.map(lambda n: (n.n_nationkey, n.n_name)).collectAsMap()


def suppliers_in(table, nation):
    names = nation_names(table)
    return table("supplier").filter(lambda s: names[s.s_nationkey] == nation)


def q1(sc, table):
    def measures(i):
        charge = revenue(i) * (1 + i.l_tax)
        return i.l_quantity, i.l_extendedprice, revenue(i), charge, i.l_discount, 1

    shipped = table("lineitem").filter(lambda i: i.l_shipdate <= date(1998, 9, 2))
    totals = shipped.map(lambda i: ((i.l_returnflag, i.l_linestatus), measures(i))).reduceByKey(add_each)
    return [
        (*key, units, price, net, charge, units / n, price / n, discount / n, n)
        for key, (units, price, net, charge, discount, n) in sorted(totals.collect())
    ]


def q2(sc, table):
    def cheapest(offers):
        least = min(cost for cost, _, _ in offers)
        return [(maker, s) for cost, maker, s in offers if cost == least]

    def report(pair):
        part, (maker, s) = pair
        return s.s_acctbal, s.s_name, europe[s.s_nationkey], part, maker, s.s_address, s.s_phone, s.s_comment

    europe = nation_names(table, "EUROPE")
    parts = table("part").filter(lambda p: p.p_size == 15 and p.p_type.endswith("BRASS"))
    suppliers = table("supplier").filter(lambda s: s.s_nationkey in europe).keyBy(lambda s: s.s_suppkey)
    offers = (
        table("partsupp")
        .map(lambda o: (o.ps_partkey, (o.ps_suppkey, o.ps_supplycost)))
        .join(parts.map(lambda p: (p.p_partkey, p.p_mfgr)))
        .map(lambda kv: (kv[1][0][0], (kv[0], kv[1][0][1], kv[1][1])))
        .join(suppliers)
        .values()
        .map(lambda v: (v[0][0], (v[0][1], v[0][2], v[1])))
    )
    best = offers.groupByKey().flatMapValues(cheapest).map(report)
    return best.takeOrdered(100, key=lambda r: (-r[0], r[2], r[1], r[3]))


def q3(sc, table):
    day = date(1995, 3, 15)
    builders = (
        table("customer").filter(lambda c: c.c_mktsegment == "BUILDING").map(lambda c: (c.c_custkey, 1))
    )
    orders = (
        table("orders")
        .filter(lambda o: o.o_orderdate < day)
        .keyBy(lambda o: o.o_custkey)
        .join(builders)
        .map(lambda kv: kv[1][0])
        .map(lambda o: (o.o_orderkey, (o.o_orderdate, o.o_shippriority)))
    )
    items = table("lineitem").filter(lambda i: i.l_shipdate > day).map(lambda i: (i.l_orderkey, revenue(i)))
    totals = items.join(orders).map(lambda kv: ((kv[0], *kv[1][1]), kv[1][0])).reduceByKey(add)
    rows = totals.map(lambda kv: (kv[0][0], kv[1], kv[0][1], kv[0][2]))
    return rows.takeOrdered(10, key=lambda r: (-r[1], r[2], r[0]))


def q4(sc, table):
    orders = table("orders").filter(lambda o: date(1993, 7, 1) <= o.o_orderdate < date(1993, 10, 1))
    late = table("lineitem").filter(lambda i: i.l_commitdate < i.l_receiptdate).map(lambda i: i.l_orderkey)
    joined = orders.map(lambda o: (o.o_orderkey, o.o_orderpriority)).join(
        late.distinct().map(lambda k: (k, 1))
    )
    return sorted(joined.values().reduceByKey(add).collect())


def q5(sc, table):
    asia = nation_names(table, "ASIA")
    customers = table("customer").filter(lambda c: c.c_nationkey in asia)
    orders = (
        table("orders")
        .filter(lambda o: o.o_orderdate.year == 1994)
        .map(lambda o: (o.o_custkey, o.o_orderkey))
        .join(customers.map(lambda c: (c.c_custkey, c.c_nationkey)))
        .values()
    )
    local = (
        table("lineitem")
        .map(lambda i: (i.l_orderkey, (i.l_suppkey, revenue(i))))
        .join(orders)
        .map(lambda kv: ((kv[1][0][0], kv[1][1]), kv[1][0][1]))
        .join(table("supplier").map(lambda s: ((s.s_suppkey, s.s_nationkey), None)))
    )
    totals = local.map(lambda kv: (asia[kv[0][1]], kv[1][0])).reduceByKey(add)
    return sorted(totals.collect(), key=lambda kv: -kv[1])


def q6(sc, table):
    items = (
        table("lineitem")
        .filter(lambda i: date(1994, 1, 1) <= i.l_shipdate < date(1995, 1, 1))
        .filter(lambda i: Decimal("0.05") <= i.l_discount <= Decimal("0.07") and i.l_quantity < 24)
    )
    return [(items.map(lambda i: i.l_extendedprice * i.l_discount).sum(),)]


def q7(sc, table):
    names = {key: name for key, name in nation_names(table).items() if name in ("FRANCE", "GERMANY")}
    sellers = table("supplier").filter(lambda s: s.s_nationkey in names)
    buyers = table("customer").filter(lambda c: c.c_nationkey in names)
    orders = (
        table("orders")
        .map(lambda o: (o.o_custkey, o.o_orderkey))
        .join(buyers.map(lambda c: (c.c_custkey, names[c.c_nationkey])))
        .values()
    )
    shipments = (
        table("lineitem")
        .filter(lambda i: date(1995, 1, 1) <= i.l_shipdate <= date(1996, 12, 31))
        .map(lambda i: (i.l_suppkey, (i.l_orderkey, i.l_shipdate.year, revenue(i))))
        .join(sellers.map(lambda s: (s.s_suppkey, names[s.s_nationkey])))
        .values()
        .map(lambda v: (v[0][0], (v[1], v[0][1], v[0][2])))
        .join(orders)
        .values()
        .filter(lambda v: v[0][0] != v[1])
    )
    totals = shipments.map(lambda v: ((v[0][0], v[1], v[0][1]), v[0][2])).reduceByKey(add)
    return [(*key, total) for key, total in sorted(totals.collect())]


def q8(sc, table):
    def shares(pair):
        (year, volume), nation = pair
        return year, (volume if names[nation] == "BRAZIL" else 0, volume)

    names, america = nation_names(table), nation_names(table, "AMERICA")
    parts = (
        table("part").filter(lambda p: p.p_type == "ECONOMY ANODIZED STEEL").map(lambda p: (p.p_partkey, 1))
    )
    customers = table("customer").filter(lambda c: c.c_nationkey in america).map(lambda c: (c.c_custkey, 1))
    orders = (
        table("orders")
        .filter(lambda o: o.o_orderdate.year in (1995, 1996))
        .map(lambda o: (o.o_custkey, (o.o_orderkey, o.o_orderdate.year)))
        .join(customers)
        .map(lambda kv: kv[1][0])
    )
    sales = (
        table("lineitem")
        .map(lambda i: (i.l_partkey, (i.l_orderkey, (i.l_suppkey, revenue(i)))))
        .join(parts)
        .map(lambda kv: kv[1][0])
        .join(orders)
        .values()
        .map(lambda v: (v[0][0], (v[1], v[0][1])))
        .join(table("supplier").map(lambda s: (s.s_suppkey, s.s_nationkey)))
    )
    totals = sales.values().map(shares).reduceByKey(add_each)
    return [(year, brazil / everyone) for year, (brazil, everyone) in sorted(totals.collect())]


def q9(sc, table):
    def profit(pair):
        item, cost = pair
        return item.l_suppkey, (item.l_orderkey, revenue(item) - cost * item.l_quantity)

    names = nation_names(table)
    green = table("part").filter(lambda p: "green" in p.p_name).map(lambda p: (p.p_partkey, 1))
    costs = (
        table("partsupp")
        .keyBy(lambda o: o.ps_partkey)
        .join(green)
        .map(lambda kv: ((kv[0], kv[1][0].ps_suppkey), kv[1][0].ps_supplycost))
    )
    profits = (
        table("lineitem")
        .keyBy(lambda i: (i.l_partkey, i.l_suppkey))
        .join(costs)
        .values()
        .map(profit)
        .join(table("supplier").map(lambda s: (s.s_suppkey, names[s.s_nationkey])))
        .values()
        .map(lambda v: (v[0][0], (v[1], v[0][1])))
        .join(table("orders").map(lambda o: (o.o_orderkey, o.o_orderdate.year)))
    )
    totals = profits.values().map(lambda v: ((v[0][0], v[1]), v[0][1])).reduceByKey(add)
    return sorted(((*key, total) for key, total in totals.collect()), key=lambda r: (r[0], -r[1]))


def q10(sc, table):
    names = nation_names(table)
    orders = table("orders").filter(lambda o: date(1993, 10, 1) <= o.o_orderdate < date(1994, 1, 1))
    returned = (
        table("lineitem").filter(lambda i: i.l_returnflag == "R").map(lambda i: (i.l_orderkey, revenue(i)))
    )
    lost = orders.map(lambda o: (o.o_orderkey, o.o_custkey)).join(returned).values().reduceByKey(add)
    customers = lost.join(table("customer").keyBy(lambda c: c.c_custkey)).values()
    return [
        (c.c_custkey, c.c_name, total, c.c_acctbal, names[c.c_nationkey], c.c_address, c.c_phone, c.c_comment)
        for total, c in customers.takeOrdered(20, key=lambda v: (-v[0], v[1].c_custkey))
    ]


def q11(sc, table):
    stock = (
        table("partsupp")
        .map(lambda o: (o.ps_suppkey, (o.ps_partkey, o.ps_supplycost * o.ps_availqty)))
        .join(suppliers_in(table, "GERMANY").map(lambda s: (s.s_suppkey, 1)))
        .map(lambda kv: kv[1][0])
        .reduceByKey(add)
    )
    # The specification's fraction, 0.0001 over the scale factor, is one over the number of suppliers.
    threshold = stock.values().sum() / table("supplier").count()
    return sorted(stock.filter(lambda kv: kv[1] > threshold).collect(), key=lambda kv: (-kv[1], kv[0]))


def q12(sc, table):
    def wanted(i):
        late = i.l_shipdate < i.l_commitdate < i.l_receiptdate
        return i.l_shipmode in ("MAIL", "SHIP") and late and i.l_receiptdate.year == 1994

    items = table("lineitem").filter(wanted).map(lambda i: (i.l_orderkey, i.l_shipmode))
    joined = items.join(table("orders").map(lambda o: (o.o_orderkey, o.o_orderpriority))).values()
    counts = joined.mapValues(lambda priority: (1, 0) if priority in ("1-URGENT", "2-HIGH") else (0, 1))
    return [(mode, *both) for mode, both in sorted(counts.reduceByKey(add_each).collect())]


def q13(sc, table):
    special = re.compile("special.*requests")
    orders = table("orders").filter(lambda o: not special.search(o.o_comment))
    placed = orders.map(lambda o: (o.o_custkey, 1)).reduceByKey(add)
    counts = table("customer").map(lambda c: (c.c_custkey, None)).leftOuterJoin(placed)
    customers = counts.map(lambda kv: kv[1][1] or 0).countByValue()
    return sorted(customers.items(), key=lambda kv: (-kv[1], -kv[0]))


def q14(sc, table):
    items = table("lineitem").filter(lambda i: date(1995, 9, 1) <= i.l_shipdate < date(1995, 10, 1))
    joined = items.map(lambda i: (i.l_partkey, revenue(i))).join(
        table("part").map(lambda p: (p.p_partkey, p.p_type))
    )
    promoted, total = (
        joined.values().map(lambda v: (v[0] if v[1].startswith("PROMO") else 0, v[0])).reduce(add_each)
    )
    return [(100 * promoted / total,)]


def q15(sc, table):
    items = table("lineitem").filter(lambda i: date(1996, 1, 1) <= i.l_shipdate < date(1996, 4, 1))
    sales = items.map(lambda i: (i.l_suppkey, revenue(i))).reduceByKey(add)
    most = sales.values().max()
    best = sales.filter(lambda kv: kv[1] == most).join(table("supplier").keyBy(lambda s: s.s_suppkey))
    return sorted((key, s.s_name, s.s_address, s.s_phone, total) for key, (total, s) in best.collect())


def q16(sc, table):
    def wanted(p):
        return p.p_brand != "Brand#45" and not p.p_type.startswith("MEDIUM POLISHED") and p.p_size in sizes

    sizes = {49, 14, 23, 45, 19, 3, 36, 9}
    faulted = table("supplier").filter(lambda s: re.search("Customer.*Complaints", s.s_comment))
    excluded = sc.broadcast(set(faulted.map(lambda s: s.s_suppkey).collect()))
    parts = table("part").filter(wanted).map(lambda p: (p.p_partkey, (p.p_brand, p.p_type, p.p_size)))
    offers = table("partsupp").filter(lambda o: o.ps_suppkey not in excluded.value)
    pairs = parts.join(offers.map(lambda o: (o.ps_partkey, o.ps_suppkey))).values().distinct()
    counts = pairs.mapValues(lambda _: 1).reduceByKey(add).map(lambda kv: (*kv[0], kv[1]))
    return sorted(counts.collect(), key=lambda r: (-r[3], r))


def q17(sc, table):
    def small_orders(items):
        limit = Decimal("0.2") * sum(units for units, _ in items) / len(items)
        return sum(price for units, price in items if units < limit)

    parts = table("part").filter(lambda p: p.p_brand == "Brand#23" and p.p_container == "MED BOX")
    items = table("lineitem").map(lambda i: (i.l_partkey, (i.l_quantity, i.l_extendedprice)))
    chosen = items.join(parts.map(lambda p: (p.p_partkey, 1))).mapValues(lambda v: v[0])
    return [(chosen.groupByKey().mapValues(small_orders).values().sum() / 7,)]


def q18(sc, table):
    units = table("lineitem").map(lambda i: (i.l_orderkey, i.l_quantity)).reduceByKey(add)
    rows = (
        units.filter(lambda kv: kv[1] > 300)
        .join(table("orders").keyBy(lambda o: o.o_orderkey))
        .values()
        .map(lambda v: (v[1].o_custkey, (v[1].o_orderkey, v[1].o_orderdate, v[1].o_totalprice, v[0])))
        .join(table("customer").map(lambda c: (c.c_custkey, c.c_name)))
        .map(lambda kv: (kv[1][1], kv[0], *kv[1][0]))
    )
    return rows.takeOrdered(100, key=lambda r: (-r[4], r[3], r[2]))


def q19(sc, table):
    def matches(pair):
        i, p = pair
        if p.p_brand == "Brand#12" and p.p_container in ("SM CASE", "SM BOX", "SM PACK", "SM PKG"):
            return 1 <= i.l_quantity <= 11 and 1 <= p.p_size <= 5
        if p.p_brand == "Brand#23" and p.p_container in ("MED BAG", "MED BOX", "MED PKG", "MED PACK"):
            return 10 <= i.l_quantity <= 20 and 1 <= p.p_size <= 10
        if p.p_brand == "Brand#34" and p.p_container in ("LG CASE", "LG BOX", "LG PACK", "LG PKG"):
            return 20 <= i.l_quantity <= 30 and 1 <= p.p_size <= 15
        return False

    items = table("lineitem").filter(
        lambda i: i.l_shipmode in ("AIR", "AIR REG") and i.l_shipinstruct == "DELIVER IN PERSON"
    )
    joined = items.keyBy(lambda i: i.l_partkey).join(table("part").keyBy(lambda p: p.p_partkey))
    return [(joined.values().filter(matches).map(lambda v: revenue(v[0])).sum(),)]


def q20(sc, table):
    forest = table("part").filter(lambda p: p.p_name.startswith("forest")).map(lambda p: (p.p_partkey, 1))
    stock = (
        table("partsupp")
        .map(lambda o: (o.ps_partkey, (o.ps_suppkey, o.ps_availqty)))
        .join(forest)
        .map(lambda kv: ((kv[0], kv[1][0][0]), kv[1][0][1]))
    )
    shipped = (
        table("lineitem")
        .filter(lambda i: date(1994, 1, 1) <= i.l_shipdate < date(1995, 1, 1))
        .map(lambda i: ((i.l_partkey, i.l_suppkey), i.l_quantity))
        .reduceByKey(add)
    )
    surplus = (
        stock.join(shipped)
        .filter(lambda kv: kv[1][0] > kv[1][1] / 2)
        .map(lambda kv: (kv[0][1], 1))
        .distinct()
    )
    suppliers = suppliers_in(table, "CANADA").map(lambda s: (s.s_suppkey, (s.s_name, s.s_address)))
    return sorted(suppliers.join(surplus).map(lambda kv: kv[1][0]).collect())


def q21(sc, table):
    def kept_waiting(items):
        """The late items of an order with several suppliers, if just one of those was late."""
        late = [supplier for supplier, is_late in items if is_late]
        return late if len(set(late)) == 1 and len({supplier for supplier, _ in items}) > 1 else []

    finished = table("orders").filter(lambda o: o.o_orderstatus == "F").map(lambda o: (o.o_orderkey, 1))
    waits = (
        table("lineitem")
        .map(lambda i: (i.l_orderkey, (i.l_suppkey, i.l_receiptdate > i.l_commitdate)))
        .groupByKey()
        .flatMapValues(kept_waiting)
        .join(finished)
        .values()
        .reduceByKey(add)
    )
    names = suppliers_in(table, "SAUDI ARABIA").map(lambda s: (s.s_suppkey, s.s_name))
    return names.join(waits).values().takeOrdered(100, key=lambda r: (-r[1], r[0]))


def q22(sc, table):
    countries = ["13", "31", "23", "29", "30", "18", "17"]
    chosen = table("customer").filter(lambda c: c.c_phone[:2] in countries)
    total, n = chosen.filter(lambda c: c.c_acctbal > 0).map(lambda c: (c.c_acctbal, 1)).reduce(add_each)
    average = total / n
    rich = chosen.filter(lambda c: c.c_acctbal > average).keyBy(lambda c: c.c_custkey)
    idle = rich.subtractByKey(table("orders").map(lambda o: (o.o_custkey, None))).values()
    totals = idle.map(lambda c: (c.c_phone[:2], (1, c.c_acctbal))).reduceByKey(add_each)
    return [(country, *both) for country, both in sorted(totals.collect())]
