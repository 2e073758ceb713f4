"""Keep git from changing evidence."""

from pathlib import Path

ATTRIBUTES = b"# These bytes are hashed, so git must never convert their line endings.\n* -text\n"


def keep_line_endings(folder: Path) -> None:
    """Without this, a clone under `core.autocrlf` looks tampered with."""
    path = folder / ".gitattributes"
    if not path.exists():
        path.write_bytes(ATTRIBUTES)
