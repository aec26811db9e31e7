import csv
import io
import random

import pytest

PIECES = [
    "a",
    "bc",
    "é",
    "1.5",
    "x" * 29,
    " ",
    ",",
    ",",
    ",",
    ";",
    '"',
    '""',
    "'",
    "\\",
    "\n",
    "\r",
    "\r\n",
    "\0",
]
DIALECTS = [
    {},
    {"delimiter": ";", "quotechar": "'", "skipinitialspace": True},
    {"escapechar": "\\", "doublequote": False},
    {"quoting": csv.QUOTE_NONE, "escapechar": "\\"},
    {"strict": True},
    {"delimiter": " ", "skipinitialspace": True},
]


def noise(rng, pieces=PIECES):
    return "".join(rng.choices(pieces, k=rng.randrange(9)))


def written(rng):
    text = io.StringIO()
    fields = [noise(rng) for _ in range(rng.randrange(5))]
    csv.writer(text, quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])).writerow(fields)
    return text.getvalue()


def reader_with(options):
    delimiter, quote = options.get("delimiter", ","), options.get("quotechar", '"')
    escape, quoting = options.get("escapechar"), options.get("quoting", csv.QUOTE_MINIMAL)
    doubles, skips = options.get("doublequote", True), options.get("skipinitialspace", False)
    strict = options.get("strict", False)
    return lambda lines: csv.reader(
        lines,
        delimiter=delimiter,
        quotechar=quote,
        escapechar=escape,
        quoting=quoting,
        doublequote=doubles,
        skipinitialspace=skips,
        strict=strict,
    )


@pytest.mark.parametrize("options", DIALECTS, ids=str)
def test_generated_text_is_read_as_cpython_reads_it(kernels, options):
    reader, rng = reader_with(options), random.Random(4)

    def read(text):
        try:
            return list(reader(io.StringIO(text)))
        except csv.Error:
            return [["error"]]

    texts = [rng.choice([noise, written])(rng) + rng.choice([noise, written])(rng) for _ in range(4000)]
    assert kernels.run(kernels.sc.parallelize(texts, 1).map(read).collect) == list(map(read, texts))
    # Text that ends after an escape, or within quotes when that is an error, is left to CPython.
    assert kernels.metrics.rows_compiled > 0.9 * len(texts) or options.get("strict")
    assert kernels.metrics.rows_compiled > 0


def test_values_span_the_lines_and_batches_of_a_partition(kernels):
    rng = random.Random(5)
    lines = "".join(written(rng) for _ in range(3000)).splitlines() + ['last,"open', "still"]
    batches = kernels.sc.parallelize(lines, 40).coalesce(1)
    assert kernels.run(batches.mapPartitions(csv.reader).collect) == list(csv.reader(lines))
    assert kernels.metrics.rows_compiled == len(lines)


LINES = ['1,"Way, The",2.5', '2,"A ""Quiet"" Year",', "3,Köln,7"]
NAMES = ["id", "title", "stars"]


@pytest.mark.parametrize(
    "read",
    [
        lambda line: next(csv.reader([line])),
        lambda line: list(csv.reader(line.splitlines(), "unix"))[0][1],  # noqa: RUF015
        lambda line: next(csv.reader([line.replace(",", "\t")], dialect=csv.excel_tab)),
        lambda line: [row for row in csv.reader(io.StringIO(line + "\r" + line, newline=""))],  # noqa: C416
        lambda line: next(csv.reader([line], quoting=csv.QUOTE_NONNUMERIC)),
        lambda line: next(csv.DictReader(io.StringIO(line), fieldnames=NAMES)),
        lambda line: [row["b"] for row in csv.DictReader(["a,b,a", "", line, line])],
        lambda line: list(csv.DictReader(io.StringIO("a,b,a\n" + line))),
    ],
)
def test_one_line_is_read(kernels, read):
    kernels.check(read, LINES[:2], [LINES[2], "1,2", "1,2,3,4", "a\nb", "x" * 200_000])


def without_header(lines):
    reader = csv.reader(lines)
    next(reader)
    for row in reader:
        yield row[1], len(row)


def typed(lines):
    for row in csv.DictReader(lines):
        row["id"] = int(row["id"])
        yield row


@pytest.mark.parametrize(
    "read",
    [
        csv.DictReader,
        lambda lines: csv.DictReader(lines, NAMES),
        lambda lines: csv.reader(line.replace("\0", "") for line in lines),
        lambda lines: ((row["title"], row.get("stars")) for row in csv.DictReader(lines)),
        without_header,
        typed,
    ],
)
def test_a_partition_is_read(kernels, read):
    lines = [",".join(NAMES), *LINES * 50, '4,"two', 'lines",1']
    rows = kernels.sc.parallelize(lines, 7).coalesce(1).mapPartitions(read)
    assert kernels.run(rows.collect) == list(read(iter(lines)))
    assert kernels.metrics.rows_compiled == len(lines)


def test_ragged_rows_get_restkey_and_restval(kernels):
    lines = kernels.sc.parallelize(["a,b", "1,2", "3", "4,5,6"], 1)
    rows = lines.mapPartitions(lambda part: csv.DictReader(part, restkey="more", restval=0))
    assert rows.collect() == [{"a": "1", "b": "2"}, {"a": "3", "b": 0}, {"a": "4", "b": "5", "more": ["6"]}]


def numbered(index, lines):
    if index == 0:
        next(lines)
    for row in csv.reader(lines):
        yield index, row[1]


def test_filters_share_the_kernel_unless_their_rows_may_step_aside(kernels):
    lines = ["# title", ",".join(NAMES), "", *LINES * 50, "8" * 30 + ",x,1"]
    kept = kernels.sc.parallelize(lines, 1).filter(bool).filter(lambda line: not line.startswith("#"))
    rows = kept.mapPartitionsWithIndex(numbered)
    assert rows.collect() == list(numbered(0, iter([lines[1], *lines[3:]])))
    assert "filter (2 times), mapPartitionsWithIndex" in rows.explain()
    odd = kept.filter(lambda line: line[0] != "i" and int(line.split(",")[0]) % 2).mapPartitions(csv.reader)
    assert kernels.run(odd.collect) == [row for row in csv.reader(lines[3:]) if int(row[0]) % 2]
    assert (kernels.metrics.rows_stepped_aside, kernels.metrics.rows_interpreted) == (1, 0)
