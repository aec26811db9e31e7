"""`colspark report`: an event log as one web page."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path


def declare(parser: ArgumentParser) -> None:
    parser.description = "Write the page of an application's jobs as one file that needs no network."
    parser.add_argument(
        "log", type=Path, metavar="EVENT_LOG", help="a log, or a folder to take the newest from"
    )
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("report.html"), metavar="FILE", help="default: report.html"
    )
    parser.set_defaults(command=report)


def report(options: Namespace) -> int:
    from colspark.ui.event_log import EventLogError
    from colspark.ui.report import write_report

    try:
        write_report(options.log, options.output)
    except (EventLogError, OSError) as error:
        print(f"colspark report: {error}", file=sys.stderr)
        return 1
    print(f"Wrote {options.output.absolute()}")
    return 0
