"""Whole programs with classes, lists as records and NumPy, as people spell them. Each must compile."""

import copy
import enum
import functools
import math
import operator
import random
from collections import defaultdict
from dataclasses import asdict, dataclass, field

import numpy as np
import pytest

CHANCE = random.Random(3)
SALES = [
    (CHANCE.choice(["north", "south", "east"]), CHANCE.randrange(9), CHANCE.randrange(4, 400) / 4)
    for _ in range(240)
]
LINES = [",".join(str(CHANCE.randrange(-20, 20) / 4) for _ in range(4)) for _ in range(120)]
IDIOMS = []


def idiom(program):
    IDIOMS.append(program)
    return program


class Rows:
    """The few methods of an RDD that the programs use, on a list."""

    def __init__(self, rows):
        self.rows = list(rows)

    def map(self, f):
        return Rows(map(f, self.rows))

    def filter(self, f):
        return Rows(filter(f, self.rows))

    def mapValues(self, f):
        return self.map(lambda pair: (pair[0], f(pair[1])))

    def mapPartitionsWithIndex(self, f):
        return Rows(f(0, iter(self.rows)))

    def groupByKey(self):
        groups = defaultdict(list)
        for key, value in self.rows:
            groups[key].append(value)
        return Rows(groups.items())

    def reduceByKey(self, f):
        return self.groupByKey().mapValues(lambda values: functools.reduce(f, values))

    def aggregateByKey(self, zero, f, _):
        return self.groupByKey().mapValues(lambda values: functools.reduce(f, values, copy.deepcopy(zero)))

    def aggregate(self, zero, f, _):
        return functools.reduce(f, self.rows, copy.deepcopy(zero))

    def collect(self):
        return self.rows

    def collectAsMap(self):
        return dict(self.rows)


@idiom
def a_row_cleaned_in_place_and_summed_by_position(sales, _):
    def clean(row):
        row = list(row)
        row[0] = row[0].upper()
        row.append(math.floor(row[2]))
        return row

    def combine(a, b):
        for i in range(len(a)):
            a[i] += b[i]
        return a

    return sales.map(clean).map(lambda r: (r[0], [1] + r[1:])).reduceByKey(combine).collectAsMap()  # noqa: RUF005


@idiom
def lists_added_by_zip(sales, _):
    pairs = sales.map(lambda r: (r[0], [r[1], r[2], 1]))
    return pairs.reduceByKey(lambda a, b: [x + y for x, y in zip(a, b)]).collectAsMap()  # noqa: B905


class Sale:
    def __init__(self, units, price):
        self.units, self.price = units, price

    def __lt__(self, other):
        return (self.price, self.units) < (other.price, other.units)


class Retail(Sale):
    def revenue(self):
        return self.units * self.price


class Wholesale(Sale):
    def revenue(self):
        return self.units * self.price / 2


@idiom
def subclasses_in_one_rdd(sales, _):
    grouped = sales.map(lambda r: (r[0], (Wholesale if r[1] > 4 else Retail)(r[1], r[2]))).groupByKey()
    return grouped.mapValues(lambda group: sum(sale.revenue() for sale in sorted(group)[-3:])).collectAsMap()


@dataclass
class Basket:
    prices: list = field(default_factory=list)
    sizes: set = field(default_factory=set)
    total: float = 0.0

    def add(self, sale):
        self.prices.append(sale[1])
        self.sizes.add(sale[0])
        self.total += sale[1]
        return self

    def merge(self, other):
        self.prices.extend(other.prices)
        self.sizes |= other.sizes
        self.total += other.total
        return self


@idiom
def a_state_that_holds_containers(sales, _):
    return (
        sales.map(lambda r: (r[0], r[1:])).aggregateByKey(Basket(), Basket.add, Basket.merge).collectAsMap()
    )


class Range:
    def __init__(self):
        self.low = None
        self.high = float("-inf")

    def see(self, x):
        if self.low is None or x < self.low:
            self.low = x
        self.high = max(self.high, x)
        return self


@idiom
def an_attribute_that_starts_as_none(sales, _):
    ranges = sales.map(lambda r: (r[1], r[2])).aggregateByKey(
        Range(), Range.see, lambda a, b: a.see(b.low).see(b.high)
    )
    return ranges.mapValues(lambda r: (r.low, r.high)).collectAsMap()


class Region(enum.Enum):
    NORTH = enum.auto()
    SOUTH = enum.auto()
    EAST = enum.auto()


@dataclass
class Order:
    region: Region
    units: int
    price: float

    def __post_init__(self):
        if self.units < 1:
            raise ValueError("an order needs units")

    def __iter__(self):
        yield self.units
        yield self.price


@idiom
def rows_that_fail_their_checks_are_dropped(sales, _):
    def parse(row):
        try:
            return Order(Region[row[0].upper()], *row[1:])
        except ValueError:
            return None

    def taxed(order):
        match order.region:
            case Region.NORTH:
                order.price *= 1.25
            case _:
                order.price += 1
        return order

    return sales.map(parse).filter(lambda order: order is not None).map(taxed).map(asdict).collect()


@idiom
def an_instance_unpacked_and_matched(sales, _):
    def describe(order):
        units, price = order
        match order:
            case Order(region=Region.EAST, units=n) if n > 3:
                return "large", n * price
            case Order(_, 1, p):
                return "single", p
            case _:
                return "other", sum(order) + units

    return sales.map(lambda r: Order(Region[r[0].upper()], r[1] + 1, r[2])).map(describe).collect()


@idiom
def a_bootstrap_seeded_by_a_name(sales, _):
    def interval(pair):
        name, prices = pair[0], list(pair[1])
        rng = random.Random(f"bootstrap-{name}")
        means = [np.mean(rng.choices(prices, k=len(prices))) for _ in range(20)]
        return name, tuple(np.percentile(means, [5, 95]))

    return sales.map(lambda r: (r[0], r[2])).groupByKey().map(interval).collectAsMap()


@idiom
def text_converted_by_astype(_, lines):
    rows = lines.map(lambda line: np.array(line.split(",")).astype(float))
    return rows.map(lambda v: (np.sort(v)[::-1][:2], np.linspace(0, v[0], 3), np.tile(v[:2], 2))).collect()


@idiom
def outliers_within_each_group(sales, _):
    def outliers(prices):
        x = np.asarray(list(prices))
        q1, q3 = np.percentile(x, [25, 75])
        kept = x[(x >= q1) & (x <= q3)]
        z = (x - kept.mean()) / kept.std(ddof=1)
        return (
            len(x) - kept.size,
            np.abs(z).argsort(kind="stable")[-2:],
            np.histogram(x, bins=[0, 25, 50, 100])[0],
        )

    return sales.map(lambda r: (r[0], r[2])).groupByKey().mapValues(outliers).collectAsMap()


@idiom
def sufficient_statistics_in_place(_, lines):
    def add(state, v):
        gram, sums, count = state
        gram += v[:, np.newaxis] * v
        sums += v
        return gram, sums, count + 1

    vectors = lines.map(lambda line: np.fromstring(line, sep=","))
    return vectors.aggregate(
        (np.zeros((4, 4)), np.zeros(4), 0), add, lambda a, b: tuple(map(operator.add, a, b))
    )


@idiom
def descent_over_a_partition(_, lines):
    def train(index, rows):
        w, rng = np.zeros(3), random.Random(index)
        for line in rows:
            *x, y = map(float, line.split(","))
            if rng.random() < 0.8:
                w -= np.sign(np.rint(w) @ x - y) * np.array(x) / 8
        yield w

    return lines.mapPartitionsWithIndex(train).collect()


@pytest.mark.parametrize("program", IDIOMS, ids=lambda program: program.__name__)
def test_idiom(kernels, program):
    found = kernels.run(lambda: program(kernels.sc.parallelize(SALES, 1), kernels.sc.parallelize(LINES, 1)))
    np.testing.assert_equal(found, program(Rows(SALES), Rows(LINES)))
    assert kernels.metrics.rows_interpreted == 0
    assert kernels.metrics.rows_stepped_aside <= kernels.metrics.rows_compiled / 20
