"""Where the output of each shuffle is."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from colspark.core.events import StageInfo
from colspark.plan.lineage import ShuffleDependency
from colspark.plan.needs import EVERYTHING, NOTHING, Needs, covers, is_everything
from colspark.shuffle.output import MapOutput, is_partly_counted, keys_digest


class ShuffleStatus:
    """What is remembered of a shuffle between jobs. It keeps no part of the lineage alive."""

    def __init__(self, shuffle_id: int, stage_id: int, name: str, num_maps: int) -> None:
        self.id = shuffle_id
        self.stage_id = stage_id
        self.name = name
        # By map partition; None where it is missing.
        self.outputs: list[MapOutput | None] = [None] * num_maps
        # The map partitions on each executor that has any.
        self.held: defaultdict[str, set[int]] = defaultdict(set)
        self.num_missing = num_maps
        # The map partitions whose accumulator updates have been merged; a rerun adds nothing.
        self.counted: set[int] = set()
        self.attempts = 0
        # What its readers need of the rows. Once it has been attempted, this can only become everything.
        self.needs = NOTHING
        self.has_lost_outputs = False
        self.has_pruned_outputs = False
        # Its stage as last described.
        self.info: StageInfo | None = None
        self._snapshot: list[MapOutput] | None = None

    @property
    def is_complete(self) -> bool:
        return self.num_missing == 0

    def need(self, needs: Needs) -> bool:
        """Note what a reader needs, and say whether that is more than before."""
        if covers(self.needs, needs):
            return False
        self.needs = EVERYTHING if self.attempts or is_everything(needs) else self.needs | needs
        return True

    def missing(self) -> list[int]:
        return [partition for partition, output in enumerate(self.outputs) if output is None]

    def snapshot(self) -> list[MapOutput]:
        """The outputs of a complete shuffle: the same list until one is lost, and never changed."""
        if self._snapshot is None:
            self._snapshot = [output for output in self.outputs if output is not None]
        return self._snapshot

    def add(self, partition: int, output: MapOutput) -> None:
        self.outputs[partition] = output
        self.has_pruned_outputs |= output.is_pruned
        if output.needs_whole_groups:
            self.needs = EVERYTHING
        self.held[output.executor].add(partition)
        self.num_missing -= 1
        self._snapshot = None

    def drop(self, partition: int) -> str | None:
        """Forget an output, and return the executor that held it."""
        output = self.outputs[partition]
        if output is None:
            return None
        self.outputs[partition] = None
        self.held[output.executor].remove(partition)
        if not self.held[output.executor]:
            del self.held[output.executor]
        self.num_missing += 1
        self.has_lost_outputs = True
        self._snapshot = None
        return output.executor


class MapOutputTracker:
    """Every shuffle whose dependency is alive, by id."""

    def __init__(self) -> None:
        self.shuffles: dict[int, ShuffleStatus] = {}
        # How many outputs each executor holds.
        self.counts: Counter[str] = Counter()

    def add(self, shuffle: ShuffleStatus, partition: int, output: MapOutput) -> None:
        shuffle.add(partition, output)
        self.counts[output.executor] += 1

    def drop(self, shuffle: ShuffleStatus, partitions: list[int]) -> None:
        for partition in partitions:
            executor_id = shuffle.drop(partition)
            if executor_id is not None:
                self.counts[executor_id] -= 1
                if not self.counts[executor_id]:
                    del self.counts[executor_id]

    def drop_stale(self, dependency: ShuffleDependency) -> None:
        """Forget outputs that lack fields which are now needed.

        And those that were filtered by a join's small side, if a rerun gave that other keys.
        """
        own = self.shuffles[dependency.shuffle_id]
        if own.is_complete and own.has_pruned_outputs and is_partly_counted(own.snapshot()):
            own.needs = EVERYTHING
        if own.is_complete and own.has_pruned_outputs and is_everything(own.needs):
            self.drop(own, [i for i, output in enumerate(own.snapshot()) if output.is_pruned])
            own.has_pruned_outputs = False
        if dependency.small_side is None:
            return
        small = self.shuffles[dependency.small_side.shuffle_id]
        if own.is_complete and small.is_complete and small.has_lost_outputs:
            current = None, keys_digest(small.snapshot())
            self.drop(
                own, [i for i, output in enumerate(own.snapshot()) if output.filtered_by not in current]
            )

    def on_executor(self, executor_id: str) -> Iterator[tuple[ShuffleStatus, list[int]]]:
        if executor_id in self.counts:
            for shuffle in list(self.shuffles.values()):
                if executor_id in shuffle.held:
                    yield shuffle, sorted(shuffle.held[executor_id])
