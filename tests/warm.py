"""Python programs in processes of their own, forked from one that has the slow imports behind it."""

import multiprocessing
import os
import runpy
import shlex
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from dvc.repo import Repo

_FORKS = multiprocessing.get_context("forkserver")
_LIBRARIES = ["dvc.cli.parser", "dvc.repo", "great_expectations", "mlflow.store.tracking.sqlalchemy_store", "timm"]
_FORKS.set_forkserver_preload([*_LIBRARIES, "pytest", "gapguard.pipeline"])


def _become(arguments, environment, output):
    os.environ.clear()
    os.environ.update(environment)
    for stream in (1, 2):
        os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), stream)
    sys.argv = arguments[arguments[0] == "-m" :]
    if arguments[0] == "-c":
        exec(sys.argv.pop(1), {"__name__": "__main__"})
    else:
        (runpy.run_module if arguments[0] == "-m" else runpy.run_path)(sys.argv[0], run_name="__main__")


def python(*arguments):
    """As `python ARGUMENTS`, which must succeed. Returns both of its streams."""
    with tempfile.NamedTemporaryFile() as output:
        process = _FORKS.Process(target=_become, args=(list(map(str, arguments)), dict(os.environ), output.name))
        process.start()
        process.join()
        said = Path(output.name).read_text()
    assert process.exitcode == 0, said
    return said


def dvc(*arguments):
    return python("-m", "dvc", *arguments)


def repro(*targets, **options):
    """As `dvc repro`, with each stage's script started warm. Returns what each command that ran has said."""
    said = {}

    def run_stage(_shell, command, **_):
        said[command] = python(*shlex.split(command)[1:])

    with patch("dvc.stage.run._run", run_stage), Repo() as repo:
        repo.reproduce(list(targets), **options)
    return said
