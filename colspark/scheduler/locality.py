"""Where a task's input is: its cached blocks, and the bulk of its shuffle data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from colspark.plan.lineage import Node
from colspark.plan.stage import ShuffleSpec, StagePlan
from colspark.scheduler.blocks import BlockTracker
from colspark.scheduler.executors import Executors
from colspark.shuffle import MapOutput

if TYPE_CHECKING:
    from numpy import ndarray

# A reduce task prefers the places that hold this share of its input.
PREFERRED_SHARE = 0.2
# In a shuffle with this many maps or reduces, no place holds enough to be worth the sums.
MOST_PARTITIONS = 1000


class Preference(NamedTuple):
    # Executors with a cached block of the task's.
    cached: Sequence[str] = ()
    # Executors with much of its shuffle input, or that have read its source before.
    near: Sequence[str] = ()
    # Hosts with a cached block, or much of the shuffle input.
    hosts: Sequence[str] = ()


ANYWHERE = Preference()


class _Inputs(NamedTuple):
    """Where each path back from a partition ends: at its first cached block, a shuffle or a source."""

    blocks: dict[tuple[int, int], list[str]]
    shuffles: list[tuple[int, int]]
    sources: list[tuple[Node, int]]


class Locator:
    """Follows the partitions of one stage attempt back to their inputs."""

    def __init__(
        self,
        plan: StagePlan,
        nodes: Iterable[Node],
        blocks: BlockTracker,
        executors: Executors,
        # Empty when reduce tasks are to have no preference.
        map_outputs: Mapping[int, list[MapOutput]],
    ) -> None:
        # The plan finds a partition's input in a union without a scan, however wide or deep that is.
        self._plan = plan
        self._nodes = {node.id: node for node in nodes}
        self._blocks = blocks
        self._executors = executors
        self._map_outputs = map_outputs
        # By shuffle id: the executors, then the hosts, that each reduce partition prefers.
        self._bulk: dict[int, tuple[dict[int, list[str]], dict[int, list[str]]]] = {}

    def preference(self, partition: int) -> Preference:
        blocks, shuffles, sources = self._inputs(partition)
        alive = self._executors.by_id
        cached = [holder for holders in blocks.values() for holder in holders]
        if cached:
            return Preference(_unique(cached), (), _unique(alive[holder].host for holder in cached))
        readers = (self._blocks.readers.get(node, {}).get(index) for node, index in sources)
        near = [reader for reader in readers if reader is not None and reader in alive]
        hosts: list[str] = []
        for shuffle_id, reduce in shuffles:
            by_executor, by_host = self._bulk_of(shuffle_id)
            near += filter(alive.__contains__, by_executor.get(reduce, ()))
            hosts += filter(self._executors.hosts.__contains__, by_host.get(reduce, ()))
        return Preference((), _unique(near), _unique(hosts))

    def place(self, partition: int, executor_id: str) -> dict[tuple[int, int], str]:
        """Note that a task starts on this executor, and say whom it should ask for each cached block."""
        blocks, _, sources = self._inputs(partition)
        for node, index in sources:
            self._blocks.readers.setdefault(node, {})[index] = executor_id
        return {
            block: executor_id if executor_id in holders else holders[0] for block, holders in blocks.items()
        }

    def _inputs(self, partition: int) -> _Inputs:
        blocks, shuffles, sources = inputs = _Inputs({}, [], [])
        seen = set()
        stack = [(self._plan.root, partition)]
        while stack:
            block = node_id, index = stack.pop()
            if block in seen:
                continue
            seen.add(block)
            node = self._nodes[node_id]
            if holders := self._blocks.holders(node, index):
                blocks[block] = holders
                continue
            if not node.dependencies:
                sources.append((node, index))
            for read in self._plan.nodes[node_id].reads(index):
                if isinstance(read, ShuffleSpec):
                    shuffles.append((read.shuffle_id, index))
                else:
                    stack.append(read)
        return inputs

    def _bulk_of(self, shuffle_id: int) -> tuple[dict[int, list[str]], dict[int, list[str]]]:
        if shuffle_id not in self._bulk:
            outputs = self._map_outputs.get(shuffle_id, [])
            if not outputs or max(len(outputs), len(outputs[0].bytes)) >= MOST_PARTITIONS:
                outputs = []
            alive = self._executors.by_id
            sizes = [(alive[out.executor], out.bytes) for out in outputs if out.executor in alive]
            self._bulk[shuffle_id] = (
                _large_holders((executor.id, size) for executor, size in sizes),
                _large_holders((executor.host, size) for executor, size in sizes),
            )
        return self._bulk[shuffle_id]


def _large_holders(sizes: Iterable[tuple[str, ndarray]]) -> dict[int, list[str]]:
    by_place: dict[str, ndarray] = {}
    for place, size in sizes:
        by_place[place] = by_place[place] + size if place in by_place else size
    enough = sum(by_place.values()) * PREFERRED_SHARE
    holders = defaultdict(list)
    for place, size in by_place.items():
        for reduce in ((size >= enough) & (size > 0)).nonzero()[0].tolist():
            holders[reduce].append(place)
    return holders


def _unique(places: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(places))
