"""The way from a graph as it was written to the graph that LLVM gets."""

from __future__ import annotations

import logging

from colspark.compiler.ir import checker
from colspark.compiler.ir.flatten import flatten
from colspark.compiler.ir.graph import Graph
from colspark.compiler.ir.operands import Operand
from colspark.compiler.ir.printer import show_graph

log = logging.getLogger("colspark.compiler")


def optimise(graph: Graph) -> set[Operand]:
    """Run the passes, and return the operands that are still in use."""
    _tidy(graph)
    flatten(graph)
    used = _tidy(graph)
    if log.isEnabledFor(logging.DEBUG):
        log.debug("A kernel:\n%s", show_graph(graph))
    return used


def _tidy(graph: Graph) -> set[Operand]:
    used = graph.prune()
    if checker.enabled():
        checker.check(graph)
    return used
