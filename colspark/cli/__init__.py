"""The `colspark` command. May import every other layer."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

import colspark
from colspark.cli import report, run


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="colspark", description="PySpark's RDD API without the JVM.")
    parser.add_argument("--version", action="version", version=f"colspark {colspark.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    run.declare(commands.add_parser("run", help="run a PySpark script", allow_abbrev=False))
    report.declare(commands.add_parser("report", help="turn an event log into a web page"))
    options = parser.parse_args(arguments)
    return options.command(options)
