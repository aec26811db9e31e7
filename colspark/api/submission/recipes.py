"""Recipes: how an RDD gets its plan node, and when.

A node never changes its rows, so making one pickles closures and lists files. PySpark puts both off
until an action or a shuffle needs them, and programs can tell, so we put them off just as long.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from colspark.api.submission.call_site import CallSite
from colspark.api.submission.uses import uses_of
from colspark.core.frozen import Frozen
from colspark.plan.lineage import NarrowDependency, Node
from colspark.plan.operations import Narrow, Source
from colspark.plan.partitioners import Partitioner
from colspark.plan.steps import Step


class Recipe:
    def __init__(self, site: CallSite, partitioner: Partitioner | None = None) -> None:
        self.site = site
        self.partitioner = partitioner
        # None until `freeze` is called.
        self.node: Node | None = None

    @property
    def num_partitions(self) -> int:
        return self.freeze().num_partitions

    @property
    def is_persisted(self) -> bool:
        return self.node is not None and self.node.storage_level is not None

    def freeze(self) -> Node:
        """The RDD's own node, which is made once."""
        if self.node is None:
            node = self._build()
            # Another thread may have got there first, and may already have persisted its node.
            self.node = self.node or node
        return self.node

    def snapshot(self) -> Node:
        """A node for these rows, with closures as they stand now. It leaves the RDD's own unmade."""
        return self.freeze()

    def outline(self) -> tuple[Node, tuple[str, ...]]:
        """The last node that can be had without pickling, and the names of the steps after it."""
        return self.freeze(), ()

    def then(
        self,
        step: Step,
        arguments: tuple[Any, ...],
        site: CallSite,
        partitioner: Partitioner | None,
        is_barrier: bool,
    ) -> PendingSteps:
        return PendingSteps(self, _Link(None, step, arguments), site, partitioner, is_barrier)

    def _build(self) -> Node:
        raise NotImplementedError


class Ready(Recipe):
    def __init__(self, node: Node) -> None:
        super().__init__(CallSite(node.name, node.call_site), node.partitioner)
        self.node = node


class UnopenedSource(Recipe):
    """A source that is opened when it is first used."""

    def __init__(self, open_source: Callable[[], Source], site: CallSite) -> None:
        super().__init__(site)
        self._open_source = open_source

    def _build(self) -> Node:
        source = self._open_source()
        return Node(source, (), len(source.splits), *self.site)


class _Link(NamedTuple):
    """The last of a list of steps, which shares the earlier ones with the RDD that it was made from."""

    previous: _Link | None
    step: Step
    arguments: tuple[Any, ...]


class PendingSteps(Recipe):
    """Steps over a base, whose closures have not been pickled yet."""

    def __init__(
        self, base: Recipe, last: _Link, site: CallSite, partitioner: Partitioner | None, is_barrier: bool
    ) -> None:
        super().__init__(site, partitioner)
        self._base = base
        self._last = last
        self._is_barrier = is_barrier

    @property
    def num_partitions(self) -> int:
        # A base with steps of its own was persisted, so it has its node, and this never recurses.
        return self._base.freeze().num_partitions

    def snapshot(self) -> Node:
        return self.freeze() if self.is_persisted else self._build()

    def outline(self) -> tuple[Node, tuple[str, ...]]:
        if self.node is not None:
            return self.node, ()
        return self._base.freeze(), tuple(link.step.name for link in self._links())

    def then(
        self,
        step: Step,
        arguments: tuple[Any, ...],
        site: CallSite,
        partitioner: Partitioner | None,
        is_barrier: bool,
    ) -> PendingSteps:
        if self.is_persisted:
            return super().then(step, arguments, site, partitioner, is_barrier)
        last = _Link(self._last, step, arguments)
        return PendingSteps(self._base, last, site, partitioner, is_barrier or self._is_barrier)

    def _links(self) -> list[_Link]:
        links = [self._last]
        while (previous := links[-1].previous) is not None:
            links.append(previous)
        return links[::-1]

    def _build(self) -> Node:
        parent, links = self._base.freeze(), self._links()
        operation = Narrow(tuple(link.step for link in links), Frozen([link.arguments for link in links]))
        return Node(
            operation,
            (NarrowDependency(parent),),
            parent.num_partitions,
            *self.site,
            partitioner=self.partitioner,
            is_barrier=self._is_barrier,
            find_uses=uses_of,
        )
