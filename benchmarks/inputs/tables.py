"""Seeded tables: one function per file, named as its stem, from the scale to the table."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def narrow_keys(scale):
    rng, n = np.random.default_rng(1), int(20e6 * scale)
    return pa.table({"k": rng.integers(0, 10**9, 1000)[rng.integers(0, 1000, n)], "v": rng.random(n)})


def wide_keys(scale):
    rng, n = np.random.default_rng(2), int(10e6 * scale)
    return pa.table({"k": rng.integers(0, n // 5, n) * 1_000_003, "v": rng.random(n)})


def dimension(scale):
    rng, n = np.random.default_rng(3), int(10e6 * scale) // 5
    return pa.table({"k": rng.permutation(n) * 1_000_003, "w": rng.random(n)})


def lineitem(scale):
    rng, n = np.random.default_rng(4), int(10e6 * scale)
    return pa.table(
        {
            "qty": rng.integers(1, 51, n),
            "price": rng.uniform(900, 105_000, n).round(2),
            "discount": rng.integers(0, 11, n) / 100,
            "tax": rng.integers(0, 9, n) / 100,
            "flag": pa.array(["A", "N", "R"]).take(rng.integers(0, 3, n)),
            "status": pa.array(["F", "O"]).take(rng.integers(0, 2, n)),
            "shipday": rng.integers(0, 2500, n),
        }
    )


def points(scale):
    rng, n = np.random.default_rng(5), int(2e6 * scale)
    return pa.table({f"x{i}": rng.normal(size=n) for i in range(4)})


def edges(scale):
    rng, n = np.random.default_rng(6), int(2e6 * scale)
    return pa.table({"src": np.arange(n) // 10, "dst": (rng.random(n) ** 2 * (n // 10)).astype(np.int64)})


def text_keys(scale):
    rng, n = np.random.default_rng(9), int(10e6 * scale)
    names = pa.array([f"customer-{i}@shop-{i % 97}" for i in range(max(n // 100, 1))])
    return pa.table({"k": names.take(rng.integers(0, len(names), n)), "v": rng.random(n)})


def float_keys(scale):
    rng, n = np.random.default_rng(10), int(10e6 * scale)
    return pa.table({"k": rng.uniform(1, 1000, n).round(2), "v": rng.random(n)})


def skewed_keys(scale):
    """The keys of `dimension`, but one of them holds half of the rows."""
    rng, n = np.random.default_rng(11), int(10e6 * scale)
    keys = np.where(rng.random(n) < 0.5, 7, rng.integers(0, n // 5, n))
    return pa.table({"k": keys * 1_000_003, "v": rng.random(n)})


def gappy(scale):
    rng, n = np.random.default_rng(12), int(10e6 * scale)
    columns = {"k": rng.integers(0, 5000, n), "v": rng.random(n), "w": rng.random(n)}
    return pa.table({name: pa.array(c, mask=rng.random(n) < 0.1) for name, c in columns.items()})


def readings(scale):
    rng, n = np.random.default_rng(13), int(4e6 * scale)
    return pa.table({"k": rng.integers(0, max(n // 40, 1), n)} | {f"x{i}": rng.random(n) for i in range(15)})


def visits(scale):
    rng, n = np.random.default_rng(11), int(6e6 * scale)
    users = pa.array([f"user-{i:07d}@example.org" for i in range(n // 12)])
    return pa.table(
        {
            "user": users.take((rng.random(n) ** 3 * len(users)).astype(np.int64)),
            "page": rng.integers(0, 5000, n).astype(np.int32),
            "seconds": pa.array(rng.exponential(40, n), mask=rng.random(n) < 0.1),
        }
    )


def accounts(scale):
    rng, n = np.random.default_rng(12), int(6e6 * scale) // 12
    kept = np.flatnonzero(rng.random(n) < 0.8)
    return pa.table(
        {"user": [f"user-{i:07d}@example.org" for i in kept], "tier": rng.integers(1, 6, len(kept))}
    )


def trips(scale):
    rng, n = np.random.default_rng(13), int(8e6 * scale)
    return pa.table({name: rng.uniform(0.70, 0.72, n) for name in ("lat1", "lon1", "lat2", "lon2")})


def clicks(scale):
    rng, n = np.random.default_rng(25), int(6e6 * scale)
    return pa.table(
        {
            "user": rng.integers(0, n // 30, n),
            "second": rng.integers(0, 86400, n),
            "page": (rng.random(n) ** 3 * 2000).astype(np.int64),
            "spent": rng.exponential(5, n),
        }
    )


def ledger(scale):
    rng, n = np.random.default_rng(26), int(6e6 * scale)

    def cents(low, top):
        whole = pa.array(rng.integers(low, top, n), pa.int32()).cast(pa.decimal128(10, 0))
        return pc.multiply(whole, pa.scalar(Decimal("0.01"))).cast(pa.decimal128(15, 2))

    seconds = np.sort(rng.integers(1_600_000_000, 1_760_000_000, n))
    return pa.table(
        {
            "at": pa.array(seconds * 10**6, pa.timestamp("us", "UTC")),
            "due": pa.array(rng.integers(18500, 20400, n).astype(np.int32), pa.date32()),
            "region": pa.array(["north", "south", "east", "west"]).take(rng.integers(0, 4, n)),
            "price": cents(100, 10**7),
            "discount": cents(0, 11),
            "units": rng.integers(1, 50, n),
            "note": pa.array([f"order note number {i}" for i in range(10**5)]).take(
                rng.integers(0, 10**5, n)
            ),
        }
    )


# The tables of H2O's database-like benchmark, unsorted and without nulls.


def _h2o_rows(scale):
    return int(10e6 * scale)


def _labels(numbers, width=0):
    digits = pc.utf8_lpad(pa.array(numbers).cast(pa.string()), width, "0")
    return pc.binary_join_element_wise("id", digits, "")


def h2o_groups(scale):
    rng, n = np.random.default_rng(31), _h2o_rows(scale)

    def draw(most):
        return rng.integers(1, max(most, 1) + 1, n, np.int32)

    return pa.table(
        {
            "id1": _labels(draw(100), 3),
            "id2": _labels(draw(100), 3),
            "id3": _labels(draw(n // 100), 10),
            "id4": draw(100),
            "id5": draw(100),
            "id6": draw(n // 100),
            "v1": draw(5),
            "v2": draw(15),
            "v3": rng.uniform(0, 100, n).round(6),
        }
    )


def _h2o_key_counts(scale):
    """How many values `id1`, `id2` and `id3` take in a table of the joins."""
    n = _h2o_rows(scale)
    return max(n // 10**6, 10), max(n // 10**3, 10), n


def _h2o_join_table(scale, keys, value, seed):
    """A table of the first `keys` keys. The last is unique, and nine in ten are on the other side too."""
    rng, counts, columns = np.random.default_rng(seed), _h2o_key_counts(scale)[:keys], []
    n = counts[-1]
    for count in counts:
        own = count // 10
        both_sides = np.random.default_rng(count).permutation(count + own).astype(np.int32) + 1
        pool = both_sides[:count] if value == "v1" else both_sides[own:]
        columns.append(rng.permutation(np.concatenate([pool, rng.choice(pool, n - count)])))
    numbers = {f"id{i + 1}": column for i, column in enumerate(columns)}
    labels = {f"id{i + 4}": _labels(column) for i, column in enumerate(columns)}
    return pa.table(numbers | labels | {value: rng.uniform(0, 100, n).round(6)})


def h2o_left(scale):
    return _h2o_join_table(scale, 3, "v1", seed=32)


def h2o_small(scale):
    return _h2o_join_table(scale, 1, "v2", seed=33)


def h2o_medium(scale):
    return _h2o_join_table(scale, 2, "v2", seed=34)


def h2o_big(scale):
    return _h2o_join_table(scale, 3, "v2", seed=35)
