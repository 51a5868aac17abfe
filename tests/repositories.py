"""Steps that the tests on Git and DVC repositories share."""

from conftest import gapguard
from dvc.repo import Repo


def check(*options, base="main"):
    return gapguard("check", "--base", base, "--no-trial", "--no-track", "--json", *options, settings=())


def codes(result, severity="error"):
    return {finding["code"] for finding in result.json["findings"] if finding["severity"] == severity}


def add(*targets):
    with Repo() as repo:
        repo.add(list(targets or ["data/synthetic"]))
