"""Lineage as text, with Spark's names and layout."""

from __future__ import annotations

from collections.abc import Mapping

from colspark.plan.lineage import Neighbours, Node, ShuffleDependency
from colspark.plan.operations import Cartesian, Concatenate, Source, Zip

_FROM_THE_DRIVER = {"parallelize", "range", "fromArrow"}


def title(node: Node, names: Mapping[Node, str]) -> str:
    text = f"{_spark_class(node)}[{node.id}] at {node.name} at {node.call_site}"
    return f"{names[node]} {text}" if names.get(node) else text


def debug_string(root: Node, names: Mapping[Node, str]) -> str:
    """A node that is reached again is named without its ancestors, so the text grows as the lineage does."""
    lines = []
    seen: set[Node] = set()
    # Each node comes with the margin of its stage, and whether it is the first line of that stage.
    pending = [(root, "", True)]
    while pending:
        node, margin, starts_stage = pending.pop()
        text = f"{title(node, names)} [{node.storage_level or ''}]"
        if starts_stage:
            count = f"({node.num_partitions})"
            branch = "" if node is root else f"{margin} +-"
            lines.append(f"{branch}{count} {text}")
            margin = " " * (len(branch) + len(count) - 3)
        else:
            lines.append(f"{margin} |  {text}")
        if node not in seen:
            seen.add(node)
            pending += [(d.parent, margin, isinstance(d, ShuffleDependency)) for d in node.dependencies[::-1]]
    return "\n".join(lines)


def _spark_class(node: Node) -> str:
    if any(isinstance(dependency, ShuffleDependency) for dependency in node.dependencies):
        return "ShuffledRDD"
    match node.operation:
        case Source() if node.name == "emptyRDD":
            return "EmptyRDD"
        case Source():
            return "ParallelCollectionRDD" if node.name in _FROM_THE_DRIVER else "FileRDD"
        case Concatenate():
            mappings = (getattr(dependency, "mapping", None) for dependency in node.dependencies)
            return "CoalescedRDD" if any(isinstance(m, Neighbours) for m in mappings) else "UnionRDD"
        case Zip():
            return "ZippedPartitionsRDD2"
        case Cartesian():
            return "CartesianRDD"
    return "PythonRDD"
