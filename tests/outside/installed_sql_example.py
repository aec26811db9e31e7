"""Run PySpark's example `sql/basic.py` under `colspark run`, from where it is installed.

    python tests/outside/installed_sql_example.py FOLDER_OF_THE_PYSPARK_PACKAGE

This environment needs the `sql` extra, so that package must be in another. It lacks the example's two input
files, which are made here.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

example = Path(sys.argv[1], "examples/src/main/python/sql/basic.py").resolve()
with tempfile.TemporaryDirectory() as folder:
    (resources := Path(folder, "examples/src/main/resources")).mkdir(parents=True)
    (resources / "people.json").write_text('{"name":"Ada"}\n{"name":"Bo","age":41}\n{"name":"Cy","age":17}\n')
    (resources / "people.txt").write_text("Ada, 36\nBo, 41\nCy, 17\n")
    command = [sys.executable, "-m", "colspark", "run", example]
    output = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout
print(output)
# The table is shown whole four times: as read, and through a view, a global view and a second session.
assert output.count("|NULL| Ada|\n|  41|  Bo|\n|  17|  Cy|") == 4
assert "|  Bo|       42|" in output and "\nName: Cy\n" in output
