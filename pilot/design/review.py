"""The registered review panel and rubric."""

from pilot.design.base import Section


class Review(Section):
    reviewers: list[str]
    adjudicator: str | None = None
