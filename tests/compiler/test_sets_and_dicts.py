import heapq
import itertools
import math
import os
import random
import statistics
import subprocess
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from operator import add, itemgetter

import pytest

from colspark import StorageLevel
from colspark.columns.decode import decode
from colspark.columns.encode import encode
from colspark.rdd import portable_hash

rng = random.Random(2)
LISTS = [[rng.randrange(-5, 9) for _ in range(rng.randrange(12))] for _ in range(100)] + [[*range(3000)]]
SMALL_SETS = {frozenset(xs[1::-1]) for xs in LISTS[::2]}
LINES = [" ".join(rng.choices(["oak", "ash", "élm", "a very" * 4], k=rng.randrange(9))) for _ in range(100)]


@pytest.mark.parametrize(
    "make",
    [
        set,
        frozenset,
        Counter,
        dict.fromkeys,
        OrderedDict.fromkeys,
        lambda xs: defaultdict(list, {str(x): [{x}] for x in xs}),
    ],
)
def test_containers_are_columns(make, spelled):
    rows = list(map(make, LISTS))
    (column,) = encode(rows)
    assert column.shape.python_class is type(rows[0])
    assert spelled(decode(column)) == spelled(rows)


def test_containers_are_stored_and_shuffled(kernels, spelled, tmp_path):
    rows = [(i, set(xs), Counter(xs), defaultdict(set, {i: {"a"}})) for i, xs in enumerate(LISTS)]
    kernels.sc.setCheckpointDir(str(tmp_path))
    stored = kernels.sc.parallelize(rows, 2).repartition(3).persist(StorageLevel.DISK_ONLY)
    stored.checkpoint()
    assert stored.count() == len(rows)
    assert spelled(stored.unpersist().sortBy(lambda row: row[0]).collect()) == spelled(rows)


def test_a_few_odd_records_leave_the_others_records():
    rows = [{"a": i, "b": i} if i else {"a": 0} for i in range(200)]
    assert encode(rows)[-1].shape.names == ("a", "b")


def shares(line):
    words = line.split()
    return {word: count / len(words) for word, count in Counter(words).items()}


def by_length(line):
    groups, totals = {}, defaultdict(lambda: [0, 0])
    for word in line.split():
        groups.setdefault(len(word), set()).add(word)
        totals[word][len(word) % 2] += 1
    return groups, dict(totals), Counter(line).most_common(3)


def sliding(xs):
    window = {}
    for i, x in enumerate(xs):
        window[x] = i
        if len(window) > 3:
            del window[next(iter(window))]
    return window


def recent(xs):
    last, queue, hits = deque(maxlen=3), deque(xs[:2]), []
    for x in xs:
        hits.append(x in last)
        last.append(x) if x % 4 else last.appendleft(x)
        queue.append(queue.popleft() + x)
    return hits, list(last), queue[-1], len(queue)


def itemsets(xs):
    counts = Counter(frozenset(pair) for pair in itertools.combinations(xs[:9], 2))
    return counts, counts[frozenset([1, 2])]


def shared(xs):
    first = second = {}
    inner = first[0] = []
    for x in xs:
        second[x] = inner
        first[x].append(x % 2) if len(inner) < 5 else None
    return first


def kept_apart(xs):
    total, earlier = [], []
    for x in xs[:20]:
        earlier.append(total)
        total = total + [x]
    seen, last = set(), set()
    for x in xs[:20]:
        last, seen = seen, seen | {x}
    return earlier, seen, last


def heap_order(xs):
    heap = xs[:5]
    heapq.heapify(heap)
    for x in xs[5:]:
        heapq.heappush(heap, x) if x % 3 else heapq.heappushpop(heap, x)
    return heapq.heappop(heap), heap


def changes_its_row(xs):
    xs.sort()
    del xs[:2]
    xs[1:2] = [7, 7]
    return xs


def grows_while_read(xs):
    counts = dict.fromkeys(xs, 0)
    for x in counts:
        counts[abs(x)] = 1
    return counts


@pytest.mark.parametrize("function", [shares, by_length])
def test_dicts_of_words(kernels, function):
    kernels.check(function, LINES)


@pytest.mark.parametrize(
    "function",
    [
        lambda xs: ({*xs} - {1, 2}, frozenset(xs) | {9}, 2.0 in set(xs), sorted(set(xs))),
        lambda xs: [(odd, sum(run)) for odd, run in itertools.groupby(xs, lambda x: x % 2)],
        lambda xs: (statistics.mean(xs), statistics.median(xs), statistics.mode(xs), statistics.fmean(xs)),
        lambda xs: (sum({xs[0], xs[1]}), sorted([*{xs[0], xs[1]}])),
        lambda xs: (
            list(itertools.permutations(xs[:4], 2)),
            [*itertools.combinations_with_replacement(xs[:3], 2)],
        ),
        lambda xs: (list(itertools.takewhile(bool, xs)), list(itertools.dropwhile(bool, xs))),
        lambda xs: (list(itertools.starmap(max, enumerate(xs))), list(zip(*[xs[:3], *[xs] * len(xs[:2])]))),  # noqa: B905
        lambda xs: (list(itertools.chain(*[[x] * 2 for x in xs])), str({x: {"n": x} for x in xs})),
        sliding,
        recent,
        itemsets,
        lambda xs: (frozenset(xs[:2]) in SMALL_SETS, sorted(enumerate(xs), key=itemgetter(1, 0))),
        shared,
        kept_apart,
        heap_order,
        changes_its_row,
    ],
)
def test_containers_of_numbers(kernels, function):
    kernels.check(function, LISTS)


def test_a_dict_that_grows_while_it_is_read_fails(kernels):
    kernels.check(grows_while_read, [], LISTS)


def test_equal_members_that_differ_are_taken_from_the_set_that_cpython_takes_them_from(kernels):
    rows = [({0.0}, {-0.0}), ({0.0}, {-0.0, 1.0}), ({0.0, 1.0}, {-0.0})]
    kernels.check(lambda p: (p[0] & p[1], p[0] | p[1]), rows, [({math.nan}, {1.0})])


def test_the_mean_of_floats_is_rounded_once(kernels):
    rows = [[round(rng.uniform(-9, 99), 2) for _ in range(rng.randrange(1, 9))] for _ in range(2000)]
    kernels.check(statistics.mean, rows, [[1e300, 1.0], [1e16, 1.0, 1e-30, -1e16], [-0.0], [math.inf], []])


@pytest.mark.parametrize("rows", [LISTS, [[x / 7 + 1e6 for x in xs] for xs in LISTS]], ids=["ints", "floats"])
def test_variances_are_rounded_once(kernels, rows):
    odd = [[1e200, 1.0], [2**60, 1], [math.nan, 1.0], [1e-170, 3e-170]]
    kernels.check(lambda xs: (statistics.variance(xs), statistics.pstdev(xs)), rows, odd)


def test_frozen_sets_as_keys_of_a_shuffle(kernels):
    sets = kernels.sc.parallelize(LINES * 3, 2).map(lambda line: frozenset(line.split()))
    counts = sets.map(lambda words: (words, 1)).reduceByKey(add, 3)
    assert dict(kernels.run(counts.collect)) == Counter(frozenset(line.split()) for line in LINES * 3)
    assert kernels.metrics.rows_interpreted == 0
    assert all(
        portable_hash(key) % 3 == i for i, part in enumerate(counts.glom().collect()) for key, _ in part
    )
    assert counts.join(counts.partitionBy(2)).count() == sets.distinct().count() == counts.count()


def test_copies_in_a_loop_take_linear_time(kernels):
    def grown(n):
        items, members, counts = [], set(), Counter()
        for i in range(n):
            items, members, counts = items + [i], members | {i}, counts + Counter([i])
        return len(items), len(members), len(counts)

    # Copying would fill the scratch memory long before the end.
    assert kernels.run(kernels.sc.parallelize([30_000], 1).map(grown).collect) == [(30_000,) * 3]
    assert kernels.metrics.rows_compiled == 1


def test_a_row_that_steps_aside_within_a_set_gives_each_member_once(kernels):
    rows = [[5, 3, 2**62, 1, 4], [7, 6]] * 20
    expected = Counter(x * 4 for row in rows for x in row)
    members = kernels.sc.parallelize(rows, 1).flatMap(set).map(lambda x: x * 4)
    assert Counter(kernels.run(members.collect)) == expected
    assert kernels.metrics.rows_stepped_aside == 20
    assert (members.count(), members.sum()) == (140, sum(expected.elements()))
    assert dict(members.map(lambda x: (x % 7, x)).reduceByKey(add).collect())[6] == 20 * 20
    whole = kernels.sc.parallelize(rows, 1).mapPartitions(lambda part: (x * 4 for r in part for x in set(r)))
    assert Counter(whole.collect()) == expected


ORDERS = """
from colspark import SparkConf, SparkContext
with SparkContext(conf=SparkConf().setMaster("local[1]").set("colspark.compile", "require")) as sc:
    words = set("the tide and the gull and a rope for each mast".split())
    rows = sc.parallelize([(1, words), (2**62, words)], 1)
    print(rows.map(lambda r: (r[0] * 4, list(r[1]), list(words - {"a"}))).collect())
    # The kernel is for ints, so it leaves these branches out.
    mixed = sc.parallelize([0, 1, 2, "tide"], 1)
    print(mixed.map(lambda n: list(words) if isinstance(n, str) else n).collect())
    print(mixed.map(lambda n: list({n, "b", "c", "d", "e"}) if isinstance(n, str) else n).collect())
"""


def test_the_order_of_a_set_does_not_depend_on_the_process():
    def printed(seed):
        environment = os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.run(
            [sys.executable, "-c", ORDERS], env=environment, capture_output=True, check=True
        )

    assert printed("1").stdout == printed("2").stdout
