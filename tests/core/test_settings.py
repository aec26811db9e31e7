import pickle
from pathlib import Path

import pytest

from colspark.core.settings import SECTIONS, Settings


@pytest.mark.parametrize(
    ("name", "given", "value"),
    [
        ("colspark.memory", "512m", 512 * 2**20),
        ("colspark.memory", " 1.5 GiB ", 3 * 2**29),
        ("colspark.memory", "2kb", 2048),
        ("colspark.memory", 4096, 4096),
        ("colspark.compile", "Always", "always"),
        ("spark.scheduler.mode", "fair", "FAIR"),
        ("spark.speculation", True, True),
        ("spark.locality.wait", "2min", 120),
        ("spark.locality.wait", "500", 0.5),
        ("spark.dynamicAllocation.executorIdleTimeout", "500", 500),
        ("spark.files", "a.txt, b.txt,", ("a.txt", "b.txt")),
    ],
)
def test_values_are_typed(name, given, value):
    assert pickle.loads(pickle.dumps(Settings({name: given})))[name] == value


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("colspark.memory", "lots"),
        ("colspark.memory", "0"),
        ("colspark.memory", "3x"),
        ("colspark.compile", "yes"),
        ("spark.task.cpus", "0"),
        ("spark.task.cpus", "1.5"),
        ("spark.speculation", "1"),
        ("spark.speculation.quantile", "nan"),
        ("spark.locality.wait", "-1s"),
    ],
)
def test_bad_value_is_named_with_what_it_must_be(name, given):
    with pytest.raises(ValueError, match=f"{name} is '{given}', but it must be"):
        Settings({name: given})


def test_unknown_names_are_kept_unless_they_claim_to_be_ours():
    settings = Settings({"spark.driver.memory": "4g", "spark.executorEnv.LANG": "C"})
    assert settings.given["spark.driver.memory"] == "4g"
    assert settings.executor_environment == {"LANG": "C"}
    with pytest.raises(ValueError, match="no setting 'colspark.compiel'.*colspark.compile"):
        Settings({"colspark.compiel": "never"})


@pytest.mark.parametrize("section", SECTIONS)
def test_the_docs_hold_the_table(section):
    rows = [
        f"| `{s.name}` | {f'`{s.default}`' if s.default else 'unset'} | {s.meaning} |"
        for s in SECTIONS[section]
    ]
    table = "\n".join(
        [f"## {section}", "", "| setting | default | meaning |", "|---|---|---|", *rows, "", ""]
    )
    assert table in (Path(__file__).parents[2] / "docs/settings.md").read_text() + "\n"
