"""Reads the FAIR pools of `spark.scheduler.allocation.file`."""

from __future__ import annotations

from colspark.core.settings import COUNT, POSITIVE, Settings, SettingType, one_of
from colspark.scheduler.pool import PoolRule

_SETTING = "spark.scheduler.allocation.file"
_PROPERTIES: dict[str, tuple[SettingType, str]] = {
    "weight": (POSITIVE, "1"),
    "minShare": (COUNT, "0"),
    "schedulingMode": (one_of("FIFO", "FAIR"), "FIFO"),
}


def read_pools(settings: Settings) -> list[PoolRule]:
    path = settings[_SETTING]
    if path is None or settings["spark.scheduler.mode"] != "FAIR":
        return []
    # Few programs have such a file, and the rest should not pay for this import.
    from xml.etree import ElementTree

    def refuse(problem: str) -> ValueError:
        return ValueError(f"Could not read pools from {path} ({_SETTING}): {problem}.")

    try:
        root = ElementTree.parse(path.removeprefix("file://").removeprefix("file:")).getroot()
    except (OSError, LookupError, ValueError, ElementTree.ParseError) as error:
        raise refuse(str(error)) from error
    rules: dict[str, PoolRule] = {}
    for pool in root.iterfind("{*}pool"):
        name = pool.get("name")
        if not name or name in rules:
            raise refuse(f"there are two pools named {name!r}" if name else "a <pool> has no name")
        values = []
        for tag, (kind, default) in _PROPERTIES.items():
            text = pool.findtext("{*}" + tag, default).strip()
            try:
                values.append(kind.parse(text))
            except (ValueError, KeyError):
                raise refuse(f"the {tag} of {name!r} is {text!r}, but it must be {kind.expects}") from None
        weight, min_share, mode = values
        rules[name] = PoolRule(name, weight, min_share, mode == "FAIR")
    if not rules and root.tag.rpartition("}")[2] != "allocations":
        raise refuse("it must hold <pool> elements inside <allocations>")
    return list(rules.values())
