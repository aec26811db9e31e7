"""Draws an RDD's lineage, cut into stages, as HTML for a notebook."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape

from colspark.plan.lineage import Node, ShuffleDependency
from colspark.plan.operations import Narrow

# More than this cannot be taken in, and a lineage may be 10,000 deep. The latest are kept.
MAX_STAGES = 12
MAX_LINES = 10

_WIDTH, _GAP, _LINE, _HEAD = 216, 56, 19, 30
_ACCENT = "#d9480f"


@dataclass(eq=False)
class _Stage:
    last: Node
    # Each with a name, and a note such as the call site.
    lines: list[tuple[str, str]] = field(default_factory=list)
    parents: list[_Stage] = field(default_factory=list)
    has_hidden_parents: bool = False
    column: int = 0
    y: int = 0

    @property
    def x(self) -> int:
        return 1 + self.column * (_WIDTH + _GAP)

    @property
    def height(self) -> int:
        return _HEAD + _LINE * len(self.lines) + 10


def lineage_html(node: Node, pending: Sequence[str] = ()) -> str:
    """`pending` names the steps that follow `node` and are not yet part of any."""
    stages = _cut(node, pending)
    _place(stages)
    width = max(stage.x for stage in stages) + _WIDTH + 1
    height = max(stage.y + stage.height for stage in stages) + 1
    shapes = [_arrow(parent, stage) for stage in stages for parent in stage.parents]
    shapes += [_box(stage, number) for number, stage in enumerate(stages, start=1)]
    note = ", the latest of more" if any(stage.has_hidden_parents for stage in stages) else ""
    return (
        f'<div style="overflow-x:auto"><div style="margin-bottom:6px"><b>RDD</b> in {len(stages)}'
        f" stage{'s' * (len(stages) > 1)}{note}</div>"
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" style="max-width:none"'
        f' role="img" font-family="system-ui, sans-serif" font-size="12" fill="currentColor">'
        f"{''.join(shapes)}</svg></div>"
    )


def _cut(last: Node, pending: Sequence[str]) -> list[_Stage]:
    """The stages nearest to `last`, each after its parents."""
    stages = [_Stage(last)]
    by_shuffle: dict[int, _Stage] = {}
    for stage in stages:
        nodes, shuffles = _within_stage(stage.last)
        lines = [line for node in nodes for line in _lines(node)]
        if stage is stages[0]:
            lines += [(name, "") for name in pending]
        if len(lines) > MAX_LINES:
            lines[2 : 3 - MAX_LINES] = [(f"… {len(lines) - MAX_LINES + 1:,} more", "")]
        stage.lines = lines
        for shuffle in shuffles:
            if shuffle.shuffle_id not in by_shuffle:
                if len(stages) == MAX_STAGES:
                    stage.has_hidden_parents = True
                    continue
                stages.append(by_shuffle.setdefault(shuffle.shuffle_id, _Stage(shuffle.parent)))
            stage.parents.append(by_shuffle[shuffle.shuffle_id])
    # A node is made after those that it reads.
    return sorted(stages, key=lambda stage: stage.last.id)


def _within_stage(last: Node) -> tuple[list[Node], list[ShuffleDependency]]:
    seen, stack, shuffles = {last}, [last], []
    while stack:
        for dependency in stack.pop().dependencies:
            if isinstance(dependency, ShuffleDependency):
                shuffles.append(dependency)
            elif dependency.parent not in seen:
                seen.add(dependency.parent)
                stack.append(dependency.parent)
    return sorted(seen, key=lambda node: node.id), shuffles


def _lines(node: Node) -> list[tuple[str, str]]:
    operation = node.operation
    names = [step.name for step in operation.steps] if isinstance(operation, Narrow) else []
    *earlier, final = names or [node.name]
    return [
        *((name, "") for name in earlier),
        (final, "● persisted" if node.storage_level else node.call_site),
    ]


def _place(stages: list[_Stage]) -> None:
    """Each stage stands as far right as its readers allow, so that arrows stay short."""
    for stage in reversed(stages):
        for parent in stage.parents:
            parent.column = min(parent.column, stage.column - 1)
    first = min(stage.column for stage in stages)
    bottoms: dict[int, int] = {}
    for stage in stages:
        stage.column -= first
        stage.y = bottoms.get(stage.column, 10)
        bottoms[stage.column] = stage.y + stage.height + 14


def _arrow(parent: _Stage, child: _Stage) -> str:
    x1, y1, x2, y2 = parent.x + _WIDTH, parent.y + _HEAD // 2, child.x - 7, child.y + _HEAD // 2
    if child.column == parent.column + 1:
        course = f"C{x1 + 28} {y1} {x2 - 28} {y2} {x2} {y2}"
    else:
        # Above the stages between, or it would seem to end at one of them.
        course = f"h10V2H{x2 - 14}V{y2}H{x2}"
    return (
        f'<path d="M{x1} {y1}{course}" fill="none" stroke="{_ACCENT}" stroke-width="1.5">'
        f'<title>shuffle</title></path><path d="M{x2} {y2 - 4}l7 4l-7 4z" fill="{_ACCENT}"/>'
    )


def _box(stage: _Stage, number: int) -> str:
    def line(y: int, name: str, note: str, weight: int) -> str:
        room = max(30 - len(name), 8)
        short_name = name if len(name) <= 24 else name[:23] + "…"
        short_note = note if len(note) <= room else "…" + note[1 - room :]
        return (
            f"<g><title>{escape(f'{name} {note}')}</title>"
            f'<text x="10" y="{y}" font-weight="{weight}">{escape(short_name)}</text>'
            f'<text x="{_WIDTH - 10}" y="{y}" text-anchor="end" font-size="11" opacity=".65">'
            f"{escape(short_note)}</text></g>"
        )

    count = stage.last.num_partitions
    return (
        f'<g transform="translate({stage.x} {stage.y})"><rect width="{_WIDTH}" height="{stage.height}" rx="6"'
        ' fill-opacity=".04" stroke="currentColor" stroke-opacity=".35"/>'
        f'<path d="M0 {_HEAD}h{_WIDTH}" stroke="currentColor" stroke-opacity=".2"/>'
        + line(20, f"Stage {number}", f"{count:,} partition{'s' * (count != 1)}", 600)
        + "".join(line(_HEAD + _LINE * row, *text, 400) for row, text in enumerate(stage.lines, start=1))
        + "</g>"
    )
