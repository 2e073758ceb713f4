from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from pilot.cli.common import Id, Jobs, Json, emit
from pilot.cli.standin import gateway_for

if TYPE_CHECKING:
    from pilot.outcomes import Study
    from pilot.registry.project import Project
    from pilot.registry.registration import Registration

Grace = Annotated[
    float, typer.Option(min=0, help="Seconds that running attempts get to end after Ctrl-C.")
]


def run(wanted: Id, jobs: Jobs = 1, grace: Grace = 5, as_json: Json = False) -> None:
    """Run every arm on every task, or resume."""
    from pilot.outcomes import standing
    from pilot.registry.project import Project

    project = Project()
    document = standing.summarise(run_registration(project, project.find(wanted), jobs, grace))
    emit(document, standing.as_text(document), as_json)
    if document["pending"] and document["stopped"] != "stopping-rule":
        raise typer.Exit(1)


def run_registration(
    project: "Project", registration: "Registration", jobs: int, grace: float = 5
) -> "Study":
    """Run what is due, and return the study as it then stands."""
    from pilot.outcomes import Study
    from pilot.runner import run as runner
    from pilot.runner.workshop import Workplace, this_machine

    @contextmanager
    def workplace(study: Study) -> Iterator[Workplace]:
        with gateway_for(study) as settings, this_machine(study, settings) as place:
            yield place

    runner.run(project, registration, workplace, jobs, grace)
    return Study(project, registration)
