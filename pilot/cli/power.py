"""`pilot power`"""

from dataclasses import asdict
from typing import Annotated

import typer

from pilot.cli.common import Json, emit
from pilot.display import count, table
from pilot.errors import BadInput

USUAL_EFFECTS = (5, 10, 15, 20, 30)


def power(
    effect: Annotated[
        str | None,
        typer.Option(help="The difference in success rate: 0.1, 10 and 10% are ten points."),
    ] = None,
    tasks: Annotated[
        int | None, typer.Option(min=1, max=20_000, help="Independent tasks, or groups, at hand.")
    ] = None,
    repeats: Annotated[int, typer.Option(min=1, max=100, help="Pairs in a task or group.")] = 1,
    arms: Annotated[int, typer.Option(min=2, max=100, help="Arms, the baseline included.")] = 2,
    discordance: Annotated[str, typer.Option(help="The share of pairs whose arms differ.")] = "30%",
    alpha: Annotated[float, typer.Option(help="The test's level.")] = 0.05,
    anytime: Annotated[bool, typer.Option("--anytime", help="Allow an early stop.")] = False,
    as_json: Json = False,
) -> None:
    """Say how many tasks an effect needs, and what a number of tasks can detect."""
    from pilot.stats import power as sizing

    if not 1e-6 <= alpha <= 0.2:
        raise BadInput(f"--alpha: {alpha} is not between 0.000001 and 0.2")
    assumed = sizing.PowerAssumptions(
        repeats, arms - 1, alpha, anytime, _share("--discordance", discordance)
    )
    effects = [p / 100 for p in USUAL_EFFECTS] if effect is None else [_share("--effect", effect)]
    needed = [sizing.units_needed(size, assumed) for size in effects]
    chances = [sizing.power(tasks, size, assumed) if tasks else None for size in effects]
    found = sizing.detectable(tasks, assumed) if tasks else None

    columns = {
        "Effect": [f"{100 * size:g} points" for size in effects],
        "Tasks for 80% power": [f"{n:,}" if n else f"over {sizing.MAX_UNITS:,}" for n in needed],
    }
    if tasks:
        columns[f"Power with {count(tasks, 'task')}"] = [
            "over 99%" if p > 0.99 else f"{p:.0%}" for p in chances if p is not None
        ]
    closing = found.sentence if found else f"This holds {assumed}."
    document = {
        "assumptions": asdict(assumed),
        "tasks": tasks,
        "detectable_effect": found.effect if found else None,
        "effects": [
            {"effect": size, "tasks_needed": n, "power": chance}
            for size, n, chance in zip(effects, needed, chances, strict=True)
        ],
    }
    rows = zip(*columns.values(), strict=True)
    emit(document, f"{table(list(columns), rows)}\n\n{closing}", as_json)


def _share(option: str, text: str) -> float:
    """A share, written as a fraction or in percentage points."""
    number = text.strip().removesuffix("%")
    try:
        value = abs(float(number))
    except ValueError:
        raise BadInput(f"{option}: {text!r} is not a number such as 0.1 or 10%") from None
    if value == 1 and "%" not in text:
        raise BadInput(f"{option}: 1 could be one point or a hundred; write 1% or 100%")
    share = value / 100 if "%" in text or value > 1 else value
    if not 0 < share <= 1:
        raise BadInput(f"{option}: {text} is not above 0 and at most 100%")
    return share
