from typing import Annotated

import typer

from pilot.cli.common import DesignFile, Json, Rehearse, emit

Timestamp = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        help="The address of a timestamp service (RFC 3161), to prove when the plan was fixed.",
    ),
]


def register(
    design: DesignFile,
    rehearsal: Rehearse = False,
    timestamp: Timestamp = None,
    as_json: Json = False,
) -> None:
    """Freeze a design and its tasks as a study, so that nobody can change the plan afterwards.

    The study is known by its name and by the hash (SHA-256) of all that was frozen.
    """
    import msgspec

    from pilot.progress import working
    from pilot.publish.authority import TimestampAuthority, stamp_registration
    from pilot.register import freeze, read_draft, summary
    from pilot.runner.prior_exposure import seen_elsewhere
    from pilot.study import Study
    from pilot.study.project import Project

    project = Project()
    authority = None if timestamp is None else TimestampAuthority(timestamp)
    with working("Freezing the design and its tasks"):
        registration = freeze.register(project, read_draft(design, project, rehearsal))
    if authority:
        stamp_registration(project, registration, authority)
    study, token = Study(project, registration), registration.timestamp_path
    registered, seen = summary.summarise(study), seen_elsewhere(study)
    document = msgspec.to_builtins(registered) | {"seen_before": seen}
    document["timestamp"] = str(token) if token.exists() else None
    lines = [summary.as_text(registered)]
    if seen:
        lines.append(
            "Warning: these tasks have already run under a registration that 'amends' does not "
            f"name: {', '.join(sorted(seen))}."
        )
    if token.exists():
        lines.append("Timestamped. 'pilot verify --trust-root FILE' checks the token's signature.")
    else:
        lines.append("Not independently timestamped.")
    command = "shadow" if registered.repository else "run"
    emit(document, "\n".join([*lines, f"Next: pilot {command} {registration.id[:12]}"]), as_json)
