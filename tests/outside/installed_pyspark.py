"""Run the examples and the doctests of an installed PySpark against colspark, from where they are.

    pip install pyspark
    python tests/outside/installed_pyspark.py [--master M] [--conf K=V] [examples | doctests]

It needs no Java, and imports nothing of PySpark.
"""

import argparse
import ast
import doctest
import importlib.util
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

# Each example's arguments. Those that end in .txt name files under the package's `data`.
EXAMPLES = {
    "pi": "2",
    "wordcount": "mllib/pagerank_data.txt",
    "pagerank": "mllib/pagerank_data.txt 10",
    "kmeans": "mllib/kmeans_data.txt 2 0.01",
    "sort": "graphx/followers.txt",
    "als": "20 30 3 3 2",
    "logistic_regression": "mllib/sample_lda_data.txt 3",
    "transitive_closure": "2",
}
# Left to itself, this one doubles its partitions in each of 14 rounds, as it does in Spark.
EXTRA_FLAGS = {"transitive_closure": ["--conf", "spark.default.parallelism=4"]}

# The docstrings that must fail, each for a reason that docs/differences.md gives.
DIFFERENCES = {
    "RDD.persist",
    "RDD.saveAsHadoopDataset",
    "RDD.saveAsHadoopFile",
    "RDD.saveAsNewAPIHadoopDataset",
    "RDD.saveAsNewAPIHadoopFile",
    "RDD.saveAsSequenceFile",
    "RDD.toDebugString",
    "RDDBarrier.mapPartitions",
    "RDDBarrier.mapPartitionsWithIndex",
    "SparkContext.getSystemProperty",
    "SparkContext.hadoopFile",
    "SparkContext.hadoopRDD",
    "SparkContext.newAPIHadoopFile",
    "SparkContext.newAPIHadoopRDD",
    "SparkContext.sequenceFile",
}
# The first starts a context of its own, and the second prints a set, whose order varies.
SKIPPED = {"SparkContext", "SparkContext.removeJobTag"}


def is_right(example, output, text):
    """Check what can be worked out here. The examples that draw random numbers have to finish well."""
    lines = output.splitlines()
    match example:
        case "pi":
            return abs(float(output.split()[-1]) - 3.14) < 0.03
        case "wordcount":
            return sorted(lines) == sorted(f"{word}: {n}" for word, n in Counter(text.split()).items())
        case "sort":
            return list(map(int, lines)) == sorted(map(int, text.split()))
        case "pagerank":
            ranks = [float(line.split()[-1].rstrip(".")) for line in lines]
            return abs(sum(ranks) - len(set(text.split()))) < 1e-9
        case "kmeans":
            return sorted(set(re.findall(r"\d\.\d+", output))) == ["0.1", "9.1"]
        case "als":
            errors = [float(line.split()[-1]) for line in lines if line.startswith("RMSE")]
            return errors == sorted(errors, reverse=True) and len(errors) == 3
        case "logistic_regression":
            return "Final w" in output and "nan" not in output
        case "transitive_closure":
            return int(output.split()[-2]) >= 200


def run_examples(package, flags):
    failed = 0
    for name, arguments in EXAMPLES.items():
        words = [package / "data" / word if word.endswith(".txt") else word for word in arguments.split()]
        text = "".join(word.read_text() for word in words if isinstance(word, Path))
        script = package / "examples/src/main/python" / f"{name}.py"
        command = [sys.executable, "-B", "-m", "colspark", "run", *EXTRA_FLAGS.get(name, []), *flags]
        done = subprocess.run([*command, script, *words], capture_output=True, text=True)
        passed = done.returncode == 0 and is_right(name, done.stdout, text)
        print(f"example {name}: {'ok' if passed else 'FAILED' + os.linesep + done.stdout + done.stderr}")
        failed += not passed
    return failed


def docstrings(path):
    for outer in ast.parse(path.read_text("utf-8")).body:
        members = outer.body if isinstance(outer, ast.ClassDef) else []
        for node in [outer, *members]:
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and ">>>" in (ast.get_docstring(node) or ""):
                name = node.name if node is outer else f"{outer.name}.{node.name}"
                yield name, ast.get_docstring(node), node.body[0].lineno - 1


def run_doctests(path, master, settings):
    import numpy

    import colspark
    from colspark.core import pyspark_alias

    pyspark_alias.install()
    numpy.set_printoptions(legacy="1.25")
    conf = colspark.SparkConf().set(f"spark.executorEnv.{pyspark_alias.VARIABLE}", 1).setAll(settings)
    outcomes = Counter()
    with colspark.SparkContext(master, "doctests", conf=conf) as sc, tempfile.TemporaryDirectory() as folder:
        sc.setCheckpointDir(folder)
        # The examples count on the globals of the module that they stand in.
        names = vars(colspark.rdd) | {name: getattr(colspark, name) for name in colspark.__all__}
        names |= {
            name: importlib.import_module(name) for name in ("os", "sys", "operator", "random", "threading")
        }
        names |= {"sc": sc, "__name__": "__main__"}
        for name, text, line in sorted(entry for entry in docstrings(path) if entry[0] not in SKIPPED):
            test = doctest.DocTestParser().get_doctest(text, names, name, str(path), line)
            report = []
            failures, _ = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test, out=report.append)
            if bool(failures) == (name in DIFFERENCES):
                outcomes["differ as documented" if failures else "pass"] += 1
            else:
                outcomes["FAILED"] += 1
                print("".join(report) or f"{name} is listed as a difference, but passes.")
    print(f"docstrings of {path.name}:", ", ".join(f"{count} {what}" for what, count in outcomes.items()))
    return outcomes["FAILED"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--master", default="local[4]")
    parser.add_argument("--conf", action="append", default=[], metavar="K=V")
    parser.add_argument("only", nargs="?", choices=["examples", "doctests"])
    options = parser.parse_args()
    spec = importlib.util.find_spec("pyspark")
    if spec is None:
        parser.error("PySpark is not installed.")
    package = Path(spec.origin).parent
    failed = 0
    if options.only != "doctests":
        failed += run_examples(package, ["--master", options.master, *(f"--conf={c}" for c in options.conf)])
    if options.only != "examples":
        settings = [text.split("=", 1) for text in options.conf]
        failed += sum(
            run_doctests(package / "core" / f, options.master, settings) for f in ("rdd.py", "context.py")
        )
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
