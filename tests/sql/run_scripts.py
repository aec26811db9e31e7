"""Runs every script in `scripts/` in one process, and writes what each prints to `<name>.txt` in a folder.

The files in `expected/` come from PySpark 4.3 with its JVM, in an empty working folder:

    TZ=America/New_York python run_scripts.py expected
"""

import contextlib
import sys
import traceback
from pathlib import Path

from pyspark import SparkContext

for script in sorted(Path(__file__).with_name("scripts").glob("*.py")):
    with Path(sys.argv[1], f"{script.stem}.txt").open("w") as output, contextlib.redirect_stdout(output):
        try:
            exec(compile(script.read_text(), script, "exec"), {"__name__": "__main__"})
        except Exception:
            traceback.print_exc(file=output)
            SparkContext.getOrCreate().stop()
