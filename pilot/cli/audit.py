from pilot.cli.common import Id, Jobs, Json, emit


def audit(wanted: Id, jobs: Jobs = 1, as_json: Json = False) -> None:
    """Show whether memory was written, accessible, read and cited. Calls no model."""
    from pilot.audit import run, tables
    from pilot.study import open_study

    document = run.audit(open_study(wanted), jobs)
    emit(document, tables.render(document), as_json)
