"""The workloads' inputs, generated once for each scale.

A name says how an input arrives: `.parquet` is a table in memory, `.pq` a Parquet file that the workload
scans, `.txt` a text file, and `tpch` the folder of Parquet files that `tpchgen-cli` writes.
"""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pyarrow.parquet as pq

from . import tables, texts

FOLDER = Path(
    os.environ.get("COLSPARK_BENCHMARK_INPUTS", Path(__file__).parents[2] / "build/benchmark-inputs")
)


def materialise(names, scale):
    """The path of each named input, which is generated if it is missing."""
    folder = FOLDER / f"{scale:g}"
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / name for name in names]
    for path in paths:
        if not path.exists():
            partial = path.with_suffix(".partial")
            _generate(path, scale, partial)
            partial.rename(path)
    return paths


def _generate(path, scale, target):
    if path.name == "tpch":
        program = shutil.which("tpchgen-cli") or Path(sysconfig.get_path("scripts"), "tpchgen-cli")
        subprocess.run(
            [program, "parquet", "-q", "--overwrite", "-s", f"{scale:g}", "-o", target], check=True
        )
    elif path.suffix == ".txt":
        target.write_text(getattr(texts, path.stem)(scale), encoding="utf-8")
    else:
        group_rows = 250_000 if path.suffix == ".pq" else None
        pq.write_table(getattr(tables, path.stem)(scale), target, row_group_size=group_rows)
