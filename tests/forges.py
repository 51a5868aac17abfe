"""Stand-ins for GitHub and GitLab: their comments' API on loopback, and a runner for the action's steps."""

import json
import os
import re
import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlparse

from ruamel.yaml import YAML
from toy import put

TOKEN = "a-token-that-may-write"
BOT, PERSON = {"id": 1, "type": "Bot"}, {"id": 2, "type": "User"}

_COMMENTS = r"(/repos/team/models/issues(/7)?/comments|/api/v4/projects/3/merge_requests/7/notes)(/(?P<id>\d+))?"
_A_PAGE = 2


def comment_by(author, body, number):
    return {"id": number, "body": body, "user": author, "author": author}


@contextmanager
def api_with(comments):
    """Yields its address. It changes the list."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            url, headers = urlparse(self.path), {}
            found, status = re.fullmatch(_COMMENTS, url.path), 200
            sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            if TOKEN not in str(self.headers):
                status, reply = 403, {"message": "Resource not accessible"}
            elif url.path == "/api/v4/user":
                reply = BOT
            elif found and self.command == "GET":
                page = int(parse_qs(url.query).get("page", [1])[0])
                reply = comments[(page - 1) * _A_PAGE : page * _A_PAGE]
                if comments[page * _A_PAGE :]:
                    headers["Link"] = f'<{address}{url.path}?page={page + 1}>; rel="next"'
            elif found and self.command == "POST" and not found["id"]:
                comments.append(reply := comment_by(BOT, sent["body"], len(comments)))
            elif found and found["id"] and self.command == ("PUT" if "notes" in url.path else "PATCH"):
                (reply := comments[int(found["id"])]).update(body=sent["body"])
            else:
                status, reply = 404, {"message": "Not Found"}
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_GET = do_POST = do_PATCH = do_PUT = answer

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield address
        finally:
            server.shutdown()


def load(path):
    return YAML(typ="safe").load(Path(path))


def evaluate(expression, context):
    """As much of GitHub's expressions as the action and the workflow use."""
    python = str(expression).removeprefix("${{").removesuffix("}}").replace("!cancelled()", "True")
    python = re.sub(r"\b[a-z]+(\.[\w-]+)+", lambda name: repr(context.get(name[0], "")), python)
    return eval(python.replace("&&", " and ").replace("||", " or ").strip())


class Runner:
    """Runs the action's scripts as they are. GitHub's own actions only move files, and pip installs nothing."""

    def __init__(self, home, api=""):
        self.home, self.api, self.cache_keys = home, api, []
        put(home / "bin/pip", "#!/bin/sh\n").chmod(0o755)

    def run(self, workspace, inputs, event="pull_request"):
        """Whether the job passes. `log` and `summary` hold what it showed."""
        action, temp = load(workspace / ".github/actions/gapguard/action.yml"), self.home / "temp"
        shutil.rmtree(temp, ignore_errors=True)
        context = {
            "github.event_name": event,
            "github.token": TOKEN,
            "github.event.pull_request.number": 7,
            "github.event.pull_request.head.sha": "c0ffee",
            "runner.temp": str(temp),
        }

        def filled(values):
            return {
                name: re.sub(r"\$\{\{.*?}}", lambda each: str(evaluate(each[0], context)), str(value))
                for name, value in values.items()
            }

        given = {name: each["default"] for name, each in action["inputs"].items()} | filled(inputs)
        context |= {f"inputs.{name}": value for name, value in given.items()}
        summary, passes, self.log = put(temp / "summary.md", ""), True, ""
        for step in action["runs"]["steps"]:
            condition = step.get("if", "True")
            if not evaluate(condition, context) or not (passes or "cancelled" in condition):
                continue
            if "uses" in step:
                works, outputs = self._use(step["uses"].partition("@")[0], filled(step["with"]))
            else:
                assert "${{" not in step["run"]  # a value would become code
                folder = workspace / filled(step).get("working-directory", ".")
                works, outputs = self._script(step["run"], folder, filled(step.get("env", {})), temp)
            passes &= works or step.get("continue-on-error", False)
            context[f"steps.{step.get('id')}.outcome"] = "success" if works else "failure"
            context |= {f"steps.{step.get('id')}.outputs.{name}": value for name, value in outputs.items()}
        self.summary = summary.read_text()
        return passes

    def _use(self, action, given):
        artifact = self.home / "artifacts" / given.get("name", "")
        match action.removeprefix("actions/"):
            case "cache/restore":
                return True, {"cache-matched-key": "".join(self.cache_keys[-1:])}
            case "cache/save":
                self.cache_keys.append(given["key"])
            case "upload-artifact":
                shutil.rmtree(artifact, ignore_errors=True)
                if Path(given["path"]).exists():
                    shutil.copytree(given["path"], artifact)
            case "download-artifact":
                return artifact.exists() and bool(shutil.copytree(artifact, given["path"])), {}
        return True, {}

    def _script(self, script, folder, own, temp):
        outputs = put(temp / "outputs", "")
        environment = {
            "PATH": f"{self.home / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self.home),
            "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
            "GAPGUARD_CACHE_DIR": str(self.home / ".cache/gapguard"),
            "GH_NO_UPDATE_NOTIFIER": "1",
            "GH_TELEMETRY": "false",
            "RUNNER_TEMP": str(temp),
            "GITHUB_OUTPUT": str(outputs),
            "GITHUB_STEP_SUMMARY": str(temp / "summary.md"),
            "GITHUB_API_URL": self.api,
            "GITHUB_SERVER_URL": self.api,
            "GITHUB_REPOSITORY": "team/models",
            "GITHUB_RUN_ID": "5",
        }
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
        done = subprocess.run(command, cwd=folder, env=os.environ | environment | own, capture_output=True, text=True)
        self.log += done.stdout + done.stderr
        return done.returncode == 0, dict(line.split("=", 1) for line in outputs.read_text().splitlines())

    @property
    def commands(self):
        """The lines of the log that GitHub would obey."""
        obeyed = re.sub(r"(?ms)^::stop-commands::(\w+)$.*?^::\1::$", "", self.log)
        return [line for line in obeyed.splitlines() if line.lstrip().startswith("::")]
