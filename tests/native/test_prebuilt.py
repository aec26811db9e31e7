"""Routines that are compiled ahead of time."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import colspark
import colspark_kernels
from colspark.native import jit, prebuilt
from colspark.native.modules import Module
from colspark.native.routines import describe
from colspark_kernels.parsing import parse_digits

ROUTINES = """
from colspark_kernels.routine import called_routine, routine
@called_routine
def triple(x: int) -> int: return 3 * x
@routine
def answer(x: int) -> int: return triple(x) + {added}
"""
PRELUDE = """
import sys, pathlib
from colspark import native
from colspark.native import jit, prebuilt, routines
import own
prebuilt.FOLDER = pathlib.Path("built")
"""
BUILD = """
from colspark_kernels.turns import call_in_turn
wanted = map(routines.describe, [own.triple, own.answer, call_in_turn])
prebuilt.build([*wanted], prebuilt.TARGETS, prebuilt.FOLDER)
"""
CALL = """
with native.costs.measured() as cost:
    print(native.call(own.answer, 10), "numba" in sys.modules, cost.built, cost.loaded, cost.seconds > 0)
"""


def test_only_what_is_missing_or_stale_is_compiled(tmp_path, monkeypatch):
    def run(script):
        command = [sys.executable, "-B", "-c", PRELUDE + script]
        return subprocess.check_output(command, cwd=tmp_path, text=True).strip()

    monkeypatch.setenv("COLSPARK_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "own.py").write_text(ROUTINES.format(added=1))
    run(BUILD)
    assert run(CALL) == ("31 False 0 3 True" if prebuilt.host_targets() else "31 False 3 0 True")
    # A processor for which there is no machine code compiles the bitcode, once.
    assert run("prebuilt.TARGETS = ()" + CALL).startswith("31 False")
    assert run("prebuilt.TARGETS = ()" + CALL) == "31 False 0 3 True"
    (tmp_path / "own.py").write_text(ROUTINES.format(added=2))
    assert run(CALL) == "32 True 2 1 True"


def test_a_build_deletes_what_no_routine_needs(tmp_path):
    (tmp_path / "stale.bin").touch()
    prebuilt.build([describe(parse_digits)], [jit.host()], tmp_path)
    assert len(list(tmp_path.iterdir())) == 2
    assert not (tmp_path / "stale.bin").exists()


def test_every_routine_is_found():
    """One that is defined inside a function, or outside the package of routines, would need Numba."""

    def marks(package):
        sources = Path(package.__file__).parent.rglob("*.py")
        return sum(len(re.findall(r"^ *@(?:called_)?routine\b", s.read_text(), re.M)) for s in sources)

    found = [routine for routine in prebuilt.all_routines() if routine.written_ir() is None]
    assert (marks(colspark_kernels), marks(colspark)) == (len(found), 0)
    assert len({routine.symbol for routine in found}) == len(found)


def test_a_called_routine_is_not_compiled_into_its_callers():
    module = Module.of_kernel("", [describe(colspark_kernels.parsing.parse_int)], checks_bounds=False)
    assert [routine.symbol for routine in module.called] == ["parsing.parse_int_in_base"]
    assert [routine.symbol for routine in module.from_numba] == ["parsing.parse_int"]


@pytest.mark.parametrize(
    ("machine", "served"),
    [
        (jit.Target("x86_64-pc-linux-musl", "znver4", prebuilt.TARGETS[0].features + ",+avx512f"), [0]),
        (jit.Target("x86_64-unknown-linux-gnu", "nehalem", "+popcnt,+sse4.2,-avx,-avx2"), []),
        (jit.Target("x86_64-apple-darwin23.1.0", "skylake", prebuilt.TARGETS[0].features), []),
        (jit.Target("aarch64-unknown-linux-gnu", "neoverse-v1", "+neon"), [1]),
        (jit.Target("arm64-apple-darwin24.0.0", "apple-m3"), [2]),
    ],
)
def test_machine_code_is_used_only_where_it_can_run(machine, served):
    assert [i for i, target in enumerate(prebuilt.TARGETS) if target.runs_on(machine)] == served
