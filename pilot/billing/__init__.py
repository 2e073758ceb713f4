"""What a study cost, and how sure that is."""

from pilot.billing.render import as_csv, as_markdown, as_text, headline, sections
from pilot.billing.summary import summarise

__all__ = ["as_csv", "as_markdown", "as_text", "headline", "sections", "summarise"]
