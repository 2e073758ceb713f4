"""The `pilot` command: its subcommands, and how errors leave it."""

import importlib
import importlib.util
import json
import sys
from typing import Annotated

import typer

from pilot.cli.common import note
from pilot.errors import PilotError
from pilot.version import __version__

COMMANDS = (
    "init doctor demo task power trial register enrol run status show rehearse review check "
    "correct reconcile audit ablate memory report publish verify expire export"
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"pilot {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True)] = False,
) -> None:
    """Prospective, paired, pre-registered experiments on coding agents."""


for name in COMMANDS.split():
    if importlib.util.find_spec(f"pilot.cli.{name}"):
        module = importlib.import_module(f"pilot.cli.{name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(name)(getattr(module, name))


def main() -> None:
    try:
        app(prog_name="pilot")
    except PilotError as error:
        _fail(str(error), error.exit_code)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)


def _fail(message: str, exit_code: int) -> None:
    note(f"pilot: {message}")
    if "--json" in sys.argv:
        print(json.dumps({"error": message}))
    sys.exit(exit_code)
