"""With the `sql` extra, this is `pyspark.sql.functions`."""

import sys

from colspark.sql import _client

sys.modules[__name__] = _client.module("pyspark.sql.functions", __name__)
