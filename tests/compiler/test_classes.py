"""Instances of the user's classes, and enums. `generated/` has many more functions of them."""

import abc
import copy
import dataclasses
import enum
import functools
import operator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytest

from colspark.columns.decode import decode
from colspark.columns.encode import encode
from colspark.columns.shapes import Struct


@dataclass(frozen=True, order=True)
class Point:
    x: int
    y: float = 0.5

    def __add__(self, other):
        return Point(self.x + other.x, self.y + other.y) if isinstance(other, Point) else NotImplemented

    def __radd__(self, other):
        return self if other == 0 else self + other

    def __rmul__(self, factor):
        return type(self)(factor * self.x, factor * self.y)

    @property
    def size(self):
        return abs(self.x) + self.y

    @classmethod
    def parse(cls, text):
        return cls(int(text))


@dataclass(slots=True)
class Tally:
    count: int = 0
    total: float = 0.0

    def add(self, x):
        self.count += 1
        self.total += x
        return self

    def merge(self, other):
        self.count += other.count
        self.total += other.total
        return self


@dataclass
class Order:
    price: float
    tags: list = field(default_factory=list)
    gross: float = field(init=False)

    def __post_init__(self):
        self.gross = self.price * 1.25


class Shape(abc.ABC):
    unit = "cm"

    def __init__(self, name):
        self.name = name

    @abc.abstractmethod
    def area(self): ...

    def __repr__(self):
        return f"{self.name} of {self.area()} {self.unit}"


@functools.total_ordering
class Square(Shape):
    def __init__(self, side):
        super().__init__("square")
        if side < 0:
            self.side = 0
        else:
            self.side = side

    def area(self):
        return self.side**2

    def __eq__(self, other):
        return self.side == other.side

    def __lt__(self, other):
        return self.side < other.side


class Colour(enum.Enum):
    RED = 1
    GREEN = 2.5
    CRIMSON = 1

    def is_warm(self):
        return self is Colour.RED


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 5


class Side(str, enum.Enum):  # noqa: UP042
    BUY = "b"
    SELL = "s"


class Span(NamedTuple):
    start: int
    stop: int

    @property
    def length(self):
        return self.stop - self.start


ORIGIN, CORNERS = Point(0), [Point(1, 1.0), Point(5, 2.0)]
FEES = {Side.BUY: 1.5, Side.SELL: 2.5}


def changed_through_two_names(n):
    first = second = Tally()
    others = [first, Tally(5)]
    second.add(n)
    others[n % 2].count += 10
    return first, others, first is others[0]


@pytest.mark.parametrize(
    "function",
    [
        lambda n: (
            Point(n),
            Point(y=1.5, x=n).size,
            Point.parse(str(n)),
            Point(*[n, 2.0]),
            Point(**{"x": n}),
        ),
        lambda n: (
            Point(n) + ORIGIN,
            2 * Point(n),
            sum(Point(i) for i in range(n + 2)),
            min(CORNERS, key=lambda p: p.x - n),
        ),
        lambda n: (
            Point(n) == Point(2),
            Point(n) != n,
            Point(n) < Point(2),
            Point(n) in CORNERS,
            ORIGIN if n else None,
        ),
        lambda n: (repr(Point(n)), f"{Square(n)}", str(Square(n)), Square(n) >= Square(2), bool(Square(n))),
        lambda n: (
            dataclasses.replace(Point(n), y=2.0),
            dataclasses.asdict(Point(n)),
            dataclasses.astuple(Tally(n)),
        ),
        lambda n: (
            Order(n / 2),
            Order(1.0, [n]).tags,
            vars(Square(n)),
            isinstance(Square(n), Shape),
            Span(1, n).length,
        ),
        lambda n: (getattr(Point(n), "z", 3), hasattr(Point(n), "size"), copy.copy(ORIGIN), Square(n)),
        lambda n: (
            sorted([Point(3), Point(n), Point(1)]),
            max(Square(n), Square(2)),
            sorted([Square(2), Square(n)]),
        ),
        changed_through_two_names,
    ],
)
def test_instances(kernels, function):
    kernels.check(function, [-1, 0, 1, 2, 3])


@pytest.mark.parametrize(
    "function",
    [
        lambda n: (
            c := Colour.RED if n else Colour.GREEN,
            c.name,
            c.value,
            c.is_warm(),
            c == Colour.CRIMSON,
            c == 1,
        ),
        lambda n: (
            Level(n),
            Level(n) + 1,
            Level(n) < Level.HIGH,
            Level(n) == 5,
            f"{Level(n)} {Colour(n)}",
            len(Level),
        ),
        lambda n: (
            s := Side["BUY" if n > 1 else "SELL"],
            s == "b",
            FEES[s],
            str(s),
            [m.value for m in Level],
        ),
    ],
)
def test_enums(kernels, function):
    kernels.check(function, [1, 5, 0])


def test_instances_are_rows(kernels):
    kernels.check(
        lambda row: (row[0].size, row[1].area(), row[2].name),
        [(Point(n), Square(n), Side.BUY) for n in range(4)],
    )
    kernels.check(lambda row: copy.copy(row).add(2), [Tally(n) for n in range(4)])
    changed = kernels.sc.parallelize([Tally(1), Tally(2)], 1).map(lambda tally: tally.add(0.5))
    assert changed.collect() == [Tally(2, 0.5), Tally(3, 0.5)]


def test_a_frozen_dataclass_is_not_assigned_to(kernels):
    def move(point):
        point.x = 0

    with pytest.raises(Exception, match="does not compile"):
        kernels.sc.range(3).map(Point).map(move).collect()


def test_instances_are_states(kernels):
    numbers = kernels.sc.range(600, numSlices=3)
    expected = {k: Tally(200, float(sum(range(k, 600, 3)))) for k in range(3)}
    pairs = numbers.keyBy(lambda n: n % 3)
    assert kernels.run(pairs.aggregateByKey(Tally(), Tally.add, Tally.merge).collectAsMap) == expected
    assert kernels.metrics.rows_interpreted == kernels.metrics.rows_stepped_aside == 0
    assert pairs.mapValues(lambda n: Tally(1, n * 1.0)).reduceByKey(Tally.merge).collectAsMap() == expected
    assert numbers.aggregate(Tally(), Tally.add, Tally.merge) == Tally(600, float(sum(range(600))))
    assert numbers.map(Point).sum() == Point(sum(range(600)), 300.0)


def test_an_array_in_a_state_changes_in_place(kernels):
    class Bins:
        def __init__(self):
            self.counts = np.zeros(30)

        def add(self, n):
            self.counts[n % 30] += 1
            return self

    found = (
        kernels.sc.range(90, numSlices=1).keyBy(lambda n: 0).aggregateByKey(Bins(), Bins.add, lambda a, b: a)
    )
    assert found.collect()[0][1].counts.tolist() == [3] * 30


@pytest.mark.parametrize(
    "key", [lambda n: Point(n % 4), lambda n: Side.BUY if n % 3 else Side.SELL, lambda n: (Level.LOW, n % 2)]
)
def test_keys_go_where_pythons_go(kernels, key):
    from colspark.keys.hashing import portable_hash

    counts = kernels.sc.range(90, numSlices=2).map(lambda n: (key(n), 1)).reduceByKey(operator.add, 5)
    keys = [key(n) for n in range(90)]
    assert counts.collectAsMap() == {own: keys.count(own) for own in keys}
    for number, part in enumerate(counts.keys().glom().collect()):
        assert [portable_hash(own) % 5 for own in part] == [number] * len(part)


def test_a_dataclass_with_a_nan_equals_itself(kernels):
    def compare(y):
        point = Point(1, y)
        return point == point, point != Point(1, y + 0), point == Point(2, y)

    rows = [0.5, float("nan")]
    assert kernels.sc.parallelize(rows, 1).map(compare).collect() == list(map(compare, rows))


def test_dataclasses_go_out_as_records(kernels):
    points = kernels.sc.range(2).map(Point)
    assert points.toArrow().to_pydict() == {"x": [0, 1], "y": [0.5, 0.5]}
    assert kernels.sc.parallelize([Point(2**63)]).toArrow().to_pydict() == {"x": [2**63], "y": [0.5]}


def test_dataclasses_go_to_pandas_as_records(kernels):
    pytest.importorskip("pandas")
    assert kernels.sc.range(2).map(Point).toPandas().to_dict("list") == {"x": [0, 1], "y": [0.5, 0.5]}


def test_only_plain_records_get_columns():
    one, node = Tally(), Square(1)
    node.following = Square(2)
    assert isinstance(encode([Tally(), Tally()])[0].shape, Struct)
    first, second = decode(*encode([one, one]))
    assert first is second
    assert not hasattr(encode([node])[0], "shape")


SHARED = Tally()


def reuse(n):
    tally = Tally()
    for _ in range(n):
        yield 0, tally.add(1)


@pytest.mark.parametrize(
    "job",
    [
        lambda rdd: rdd.map(lambda n: SHARED.add(n).count).collect(),
        lambda rdd: rdd.map(lambda n: (0, SHARED)).reduceByKey(Tally.merge).collect(),
        lambda rdd: rdd.flatMap(reuse).reduceByKey(lambda a, b: Tally(a.count + b.count)).collect(),
        lambda rdd: rdd.flatMap(lambda n: [(0, t := Tally(n)), (1, t)]).reduceByKey(Tally.merge).collect(),
        lambda rdd: rdd.map(lambda n: (t := Tally(n), t)).reduce(lambda a, b: (a[0].add(1), a[1])),
    ],
)
def test_changes_that_other_rows_would_see_do_not_compile(kernels, job):
    with pytest.raises(Exception, match="would be interpreted"):
        job(kernels.sc.range(1, 5, numSlices=1))
