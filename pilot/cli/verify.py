import typer

from pilot.cli.common import Id, Json, emit


def verify(wanted: Id, as_json: Json = False) -> None:
    """Check a registration and its ledger against their hashes."""
    from dataclasses import asdict

    from pilot.ledger.check import check_ledger
    from pilot.registry.project import Project

    project = Project()
    registration = project.find(wanted)
    registration.check()
    found = check_ledger(project.ledger(registration))
    ok = not found.problems and not found.unfinished
    lines = found.problems + [f"unfinished: {line}" for line in found.unfinished]
    emit({"ok": ok} | asdict(found), "\n".join(lines) or "Verified.", as_json)
    if not ok:
        raise typer.Exit(1)
