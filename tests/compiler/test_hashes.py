"""`hash` gives what it gives in a worker, compiled or not; and `zlib.crc32`."""

import collections
import math
import random
import sys
import zlib

import pytest

from colspark import JobFailed
from colspark.keys.hashing import worker_hash

rng = random.Random(5)
Point = collections.namedtuple("Point", "x y")
TEXTS = ["".join(rng.choices(letters, k=k)) for letters in ("ab", "aé", "a日", "é😀") for k in range(20)]
INTS = [0, -1, -2, 7, 2**61 - 1, 2**61, -(2**63), 2**63 - 1]
FLOATS = [0.0, -0.0, -1.0, 0.1, 1e300, 5e-324, math.inf, -math.inf]
RECORDS = [(n, Point(x, s), n > 0, (), s.encode()) for n, x, s in zip(INTS, FLOATS, TEXTS[::9], strict=False)]


@pytest.mark.parametrize("rows", [TEXTS, INTS + FLOATS, RECORDS, [tuple(s) for s in TEXTS]])
def test_hash_is_that_of_the_workers(kernels, rows):
    assert kernels.run(kernels.sc.parallelize(rows, 1).map(hash).collect) == list(map(worker_hash, rows))
    assert kernels.metrics.rows_compiled == len(rows)


def test_a_row_that_steps_aside_hashes_as_the_others_do(kernels):
    rdd = kernels.sc.parallelize([*range(50), 2**62], 1).map(lambda n: hash(str(n * 4)))
    assert kernels.run(rdd.collect) == [worker_hash(str(n * 4)) for n in [*range(50), 2**62]]
    assert kernels.metrics.rows_stepped_aside == 1


def test_hash_of_none_compiles_where_it_is_no_address(kernels):
    rdd = kernels.sc.parallelize([("a", None), ("b", 1)], 1).map(lambda row: hash(row))
    if sys.version_info >= (3, 12):
        assert rdd.collect() == [worker_hash(("a", None)), worker_hash(("b", 1))]
    else:
        with pytest.raises(JobFailed, match="`hash` of `None` does not compile"):
            rdd.collect()


def test_a_name_of_the_users_hides_the_built_in(kernels):
    scope = {"hash": len, "__name__": "generated"}
    kernels.check(eval("lambda s: hash(s)", scope), TEXTS)


def test_crc32(kernels):
    kernels.check(lambda s: [zlib.crc32(s.encode(), n) for n in (1, -1, 2**40 + 5)], TEXTS)
    kernels.check(lambda s: zlib.crc32(s.encode("utf-8")) & 0xFFFFFFFF, TEXTS)
