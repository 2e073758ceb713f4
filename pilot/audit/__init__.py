"""Memory evidence: was an entry written, accessible, read and cited, and did it matter?"""

from typing import Any

import msgspec

from pilot.audit import tables
from pilot.audit.figures import ArmAudit, AuditSummary, RungCounts
from pilot.audit.summary import keep_figures
from pilot.audit.summary import summarise as summary_of
from pilot.outcomes import Study

__all__ = [
    "ArmAudit",
    "AuditSummary",
    "RungCounts",
    "keep_figures",
    "sections",
    "summarise",
    "summary_of",
]


def summarise(study: Study) -> Any:
    """`summary_of` as JSON."""
    return msgspec.json.decode(msgspec.json.encode(summary_of(study)))


def sections(summary: Any) -> Any:
    return tables.sections(msgspec.convert(summary, AuditSummary))
