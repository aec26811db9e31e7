"""Seeded inputs: one function per file, named as its stem, from the scale to a table or to text."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(__file__).parent.parent / "build" / "benchmark-inputs"


def materialise(names, scale):
    """The path of each named file by its stem. A file is generated once per scale."""
    folder = FOLDER / f"{scale:g}"
    folder.mkdir(parents=True, exist_ok=True)
    paths = {Path(name).stem: folder / name for name in names}
    for stem, path in paths.items():
        if not path.exists():
            made, partial = globals()[stem](scale), path.with_suffix(".partial")
            if isinstance(made, str):
                partial.write_text(made, encoding="utf-8")
            else:
                pq.write_table(made, partial)
            partial.rename(path)
    return paths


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


def prose(scale, alphabet="etaoinshrdlucmfwypETA"):
    rng, n = np.random.default_rng(7), int(15e6 * scale) // 12 * 12
    letters = np.array(list(alphabet))
    vocabulary = np.array(["".join(rng.choice(letters, rng.integers(2, 13))) for _ in range(50_000)], object)
    words = vocabulary[(len(vocabulary) ** rng.random(n)).astype(np.int64) - 1]
    return "".join(" ".join(line) + "\n" for line in words.reshape(-1, 12))


def sales(scale):
    rng, n = np.random.default_rng(8), int(4e6 * scale)
    columns = rng.integers(0, 400, n), rng.integers(1, 20, n), rng.uniform(1, 500, n)
    return "".join(
        f"{i},store-{s},{q},{p:.2f},card\n" for i, (s, q, p) in enumerate(zip(*columns, strict=True))
    )


def foreign_prose(scale):
    return prose(scale * 2 / 3, "esaitnruloéèàçÉE数据山水日月")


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
