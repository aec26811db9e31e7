"""`colspark run`: a script that imports `pyspark`, with spark-submit's common flags."""

from __future__ import annotations

import logging
import os
import re
import sys
from argparse import PARSER, SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

import colspark
from colspark.api.conf import system_properties
from colspark.core import pyspark_alias
from colspark.core.settings import Settings

# Each flag that is short for a setting, with its argument and its help.
_FLAGS = {
    "--master": ("spark.master", "M", "where tasks run; default: local[*]"),
    "--name": ("spark.app.name", "NAME", "the application's name; default: the script's"),
    "--py-files": ("spark.submit.pyFiles", "F,...", ".py and .zip files for the script and tasks to import"),
    "--files": ("spark.files", "F,...", "files that SparkFiles.get finds"),
    "--archives": ("spark.archives", "F,...", "archives that SparkFiles.get finds unpacked"),
    "--num-executors": ("spark.executor.instances", "N", "the most workers of a cluster to take"),
    "--executor-cores": ("spark.executor.cores", "N", "the cores to take of each"),
    "--executor-memory": ("spark.executor.memory", "SIZE", "no effect; see the setting colspark.memory"),
    "--driver-memory": ("spark.driver.memory", "SIZE", "no effect"),
    "--driver-cores": ("spark.driver.cores", "N", "no effect"),
    "--total-executor-cores": ("spark.cores.max", "N", "no effect"),
    "--queue": ("spark.yarn.queue", "NAME", "no effect"),
}
_JVM_FLAGS = (
    "--class",
    "--jars",
    "--packages",
    "--exclude-packages",
    "--repositories",
    "--driver-class-path",
    "--driver-java-options",
    "--driver-library-path",
)
# A name, then `=`, `:` or just space, then its value.
_PROPERTY = re.compile(r"([^\s=:]+)\s*[=:]?\s*(.*)")


def declare(parser: ArgumentParser) -> None:
    parser.description = "Run a script with colspark in the place of pyspark, in its tasks too."
    add = parser.add_argument
    add("-c", "--conf", type=_assignment, action="append", default=[], metavar="K=V", help="a setting")
    add("--properties-file", type=Path, metavar="FILE", help="settings, one `name value` to a line")
    add("--ui", action="store_true", help="serve the web page of the jobs, and print its address")
    for flag, (setting, metavar, meaning) in _FLAGS.items():
        add(flag, dest=setting, metavar=metavar, help=meaning)
    add("--deploy-mode", choices=["client", "cluster"], default="client", help="only client is offered")
    for flag in _JVM_FLAGS:
        add(flag, dest=flag, help=SUPPRESS)
    add("-v", "--verbose", action="store_true", help="print the settings, and colspark's log")
    add("--version", action="version", version=f"colspark {colspark.__version__}")
    # As two arguments, these would lose a `--` that comes straight after the script.
    add("words", nargs=PARSER, metavar="SCRIPT", help="a Python file, and its own arguments")
    parser.set_defaults(command=run)


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise ArgumentTypeError(f"{text!r} is not of the form K=V")
    return name, value


def run(options: Namespace) -> int:
    options.script, *arguments = options.words[1:] if options.words[0] == "--" else options.words
    try:
        settings = _settings(options)
        source = Path(options.script).read_bytes()
        import_paths = _import_paths(settings["spark.submit.pyFiles"])
    except (ValueError, OSError) as error:
        print(f"colspark run: {error}", file=sys.stderr)
        return 2
    _report(options, settings)
    system_properties.update(settings.given)
    pyspark_alias.install()
    sys.argv = [options.script, *arguments]
    # The first entry is this command's own folder, where Python would have put the script's.
    sys.path[: 0 if sys.flags.safe_path else 1] = [str(Path(options.script).resolve().parent), *import_paths]
    return _run_as_main(source, os.path.abspath(options.script))


def _settings(options: Namespace) -> Settings:
    """Flags win over `--conf`, which wins over the file. What the script itself sets wins over all."""
    if options.deploy_mode == "cluster":
        raise ValueError(
            "--deploy-mode cluster is not offered. The driver runs here; use --master for tasks."
        )
    if options.script.endswith(".jar"):
        raise ValueError(f"{options.script} needs a JVM. colspark runs Python scripts only.")
    given = {"spark.app.name": Path(options.script).name}
    if options.properties_file:
        given |= _read_properties(options.properties_file)
    given |= options.conf
    given |= {name: value for name, _, _ in _FLAGS.values() if (value := vars(options)[name]) is not None}
    if options.ui:
        given["spark.ui.enabled"] = "true"
    return Settings(given | {f"spark.executorEnv.{pyspark_alias.VARIABLE}": "1"})


def _read_properties(path: Path) -> dict[str, str]:
    properties = {}
    for number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
        if (text := line.strip()) and not text.startswith(("#", "!")):
            if not (match := _PROPERTY.fullmatch(text)):
                raise ValueError(f"Line {number} of {path} does not start with the name of a setting.")
            properties[match[1]] = match[2]
    return properties


def _import_paths(py_files: tuple[str, ...]) -> list[str]:
    """Scripts import their modules before they start a context, which would be too late to add them."""
    local = [
        Path(name.removeprefix("file://")).absolute()
        for name in py_files
        if "://" not in name.removeprefix("file://")
    ]
    for path in local:
        if not path.exists():
            raise FileNotFoundError(f"{path}, named in --py-files, does not exist.")
    return [str(path.parent if path.suffix == ".py" else path) for path in local]


def _report(options: Namespace, settings: Settings) -> None:
    for flag in _JVM_FLAGS:
        if vars(options)[flag] is not None:
            print(f"colspark run: {flag} is ignored, since there is no JVM.", file=sys.stderr)
    if options.verbose:
        print(*(f"{name}={value}" for name, value in settings.given.items()), sep="\n", file=sys.stderr)
    if options.verbose or options.ui:
        # The page logs its address when it starts.
        log = logging.getLogger("colspark")
        log.addHandler(logging.StreamHandler())
        log.setLevel(logging.INFO)
        log.propagate = False


def _run_as_main(source: bytes, path: str) -> int:
    """Unlike with `runpy`, the script stays `__main__` for the threads and exit handlers that outlive it."""
    script = sys.modules["__main__"] = ModuleType("__main__")
    vars(script).update(__file__=path, __loader__=SourceFileLoader("__main__", path))
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(script))
    except Exception as error:
        # Print it as Python would, without this command's own frames.
        own_frame = error.__traceback__
        error.__traceback__ = own_frame and own_frame.tb_next
        sys.excepthook(type(error), error, error.__traceback__)
        return 1
    return 0
