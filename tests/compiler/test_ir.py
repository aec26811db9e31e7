"""The graph's checker, printer and passes, and the typed slots of a frame."""

import pytest

from colspark.compiler.ir.builder import Builder
from colspark.compiler.ir.checker import InvalidGraph, check
from colspark.compiler.ir.graph import Callee, Phi
from colspark.compiler.ir.operands import TRUE, double
from colspark.compiler.ir.passes import optimise
from colspark.compiler.ir.printer import show_graph
from colspark.compiler.ir.sieve import Sieve
from colspark.compiler.model import slots
from colspark.compiler.model.frame import Frame, FrameLayout


def argument(out):
    return out.emit("read_frame", "i64", detail=0)


def used_outside_its_arm(out):
    with out.when(out.compare("eq", argument(out), 0)):
        inner = argument(out)
    out.add(inner, 1)


def phi_without_a_source(out):
    yes, no = out.fork(out.compare("eq", argument(out), 0))
    yes.targets = no.targets = (after := out.graph.new_block(),)
    after.phis.append(Phi(out.graph.new_register("i64"), {yes: 1}))


@pytest.mark.parametrize(
    ("write", "fault"),
    [
        (lambda out: out.float_op("fadd", argument(out), double(1.0)), "1 x i64, where 1 x double"),
        (lambda out: out.op("add", argument(out), True), "True is no constant of i64"),
        (lambda out: out.op("add", argument(out), 2**64), "no constant of i64"),
        (lambda out: out.emit("fadd", "i64", 1, 2), "does not take i64"),
        (lambda out: out.emit("add", "i64", 1), "takes 2 operands"),
        (
            lambda out: out.call(Callee("exp", ("double",), "double"), 1, writes=False),
            "no constant of double",
        ),
        (lambda out: out.emit("set", "i1", TRUE, detail=out.variable(0)), "the variable is i64"),
        (lambda out: out.cast("zext", "i8", 1, "word"), "its result cannot be word"),
        (lambda out: out.emit("overflowed", "i64", argument(out)), "not the result of a checked"),
        (lambda out: out.fork(argument(out)), "the branch of"),
        (used_outside_its_arm, "not defined on every path"),
        (phi_without_a_source, "has no value from"),
    ],
)
def test_the_checker_names_the_fault(write, fault):
    out = Builder(checks_bounds=False)
    write(out)
    with pytest.raises(InvalidGraph, match=fault):
        check(out.graph)


def test_the_printer():
    out = Builder(checks_bounds=False)
    total, overflows = out.checked_op("sadd", argument(out), 1)
    out.step_aside_if(overflows)
    out.store("double", total, double(-0.0))
    out.block.status = 0
    assert show_graph(out.graph).splitlines()[:7] == [
        "b0:",
        "  %t2 = read_frame i64 [0]",
        "  %t3 = sadd i64 %t2, 1",
        "  %t4 = overflowed i64 %t3",
        "  guard i1 %t4",
        "  store double %t3, -0.0",
        "  return 0",
    ]


@pytest.mark.parametrize(("divisor", "branches"), [(lambda out: 3, 0), (argument, 1)])
def test_an_arm_runs_unconditionally_unless_it_might_trap(divisor, branches):
    out = Builder(checks_bounds=False)
    total = out.variable(0)
    with out.when(out.compare("sgt", argument(out), 0)):
        out.op("mul", argument(out), 7)
        out.set(total, out.divide("sdiv", argument(out), divisor(out)))
    out.emit("write_frame", "i64", out.get(total), detail=0)
    out.block.status = 0
    optimise(out.graph)
    assert sum(len(block.targets) == 2 for block in out.graph.blocks()) == branches
    assert "mul" not in [instruction.operation for instruction in out.graph.instructions()]


def test_the_sieve_compares_many_rows_at_once():
    out = Builder(checks_bounds=False)
    column, limit, row = argument(out), argument(out), argument(out)
    out.jump(body := out.graph.new_block())
    out.block = body
    with out.when(out.compare("slt", out.load("i64", out.offset(column, row, 8), always_valid=True), limit)):
        out.store("i64", column, 0)
    assert Sieve(out.graph, out.graph.entry, row).dropped(body, out.block) is not None
    check(out.graph)
    assert "icmp slt i64 x16" in show_graph(out.graph)


def test_a_frame_takes_only_slots_of_the_right_kind():
    layout = FrameLayout()
    layout.add(slots.State(1))
    layout.add(slots.TOTAL)
    frame = Frame(layout)
    frame.set_words(slots.State, [4, 5])
    frame.set_float(slots.TOTAL, 0.5)
    assert frame.get_words(slots.State, 2) == [0, 5]
    assert (frame[slots.Given(1)], Frame(layout, frame).get_float(slots.TOTAL)) == (0, 0.5)
    for wrong in "entry count", slots.TOTAL, slots.TABLE:
        with pytest.raises(TypeError):
            frame[wrong]
