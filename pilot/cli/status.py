from typing import Annotated

import typer

from pilot.cli.common import Json, emit

AnyId = Annotated[str | None, typer.Argument(metavar="[ID]", help="By default, all of them.")]


def status(wanted: AnyId = None, as_json: Json = False) -> None:
    """Say how far a registration has run."""
    from pilot.display import table
    from pilot.errors import Damaged
    from pilot.study import Study, open_study
    from pilot.study.project import Project
    from pilot.study.status import as_text, state, summarise

    if wanted is not None:
        document = summarise(open_study(wanted))
        emit(document, as_text(document), as_json)
        return
    project = Project()
    rows: list[list[str | None]] = []
    documents: list[object] = []
    for registration in project.all():
        try:
            document = summarise(Study(project, registration))
            name = document.name + (" (rehearsal)" if document.rehearsal else "")
            rows.append([registration.id[:12], name, state(document)])
            documents.append(document)
        except Damaged as error:
            documents.append({"registration": registration.id, "error": str(error)})
            rows.append([registration.id[:12], None, f"damaged: {error}"])
    empty = "Nothing is registered here. Start with 'pilot init'."
    text = table(["id", "name", "state"], rows) if rows else empty
    emit({"registrations": documents}, text, as_json)
