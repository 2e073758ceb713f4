"""`pilot correct`"""

from typing import Annotated

import typer

from pilot.cli.common import Id, Json, emit


def correct(
    wanted: Id,
    attempt: Annotated[str, typer.Argument(metavar="ATTEMPT", help="task/arm or task/arm/repeat.")],
    outcome: Annotated[str, typer.Option(help="passed, failed, unverified or unknown.")],
    who: Annotated[str, typer.Option(metavar="NAME", help="Who decided. It is published.")],
    why: Annotated[str, typer.Option(metavar="TEXT", help="The reason.")],
    as_json: Json = False,
) -> None:
    """Override an attempt's outcome. The original stays visible."""
    from pilot.posthoc import corrections
    from pilot.study import open_study

    done = corrections.correct(open_study(wanted), attempt, outcome, who, why)
    emit(done, f"{done.attempt} was {done.was} and is now {done.outcome}, by {done.who}.", as_json)
