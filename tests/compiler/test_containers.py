import bisect
import collections
import functools
import itertools
import math
import operator
import random

import pytest

from colspark import Row

Point = collections.namedtuple("Point", "x y", defaults=[7])
rng = random.Random(1)
LISTS = [[rng.randrange(-5, 9) for _ in range(rng.randrange(12))] for _ in range(200)]
FLOAT_LISTS = [
    [rng.random() * 10.0 ** rng.randrange(-8, 17) for _ in range(rng.randrange(1, 9))] for _ in range(100)
]
PAIRS = [(i * 7 % 11, i % 4) for i in range(60)]
WORDS = ["oak", "ash", "willow", "", "élm", "a very long name for a tree", "a very long name for a bush"] * 5


def edit(xs):
    ys = list(xs)
    same = ys
    ys.append(1.5)
    same[0] = None
    ys += [2, 3]
    ys.reverse()
    return ys.pop(), ys.pop(0), same


def rearranged(xs):
    ys = []
    ys += (x * 2 for x in xs)
    for x in xs:
        ys.insert(x * 2, x)
    ys.remove(3)
    return ys


def sort_in_place(xs):
    ys = [x * x for x in xs]
    ys.sort(reverse=True)
    return ys


def ends(xs):
    if len(xs) < 2:
        return 0, [], 0
    first, *middle, last = xs
    return first, middle, last


def caught(xs):
    try:
        return xs[3] // xs[1]
    except IndexError:
        return -1.0
    except (KeyError, ZeroDivisionError):
        return None
    finally:
        xs = None


@pytest.mark.parametrize(
    "function",
    [
        lambda xs: (sorted(xs), sorted(xs, key=abs), sorted(xs, key=lambda x: x % 3, reverse=True)),
        lambda xs: (xs[1:], xs[::-1], xs[-3:-1], xs[::2], xs[5:1:-2], xs + [1], xs * 2),
        lambda xs: (sum(xs), any(x > 7 for x in xs), all(xs), max(xs, default=None), len(xs), 3 in xs),
        lambda xs: [(i, a * b) for i, (a, b) in enumerate(zip(xs, reversed(xs)), 1)],  # noqa: B905
        lambda xs: [[x + y for y in range(x)] for x in xs if x > 0],
        lambda xs: (xs.count(2), xs == sorted(xs), xs < [1, 2], next((x for x in xs if x < 0), "none")),
        lambda xs: (list(map(abs, filter(None, xs))), functools.reduce(operator.xor, xs, 0), math.prod(xs)),
        lambda xs: xs.index(3),
        lambda xs: min(xs, key=lambda x: -x),
        lambda xs: (3 in map(abs, xs), 4 in (x * x for x in xs), str(xs), f"{[[x, str(x)] for x in xs]}"),
        lambda xs: list(itertools.chain.from_iterable(range(x) for x in xs)),
        edit,
        rearranged,
        sort_in_place,
        ends,
        caught,
    ],
)
def test_lists(kernels, function):
    kernels.check(function, LISTS)


def test_sums_of_floats_round_as_this_python_does(kernels):
    kernels.check(
        lambda xs: (sum(xs), sum([*xs, 1, 1e16, -1e16]), sum(xs, 0.5)), FLOAT_LISTS, [[math.inf, 1.0]]
    )


def test_sorting_with_a_nan_is_left_to_cpython(kernels):
    kernels.check(sorted, FLOAT_LISTS, [[3.0, math.nan, 1.0, 2.0, 0.5]])


@pytest.mark.parametrize(
    "function",
    [
        lambda p: Point(p[1])._replace(y=p[0]),
        lambda p: (Row(a=p[0], b=p[1]).b, Row(a=p[0])["a"], {"n": p[0], **{"m": p[1]}}, dict(k=p)),  # noqa: C408
        lambda p: (p < (5, 2), p == (0, 0), p[::-1], p + (1,), p[p[1] % 2], max(p, (4, 1))),
        lambda p: (p[0] in {1, 2, 9}, p in [(7, 1)], p[1] not in (0, 3)),
        lambda p: dict({"n": p[0]}, source=p[1]),
        operator.itemgetter(1, 0),
        functools.partial(lambda scale, p, *, shift=0: scale * p[0] + shift, 3, shift=0.5),
    ],
)
def test_records(kernels, function):
    kernels.check(function, PAIRS)


def test_captured_dicts_sets_and_lists(kernels):
    heights = {"oak": 31.5, "élm": 20.0, "a very long name for a tree": 1.0}
    tall, counts = frozenset(heights), collections.Counter(WORDS[:3])
    by_pair, settings = {p: str(p) for p in PAIRS[::3]}, {"scale": 2, "names": ["a", "b", "c", "d"]}
    kernels.check(lambda w: (heights.get(w), w in tall, counts[w], w in {"ash", "oak"}, len(heights)), WORDS)
    kernels.check(lambda w: heights[w], WORDS)
    kernels.check(
        lambda p: (by_pair.get(p, "?"), settings["names"][p[1]] * settings["scale"], p[0] in tall), PAIRS
    )
    kernels.check(lambda p: [k for k, v in heights.items() if v > p[0]], PAIRS)


def test_equal_numbers_find_each_other(kernels):
    by_int, by_float = {0: "a", 1: "b"}, {0.0: "a", 2.0: "b", math.nan: "c"}
    kernels.check(lambda x: (by_int[x > 2], by_float.get(x), by_float.get(-0.0 * x)), list(range(5)))


def test_a_broadcast_is_converted_once_for_all_jobs(kernels, monkeypatch):
    from colspark.compiler.python import objects

    converted = []
    convert = objects.as_column
    monkeypatch.setattr(objects, "as_column", lambda items: converted.append(len(items)) or convert(items))
    squares = kernels.sc.broadcast({i: i * i for i in range(1000)})
    numbers = kernels.sc.range(0, 1000, 1, 4)
    assert numbers.map(lambda i: squares.value[i]).sum() == sum(i * i for i in range(1000))
    assert numbers.map(lambda i: squares.value[i] + 1).max() == 999 * 999 + 1
    assert converted == [1000, 1000]


def test_bisection_makes_cpython_s_comparisons(kernels):
    edges = [0, 0.5, 2, 2, 7]
    kernels.check(lambda xs: (bisect.bisect(xs, 3), bisect.bisect_left(xs, 2.0)), LISTS)
    kernels.check(lambda x: bisect.bisect(edges, x), [-1.0, 0.5, 2.0, 9.0, math.nan], ["a", None])
    kernels.check(lambda w: bisect.bisect_left(("b", "p"), w), WORDS)


def cut_twice(xs, start, stop):
    items = iter(xs)
    return list(itertools.islice(items, start, stop)), list(itertools.islice(items, 2)), list(items)


def cut_inverses(xs, start, stop):
    try:
        return list(itertools.islice((1 / x for x in xs), start, stop))
    except ZeroDivisionError:
        return None


def after_an_error(xs, start, stop):
    items = itertools.islice(map(lambda x: 1 / x, xs), start, stop)  # noqa: C417
    try:
        first = next(items, None)
    except ZeroDivisionError:
        first = 0
    return first, list(items)


def of_an_endless_generator(xs, start, stop):
    def naturals():
        n = 0
        while True:
            yield (n := n + 1)

    return [n for n in itertools.islice(naturals(), start, len(xs))]  # noqa: C416


@pytest.mark.parametrize("function", [cut_twice, cut_inverses, after_an_error, of_an_endless_generator])
def test_islice_reads_what_cpython_reads(kernels, function):
    rows = [(xs, start, stop) for xs in LISTS[:40] for start in (None, 0, 1, 3) for stop in (None, 0, 2, 5)]
    kernels.check(lambda row: function(*row), rows, [([1], -1, 2), ([1], 0, -1), ([1], 0.5, 1)])


def test_islice_of_a_partition(kernels):
    words = kernels.sc.parallelize(WORDS, 1)
    assert kernels.run(words.mapPartitions(lambda rows: itertools.islice(rows, 1, None)).collect) == WORDS[1:]
    assert kernels.metrics.rows_compiled == len(WORDS)
    assert words.mapPartitions(lambda rows: itertools.islice(rows, 2, 4)).collect() == WORDS[2:4]


@pytest.mark.parametrize("lazy", [lambda xs: itertools.chain.from_iterable(xs), itertools.pairwise])
def test_a_lazy_iterator_of_none_fails_though_nothing_reads_it(kernels, lazy):
    def unread(x):
        lazy([[x]] if x else None)
        return x

    kernels.check(unread, list(range(1, 40)), [0])


def test_index_finds_the_first_of_few_numbers_or_many(kernels):
    lists = [[(7 * i) % 5 + 0.5 for i in range(3, length)] for length in (4, 9, 19, 20, 40)]
    odd = [[1.0, math.nan], [math.nan, 1.0], []]
    kernels.check(lambda xs: xs.index(min(xs)), [*lists, [1.0, 0.0, -0.0]], odd)
    kernels.check(lambda xs: xs.index(2.5), lists, odd)
