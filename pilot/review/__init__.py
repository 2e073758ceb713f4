"""Blind review by models and people."""

from pilot.review.quality import measure_quality
from pilot.review.remarks import RaterConcern, RaterReason, read_remarks
from pilot.review.rows import RatingRow, ReviewSummary
from pilot.review.summary import summarise
from pilot.review.tables import sections

__all__ = [
    "RaterConcern",
    "RaterReason",
    "RatingRow",
    "ReviewSummary",
    "measure_quality",
    "read_remarks",
    "sections",
    "summarise",
]
