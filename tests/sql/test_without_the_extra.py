"""These hide the extra if it is installed."""

import pytest

SOURCE = """
    import sys
    import pyspark.version
    from pyspark import cloudpickle
    from pyspark.cloudpickle import dumps
    from pyspark.sql import Row, SparkSession, SQLContext
    from pyspark.sql.types import *

    spark = SparkSession.builder.getOrCreate()
    rdd = spark.read.text("job.py").rdd
    print(rdd.first(), SQLContext(spark.sparkContext).sparkSession is spark, hasattr(spark, "sql"))
    print(pyspark.version.__version__, cloudpickle.loads(dumps(lambda: 5))())
    for line in [
        "spark.createDataFrame", "spark.read.json", "spark.read.text('job.py').show", "rdd.toDF()",
        "import pyspark.sql.functions", "from pyspark.sql import functions", "from pyspark.sql import Window",
        "from pyspark.sql.types import StructType", "from colspark.sql import functions",
        "from pyspark.errors import AnalysisException", "import pyspark.mllib.linalg",
    ]:
        try:
            exec(line)
        except (ImportError, NotImplementedError) as error:
            print(error)
"""


@pytest.mark.parametrize("version", ["4.2.0", "4.3.0"])
def test_rdds_work_and_dataframes_say_what_to_install(run, tmp_path, version):
    (tmp_path / "site" / "pyspark").mkdir(parents=True)
    (tmp_path / "site" / "pyspark" / "__init__.py").write_text("raise SystemExit('imported')")
    (tmp_path / "site" / "pyspark" / "version.py").write_text(f"__version__ = {version!r}")
    if version == "4.2.0":
        (tmp_path / "site" / "sitecustomize.py").write_text("import sys; sys.modules['pysail'] = None")
    rows, modules, *errors = run(SOURCE, "colspark", "run", PYTHONPATH=str(tmp_path / "site"))
    assert (rows, modules) == ("Row(value='') True False", "4.3.0 5")
    assert ["pip install 'colspark[sql]'" in error for error in errors] == [True] * 11
    assert ("Sail cannot serve PySpark 4.3" in errors[0]) == (version == "4.3.0")


def test_a_script_of_rdds_loads_nothing_of_the_client(run):
    source = """
        import sys
        from pyspark import SparkContext, StorageLevel
        from pyspark.sql import Row, SparkSession

        sc = SparkSession.builder.getOrCreate().sparkContext
        print(sc.range(3).map(lambda i: Row(i=i)).count(), {"pysail", "grpc", "pandas"} & sys.modules.keys())
        print([n for n, m in sys.modules.items() if n.startswith("pyspark") and "__file__" in vars(m)])
    """
    assert run(source, "colspark", "run") == ["3 set()", "[]"]
