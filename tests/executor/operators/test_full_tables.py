import weakref
from operator import add

from colspark.runtime.table import entries, keyed


def test_a_flat_map_with_more_keys_than_memory_starts_again_and_spills(make_sc, monkeypatch):
    largest = []
    grow = entries.Entries.grant

    def watched(self, frame, *request):
        granted = grow(self, frame, *request)
        largest.append(len(self._rows))
        return granted

    monkeypatch.setattr(entries.Entries, "grant", watched)
    sc = make_sc("local[1]", **{"colspark.memory": "4m"})
    pairs = sc.parallelize([1_000_000], 1).flatMap(range).map(lambda x: (x // 2, x))
    assert pairs.reduceByKey(add).values().sum() == sum(range(1_000_000))
    assert max(largest) <= 262_144


def test_a_table_that_was_too_full_gives_its_memory_back(make_sc, monkeypatch):
    blocks, held = [], []
    grow = entries.Entries.grant

    def watched(self, frame, *request):
        if not self.count:
            held.append(sum(block().nbytes for block in blocks if block() is not None))
        granted = grow(self, frame, *request)
        blocks.extend(map(weakref.ref, [self._rows, self._index]))
        return granted

    monkeypatch.setattr(entries.Entries, "grant", watched)
    sc = make_sc("local[1]", **{"colspark.memory": "4m", "colspark.compile": "always"})
    pairs = sc.parallelize([300_000], 1).flatMap(range).map(lambda x: (x, x))
    assert pairs.reduceByKey(add).count() == 300_000
    assert len(held) > 1
    assert max(held) < 1 << 20


def test_a_table_that_moved_to_python_takes_the_next_unit(make_sc, monkeypatch):
    monkeypatch.setattr(entries, "CACHED_BYTES", 0)
    sc = make_sc("local[1]", **{"colspark.memory": "8m", "colspark.compile": "always"})
    short = sc.range(160_000, numSlices=8).map(lambda i: (i % 20_000, 1))
    long = sc.parallelize([(i, 2**70) for i in range(20_000)], 1)
    assert set((short + long).reduceByKey(add, 1).collect()) == {(i, 2**70 + 8) for i in range(20_000)}


def test_a_key_has_one_state_when_rebuilding_a_table_moves_it_to_python(make_sc, monkeypatch):
    monkeypatch.setattr(keyed, "MIN_COMPACTED_BYTES", 300_000)
    monkeypatch.setattr(entries, "CACHED_BYTES", 1 << 30)
    sc = make_sc("local[1]", **{"colspark.compile": "always"})

    def merge(a, b):
        return a + b if max(a, b) > 2**61 else 2 * (a % 1000) + b

    rows = [(f"{i % 2000:040}", i if i % 20 else 2**62) for i in range(6000)]
    rows += [(f"{i % 15_000:040}", i) for i in range(6000, 30_000)]
    states = {}
    for key, value in rows:
        states[key] = merge(states[key], value) if key in states else value
    assert sc.parallelize(rows, 1).reduceByKey(merge).collectAsMap() == states
