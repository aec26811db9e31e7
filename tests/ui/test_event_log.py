import json
from pathlib import Path

import pytest

from colspark.core.metrics import StepMetrics
from colspark.ui import views
from colspark.ui.event_log import EventLogError, EventLogWriter, read_events
from colspark.ui.report import read_history, write_report


@pytest.fixture
def log(story, tmp_path):
    metrics = {"rows_compiled": 3, "steps": {(0, 0): StepMetrics("map", 3, reason="né\n\ud800")}}
    return story.simple_job((0, 1, metrics), (0, 2, {})).write(tmp_path)


def events_of(log):
    return [event for _, event in read_events(log)]


def test_events_come_back_equal(story, log):
    assert events_of(log) == story.events


def test_a_log_of_format_version_1_still_opens():
    history = read_history(Path(__file__).with_name("version_1.jsonl"))
    first, second, failed = (views.job(history, job, now=None) for job in range(3))
    assert first["stages"][0]["metrics"]["shuffle_write_rows"] == 2
    assert [step.get("interpreted") for step in first["stages"][0]["steps"][:2]] == [None, 4]
    assert [stage["state"] for stage in second["stages"]] == ["skipped", "succeeded"]
    assert "ZeroDivisionError" in failed["failure"]
    assert history.has_ended


def test_a_log_cut_anywhere_after_its_header_opens(story, log, tmp_path):
    whole = log.read_bytes()
    for length in range(whole.index(b"\n"), len(whole), 23):
        log.write_bytes(whole[:length])
        events = events_of(log)
        assert events == story.events[: len(events)]
        assert len(events) >= whole[:length].count(b"\n") - 1
        write_report(log, tmp_path / "report.html")


def test_an_editor_may_add_a_mark_carriage_returns_and_blank_lines(story, log):
    log.write_bytes(b"\xef\xbb\xbf" + log.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert events_of(log) == story.events


def test_events_and_fields_of_a_later_release_are_skipped(story, log):
    log.write_text(log.read_text().replace('"time":', '"new":1,"time":') + '{"event":"New","time":1}\n')
    assert events_of(log) == story.events


@pytest.mark.parametrize(
    ("line", "text", "message"),
    [
        (0, '{"format": "colspark-event-log", "version": 2}', "version 2, and needs a later colspark"),
        (0, '{"Event":"SparkListenerLogStart"}', "not a colspark event log"),
        (2, "{oops", "line 3: not an event"),
        (2, "[]", "line 3: not an event"),
        (2, '{"event":"JobEnded","time":1}', "line 3: not an event"),
        (2, '{"event":"ApplicationEnded","time":"noon"}', "line 3: not an event"),
        (2, '{"event":"ApplicationEnded","time":NaN}', "line 3: not an event"),
        (2, "", "does not follow from the lines before"),
    ],
)
def test_a_damaged_log_is_named_and_no_report_is_written(log, tmp_path, line, text, message):
    lines = log.read_text().splitlines()
    lines[line] = text
    log.write_text("\n".join(lines) + "\n")
    with pytest.raises(EventLogError, match=message):
        write_report(log, tmp_path / "report.html")
    assert not (tmp_path / "report.html").exists()


def test_a_report_never_replaces_its_log(story, log):
    with pytest.raises(EventLogError, match="overwrite"):
        write_report(log.parent, log)
    assert events_of(log) == story.events


def test_an_unusable_folder_is_refused_at_once(log):
    for folder in (str(log), "hdfs://cluster/logs"):
        with pytest.raises(EventLogError, match="spark.eventLog.dir"):
            EventLogWriter(folder)


def test_a_log_that_cannot_be_written_warns_once_and_harms_no_other(story, log, caplog):
    before = log.read_bytes()
    story.write(log.parent)
    assert [record.name for record in caplog.records].count("colspark") == 1
    assert log.read_bytes() == before


def test_a_context_logs_its_whole_life(make_sc, tmp_path):
    sc = make_sc(**{"spark.eventLog.enabled": "true", "spark.eventLog.dir": f"file://{tmp_path}/logs"})
    sc.parallelize([(1, 2), (1, 3)], 2).reduceByKey(max).collect()
    path = tmp_path / "logs" / f"{sc.applicationId}.jsonl"
    sc.stop()
    kinds = [json.loads(line).get("event") for line in path.read_text().splitlines()]
    assert (kinds[1], kinds.count("TaskEnded"), kinds[-1]) == ("ApplicationStarted", 4, "ApplicationEnded")
    assert views.job(read_history(path), 0, now=None)["state"] == "succeeded"
