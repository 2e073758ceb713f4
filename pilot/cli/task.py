"""`pilot task`: bring tasks in, and make them ready."""

from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer

from pilot.cli.common import Jobs, Json, emit
from pilot.text import count, table

if TYPE_CHECKING:
    from pilot.design.sandbox import SandboxSettings
    from pilot.prepare.validate import Validation

app = typer.Typer(no_args_is_help=True, help="Import, build, archive and validate tasks.")


class Backend(StrEnum):
    docker = "docker"
    bubblewrap = "bubblewrap"


Folders = Annotated[list[Path], typer.Argument(metavar="DIR...", help="Tasks, or folders of them.")]
Sandbox = Annotated[
    Backend | None,
    typer.Option(
        case_sensitive=False, help="By default docker, or bubblewrap if no engine answers."
    ),
]
Image = Annotated[
    str | None, typer.Option(help="For tasks that name no image. By default pilot-python.")
]


def _settings(backend: Backend | None, image: str | None) -> "SandboxSettings":
    from pilot.design.sandbox import SandboxSettings
    from pilot.sandbox import detect_backend

    chosen = backend.value if backend else detect_backend()
    return SandboxSettings.model_validate({"backend": chosen, "image": image})


@app.command()
def validate(
    folders: Folders,
    sandbox: Sandbox = None,
    image: Image = None,
    repeats: Annotated[int, typer.Option(min=1, help="Runs of each check on each side.")] = 3,
    jobs: Jobs = 2,
    as_json: Json = False,
) -> None:
    """Show that checks fail before the solution and pass after it, and that nothing leaks."""
    from pilot.prepare.drafts import task_folders
    from pilot.prepare.validate import validate_all

    tasks = task_folders(folders)
    settings = _settings(sandbox, image)
    results = validate_all(tasks, settings, repeats, jobs)
    document = {"sandbox": settings.backend, "repeats": repeats, "tasks": [*map(asdict, results)]}
    footer = f"Each check ran {count(repeats, 'time')} on each side, in {settings.backend}."
    emit(document, f"{_validation_text(results)} {footer}", as_json)
    statuses = {result.status for result in results}
    raise typer.Exit(
        2 if "unreadable" in statuses else int(bool(statuses & {"flagged", "unknown"}))
    )


def _validation_text(results: "list[Validation]") -> str:
    rows: list[list[object]] = []
    details = []
    for result in results:
        rows += [
            [
                result.task,
                result.status,
                c.name,
                "visible" if c.visible else "held out",
                c.kind,
                c.before,
                c.after,
            ]
            for c in result.checks
        ] or [[result.task, result.status, *"-----"]]
        for finding in result.findings:
            details.append(f"{'' if finding.flag else 'note: '}{result.task}: {finding.message}")
            details += [indent(finding.output, "    ")] if finding.output else []
    statuses = [result.status for result in results]
    tally = ", ".join(f"{statuses.count(status)} {status}" for status in dict.fromkeys(statuses))
    header = ["task", "status", "check", "shown", "kind", "before", "after"]
    parts = [table(header, rows), "\n".join(details), f"{count(len(results), 'task')}: {tally}."]
    return "\n\n".join(filter(None, parts))


@app.command()
def corpus(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets one folder for each task.")],
    only: Annotated[
        list[str] | None, typer.Option(metavar="ID...", help="These tasks or projects.")
    ] = None,
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="ID")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="At most this many, spread over the projects.")
    ] = None,
    jobs: Jobs = 4,
    as_json: Json = False,
) -> None:
    """Build the starter set: repairs from the releases of public Python projects."""
    from pilot.prepare.corpus import build_corpus, entries

    built = build_corpus(entries([*(only or []), *(more or [])], limit), out, jobs)
    kept = sum(not task.new for task in built)
    text = f"Built {count(len(built) - kept, 'task')} in {out}."
    text += f" Left {kept} that were there already." if kept else ""
    emit({"tasks": [*map(asdict, built)]}, f"{text}\nNext: pilot task validate {out}", as_json)
