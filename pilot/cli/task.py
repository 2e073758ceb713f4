"""`pilot task`: bring tasks in, and make them ready."""

import posixpath
from dataclasses import asdict, replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pilot.cli.common import Jobs, Json, emit, note
from pilot.display import count
from pilot.errors import BadInput

if TYPE_CHECKING:
    from pilot.design.sandbox import SandboxSettings

app = typer.Typer(
    no_args_is_help=True,
    help="Get tasks from a repository or a public set, and make sure that they are sound.",
)


class BackendChoice(StrEnum):
    docker = "docker"
    bubblewrap = "bubblewrap"


MEND = "mend the causes above, or see 'pilot task import --help' for other choices."

Folders = Annotated[list[Path], typer.Argument(metavar="DIR...", help="Tasks, or folders of them.")]
BackendOption = Annotated[
    BackendChoice | None,
    typer.Option(
        "--sandbox",
        case_sensitive=False,
        help="What isolates the checks. By default docker, or bubblewrap (Linux) if Docker "
        "is not running.",
    ),
]
Image = Annotated[
    str | None,
    typer.Option(help="The Docker image for tasks that name none. By default pilot-python."),
]


def _settings(
    backend: BackendChoice | None, image: str | None, timeout: int | None = None
) -> "SandboxSettings":
    from pilot.design.sandbox import SandboxSettings
    from pilot.sandbox import detect_backend

    chosen = backend.value if backend else detect_backend()
    return SandboxSettings.model_validate({"backend": chosen, "image": image, "timeout_s": timeout})


def _many(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=f"{help} May be repeated.")


@app.command("import")
def import_(
    origin: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="A git repository, a SWE-bench data file, or a folder of Harbor tasks.",
        ),
    ],
    out: Annotated[
        Path,
        typer.Option(
            metavar="DIR",
            help="Where each task's folder goes. For a single commit, a new DIR is itself the "
            "task.",
        ),
    ] = Path("tasks"),
    wanted: Annotated[
        int | None,
        typer.Option(
            "--count", min=1, help="How many tasks to find in recent history. By default 20."
        ),
    ] = None,
    commit: Annotated[list[str] | None, _many("SHA", "A commit, or a range A..B.")] = None,
    check: Annotated[
        str | None,
        typer.Option(
            metavar="CMD",
            help="The test command. {tests} stands for the test files, which the agent does not "
            "see.",
        ),
    ] = None,
    editable: Annotated[
        list[str] | None,
        _many(
            "GLOB", "Files that agents may change, or 'solution' for those that the commit changed."
        ),
    ] = None,
    tests: Annotated[
        list[str] | None, _many("GLOB", "Which of a commit's files are tests.")
    ] = None,
    clone: Annotated[
        str | None,
        typer.Option(metavar="REPO", help="A local copy of the SWE-bench tasks' repository."),
    ] = None,
    issues: Annotated[
        list[Path] | None,
        _many(
            "FILE", "Pull requests or issues, as JSON from GitHub's gh, to write the prompts from."
        ),
    ] = None,
    flagged: Annotated[
        bool,
        typer.Option(
            "--keep-flagged",
            help="Keep tasks whose prompt gives the answer away, or omits what the tests need.",
        ),
    ] = False,
    dockerfile: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Build the tasks' image from this.")
    ] = None,
    build: Annotated[
        bool, typer.Option("--build", help="Install dependencies, even with --check or --image.")
    ] = False,
    external: Annotated[
        bool,
        typer.Option(
            "--external",
            help="Keep tasks that pilot's own simple agent cannot do, but a program such as "
            "Codex can.",
        ),
    ] = False,
    timeout: Annotated[
        int | None,
        typer.Option(metavar="SECONDS", min=1, max=604800, help="The time limit for the tests."),
    ] = None,
    backend: BackendOption = None,
    image: Annotated[
        str | None, typer.Option(help="The Docker image that the tasks run in.")
    ] = None,
    jobs: Jobs = 2,
    as_json: Json = False,
) -> None:
    """Make tasks from git commits or a public set (SWE-bench, Harbor), and try each one."""
    from pilot.sandbox import temporary_sandbox
    from pilot.tasks.importers.from_repository import DEFAULT_COUNT, SKIM_PAGE, import_repository
    from pilot.tasks.importers.importing import ImportOptions, import_all
    from pilot.tasks.importers.sources import published_sources, refuse_unused
    from pilot.tasks.summaries import import_text, search_text

    globs = [[posixpath.normpath(glob) for glob in given or []] for given in (editable, tests)]
    options = ImportOptions(check, globs[0], globs[1], image, build, external, clone, timeout)
    options = replace(options, dockerfile=dockerfile, issues=issues or [], keep_flagged=flagged)
    sources = None if commit else published_sources(origin, out, options)
    settings = _settings(backend, image, timeout)
    tried = f"They were tried in {settings.backend}."
    document: dict[str, Any] = {"sandbox": settings.backend}
    if sources is not None:
        refuse_unused("published tasks", count=wanted)
        with temporary_sandbox(settings) as sandbox:
            results = import_all(sources, sandbox, jobs)
        text = f"{import_text(results)} {tried}"
    else:
        refuse_unused("commits", clone=clone)
        refuse_unused("commits that --commit names", count=commit and wanted)
        done = import_repository(
            origin,
            out,
            settings,
            count=wanted or DEFAULT_COUNT,
            commits=commit or [],
            options=options,
            jobs=jobs,
            fill_out=True,
            say=note,
        )
        results = done.results
        document |= {"choices": done.choices, "shortfall": done.shortfall}
        text = f"{import_text(results) if commit else search_text(done)} {tried}"
        text += f"\nSkim them in {out / SKIM_PAGE}" if done.tasks and not commit else ""
    statuses = {result.status for result in results}
    then = f"pilot task validate {out}" if statuses - {"refused", "unknown"} else MEND
    emit(document | {"sources": [*map(asdict, results)]}, text, as_json, then)
    sifted = any(".." in revision for revision in commit) if commit else sources is None
    unfinished = "unknown" in statuses or ("refused" in statuses and not sifted)
    raise typer.Exit(2 if statuses == {"refused"} else int(unfinished))


@app.command()
def build(
    folders: Annotated[
        list[Path] | None, typer.Argument(metavar="[DIR]...", help="Tasks, or folders of them.")
    ] = None,
    lock: Annotated[
        list[Path] | None, _many("FILE", "A lock file to use in place of the repository's.")
    ] = None,
    agent: Annotated[
        list[str] | None, _many("NAME", "Also install this agent program, such as codex.")
    ] = None,
    image: Annotated[
        str | None,
        typer.Option(help="The image to build on. By default the task's image, or pilot-python."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Install a task's dependencies into a Docker image, and set the task to use it."""
    from pilot.parallel import run_with_progress
    from pilot.progress import working
    from pilot.sandbox import temporary_sandbox
    from pilot.tasks.drafts import task_folders
    from pilot.tasks.environments.agents import preset_names
    from pilot.tasks.environments.building import ImageRequest, build_image, build_task
    from pilot.tasks.environments.locks import locked_by
    from pilot.tasks.summaries import build_text

    tasks = task_folders(folders or [])
    wanted = ImageRequest(image, locked_by(lock) if lock else None, preset_names(agent or []))
    if not (tasks or lock or agent):
        raise BadInput("name the tasks to build, a lock file with --lock, or an --agent")
    with temporary_sandbox(_settings(BackendChoice.docker, image)) as sandbox:
        if not tasks:
            with working("Building the image"):
                name = build_image(sandbox.settings.image, wanted.locked, wanted.agents, sandbox)
            emit(
                {"image": name}, name, as_json, "name it as 'image' in a task, or under 'sandbox'."
            )
            return
        built = run_with_progress(tasks, lambda it: build_task(it, wanted, sandbox), 1, "tasks")
    emit(
        {"tasks": [*map(asdict, built)]},
        build_text(built),
        as_json,
        f"pilot task validate {' '.join(map(str, folders or []))}",
    )
    raise typer.Exit(2 if any(task.refused for task in built) else 0)


@app.command()
def archive(
    folders: Folders,
    git: Annotated[
        str | None,
        typer.Option(
            metavar="REPO", help="Take this repository's log. With no source, the task's own."
        ),
    ] = None,
    transcripts: Annotated[
        list[Path] | None, _many("PATH", "Transcripts of Claude Code or Codex.")
    ] = None,
    issues: Annotated[
        list[Path] | None, _many("FILE", "Issues, exported from GitHub as JSON.")
    ] = None,
    before: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="Leave out anything later. By default, the time of the task's commit.",
        ),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="The newest this many of each kind.")] = 200,
    full: Annotated[bool, typer.Option("--full", help="Show each entry whole.")] = False,
    write: Annotated[
        bool, typer.Option("--write", help="Write it. Otherwise only show it.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Give a task a history for a memory to learn from: commits, transcripts and issues."""
    from pilot.addons.memory.lines import moment
    from pilot.parallel import run_with_progress
    from pilot.progress import working
    from pilot.tasks.drafts import task_folders
    from pilot.tasks.history import HistorySources, gather, write_archives
    from pilot.tasks.summaries import archive_text
    from pilot.tasks.threads import read_issues, read_transcripts

    if (cutoff := moment(before)) is None and before is not None:
        raise BadInput(f"--before: '{before}' is not like 2025-03-07 or 2025-03-07T09:00+01:00")
    tasks = task_folders(folders)
    with working("Reading transcripts and issues"):
        sources = HistorySources(
            git, read_transcripts(transcripts or []), read_issues(issues or []), cutoff, limit
        )
    archives = run_with_progress(tasks, lambda folder: gather(folder, sources), 1, "tasks")
    if write:
        write_archives(dict(zip(tasks, archives, strict=True)))
    parts = [archive_text(found, full, write) for found in archives]
    parts += [] if write else ["Nothing was written."]
    then = f"pilot task validate {' '.join(map(str, folders))}"
    then = then if write else "read it with --full, then add --write."
    emit({"written": write, "tasks": [*map(asdict, archives)]}, "\n\n".join(parts), as_json, then)


@app.command()
def validate(
    folders: Folders,
    backend: BackendOption = None,
    image: Image = None,
    repeats: Annotated[
        int, typer.Option(min=1, help="How often to run each check, before and after the solution.")
    ] = 3,
    jobs: Jobs = 2,
    as_json: Json = False,
) -> None:
    """Show that checks fail before the solution and pass after, and that nothing gives it away."""
    from pilot.tasks.drafts import task_folders
    from pilot.tasks.summaries import validation_text
    from pilot.tasks.validate import validate_all

    tasks = task_folders(folders)
    settings = _settings(backend, image)
    results = validate_all(tasks, settings, repeats, jobs)
    document = {"sandbox": settings.backend, "repeats": repeats, "tasks": [*map(asdict, results)]}
    footer = ""
    if any(result.checks for result in results):
        times = count(repeats, "time")
        footer = f" Each check ran {times} before and after the solution, in {settings.backend}."
    statuses = {result.status for result in results}
    unsound = statuses & {"unreadable", "flagged", "unknown"}
    then = "mend those that are not valid, or set them aside with 'pilot task drop'."
    then = then if unsound else "name them under 'tasks' in your design, and run pilot doctor"
    emit(document, f"{validation_text(results)}{footer}", as_json, then)
    raise typer.Exit(
        2 if "unreadable" in statuses else int(bool(statuses & {"flagged", "unknown"}))
    )


@app.command()
def corpus(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where each task's folder goes.")],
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
    """Download and build ready-made tasks: real bug fixes from public Python projects."""
    from pilot.tasks.importers.corpus import build_corpus, entries

    built = build_corpus(entries([*(only or []), *(more or [])], limit), out, jobs)
    kept = sum(not task.new for task in built)
    text = f"Built {count(len(built) - kept, 'task')} in {out}."
    text += f" Left {kept} that were there already." if kept else ""
    emit({"tasks": [*map(asdict, built)]}, f"{text}\nNext: pilot task validate {out}", as_json)
