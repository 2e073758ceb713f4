"""How the stand-in gateway behaves."""

from typing import Annotated

from pydantic import Field

from pilot.design.base import Chance, Section


class Rehearsal(Section):
    solve_rate: Chance = 0.5
    """The solver's chance of applying a task's solution."""
    solve_rate_with_fact: Chance | None = None
    """That chance when the task's `fact` is in the request. By default the same."""
    overload_rate: Chance = 0.05
    """The share of requests that get a 503."""
    latency_ms: Annotated[float, Field(ge=0, le=600_000)] = 0
