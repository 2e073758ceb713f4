"""Memory evidence: was an entry written, accessible, read and cited, and did it matter?"""

from pilot.audit.summary import summarise
from pilot.audit.tables import render, sections

__all__ = ["render", "sections", "summarise"]
