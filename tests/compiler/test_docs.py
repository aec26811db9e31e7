import bisect
import builtins
import collections
import copy
import csv
import dataclasses
import datetime
import decimal
import functools
import heapq
import io
import itertools
import json
import math
import operator
import random
import re
import statistics
import zlib
import zoneinfo
from pathlib import Path

import numpy as np

from colspark import sql
from colspark.compiler import rules
from colspark.compiler.emit.rule_table import RULES
from colspark.compiler.rules.containers.folds import fold_runs
from colspark.keys.hashing import hash_in_tasks

PAGE = Path(__file__).parents[2] / "docs" / "compiles.md"
MODULES = {
    "built-ins": builtins,
    "`operator`": operator,
    "`math`": math,
    "`bisect`": bisect,
    "`csv`": csv,
    "`io`": io,
    "`json`": json,
    "`collections`": collections,
    "`heapq`": heapq,
    "`statistics`": statistics,
    "`object`": object,
    "`copy`": copy,
    "`dataclasses`": dataclasses,
    "`functools`": functools,
    "`itertools`": itertools,
    "`random`": random,
    "`re`": re,
    "`zlib`": zlib,
    "`datetime`": datetime,
    "`zoneinfo`": zoneinfo,
    "`decimal`": decimal,
    "`colspark.sql`": sql,
    "`numpy`": np,
    "`numpy.linalg`": np.linalg,
}


def listed():
    """The keys of the rule table that the page's reference names."""
    reference = PAGE.read_text(encoding="utf-8").partition("## Reference")[2].partition("\n## ")[0]
    for owner, cell in re.findall(r"^\| (.+?) \| (`.+`) \|$", reference, re.MULTILINE):
        for name in re.findall(r"`(\w+)`", cell):
            yield getattr(MODULES[owner], name) if owner in MODULES else (owner.split()[0][:-1], name)


def operations():
    """Those named by a string are pieces of syntax."""
    rules.load()
    return {
        hash if operation is hash_in_tasks else operation
        for operation in RULES
        if not isinstance(operation, str) and operation is not fold_runs
    }


def test_the_page_lists_every_rule():
    assert not operations() - set(listed()) - {("method", "prefixmatch")}


def test_the_page_lists_nothing_else():
    assert not set(listed()) - operations()
