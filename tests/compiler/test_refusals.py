"""A refusal says where, what and what would compile, in the user's words."""

import dataclasses
import datetime
import heapq
import itertools
import math
import os
import random
import re
import textwrap
from decimal import Decimal
from operator import add

import numpy as np
import pyarrow as pa
import pytest

from colspark import JobFailed

SPANS = pa.array([(1, 2, 3), None], pa.month_day_nano_interval())
TABLE = pa.table({"name": ["a b", "c"], "qty": [1, 2], "discount": [Decimal("0.10"), None], "span": SPANS})
WORD = re.compile("a")


@dataclasses.dataclass
class Point:
    x: int

    def __getattr__(self, name):
        raise AttributeError(name)


def reason(rdd):
    with pytest.raises(JobFailed) as failure:
        rdd.collect()
    return str(failure.value).partition("not compiled: ")[2].partition("\n")[0]


def test_a_refusal_in_full(kernels):
    def net(r):
        return r.qty * (1.0 - r.discount)

    line = net.__code__.co_firstlineno + 1
    assert reason(kernels.sc.fromArrow(TABLE).map(net)).startswith(
        f"net (test_refusals.py:{line}): `1.0 - r.discount`: the column `discount` holds `Decimal`s: "
        "`-` of `float` and `Decimal` does not compile; with `int`"
    )


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda r: os.getenv(r.name), "`os.getenv(r.name)`: `os.getenv` does not compile; most of"),
        (lambda r: WORD.scanner(r.name), "`re.Pattern.scanner` does not compile"),
        (lambda r: heapq.merge([r.qty]), "`heapq.merge` does not"),
        (lambda r: os.path.basename(r.name), "`os.path.basename` does not"),
        (lambda r: np.nanmedian([r.qty]), "`numpy.nanmedian` does not compile; from `numpy`, `nanmean`"),
        (lambda r: random.shuffle([r.qty]), "`random.shuffle` does not compile; from `random`, "),
        (lambda r: datetime.datetime.now(), "`datetime.datetime.now` does not"),
        (lambda r: Point(r.qty), "making an instance of `Point` does not"),
        (lambda r: r.nmae, "`Row.nmae` does not compile; of its attributes, `name`"),
        (lambda r: r.qty <= r.name, "`qty` holds `int`s: `<=` of `int` and `str` does not compile"),
        (
            lambda r: math.sqrt(r.name),
            "`name` holds `str`s: `math.sqrt` of `str` does not compile; with `int`",
        ),
        (lambda r: r.name.split(1), "`str.split` with `int` does not compile; with `str` or `None` in place"),
        (lambda r: math.gcd(r.qty, 2, 3), "it does with 2 arguments"),
        (lambda r: list(itertools.combinations("ab", r.qty)), "it does with a constant `r`"),
        (lambda r: ("é", lambda: r), '`("é", lambda: r)`: a function as a result does not'),
        (lambda r: "é" + float(r.span if r.qty else r["span"]), "the column `span` holds"),
    ],
)
def test_what_is_named(kernels, function, words):
    found = reason(kernels.sc.fromArrow(TABLE).map(function))
    assert f"(test_refusals.py:{function.__code__.co_firstlineno})" in found
    assert words in found


def test_a_refusal_of_the_sink_names_the_expression_that_feeds_it(kernels):
    pairs = kernels.sc.fromArrow(TABLE).map(lambda r: (r.name, r.span))
    assert "`(r.name, r.span)`: the column `span` holds `month_day_nano_interval`s" in reason(
        pairs.reduceByKey(add)
    )


def test_columns_without_names(kernels):
    assert "the rows are `int`s: iterating" in reason(kernels.sc.range(3).flatMap(lambda n: n))
    pairs = kernels.sc.parallelize([(1, (2, b"x"))])
    assert "`row[1][1]` holds values of type `bytes`" in reason(pairs.map(lambda p: -p[1][1]))


def test_a_function_of_a_library_is_not_blamed_on_the_step_before(kernels):
    assert reason(kernels.sc.range(3).map(lambda n: str(n)).map(textwrap.dedent)).startswith(
        "`textwrap.dedent` does not"
    )


def test_code_without_a_source_still_has_its_line(kernels):
    function = eval(compile("\n\nlambda n: math.gamma(n)", "nowhere.py", "eval"))
    assert reason(kernels.sc.range(3).map(function)).startswith("<lambda> (nowhere.py:3): `math.gamma` does")


def test_one_function_in_two_files_is_refused_in_each(kernels):
    for file in "first.py", "second.py":
        function = eval(compile("lambda n: math.gamma(n)", file, "eval"))
        assert f"({file}:1)" in reason(kernels.sc.range(3).map(function))
