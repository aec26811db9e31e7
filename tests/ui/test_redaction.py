import json

import pytest

from colspark.core import events
from colspark.core.failed_rows import shortened
from colspark.core.metrics import StepMetrics
from colspark.ui import page, views
from colspark.ui.redaction import redact, redact_settings
from colspark.ui.report import write_report

URL = "postgresql://name:hunter2@host/db"
IN_ANY_TEXT = [
    URL,
    "redis://:hunter2@host:6379",
    "mongodb+srv://me@example.invalid:p@ss/hunter2@host/db",
    "s3a://AKIA:ab/hunter2@bucket/key",
    "https://hunter2@host/repository.git",
    "jdbc:oracle:thin:name/hunter2@host:1521:db",
    "name:hunter2@tcp(host:3306)/db",
    "jdbc:sqlserver://host;user=name;PASSWORD=hunter2;encrypt=true",
    "https://host/file?X-Amz-Signature=hunter2&x=1",
    "https://host/file?sv=1&sig=hunter2",
    "https://host/maps?key=hunter2",
    "-Djavax.net.ssl.keyStorePassword=hunter2",
    "connect(password = 'my hunter2')",
    '{"client_secret":"hunter2"}',
    "Authorization: Bearer hunter2",
]


@pytest.mark.parametrize("text", IN_ANY_TEXT)
def test_secrets_are_hidden_in_any_text_and_hiding_twice_changes_nothing(text):
    hidden = redact(f"Could not open {text} today")
    assert "hunter2" not in hidden and hidden.startswith("Could not open ") and hidden.endswith(" today")
    assert redact(hidden) == hidden
    assert "hunter2" not in redact_settings({"my.option": text})["my.option"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, "hunter2") for name in ("my.dbPassword", "db.pass", "authtoken", "spark.executorEnv.X")),
        *((f"fs.{name}", "hunter2") for name in ("s3a.secret.key", "azure.account.key.me", "azure.sas.me")),
        ("options", "--db-password hunter2"),
        ("options", "token: hunter2"),
        ("url", "postgresql://name:my hunter2@host/db"),
        ("pem", "-----BEGIN RSA PRIVATE KEY-----hunter2"),
    ],
)
def test_settings_are_hidden_by_their_name_or_value(name, value):
    assert redact_settings({name: value}) == {name: "(hidden)"}


def test_a_row_that_is_cut_short_within_a_password_does_not_show_its_start():
    for width in range(250, 290):
        assert "hunter2" not in redact(shortened(("x" * width, "postgresql://name:hunter2222@host/db")))
    assert redact("Waiting for dask://host:8786...") == "Waiting for dask://host:8786..."


def test_harmless_text_is_shown():
    names = ["tokenizer", "password strength", "Secret Santa", "token counts"]
    urls = ["http://host:8080/@name", "abfss://box@account/x", "dask://host:8786", "me@example.invalid"]
    for value in [*names, *urls]:
        settings = dict.fromkeys(["spark.app.name", "my.Tokenizer", "max_tokens", "bypass", "design"], value)
        assert redact_settings(settings) == settings
    code = "token = line.split(); sorted(words, key=len); lambda token: token == 'a'"
    assert redact(code) == code
    assert redact(URL) == "postgresql://name:(hidden)@host/db"


@pytest.fixture
def leaky(make_story):
    story = make_story(name=URL, settings={"my.url": URL, "spark.app.name": "tokenizer"})
    stage = story.stage(0, 1, steps=(URL,), name=URL)
    story.add(events.JobStarted, 0, 0, "collect", URL, URL, URL, (URL,), URL, (stage,), ())
    story.add(events.NodeNamed, 0, 0, URL)
    story.submit(stage)
    story.task(stage, 0, 0, 1, "failed", failure=URL)
    story.task(stage, 0, 1, 2, rows_interpreted=1, steps={(0, 0): StepMetrics("map", 0, 0, 1, URL, URL)})
    story.add(events.ExecutorRemoved, 2, "one", URL)
    story.end_job(2, failure=URL)
    return story


def test_no_event_carries_a_secret_to_the_page_or_the_log(leaky, tmp_path):
    for text in (page.to_json(views.everything(leaky.history())), leaky.write(tmp_path).read_text()):
        assert "hunter2" not in text and "name:(hidden)@host" in text and "tokenizer" in text


def test_a_report_hides_what_an_older_log_holds(leaky, tmp_path):
    log = leaky.write(tmp_path)
    log.write_text(log.read_text().replace("(hidden)", "hunter2"))
    assert json.loads(log.read_text().splitlines()[1])["name"] == URL
    write_report(log, tmp_path / "report.html")
    assert "hunter2" not in (tmp_path / "report.html").read_text()
