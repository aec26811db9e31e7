import json
import os
import random
from collections import Counter, defaultdict, namedtuple
from datetime import date
from operator import add

import pyarrow as pa
import pytest

import colspark
from colspark.core.errors import NotCompiled
from colspark.sql import Row

from . import json_documents

DOCUMENTS = int(os.environ.get("COLSPARK_TEST_DOCUMENTS", "20000"))
PICKED = ["id", "city", "lines"]
Point = namedtuple("Point", "x y")


def orders(count=300):
    rng = random.Random(1)
    made = []
    for i in range(count):
        order = {
            "id": i,
            "city": rng.choice(["Oslo", "Köln", 'a "b"\n']),
            "price": rng.choice([2, 2.5, 7.25]),
        }
        order["user"] = {"id": f"u{i % 7}", "vip": i % 3 == 0}
        order["lines"] = [{"sku": f"s{j}", "n": j + i % 2} for j in range(i % 4)]
        order["note"] = rng.choice([None, "late", ""])
        if i % 2:
            order["tags"] = rng.sample(["red", "big", "neu"], i % 3)
        if i % 5 == 0:
            order["marks"] = {rng.choice("abc"): i, "d": 1}
        made.append(json.dumps(order, ensure_ascii=i % 2 == 0))
    return made


ORDERS = orders()


def guarded(read):
    def parse(line):
        try:
            return read(json.loads(line))
        except json.JSONDecodeError:
            return None

    return parse


def check_generated(kernels, function, lines, share):
    """Every line gives what CPython gives, and this share of them finishes in the kernel."""

    def outcome(line):
        try:
            return repr(function(line))
        except Exception as error:
            return type(error)

    expected = [(line, outcome(line)) for line in lines]
    good = [(line, result) for line, result in expected if isinstance(result, str)]
    results = kernels.run(kernels.sc.parallelize([line for line, _ in good], 1).map(function).collect)
    assert [(line, repr(result)) for (line, _), result in zip(good, results, strict=True)] == good
    assert kernels.metrics.rows_compiled >= share * len(good)
    for line, error in [pair for pair in expected if not isinstance(pair[1], str)][:6]:
        with pytest.raises(Exception) as raised:  # noqa: PT011
            kernels.sc.parallelize([*(own for own, _ in good[:50]), line], 1).map(function).collect()
        assert type(raised.value.__cause__) is error


@pytest.fixture(scope="module")
def documents():
    return json_documents.documents(random.Random(2), DOCUMENTS)


@pytest.fixture(scope="module")
def records():
    return json_documents.records(random.Random(3), DOCUMENTS // 4)


def test_generated_documents_come_back_as_cpython_gives_them(kernels, documents):
    check_generated(kernels, guarded(lambda value: value), documents, 0.98)


@pytest.mark.parametrize(
    "options",
    [{}, {"sort_keys": True, "separators": (",", ":"), "ensure_ascii": False}, {"indent": 2}],
    ids=["plain", "compact", "indented"],
)
def test_generated_documents_are_written_as_cpython_writes_them(kernels, documents, options):
    sort_keys, separators = options.get("sort_keys", False), options.get("separators")
    is_ascii, indent = options.get("ensure_ascii", True), options.get("indent")

    def dump(value):
        return json.dumps(
            value, sort_keys=sort_keys, separators=separators, ensure_ascii=is_ascii, indent=indent
        )

    check_generated(kernels, guarded(dump), documents[: DOCUMENTS // 4], 0.97)


def changed(r):
    r["id"] = r.pop("name", 1.5)
    r["new"] = len(r)
    return r


@pytest.mark.parametrize(
    "read",
    [
        lambda r: (r.get("id"), r.get("name", 0), r.get("tags", []), "" in r, r.get("user", {}).get("id")),
        lambda r: (len(r), list(r), [isinstance(value, str) for value in r.values()]),
        changed,
    ],
    ids=["fields", "members", "changed"],
)
def test_fields_of_generated_records(kernels, records, read):
    check_generated(kernels, guarded(read), records, 0.95)


def with_totals(r):
    r["total"] = sum(line["n"] for line in r["lines"]) * r["price"]
    r["city"] = r["city"].upper()
    r.update({"ok": r["total"] > 3}, none=None)
    r.setdefault("tags", "none")
    r.pop("note")
    return r


def with_nested_change(r):
    user = r["user"]
    user["id"] = user["id"] + "!"
    for line in r["lines"]:
        line["order"] = r["id"]
    return r, r["user"]["id"]


def with_default_filled(r):
    if r["note"] is None:
        r["note"] = "none"
    r["skus"] = [line["sku"] for line in r["lines"]]
    return r, len(r["skus"])


def with_all_text_stripped(r):
    for key, value in r.items():
        if isinstance(value, str):
            r[key] = value.strip("O")
    return r


def with_missing_caught(r):
    try:
        return r["tags"][0]
    except KeyError:
        return "no tags"
    except IndexError:
        return "empty"


def dig(value, path, default=None):
    for key in path.split("."):
        if not isinstance(value, dict) or value.get(key) is None:
            return default
        value = value[key]
    return value


def with_containers_put_in(r):
    user = r.pop("user")
    r["buyer"], r["meta"] = user, {"ids": [r["id"]], "v": 2}
    return r, r["buyer"]["id"], r["meta"]["ids"][0]


def with_fields_picked(r):
    picked = {}
    for key in PICKED:
        picked[key] = r[key]
    return picked, [len(str(r.get(key))) for key in ("note", "price")]


@pytest.mark.parametrize(
    "read",
    [
        lambda r: (dig(r, "user.id").upper(), dig(r, "marks.d", 0) + 1, dig(r, "note.x")),
        with_fields_picked,
        with_containers_put_in,
        lambda r: ({k: r[k] for k in PICKED}, {k: r[k] for k in ("id", "tags", "marks") if k in r}),
        lambda r: (r.get("marks") or {}, {k: v for k, v in r.items() if v is not None}),
        lambda r: (
            r["user"] == {"id": "u1", "vip": False},
            Counter(r.get("marks", {})),
            defaultdict(int, r["user"]),
        ),
        lambda r: ({"city": 1, "first": r["id"], **r["user"]}, {**r, **r["user"]}),
        lambda r: (Row(**r["user"]), "{id}".format(**r["user"]), {**r["user"], "day": date(2020, 1, 2)}),
        lambda r: (r["id"] + 1, r["price"] * 2, r["city"].lower(), r["user"]["id"][1:], not r["user"]["vip"]),
        lambda r: (r["user"], r["lines"], r.get("tags"), r.get("tags") or [], r.get("marks", {})),
        lambda r: (
            r["note"] is None,
            r["note"] or "-",
            r.get("never", 3),
            r.get(1),
            None in r,
            bool(r),
            r == {},
        ),
        lambda r: [(line["sku"], line["n"]) for line in r["lines"] if line["n"]],
        lambda r: (
            "red" in r.get("tags", []),
            ",".join(sorted(r.get("tags", ()))),
            r["lines"][-1:],
            len(r["lines"]),
        ),
        lambda r: [(key, value + 1) for key, value in r.get("marks", {}).items()],
        lambda r: (sorted(r.keys()), "tags" in r.keys(), all(key in r for key in ("id", "tags"))),  # noqa: SIM118
        lambda r: (
            isinstance(r, dict),
            isinstance(r["lines"], list),
            type(r["price"]) is int,
            r["user"] != "x",
        ),  # noqa: E711
        lambda r: f"{r['id']:04d} {r['price']:.1f} {r['note']} {r['user']['vip']}",
        lambda r: ({**r, "id": "x"}, dict(r, more=1), r | {"y": 2.5}, r.copy()),
        lambda r: json.dumps({"who": r["user"], "n": [line["n"] for line in r["lines"]], "p": r["price"]}),
        with_totals,
        with_nested_change,
        with_default_filled,
        with_all_text_stripped,
        with_missing_caught,
    ],
)
def test_what_is_done_with_a_record(kernels, read):
    kernels.check(lambda line: read(json.loads(line)), ORDERS)


def dated(r):
    r["day"] = date.fromisoformat(r["day"])
    return r


def test_a_value_that_json_cannot_hold_makes_a_record_of_the_usual_keys(kernels):
    lines = [json.dumps({"n": n, "day": f"2024-01-{n + 1:02d}"}) for n in range(30)]
    odd = '{"day": "2024-02-02", "n": 1}'

    def parse(line):
        r = json.loads(line)
        r["day"] = date.fromisoformat(r["day"])
        return r

    kernels.check(parse, lines, [odd])
    parsed = kernels.sc.parallelize([*lines, odd], 1).map(json.loads)
    for rows in parsed.map(dated), parsed.cache().map(dated):
        assert repr(kernels.run(rows.collect)) == repr([parse(line) for line in [*lines, odd]])
        assert kernels.metrics.rows_stepped_aside == 1


def test_errors_are_cpythons(kernels):
    odd = [
        "{}",
        '{"id": null}',
        "[1]",
        "",
        '{"id": 1} x',
        '{"id": "a"}',
        '{"id": 1e3}',
        '{"id": ' + "9" * 30 + "}",
    ]
    kernels.check(lambda line: json.loads(line)["id"] + 1, ORDERS, odd)


def test_documents_may_be_anywhere_in_a_row(kernels):
    kernels.check(lambda line: json.loads(line.split("\t")[1])["id"], [f"[info]\t{o}" for o in ORDERS])
    kernels.check(lambda row: json.loads(row[1])["city"], [(1, o.encode()) for o in ORDERS], [(1, b"\xff")])
    wrapped = [json.dumps({"body": order}) for order in ORDERS]
    kernels.check(lambda line: json.loads(json.loads(line)["body"])["user"]["vip"], wrapped)
    kernels.check(json.loads, ["1", "2.5", "null", '"a"', "true"])
    kernels.check(json.loads, ["[1, 2.5]", "[]", "[[1], 2]"])


def test_libraries_may_be_imported_in_the_function(kernels):
    def parse(line):
        import json as own
        from datetime import date

        return date.fromordinal(1 + own.loads(line)["id"])

    kernels.check(parse, ORDERS, ["{"])


def test_nesting_past_the_limit_steps_aside(kernels):
    lines = ['{"a":' * depth + "1" + "}" * depth for depth in (1, 64, 65, 300)]
    assert kernels.run(kernels.sc.parallelize(lines, 1).map(json.loads).collect) == list(
        map(json.loads, lines)
    )
    assert kernels.metrics.rows_stepped_aside == 2


def test_large_documents(kernels):
    rows = [
        json.dumps({"v": list(range(20_000)), "w": {f"k{i}": "é" * i for i in range(n)}}) for n in (3, 400)
    ]
    kernels.check(lambda line: json.dumps(json.loads(line), sort_keys=True), rows)
    kernels.check(lambda line: (sum((r := json.loads(line))["v"]), len(r["w"])), rows)


def test_guesses_widen_when_the_rows_change(kernels, tmp_path):
    for name, value in ("a", 1), ("b", 0.5):
        (tmp_path / f"{name}.json").write_text((json.dumps({"v": value}) + "\n") * 3000)
    values = kernels.sc.textFile(str(tmp_path), 1).map(lambda line: json.loads(line)["v"])
    assert kernels.run(values.collect) == [1] * 3000 + [0.5] * 3000
    assert kernels.metrics.rows_compiled > 5700


def test_a_function_of_a_partition_starts_again_with_a_wider_guess(kernels):
    def values(lines):
        for line in lines:
            yield json.loads(line).get("v")

    expected = [*range(5000), "rare", *range(5000), 0.5]
    lines = kernels.sc.parallelize([json.dumps({"v": value}) for value in expected], 8).coalesce(1)
    assert repr(kernels.run(lines.mapPartitions(values).collect)) == repr(expected)
    assert kernels.metrics.rows_compiled == len(expected)


def test_records_stay_native_through_caches_shuffles_and_states(kernels):
    expected = list(map(json.loads, ORDERS))
    parsed = kernels.sc.parallelize(ORDERS, 2).map(json.loads).cache()
    by_user = parsed.keyBy(lambda r: r["user"]["id"])
    users = sorted({r["user"]["id"] for r in expected})
    groups = {user: [r for r in expected if r["user"]["id"] == user] for user in users}

    def jobs():
        assert parsed.collect() == expected
        assert parsed.map(lambda r: (r["city"], r["price"])).reduceByKey(add).count() == 3
        latest = by_user.reduceByKey(lambda a, b: a if a["id"] > b["id"] else b)
        assert latest.collectAsMap() == {user: rows[-1] for user, rows in groups.items()}
        totals = by_user.groupByKey().mapValues(lambda rows: sum(r["id"] for r in rows))
        assert totals.collectAsMap() == {user: sum(r["id"] for r in rows) for user, rows in groups.items()}
        joined = by_user.join(latest).map(lambda pair: pair[1][1]["id"] - pair[1][0]["id"])
        assert joined.reduce(add) == sum(groups[r["user"]["id"]][-1]["id"] - r["id"] for r in expected)
        assert parsed.max(key=lambda r: r["id"]) == expected[-1]
        assert parsed.top(2, key=lambda r: r["id"]) == expected[:-3:-1]
        assert parsed.map(with_totals).collect() == [with_totals(json.loads(order)) for order in ORDERS]
        assert parsed.collect() == expected

    kernels.run(jobs)
    assert kernels.metrics.rows_interpreted == kernels.metrics.rows_stepped_aside == 0
    assert "-> JSON dict" in parsed.explain()
    assert "tuple[str, int]" in parsed.map(lambda r: (r["city"], r["id"])).explain()


def test_a_udf_guesses_from_its_first_rows():
    total = colspark.udf(lambda line: json.loads(line)["id"] * 2)
    assert total(pa.array(ORDERS)).to_pylist() == list(range(0, 2 * len(ORDERS), 2))
    assert total.explain(pa.array(ORDERS)).endswith("-> int: compiled")


def test_a_change_that_an_earlier_row_would_show_does_not_compile(kernels):
    def exploded(line):
        r = json.loads(line)
        for tag in r.get("tags", []):
            r["tag"] = tag
            yield r

    with pytest.raises(Exception, match="an earlier row may hold") as raised:
        kernels.sc.parallelize(ORDERS, 1).flatMap(exploded).collect()
    assert isinstance(raised.value.__cause__ or raised.value, NotCompiled)


@pytest.mark.parametrize(
    "write",
    [
        lambda r: json.dumps(r),
        lambda r: json.dumps([{r[1]: r[0], None: 1}, {1.5: True}, Counter(r[0])]),
        lambda r: json.dumps({word: len(word) for word in r[0].split()}, sort_keys=True, indent=1),
        lambda r: json.dumps({"b": r[0], "a": [r[1], None, True], "é": {}, "c": ()}, sort_keys=True),
        lambda r: json.dumps([Point(r[1], r[2]), Row(a=r[0]), r[0].split()], separators=[";", "="]),
        lambda r: json.dumps({"words": r[0].split(), "n": {"x": r[2]}}, indent="\t", ensure_ascii=False),
        lambda r: json.dumps({"day": date.fromordinal(700_000 + r[1] % 99)}, default=str),
        lambda r: json.dumps(r[2], allow_nan=False),
    ],
)
def test_values_are_written_as_cpython_writes_them(kernels, write):
    floats = [0.1, -0.0, 1e22, 1e16, float("inf"), float("-inf"), float("nan")]
    kernels.check(write, [(s, 7 - 3**i, floats[i % 7]) for i, s in enumerate(json_documents.STRINGS)])
