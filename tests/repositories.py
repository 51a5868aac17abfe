"""Steps that the tests on Git and DVC repositories share."""

import shutil

from conftest import commit, gapguard, run
from dvc.repo import Repo

BAD_ROW = "0 48 32 9 9\n"


def check(*options, base="main"):
    return gapguard("check", "--base", base, "--no-trial", "--no-track", "--json", *options, settings=())


def codes(result, severity="error"):
    return {finding["code"] for finding in result.json["findings"] if finding["severity"] == severity}


def add(*targets):
    with Repo() as repo:
        repo.add(list(targets or ["data/synthetic"]))


def propose(*targets):
    add(*targets)
    commit("Propose a release")


def start_project(real, *options):
    shutil.copytree(real, "data/real")
    init = gapguard("init", "--real", "data/real", "--synthetic", "data/synthetic", *options)
    assert init.exit_code == 0, init.stderr
    commit("Accept the first renders")
    run("git", "switch", "--create", "release")
