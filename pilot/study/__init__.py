"""A registration and its ledger, read into tidy rows. Everything here is a pure function."""

from pilot.study.rows import Attempt, CheckRow, Outcome, Override, Request, totals
from pilot.study.study import Study, open_study

__all__ = [
    "Attempt",
    "CheckRow",
    "Outcome",
    "Override",
    "Request",
    "Study",
    "open_study",
    "totals",
]
