"""The registered analysis plan."""

from typing import Annotated, Literal

from pydantic import Field

from pilot.design.base import AnyCase, Name, Settings


class Analysis(Settings):
    baseline: Name | None = None
    """The arm that the others are compared with: by default `control`, or else the first."""
    scope: Annotated[Literal["tasks", "groups"], AnyCase] | None = None
    """The unit: `tasks` for a claim about these repositories, `groups` for one in general.

    Left out, tasks that name a `group` are clustered and the rest stand alone. Tasks that share
    a carried store are always clustered.
    """
    alpha: Annotated[float, Field(ge=1e-6, le=0.2)] = 0.05
    stopping: Annotated[Literal["fixed", "anytime"], AnyCase] = "fixed"
    """The test: an exact one at the end, or one that may stop the run early."""
    ratio: Annotated[Literal["typical", "totals"], AnyCase] = "typical"
    """For tokens, cost and time: the geometric mean over units, or the ratio of the totals."""
    ratings: Annotated[Literal["adjudicated", "lowest", "median"], AnyCase] = "adjudicated"
    """How the reviewers' ratings of one attempt become one."""
