"""The manual is held to the product: its tutorial runs, and its JSON keys and links are the real ones."""

import os
import re
import signal
import subprocess
from pathlib import Path

import json_keys
import mlflow
import pytest
import toy
from conftest import free_port, gapguard, wait_for
from manual import PAGES, REPOSITORY, commands

# Only so that it is quick: init keeps what a params.yaml already says.
QUICK = f"""gapguard:
  model: {{backbone: {toy.BACKBONE}, imgsz: 128}}
  measures: {{network: {toy.BACKBONE}, image_size: 24}}
  train: {{steps: 60, views: 2}}
  gate: {{trial_steps: 100}}
"""
DEFAULT_RECIPE = "real at 50% or more, then real alone for the last 25%"


def page(name):
    return PAGES[REPOSITORY / "docs" / name]


def test_the_tutorial_goes_from_a_block_to_a_merge(monkeypatch):
    monkeypatch.chdir(toy.put("project/params.yaml", QUICK).parent.absolute())
    *steps, ui = commands("docs/tutorial.md")
    said = {}
    for command in steps:
        done = subprocess.run(["bash", "-c", command], capture_output=True, text=True, check=False)
        assert done.returncode == command.endswith("# exit code 1"), done.stdout + done.stderr
        said[command.partition("  #")[0]] = done.stdout
        for file in Path("../harbour").rglob("*_[0-9][0-9][0-9].*"):  # fewer scenes, for speed too
            if int(file.stem[-3:]) >= 60:
                file.unlink()

    blocked = next(said[each] for each in said if "--report" in each)
    assert blocked.startswith("BLOCK") and "shifted up and left by half their size" in " ".join(blocked.split())
    assert f"  {next(each for each in said if '--repair' in each)}\n" in blocked
    verdict = said["gapguard check --base main"].split()[0].lower()
    assert re.match(r"\w+  Synthetic images go from 60 to \d+: \d+ added\n", said["gapguard check --base main"])
    assert re.search(f"Train on the lifelike renders .* {verdict}", said["gapguard history"])
    assert subprocess.check_output(["git", "status", "--porcelain"]) == b""

    client = mlflow.MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}")
    [merged] = client.search_runs([client.get_experiment_by_name("gapguard").experiment_id])
    assert (merged.data.tags["verdict"], merged.data.tags["recipe"]) == (verdict, DEFAULT_RECIPE)
    assert "report.html" in [each.path for each in client.list_artifacts(merged.info.run_id)]

    port = free_port()
    server = subprocess.Popen(
        [*ui.split(), "--port", str(port)], stdout=subprocess.PIPE, text=True, start_new_session=True
    )
    try:
        assert wait_for(server.stdout.readline().split()[1]).ok
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.communicate()


def test_the_json_reference_has_every_key_and_no_other():
    rows = re.findall(r"^\| `([\w.]+)` \| (.*) \|$", page("json.md"), re.M)
    assert {path: set(re.findall(r"`(\w+)`", keys)) for path, keys in rows} == json_keys.keys_by_path()
    assert gapguard("validate", "nowhere", "--json").json.keys() == {"schema_version", "error"}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_every_link_leads_somewhere(path):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", PAGES[path]):
        target = (path.parent / file).resolve() if file else path
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.M)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)], file


def test_no_page_and_no_message_tells_anyone_to_delete_data():
    advice = re.compile(r"\brm -|(\bor |[.\"|] ?)(remove|delete) (it|them|the (files?|copies|images?|repeats))\b", re.I)
    sources = {file: file.read_text(encoding="utf-8") for file in (REPOSITORY / "gapguard").rglob("*.py")}
    assert [(file.name, found[0]) for file, text in (PAGES | sources).items() if (found := advice.search(text))] == []


def test_the_manual_and_the_messages_say_real_and_synthetic():
    sources = {file: file.read_text(encoding="utf-8") for file in (REPOSITORY / "gapguard").rglob("*.*[yl]")}
    stored = re.compile(r'"(RW train|RW test|VW)"')
    assert [
        file.name for file, text in (PAGES | sources).items() if re.search(r"\b[RV]W\b", stored.sub("", text))
    ] == []
