from operator import add

from colspark.executor.fusion import table


def test_a_flat_map_with_more_keys_than_memory_starts_again_and_spills(make_sc, monkeypatch):
    largest = []
    grow = table.NativeTable._grow

    def watched(self, machine):
        granted = grow(self, machine)
        largest.append(machine["entry room"])
        return granted

    monkeypatch.setattr(table.NativeTable, "_grow", watched)
    sc = make_sc("local[1]", **{"colspark.memory": "4m"})
    pairs = sc.parallelize([1_000_000], 1).flatMap(range).map(lambda x: (x // 2, x))
    assert pairs.reduceByKey(add).values().sum() == sum(range(1_000_000))
    assert max(largest) <= 262_144
