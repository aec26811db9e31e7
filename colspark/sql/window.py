"""With the `sql` extra, this is `pyspark.sql.window`."""

import sys

from colspark.sql import _client

sys.modules[__name__] = _client.module("pyspark.sql.window", __name__)
