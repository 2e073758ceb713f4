"""`pilot verify`"""

from pathlib import Path
from typing import Annotated

import typer

from pilot.cli.common import Jobs, Json, emit
from pilot.errors import BadInput


def verify(
    wanted: Annotated[
        str,
        typer.Argument(
            metavar="ID|BUNDLE", help="A registration's name or hash prefix, or a bundle's folder."
        ),
    ],
    trust_root: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="PEM certificates of timestamp authorities you trust."),
    ] = None,
    rerun_checks: Annotated[
        bool, typer.Option("--rerun-checks", help="Run the frozen checks on each candidate again.")
    ] = False,
    jobs: Jobs = 1,
    as_json: Json = False,
) -> None:
    """Check a study's results, or a published bundle, against their hashes."""
    from pilot.publish.manifest import MANIFEST, is_bundle
    from pilot.publish.results import verify_results
    from pilot.publish.timestamps import read_trust
    from pilot.registry.project import Project

    project, path = Project(), Path(wanted)
    trust = read_trust(trust_root) if trust_root else None
    rerun_jobs = jobs if rerun_checks else 0
    folder = path.parent if path.name == MANIFEST else path
    if wanted and is_bundle(folder):
        from pilot.publish.outsider import verify_bundle

        argument = verify_bundle(folder, project, trust, rerun_jobs)
    else:
        if path.parent in (project.registrations, project.results):
            wanted = path.name
        elif "/" in wanted:
            raise BadInput(f"{wanted} is not a bundle: there is no {path / MANIFEST}")
        argument = verify_results(project, wanted, trust, rerun_jobs)
    emit(argument.document(), argument.as_text(), as_json)
    if not argument.ok:
        raise typer.Exit(1)
