import math
import random
import statistics

import numpy as np
import pytest

from colspark.core.errors import JobFailed


def running_totals(rows):
    total = 0
    for row in rows:
        total += row
        yield total
    yield None


def changes(rows):
    previous = next(rows, "")
    for row in rows:
        if row != previous:
            yield previous + ">" + row
        previous = row


def divisors(n):
    for d in range(1, n + 1):
        if n % d == 0:
            yield d
    yield from (0, -n)


def test_generators_in_flat_map(kernels):
    assert kernels.run(kernels.sc.range(300, numSlices=1).flatMap(divisors).collect) == [
        d for n in range(300) for d in divisors(n)
    ]
    assert kernels.metrics.rows_compiled == 300


@pytest.mark.parametrize(
    ("function", "rows"),
    [
        (running_totals, range(400_000)),
        (changes, [f"w{i // 3}" for i in range(300_000)]),
        (lambda rows: (row.upper() for row in rows if "7" in row), [f"w{i}" for i in range(300_000)]),
        (lambda rows: [sum(row * 0.5 for row in rows)], range(1000)),
    ],
)
def test_functions_of_a_partition(kernels, function, rows):
    assert kernels.run(kernels.sc.parallelize(rows, 1).mapPartitions(function).collect) == list(
        function(iter(rows))
    )
    assert kernels.metrics.rows_compiled == len(rows)


def test_a_partition_is_replayed_without_repeating_outputs_or_accumulators(kernels):
    rows, seen = [*range(200_000), 2**62, 2**62, 5], kernels.sc.accumulator(0)

    def counted(index, rows):
        total = index
        for row in rows:
            seen.add(1)
            total += row
            yield total

    result = kernels.sc.parallelize(rows, 1).mapPartitionsWithIndex(counted).collect()
    assert (result, seen.value) == (list(running_totals(rows))[:-1], len(rows))


def test_an_endless_generator_can_be_taken_from(kernels):
    def forever(rows):
        n = next(rows)
        while True:
            n += 1
            yield n

    assert kernels.sc.parallelize([5], 1).mapPartitions(forever).take(3) == [6, 7, 8]


def test_one_row_may_have_more_outputs_than_a_batch(kernels):
    numbers = kernels.sc.parallelize([3, 700_000, 2], 1).flatMap(range)
    assert kernels.run(numbers.collect) == [*range(3), *range(700_000), *range(2)]
    assert kernels.metrics.rows_compiled == 3


def test_random_streams_differ_by_task_and_are_well_spread(kernels):
    draws = kernels.sc.range(20_000, numSlices=2).map(
        lambda _: (random.random(), random.uniform(2, 4), random.gauss(1, 3), random.randint(1, 6))
    )
    units, uniforms, normals, dice = zip(*kernels.run(draws.collect), strict=True)
    assert kernels.metrics.rows_compiled == len(set(units)) == 20_000
    assert statistics.fmean(uniforms) == pytest.approx(3, abs=0.05)
    assert statistics.stdev(normals) == pytest.approx(3, abs=0.15)
    assert set(dice) == {1, 2, 3, 4, 5, 6}


def test_a_row_that_steps_aside_keeps_its_draw(kernels):
    state = random.getstate()
    draws = kernels.sc.range(200_000, numSlices=1).map(lambda _: int(random.random() * 2.0**63 * 1.03125))
    too_large = sum(draw >= 2**63 for draw in kernels.run(draws.collect))
    assert too_large == kernels.metrics.rows_stepped_aside > 5000
    assert random.getstate() == state


def test_a_changed_global_or_helper_gets_no_stale_kernel(kernels):
    numbers, script = kernels.sc.range(10), {"SCALE": 2}
    scaled = eval("lambda x: x * SCALE", script)
    assert numbers.map(scaled).sum() == 90
    script["SCALE"] = 0.5
    assert numbers.map(scaled).sum() == 22.5
    for helper in (math.sqrt, abs, lambda x: x + 1, lambda x: x - 1):
        assert numbers.map(lambda x, helper=helper: helper(x)).collect() == list(map(helper, range(10)))


def test_changing_a_captured_number_compiles_once(kernels):
    from colspark.native import loader

    kernels.sc.range(10).filter(lambda x, limit=0: x > limit).count()
    loads = [loader._loaded.cache_info().misses]
    for limit in range(5):
        assert kernels.sc.range(10).filter(lambda x, limit=limit: x > limit).count() == 9 - limit
    assert loader._loaded.cache_info().misses == loads[0]


def test_the_reason_names_function_line_and_construct(kernels):
    def fingerprint(x):
        return id(str(x))

    line = fingerprint.__code__.co_firstlineno + 1
    with pytest.raises(
        JobFailed, match=rf"fingerprint \(test_control.py:{line}\): `id.*`: `id` does not compile"
    ):
        kernels.sc.range(10).map(fingerprint).collect()


def test_code_that_only_odd_rows_reach_must_be_pure_too(kernels):
    seen = [1]

    def remember(x):
        if isinstance(x, str):
            seen.append(1)
        return len(seen)

    with pytest.raises(JobFailed, match="may change a container"):
        kernels.sc.parallelize([1] * 500 + ["odd"] + [1], 1).map(remember).collect()


def test_a_huge_function_is_refused(kernels):
    scope = {}
    exec("def long(x):\n" + "    x = (x * 3 + 1) % 1001\n" * 3000 + "    return x", scope)
    with pytest.raises(JobFailed, match="so much code"):
        kernels.sc.range(10).map(scope["long"]).collect()


def test_a_function_imported_from_random_gives_each_task_its_own_stream(kernels):
    random.seed()
    draw = random.random
    assert len(set(kernels.sc.range(400, numSlices=4).map(lambda _: draw()).collect())) == 400


def test_a_reducer_that_counts_its_calls_is_not_fused_with_a_flat_map(kernels):
    calls = kernels.sc.accumulator(0)

    def counted(a, b):
        calls.add(1)
        return max(a, b)

    pairs = kernels.sc.parallelize([1, 2, 2**40, 3], 1).flatMap(lambda x: (yield x) or (yield x * x))
    with pytest.raises(JobFailed, match="while combining the rows of a `flatMap`"):
        pairs.reduce(counted)


def test_code_that_only_odd_rows_reach_may_not_extend_a_captured_list_by_another_name(kernels):
    seen = [1]

    def remember(x):
        alias = seen
        if isinstance(x, str):
            alias += [1]
        return len(seen)

    with pytest.raises(JobFailed, match="may change a container"):
        kernels.sc.parallelize([1] * 500 + ["odd", 1], 1).map(remember).collect()


RATES, SEEN = {"a": 2}, [1]


def sums_its_own(x):
    text, total, size, items = "", float(x), len(str(x)) * 2, sorted([x])
    other = total
    if isinstance(x, str):
        text += x
        total *= size
        size += len(x)
        other -= size
        items.append(x)
    return text, total + other, size, len(items), RATES.get(text)


def test_code_that_only_odd_rows_reach_may_change_what_the_function_made(kernels):
    kernels.check(sums_its_own, list(range(40)), ["7"])


def repeats(x):
    alias = SEEN
    if isinstance(x, str):
        alias *= 2
    return len(SEEN)


def passes_it_on(x):
    first = second = []
    for _ in range(2):
        second = first
        first = SEEN
    if isinstance(x, str):
        second += [1]
    return len(SEEN)


def hides_a_built_in():
    scope = {"SEEN": SEEN, "list": lambda items: items}
    exec("def f(x):\n a = list(SEEN)\n if isinstance(x, str): a += [1]\n return len(SEEN)", scope)
    return scope["f"]


@pytest.mark.parametrize("function", [repeats, passes_it_on, hides_a_built_in()])
def test_a_variable_that_may_hold_a_captured_list_is_not_taken_for_the_function_s_own(kernels, function):
    with pytest.raises(JobFailed, match="may change a container"):
        kernels.sc.range(3).map(function).collect()


@pytest.mark.parametrize("held", [(np.zeros(2),), [np.zeros(2), np.ones(2)]])
def test_counting_in_code_that_only_odd_rows_reach_may_change_a_captured_array(kernels, held):
    def shift(x):
        origin = held[0]
        if isinstance(x, str):
            origin += 1
        return held[0][0]

    with pytest.raises(JobFailed, match="may change a container"):
        kernels.sc.range(3).map(shift).collect()


ORIGIN, ORIGINS, NESTED, TICKETS = np.zeros(2), {"a": [np.zeros(2)]}, ([1],), iter([1, 2])


def shifts_an_array(x):
    if isinstance(x, str):
        origin = ORIGIN
        origin += 1
    return x


def shifts_an_array_in_a_dict(x):
    if isinstance(x, str):
        origin = ORIGINS["a"][0]
        origin += 1
    return x


def extends_a_list_in_a_tuple(x):
    if isinstance(x, str):
        NESTED[0].append(x)
    return x


def writes_through_out(x):
    return np.negative(ORIGIN, out=ORIGIN)[0] if isinstance(x, str) else ORIGIN[0]


def writes_through_copyto(x):
    return np.copyto(ORIGIN, 0.0) if isinstance(x, str) else ORIGIN[0]


@pytest.mark.parametrize(
    "function",
    [
        shifts_an_array,
        shifts_an_array_in_a_dict,
        extends_a_list_in_a_tuple,
        writes_through_out,
        writes_through_copyto,
    ],
)
def test_left_out_code_may_not_change_what_only_it_reads(kernels, function):
    with pytest.raises(JobFailed, match="may change a container"):
        kernels.sc.range(3).map(function).collect()


def test_left_out_code_may_not_read_a_captured_iterator(kernels):
    with pytest.raises(JobFailed, match="a captured iterator"):
        kernels.sc.range(3).map(lambda x: next(TICKETS) if isinstance(x, str) else x).collect()


def test_an_accumulator_in_left_out_code_excuses_only_its_own_update(kernels):
    odd = kernels.sc.accumulator(0)

    def counts(x):
        if isinstance(x, str):
            odd.add(1)
        return len(SEEN)

    def remembers(x):
        alias = SEEN
        if isinstance(x, str):
            odd.add(1)
            alias.append(1)
        return len(SEEN)

    assert kernels.sc.range(3).map(counts).collect() == [1, 1, 1]
    with pytest.raises(JobFailed, match="may change a container"):
        kernels.sc.range(3).map(remembers).collect()


@pytest.mark.parametrize("zero", [[[]] * 2, dict.fromkeys("ab", set())])
def test_the_reason_names_a_zero_value_that_each_key_must_copy(kernels, zero):
    pairs = kernels.sc.parallelize([(1, 2), (1, 3)]).aggregateByKey(zero, lambda s, _: s, lambda s, _: s)
    assert "as the zero value, of which each key needs its own copy" in pairs.explain()
