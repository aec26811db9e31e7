"""The ten best-ranked pages of a graph, from a file with one "source target" link a line.

python examples/page_rank.py [FILE]

Without a file it ranks a made-up graph. As in Spark's classic version, only pages with links both in and
out pass their rank on.
"""

import sys
from operator import add

from colspark import SparkContext

ROUNDS = 10
DAMPING = 0.85


def shares(targets, rank):
    return [(target, rank / len(targets)) for target in targets]


with SparkContext(appName="PageRank") as sc:
    if len(sys.argv) > 1:
        fields = sc.textFile(sys.argv[1]).map(lambda line: line.split())
        edges = fields.filter(lambda f: len(f) > 0).map(lambda f: (f[0], f[1]))
    else:
        edges = sc.range(100_000).map(lambda i: (i // 10, (i * 7919 % 10_007) ** 2 // 10_020))

    # Cached with its partitioner, so that no round shuffles it again.
    links = edges.distinct().groupByKey().cache()
    ranks = links.mapValues(lambda _: 1.0)
    for _ in range(ROUNDS):
        received = links.join(ranks).flatMap(lambda row: shares(row[1][0], row[1][1]))
        ranks = received.reduceByKey(add).mapValues(lambda total: 1 - DAMPING + DAMPING * total)

    for page, rank in ranks.top(10, key=lambda pair: pair[1]):
        print(f"{rank:10.4f} {page}")
