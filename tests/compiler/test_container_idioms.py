"""Programs with containers, spelt in the many ways that people spell them. Each must compile wholly."""

import heapq
import itertools
import operator
import random
import statistics
from collections import Counter, OrderedDict, defaultdict
from functools import reduce

import pytest

from colspark import SparkConf, SparkContext

rng = random.Random(5)
WORDS = ["oak", "ash", "elm", "yew", "fir", "lime", "mile", "pine", "plane", "panel"]
LINES = [" ".join(rng.choices(WORDS, k=rng.randrange(7))) for _ in range(300)]
RATINGS = [(rng.randrange(40), rng.choice(WORDS), rng.randint(2, 10) / 2) for _ in range(400)]


def inverted_index(sc):
    postings = sc.parallelize(list(enumerate(LINES)), 2).flatMap(
        lambda doc: ((word, {doc[0]: count}) for word, count in Counter(doc[1].split()).items())
    )
    return postings.reduceByKey(lambda a, b: dict(list(a.items()) + list(b.items())))


def anagrams(sc):
    words = sc.parallelize(LINES, 2).flatMap(str.split).map(lambda w: ("".join(sorted(w)), w))
    groups = words.aggregateByKey(set(), lambda s, w: s.add(w) or s, lambda s, t: s.update(t) or s)
    return groups.filter(lambda kv: len(kv[1]) > 1).mapValues(lambda s: ",".join(sorted(s)))


def first_seen_order(sc):
    return sc.parallelize(LINES, 2).map(lambda s: (s, list(OrderedDict.fromkeys(s.split()))))


def sparse_cosine(sc):
    def cosine(pair):
        a, b = pair
        dot = sum(a[k] * b[k] for k in sorted(set(a).intersection(b)))
        return dot / (sum(v * v for v in a.values()) * sum(v * v for v in b.values())) ** 0.5

    vectors = sc.parallelize(RATINGS, 2).map(lambda r: (r[0], r[1:])).groupByKey().mapValues(dict).values()
    return vectors.keyBy(len).join(vectors.keyBy(len)).values().map(cosine)


def top_two_by_sorting(sc):
    pairs = sc.parallelize(RATINGS, 2).map(lambda r: (r[1], [(r[2], r[0])]))
    return pairs.reduceByKey(lambda a, b: sorted(a + b, reverse=True)[:2])


def apriori(sc):
    frequent = {frozenset([word]) for word in WORDS[:6]}

    def candidates(baskets):
        counts = defaultdict(int)
        for basket in baskets:
            for items in map(frozenset, itertools.combinations(sorted(basket), 2)):
                if all(items - {item} in frequent for item in items):
                    counts[items] += 1
        yield from counts.items()

    baskets = sc.parallelize(LINES, 2).map(lambda s: frozenset(s.split()))
    return baskets.mapPartitions(candidates).reduceByKey(operator.add).map(lambda kv: (sorted(kv[0]), kv[1]))


def totals_in_a_record(sc):
    def start(r):
        return {"n": 1, "stars": [r[2]], "by_tree": {r[1]: r[2]}}

    def merge(a, b):
        a["n"] += b["n"]
        a["stars"].extend(b["stars"])
        for tree, stars in b["by_tree"].items():
            a["by_tree"][tree] = max(stars, a["by_tree"].get(tree, 0.0))
        return a

    users = sc.parallelize(RATINGS, 2).keyBy(operator.itemgetter(0)).mapValues(start).reduceByKey(merge)
    return users.mapValues(
        lambda u: (u["n"], statistics.median(u["stars"]), max(u["by_tree"], key=u["by_tree"].get))
    )


def transposed(sc):
    def columns(rows):
        trees, stars = zip(*rows)  # noqa: B905
        return len(set(trees)), [list(pair) for pair in itertools.zip_longest(stars[::2], stars[1::2])]

    return sc.parallelize(RATINGS, 2).map(lambda r: (r[0], r[1:])).groupByKey().mapValues(columns)


def common_to_all(sc):
    sets = sc.parallelize(LINES, 2).filter(bool).map(lambda s: (len(s) % 50, set(s.split())))
    return sets.groupByKey().mapValues(lambda each: (set.intersection(*each), reduce(set.union, each)))


def written_out(sc):
    def describe(line):
        lengths = {}
        for word in line.split():
            try:
                lengths[word[0]].append(len(word))
            except KeyError:
                lengths[word[0]] = [len(word)]
        totals = {k: list(itertools.accumulate(v)) for k, v in sorted(lengths.items())}
        return f"{line}\t{totals}\t{heapq.nlargest(1, lengths, key=lambda k: sum(lengths[k]))}"

    return sc.parallelize(LINES, 2).map(describe)


PROGRAMS = [
    inverted_index,
    anagrams,
    first_seen_order,
    sparse_cosine,
    top_two_by_sorting,
    apriori,
    totals_in_a_record,
    transposed,
    common_to_all,
    written_out,
]


@pytest.fixture(scope="module")
def interpreted():
    with SparkContext(conf=SparkConf().setMaster("local[1]").set("colspark.compile", "never")) as sc:
        return {program: program(sc).collect() for program in PROGRAMS}


@pytest.mark.parametrize("program", PROGRAMS)
def test_it_compiles_and_gives_what_cpython_gives(interpreted, kernels, spelled, program):
    found = kernels.run(program(kernels.sc).collect)
    assert sorted(map(spelled, found)) == sorted(map(spelled, interpreted[program]))
    assert kernels.metrics.rows_stepped_aside == kernels.metrics.rows_interpreted == 0
