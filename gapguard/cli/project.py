"""The commands on a whole project: demo, init, history and ui."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from gapguard.cli.options import AsJson, Overrides, ParamsFile, emit, read_params
from gapguard.errors import UsageError


def demo(out: Annotated[Path, typer.Argument(metavar="OUT", help="A new folder.")]) -> None:
    """Write generated harbour scenes to try gapguard on: real and synthetic data, and two releases."""
    from gapguard.demo.datasets import write_demo
    from gapguard.report.terminal import say

    write_demo(out)
    say(f"Wrote real, synthetic, releases/helpful and releases/harmful to {out}.")


def init(
    real: Annotated[Path | None, typer.Option(metavar="DIR", help="The real dataset, if any.")] = None,
    synthetic: Annotated[Path | None, typer.Option(metavar="DIR", help="The accepted synthetic dataset.")] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Use generated harbour scenes instead.")] = False,
    ci: Annotated[str | None, typer.Option(metavar="github|gitlab", help="Also add the CI job.")] = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Add the pipeline to the repository in the current folder."""
    from gapguard.project.setup import initialise
    from gapguard.project.wording import describe_survey, describe_work
    from gapguard.report.terminal import say

    if (real or synthetic) if demo else not synthetic:
        raise UsageError("Give either --synthetic DIR, with --real DIR if you have photographs, or --demo.")
    datasets = {role: folder for role, folder in (("real", real), ("synthetic", synthetic)) if folder}
    setup = initialise(datasets, ci, overrides or [])

    def show(_: object) -> None:
        for change in setup.changes or ["Nothing to change: gapguard is set up here."]:
            say(f"- {change}")
        found = describe_survey(setup.found, read_params(None, None)) if setup.found else ()
        for line in ("", *found, *describe_work(setup.minutes, setup.found)):
            say(line)
        for command in setup.commands:
            say((f"  {command}", "cyan"))

    emit(setup, as_json, show)


def history(
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the plot here, as PNG.")] = None,
    track: Annotated[bool, typer.Option("--track", help="Log every release to MLflow.")] = False,
    params_file: ParamsFile = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Show latent BCE, transfer, F1 and the verdict over the releases in Git."""
    from gapguard.data.findings import counted
    from gapguard.files import require_outside, write_file
    from gapguard.progress import log
    from gapguard.report.figures import history_figure
    from gapguard.report.terminal import show_history
    from gapguard.tracking import git
    from gapguard.tracking.runs import show_releases, track_version
    from gapguard.tracking.store import Store, best_effort
    from gapguard.tracking.versions import committed_versions
    from gapguard.workflows.history import history_of

    params, project = read_params(params_file, overrides), Path.cwd()
    versions, unrecorded = committed_versions(project, Path(params.data.synthetic))
    if git.is_shallow(project):
        log.warning("This clone is shallow, so older releases may be missing. Run `git fetch --unshallow`.")
    if not versions and not unrecorded:
        raise UsageError(
            "Git holds no release yet. Run `dvc repro gap_track`, then commit dvc.lock and results/gapguard."
        )
    result = history_of(project, params, versions, unrecorded)
    emit(result, as_json, show_history)
    chart = history_figure(result) if versions and (plot or track) else None
    if plot and chart:
        require_outside(plot, [Path(each) for each in (params.data.real, params.data.synthetic) if each])
        write_file(plot, chart)
    if track:
        with best_effort(project, "run this again later."):
            store = Store(project)
            runs = [track_version(store, project, params.tracking.experiment, each, {}) for each in versions]
            if chart:
                show_releases(store, runs[-1], chart)
            log.info(f"MLflow has {counted(len(versions), 'release')}.")


def ui(
    port: Annotated[int, typer.Option(help="The port on 127.0.0.1.")] = 5000, params_file: ParamsFile = None
) -> None:
    """Serve the MLflow UI for this project on loopback."""
    from gapguard.tracking.git import without_credentials
    from gapguard.tracking.runs import versions_page
    from gapguard.tracking.store import Store, tracking_uri

    uri = tracking_uri(Path.cwd())
    page = versions_page(Store(Path.cwd()), read_params(params_file, None).tracking.experiment)
    is_served = uri.startswith(("http://", "https://"))
    server = without_credentials(uri).rstrip("/") if is_served else f"http://127.0.0.1:{port}"
    print(f"Open {server}/{page}", flush=True)
    if not is_served:
        options = ["--backend-store-uri", uri, "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
        # The job runners serve MLflow's tools for language models, and are several processes more.
        environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **os.environ}
        sys.exit(3 if subprocess.call([sys.executable, "-m", "mlflow", "server", *options], env=environment) else 0)
