"""Where the cached partitions are."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from colspark.plan.lineage import Node


class BlockTracker:
    """It may be out of date, as executors evict blocks before they say so. Tasks recompute what is gone."""

    def __init__(self) -> None:
        # The executors that hold each block, by node id and partition. No entry is empty.
        self.nodes: dict[int, dict[int, list[str]]] = {}
        # The same from the executors' side.
        self.executors: dict[str, set[tuple[int, int]]] = {}
        # The executor that last read each partition of a source. It keeps the data that the driver sent
        # it, and has a file's pages in memory.
        self.readers: WeakKeyDictionary[Node, dict[int, str]] = WeakKeyDictionary()

    def holders(self, node: Node, partition: int) -> list[str]:
        if node.storage_level is None or node.id not in self.nodes:
            return []
        return self.nodes[node.id].get(partition, [])

    def is_fully_cached(self, node: Node) -> bool:
        return node.storage_level is not None and len(self.nodes.get(node.id, ())) == node.num_partitions

    def add(self, node_id: int, partition: int, executor_id: str) -> None:
        holders = self.nodes.setdefault(node_id, {}).setdefault(partition, [])
        if executor_id not in holders:
            holders.append(executor_id)
            self.executors.setdefault(executor_id, set()).add((node_id, partition))

    def drop(self, node_id: int, partition: int, executor_id: str) -> None:
        held = self.executors.get(executor_id, set())
        if (node_id, partition) not in held:
            return
        held.remove((node_id, partition))
        if not held:
            del self.executors[executor_id]
        blocks = self.nodes[node_id]
        blocks[partition].remove(executor_id)
        if not blocks[partition]:
            del blocks[partition]
        if not blocks:
            del self.nodes[node_id]

    def drop_node(self, node_id: int) -> None:
        for partition, holders in list(self.nodes.get(node_id, {}).items()):
            for executor_id in list(holders):
                self.drop(node_id, partition, executor_id)

    def drop_executor(self, executor_id: str) -> None:
        for node_id, partition in list(self.executors.get(executor_id, ())):
            self.drop(node_id, partition, executor_id)
