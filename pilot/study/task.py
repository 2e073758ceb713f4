"""A task with its contents, whether read from a folder or from a registration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pilot.design.task import TaskSpec
from pilot.trees.files import Files


@dataclass(frozen=True)
class Task:
    name: str
    spec: TaskSpec
    snapshot: Files
    archive: Files
    solution: bytes | None
    """A unified diff against the snapshot."""
    check_files: Mapping[str, Files]
    """Each check's overlay, by the check's name."""
    session_snapshots: Sequence[Files] = ()
    """One for each of `spec.sessions`."""
