"""Blind review by models and people, post-hoc checks and corrections."""

from pilot.review.quality import recompute
from pilot.review.summary import summarise
from pilot.review.tables import sections

__all__ = ["recompute", "sections", "summarise"]
