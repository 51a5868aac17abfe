"""The CI files that `init` writes, run against stand-ins for GitHub and GitLab with the real gh and glab."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import commit, gapguard, run
from forges import BOT, PERSON, TOKEN, Runner, api_with, comment_by, evaluate, load
from repositories import BAD_ROW, propose
from toy import put, scenes, write_yolo
from warm import dvc

WORKFLOW, JOBS = Path("../.github/workflows/gapguard.yml"), Path("../.gitlab/gapguard.yml")

pytestmark = pytest.mark.usefixtures("project_in_a_subfolder")


def require(*programs):
    if missing := [each for each in programs if not shutil.which(each)]:
        pytest.skip(f"{', '.join(missing)} is not on PATH")


def inputs_of(job):
    [step] = (each for each in load(WORKFLOW)["jobs"][job]["steps"] if each.get("uses", "").startswith("./"))
    return step["with"]


def check_out_the_merge():
    run("git", "switch", "--detach", "main")
    run("git", "merge", "--no-ff", "--message", "What CI checks out", "release")


def test_one_comment_on_github_follows_a_release_from_its_block_to_its_mend(tmp_path):
    require("gh")
    root, others = Path("..").resolve(), [comment_by(BOT, "Coverage: 91%", 0), comment_by(PERSON, "Nice", 1)]
    write_yolo(Path("data/synthetic/::error::new"), scenes(4, 2))
    label = Path("data/synthetic/::error::new/labels/f2_000.txt")
    sound = label.read_text()
    put(label, BAD_ROW)
    propose()
    check_out_the_merge()
    with api_with(comments := [dict(each) for each in others]) as api:
        runner = Runner(tmp_path / "runner", api)

        def judged(options="--no-trial --no-track"):
            passes = runner.run(root, inputs_of("gate") | {"options": options})
            shown = runner.summary, runner.commands
            assert runner.run(root, inputs_of("comment")), runner.log
            assert comments[:2] == others and len(comments) == 3
            return passes, *shown, comments[2]["body"]

        passes, summary, [annotation], body = judged()
        assert not passes and "gapguard: block" in summary and summary in body and "For c0ffee" in body
        assert re.match(r"::error file=ml/data/synthetic.dvc,title=gapguard%3A block::.*f2_000.txt", annotation)
        assert [*(tmp_path / "runner/artifacts").glob("*/report.html")] and len(runner.cache_keys) == 1

        run("git", "switch", "release")
        put(label, sound)
        propose()
        check_out_the_merge()
        passes, summary, _, body = judged()
        assert passes and summary in body and "block" not in body and len(runner.cache_keys) == 2
        judged()
        assert len(runner.cache_keys) == 2

        passes, summary, _, body = judged("--no-such-option")
        assert not passes and "no verdict" in summary and "no verdict" in body


def test_only_a_job_without_the_pull_requests_code_can_write_and_a_fork_skips_it():
    workflow = load(WORKFLOW)
    gate, comment = workflow["jobs"].values()
    assert workflow["permissions"] == {"contents": "read"} and "permissions" not in gate and "token" not in str(gate)
    checkout, _ = comment["steps"]
    assert checkout["with"]["ref"] == "${{ github.base_ref }}"
    assert [job["steps"][0]["with"]["persist-credentials"] for job in (gate, comment)] == [False, False]
    assert "dvc repro" in gate["steps"][-1]["run"] and gate["steps"][-1]["working-directory"] == "ml"

    heads = {"team/models": True, "someone/models": False, "": False}  # a push has none
    name = "github.event.pull_request.head.repo.full_name"
    assert {head: evaluate(comment["if"], {name: head, "github.repository": "team/models"}) for head in heads} == heads


def test_one_note_on_gitlab_is_updated_and_obeys_nothing_in_the_report(tmp_path):
    require("glab", "jq")
    job = load(JOBS)["gapguard-note"]
    copied = "<!-- gapguard-note -->\nA person's copy"
    others = [comment_by(BOT, "Coverage: 91%", 0), comment_by(PERSON, copied, 1)]
    with api_with(comments := [dict(each) for each in others]) as api:

        def note(token=TOKEN):
            given = job["variables"] | {"GAPGUARD_TOKEN": token, "HOME": str(tmp_path), "CI_JOB_NAME": "gapguard-note"}
            given |= {"CI_SERVER_URL": api, "CI_API_V4_URL": f"{api}/api/v4", "CI_COMMIT_SHA": "c0ffee"}
            given |= {"CI_MERGE_REQUEST_PROJECT_ID": "3", "CI_MERGE_REQUEST_IID": "7", "CI_PIPELINE_URL": api}
            subprocess.run(["sh", "-ec", *job["script"]], cwd=tmp_path, env=os.environ | given, check=True)
            assert comments[:2] == others
            return [each["body"] for each in comments[2:]]

        report = put(tmp_path / "ml/gapguard-report/comment.md", "## gapguard: block\n/merge\n")
        assert note(token="") == []
        [body] = note()
        assert "gapguard: block" in body and "For c0ffee" in body and "\n/merge" not in body
        report.unlink()
        report.symlink_to(put(tmp_path / "secret", "secret"))
        [body] = note()
        assert "no verdict" in body and "secret" not in body


def test_gitlab_judges_against_the_target_as_it_is_now_before_any_stage(monkeypatch):
    jobs = load(JOBS)
    assert (jobs["gapguard"]["variables"]["PROJECT"], jobs["gapguard-stages"]["needs"]) == ("ml", ["gapguard"])
    assert jobs.pop("workflow")["rules"][0]["when"] == "never" and {job["stage"] for job in jobs.values()} == {"test"}
    [gate], forked = jobs["gapguard"]["script"], run("git", "rev-parse", "main").strip()
    put("README.md", "A change to something else.")
    commit("Describe the project")
    run("git", "switch", "main")
    put("data/synthetic/first/labels/f1_000.txt", BAD_ROW)
    propose()
    monkeypatch.setenv("CI_MERGE_REQUEST_DIFF_BASE_SHA", forked)
    monkeypatch.setenv("CI_MERGE_REQUEST_TARGET_BRANCH_SHA", run("git", "rev-parse", "main").strip())
    check_out_the_merge()
    assert "unchanged" in run("sh", "-c", gate)

    monkeypatch.setenv("CI_MERGE_REQUEST_TARGET_BRANCH_SHA", "")  # a pipeline on the branch itself
    run("git", "switch", "release")
    dvc("checkout", "data/synthetic.dvc")
    assert f"unchanged since {forked}" in run("sh", "-c", gate)


def test_each_project_gets_files_of_its_own_that_pass_the_linters(monkeypatch):
    monkeypatch.chdir(put("../night vision/README.md", "").parent)
    for system in ("github", "gitlab", "github"):
        gapguard("init", "--demo", "--ci", system)
    monkeypatch.chdir("..")
    workflows, action = sorted(Path(".github/workflows").iterdir()), ".github/actions/gapguard/action.yml"
    assert [load(file)["name"] for file in workflows] == ["gapguard-night-vision", "gapguard"]
    assert load(".gitlab/gapguard-night-vision.yml")["gapguard-night-vision-note"]["needs"] == ["gapguard-night-vision"]
    run("check-jsonschema", "--builtin-schema", "vendor.gitlab-ci", *Path(".gitlab").iterdir())
    run("check-jsonschema", "--builtin-schema", "vendor.github-actions", action)
    require("actionlint", "shellcheck")
    run("actionlint", *workflows)
    scripts = (put(f"{n}.sh", step.get("run", "")) for n, step in enumerate(load(action)["runs"]["steps"]))
    run("shellcheck", "--shell", "bash", "--severity", "warning", *scripts)
