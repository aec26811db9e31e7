"""Finds the centres of three clouds of points. Every round runs the same kernel with new centres.

python examples/k_means.py [POINTS]
"""

import sys

import numpy as np

from colspark import SparkContext


def nearest(point, centres):
    return int(np.argmin([np.sum((point - centre) ** 2) for centre in centres]))


def improve(points, centres):
    assigned = points.map(lambda point: (nearest(point, centres), (point, 1)))
    sums = assigned.reduceByKey(lambda a, b: (a[0] + b[0], a[1] + b[1])).collectAsMap()
    return [sums[i][0] / sums[i][1] if i in sums else centre for i, centre in enumerate(centres)]


count = int(sys.argv[1]) if len(sys.argv) > 1 else 300_000
clouds = np.array([[1.0, 1.0], [8.0, 2.0], [4.0, 9.0]])
data = clouds[np.arange(count) % 3] + np.random.default_rng(0).normal(size=(count, 2))

with SparkContext(appName="k-means") as sc:
    points = sc.parallelize(data)
    centres = list(data[:3])
    for _ in range(20):
        previous, centres = centres, improve(points, centres)
        if np.allclose(previous, centres, atol=1e-4):
            break

for x, y in centres:
    print(f"{x:.2f} {y:.2f}")
