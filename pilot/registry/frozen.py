"""Trees and tasks as hashes, with their contents in a blob store."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import rfc8785

from pilot.blobs import BlobStore, sha256
from pilot.design.task import TaskSpec
from pilot.errors import BadInput
from pilot.files import File, Files
from pilot.task import Task
from pilot.version import FORMAT


def canonical(value: Any) -> bytes:
    """RFC 8785 JSON: the same bytes for the same value on any machine."""
    try:
        return rfc8785.dumps(value)
    except ValueError as error:
        raise BadInput(f"a value cannot be frozen as JSON: {error}") from None


def _listing(files: Files, digest: Callable[[bytes], str]) -> bytes:
    entries = {
        path: ["link" if file.link else "exec" if file.executable else "file", digest(file.data)]
        for path, file in files.items()
    }
    return canonical({"format": FORMAT, "files": entries})


def freeze_tree(blobs: BlobStore, files: Files) -> str:
    return blobs.put(_listing(files, blobs.put))


def task_fingerprint(task: Task, snapshot: str | None = None) -> str:
    """What makes two tasks the same problem, whatever they are called."""
    return sha256(
        canonical([task.spec.prompt, snapshot or sha256(_listing(task.snapshot, sha256))])
    )


class FrozenTree(Files):
    """Reads the listing on first use, and each file only when it is asked for."""

    def __init__(self, blobs: BlobStore, digest: str) -> None:
        self._blobs = blobs
        self.digest = digest

    @cached_property
    def entries(self) -> dict[str, list[str]]:
        return dict(json.loads(self._blobs.get(self.digest))["files"])

    def __getitem__(self, path: str) -> File:
        mode, digest = self.entries[path]
        return File(self._blobs.get(digest), mode == "exec", mode == "link")

    def __contains__(self, path: object) -> bool:
        return path in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)


def tree_blobs(blobs: BlobStore, digest: str) -> set[str]:
    return {digest, *(entry[1] for entry in FrozenTree(blobs, digest).entries.values())}


def freeze_task(
    blobs: BlobStore, task: Task, image: dict[str, str] | None, fingerprint: str | None = None
) -> str:
    """Store a task, and return the hash of its manifest."""
    snapshot = freeze_tree(blobs, task.snapshot)
    manifest = {
        "format": FORMAT,
        "fingerprint": fingerprint or task_fingerprint(task, snapshot),
        "spec": blobs.put(canonical(task.spec.model_dump(mode="json"))),
        "snapshot": snapshot,
        "archive": freeze_tree(blobs, task.archive),
        "solution": None if task.solution is None else blobs.put(task.solution),
        "checks": {name: freeze_tree(blobs, files) for name, files in task.check_files.items()},
        "sessions": [freeze_tree(blobs, files) for files in task.session_snapshots],
        "image": image,
    }
    return blobs.put(canonical(manifest))


@dataclass(frozen=True)
class FrozenTask:
    name: str
    digest: str
    """The hash of its manifest."""
    blobs: BlobStore

    @cached_property
    def manifest(self) -> dict[str, Any]:
        return dict(json.loads(self.blobs.get(self.digest)))

    @cached_property
    def spec(self) -> TaskSpec:
        return TaskSpec.model_validate_json(self.blobs.get(self.manifest["spec"]))

    @property
    def image(self) -> str | None:
        """The pinned image id. None where the environment was not pinned."""
        return str(self.manifest["image"]["id"]) if self.manifest["image"] else None

    def load(self) -> Task:
        manifest, blobs = self.manifest, self.blobs
        return Task(
            name=self.name,
            spec=self.spec,
            snapshot=FrozenTree(blobs, manifest["snapshot"]),
            archive=FrozenTree(blobs, manifest["archive"]),
            solution=blobs.get(manifest["solution"]) if manifest["solution"] else None,
            check_files={name: FrozenTree(blobs, d) for name, d in manifest["checks"].items()},
            session_snapshots=[FrozenTree(blobs, digest) for digest in manifest["sessions"]],
        )

    def named_blobs(self) -> set[str]:
        """Every blob that the task consists of."""
        manifest = self.manifest
        named = {self.digest, manifest["spec"], manifest["solution"] or self.digest}
        trees = {manifest["snapshot"], manifest["archive"], *manifest["sessions"]}
        for tree in trees | set(manifest["checks"].values()):
            named |= tree_blobs(self.blobs, tree)
        return named
