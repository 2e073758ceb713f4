"""`pilot export`"""

from pathlib import Path
from typing import Annotated

import typer

from pilot.cli.common import Id, Json, emit
from pilot.display import count


def export(
    registration: Id,
    arm: Annotated[str, typer.Option("--arm", metavar="ARM", help="Whose candidates.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .jsonl or .json file.")],
    repeat: Annotated[int, typer.Option(min=1, help="Which repeat of each task.")] = 1,
    as_json: Json = False,
) -> None:
    """Write one arm's candidates as SWE-bench predictions."""
    from pilot.study import open_study
    from pilot.tasks.predictions import predictions, write_predictions

    study = open_study(registration)
    found = predictions(study, arm, repeat)
    write_predictions(found.rows, out)
    lines = [f"Wrote {count(len(found.rows), 'prediction')} to {out}."]
    lines += [f"Left out {task}: {why}." for task, why in found.left_out.items()]
    lines += ["This is a rehearsal: a stand-in made these patches."] if study.rehearsal else []
    document = {"file": out, "predictions": len(found.rows), "left_out": found.left_out}
    emit(document | {"rehearsal": study.rehearsal}, "\n".join(lines), as_json)
    raise typer.Exit(1 if found.left_out else 0)
