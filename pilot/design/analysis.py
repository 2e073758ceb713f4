"""The registered analysis plan."""

from typing import Annotated, Literal

from pydantic import Field

from pilot.design.base import AnyCase, Name, Section


class Analysis(Section):
    baseline: Name | None = None
    """The arm that the others are compared with: by default `control`, or else the first."""
    scope: Annotated[Literal["tasks", "groups"], AnyCase] | None = None
    """The unit: `tasks` for a claim about these repositories, `groups` for one in general."""
    alpha: Annotated[float, Field(gt=0, le=0.2)] = 0.05
    stopping: Annotated[Literal["fixed", "anytime"], AnyCase] = "fixed"
