from operator import add
from xml.etree import ElementTree

from colspark.ui.lineage import MAX_STAGES, lineage_html


def texts(html):
    return [element.text for element in ElementTree.fromstring(html).iterfind(".//{*}text")]


def test_shuffles_cut_stages_and_drawing_runs_nothing(sc):
    pairs = sc.range(10).map(lambda x: (x, 1 / 0))
    html = pairs.reduceByKey(add, 3).cache().join(pairs, 5).values()._repr_html_()
    drawn = texts(html)
    assert [text for text in drawn if text and text.startswith("Stage")] == [
        f"Stage {n}" for n in (1, 2, 3, 4)
    ]
    assert {"reduceByKey", "join", "values", "● persisted", "5 partitions"} <= set(drawn)
    assert html.count("<title>shuffle</title>") == 3


def test_deep_lineage_stays_small(sc):
    rdd = sc.parallelize([(1, 1)])
    for _ in range(50):
        rdd = rdd.map(tuple).reduceByKey(add)
    for _ in range(10_000):
        rdd = rdd.map(tuple)
    html = rdd._repr_html_()
    assert f"in {MAX_STAGES} stages, the latest of more" in html
    assert "… 9,992 more" in texts(html)


def test_names_stay_text(sc):
    node = sc.range(1)._recipe.freeze()
    node.call_site = "<i>&.py:1"
    assert {"<i>&.py:1", "<b>"} <= set(texts(lineage_html(node, pending=["<b>"])))
