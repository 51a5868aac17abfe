"""The command line: parse, call, print. Commands import what they need when they run, so `--help` is quick."""

from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from gapguard import __version__
from gapguard.cli import data, gate, project, search
from gapguard.cli.options import command
from gapguard.process import take_over


class _BareFlags:
    """Typer would show a flag as `--json <bool>`, as if it took a value."""

    def get_params(self, context: Any) -> list[Any]:
        options = super().get_params(context)  # type: ignore[misc]
        for option in options:
            if getattr(option, "is_flag", False):
                option.metavar = ""
        return options


class _Command(_BareFlags, TyperCommand):
    pass


class _Group(_BareFlags, TyperGroup):
    pass


app = typer.Typer(
    cls=_Group,
    help="Tells you in the pull request whether a synthetic data release will hurt your detector.",
    epilog="Exit codes: 0 pass or warn; 1 blocked, or bad files or labels; 2 wrong usage, or no dataset; 3 others; "
    "4 a repair could not write its copy.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"gapguard {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_show_version, is_eager=True, help="Show the version."),
) -> None:
    pass


_COMMANDS = (
    project.init,
    data.validate,
    data.measure,
    data.augment,
    data.train,
    gate.audit,
    gate.check,
    search.advise,
    search.recipe,
    search.study,
    project.history,
    project.ui,
    project.demo,
)
for _function in _COMMANDS:
    app.command(cls=_Command)(command(_function))


def main() -> None:
    take_over()
    app(prog_name="gapguard")
