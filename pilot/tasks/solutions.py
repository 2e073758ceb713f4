"""Which changes the repository tools can make."""

from pilot.trees.files import Changes, File, Files


def beyond_the_tools(snapshot: Files, changes: Changes) -> list[str]:
    """The changes that replacing text in an existing file cannot make, each in a few words."""
    found = ((_obstacle(snapshot.get(path), new), path) for path, new in sorted(changes.items()))
    return [f"{obstacle} {path}" for obstacle, path in found if obstacle]


def _obstacle(old: File | None, new: File | None) -> str | None:
    if old is None:
        return "adds"
    if new is None:
        return "deletes"
    if old.link or new.link:
        return "changes the link"
    if old.executable != new.executable:
        return "changes the mode of"
    if b"\0" in old.data or b"\0" in new.data:
        return "changes the binary file"
    return None if old.data else "fills the empty file"


def difference(old: Files, new: Files) -> Changes:
    return {path: new.get(path) for path in sorted({*old, *new}) if old.get(path) != new.get(path)}


def some(items: list[str], shown: int = 5) -> str:
    more = f" and {len(items) - shown} more" if len(items) > shown else ""
    return ", ".join(items[:shown]) + more
