"""The types of error that the held-out tests expect, and that the solution chooses."""

import re

from pilot.tasks.fairness.change import TaskChange

_EXPECTED = re.compile(
    r"\b(?:assert(?:Raises|Warns)(?:Regex)?|raises|warns|toThrow(?:Error)?)"
    r"\(\s*(?:\w+\.)*([A-Z]\w+)"
)


def needed_errors(change: TaskChange) -> list[str]:
    """The snapshot has names such as `ValueError`, and still does not say which one is wanted."""
    added = "\n".join(revision.added_code for revision in change.revisions)
    removed = "\n".join(revision.removed for revision in change.revisions)
    return [
        name
        for name in dict.fromkeys(_EXPECTED.findall(change.test_code))
        if re.search(rf"\b(?:raise|throw new|warn\(.*|category=) ?[\w.]*{name}\b", added)
        and name not in removed
    ]
