"""Read trees and tasks from where users keep them, and move changes in and out of patches."""

from pilot.snapshots.archive import read_archive
from pilot.snapshots.folder import read_folder, write_folder
from pilot.snapshots.git import read_commit
from pilot.snapshots.patch import apply_patch, make_patch
from pilot.snapshots.tasks import find_tasks, load_task

__all__ = [
    "apply_patch",
    "find_tasks",
    "load_task",
    "make_patch",
    "read_archive",
    "read_commit",
    "read_folder",
    "write_folder",
]
