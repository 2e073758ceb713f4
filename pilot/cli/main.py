"""The `pilot` command: its subcommands, and how errors leave it."""

import json
import logging
import signal
import sys
from contextlib import suppress
from io import TextIOWrapper
from typing import Annotated, cast

import typer

from pilot.cli import (
    ablate,
    audit,
    check,
    correct,
    demo,
    doctor,
    enrol,
    expire,
    export,
    init,
    memory,
    power,
    publish,
    reconcile,
    register,
    report,
    review,
    run,
    show,
    status,
    task,
    task_prompts,
    trial,
    verify,
)
from pilot.cli.common import note
from pilot.errors import PilotError
from pilot.terminal import terminate
from pilot.version import __version__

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


for command in (
    *(init.init, doctor.doctor, demo.demo),
    *(power.power, trial.trial, register.register, enrol.enrol),
    *(run.run, status.status, show.show),
    *(review.review, check.check, correct.correct, reconcile.reconcile, audit.audit, ablate.ablate),
    *(report.report, publish.publish, verify.verify, expire.expire, export.export),
):
    app.command()(command)
for subcommand in (task_prompts.draft, task_prompts.skim, task_prompts.drop):
    task.app.command()(subcommand)
app.add_typer(task.app, name="task")
app.add_typer(memory.app, name="memory")


class _WarningHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.name.startswith("pilot"):  # Libraries' logs would bring tracebacks.
            with suppress(OSError):  # A closed terminal or a full log must cost no attempt.
                note(f"pilot: {record.getMessage()}")


def main() -> None:
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, terminate)
    sys.exit(invoke(sys.argv[1:]))


def invoke(arguments: list[str]) -> int:
    """Run one command, and return its exit status."""
    warnings = _WarningHandler()
    logging.getLogger().addHandler(warnings)
    try:
        app(arguments, prog_name="pilot")
    except SystemExit as ending:
        return int(ending.code or 0)
    except (PilotError, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        note(f"pilot: {message}")
        if "--json" in arguments:
            print(json.dumps({"error": message}))
        return error.exit_code if isinstance(error, PilotError) else 1
    finally:
        logging.getLogger().removeHandler(warnings)
    return 0
