"""The web page as one string, with its style and scripts inside."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Mapping
from importlib.resources import files
from string import Template

# In the order in which they run.
SCRIPTS = ("elements.js", "patch.js", "timeline.js", "graph.js", "job.js", "job_list.js", "application.js")


def to_json(view: object) -> str:
    """JSON that is also safe inside a script element: it is ASCII, and can open no tag or comment."""
    return json.dumps(view, separators=(",", ":"), default=_base64).replace("<", "\\u003c")


def render(views: Mapping[str, object]) -> str:
    """The page holding these views by their routes. With none, it asks its server for them."""
    style, script = _asset("page.css"), "\n".join(map(_asset, SCRIPTS))
    # Only our own script and style can run, so even a slip in escaping would not execute users' text.
    policy = f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; img-src data:"
    if not views:
        policy += "; connect-src 'self'"
    data = "\n".join(
        f'<script type="application/json" id="api/{route}">{to_json(view)}</script>'
        for route, view in views.items()
    )
    return Template(_asset("page.html")).substitute(policy=policy, style=style, script=script, data=data)


def _asset(name: str) -> str:
    return files("colspark.ui").joinpath("assets", name).read_text(encoding="utf-8")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _digest(text: str) -> str:
    return f"'sha256-{_base64(hashlib.sha256(text.encode()).digest())}'"
