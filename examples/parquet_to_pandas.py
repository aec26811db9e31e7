"""Sums a Parquet file of sales by city and hands the result to pandas. The `note` column is never read.

python examples/parquet_to_pandas.py
"""

import tempfile
from operator import add
from pathlib import Path

import numpy as np
import pandas as pd

from colspark import Row, SparkContext

with tempfile.TemporaryDirectory() as folder, SparkContext(appName="sales") as sc:
    path, ids = Path(folder, "sales.parquet"), np.arange(120_000)
    cities = np.array(["Kyoto", "Lima", "Oslo"])
    pd.DataFrame({"city": cities[ids % 3], "units": ids % 6, "price": 2.5, "note": "paid"}).to_parquet(path)

    sales = sc.parquetFile(str(path)).filter(lambda sale: sale.units > 0)
    revenue = sales.map(lambda sale: (sale.city, sale.units * sale.price)).reduceByKey(add)
    frame = revenue.map(lambda pair: Row(city=pair[0], revenue=pair[1])).toPandas()

print(frame.sort_values("city").to_string(index=False))
