"""A task's solution as exact replacements, each unique in its file at its moment."""

import io
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from unidiff.errors import UnidiffParseError
from unidiff.patch import Hunk, PatchSet

from pilot.errors import BadInput
from pilot.study.task import Task
from pilot.trees.files import matches


@dataclass(frozen=True, slots=True)
class Edit:
    path: str
    old: str
    """Empty for a new or empty file."""
    new: str


@dataclass(frozen=True, slots=True)
class Plan:
    paths: Sequence[str]
    """The files to read first."""
    solution: Sequence[Edit]
    harmless: Sequence[Edit]
    """An edit that fixes nothing and breaks nothing: one more line ending."""


def plan(task: Task) -> Plan:
    try:
        solution = list(_solution(task))
    except (UnidiffParseError, ValueError) as error:
        raise BadInput(f"task {task.name}: the solution cannot be rehearsed: {error}") from None
    named = [*(edit.path for edit in solution), *task.spec.editable]
    paths = [path for path in dict.fromkeys(named) if path in task.snapshot]
    if not paths and task.spec.editable:
        editable = (path for path in task.snapshot if matches(path, task.spec.editable))
        paths = list(itertools.islice(editable, 1))
    harmless = []
    if paths and (lines := _lines(task, paths[0])):
        ending = "\r\n" if lines[0].endswith("\r\n") else "\n"
        harmless.append(_replace(paths[0], lines, len(lines), len(lines), [ending]))
    return Plan(paths[:10], solution, harmless)


def _split(data: bytes) -> list[str]:
    return [line.decode(errors="surrogateescape") for line in io.BytesIO(data)]


def _lines(task: Task, path: str) -> list[str]:
    return _split(task.snapshot[path].data) if path in task.snapshot else []


def _solution(task: Task) -> Iterator[Edit]:
    for file in PatchSet(_split(task.solution or b"")):
        path = _path(task, file.source_file if file.is_removed_file else file.target_file)
        if not matches(path, task.spec.editable):
            continue
        lines, shift = _lines(task, path), 0
        for hunk in file:
            old, new = _sides(hunk)
            stated = hunk.source_start - bool(old)
            start = _locate(path, lines, old, stated + shift)
            shift = start - stated + len(new) - len(old)
            if old and lines[start].endswith("\r\n") and not old[0].endswith("\r\n"):
                new = [line.replace("\n", "\r\n") for line in new]
            if lines[start : start + len(old)] != new:
                yield _replace(path, lines, start, start + len(old), new)


def _path(task: Task, header: str) -> str:
    header = header.rstrip("\r")
    if header.startswith('"'):  # Git writes unusual names with C escapes.
        header = header[1:-1].encode().decode("unicode_escape").encode("latin-1").decode()
    bare = header.partition("/")[2]
    return header if not bare or (header in task.snapshot and bare not in task.snapshot) else bare


def _sides(hunk: Hunk) -> tuple[list[str], list[str]]:
    old: list[str] = []
    new: list[str] = []
    sides: Sequence[list[str]] = ()
    for line in hunk:
        if line.line_type == "\\":  # No newline at end of file
            for side in sides:
                side[-1] = side[-1].removesuffix("\n")
            continue
        sides = {" ": (old, new), "-": (old,), "+": (new,)}.get(line.line_type, ())
        for side in sides:
            side.append(line.value)
    return old, new


def _locate(path: str, lines: list[str], old: list[str], expected: int) -> int:
    """Where a hunk applies: as `patch` does, the nearest place to the one that it states."""
    have, want = ([line.rstrip("\r\n") for line in side] for side in (lines, old))
    for start in sorted(range(len(have) - len(want) + 1), key=lambda at: abs(at - expected)):
        if have[start : start + len(want)] == want:
            return start
    raise ValueError(f"its hunk at line {expected + 1} does not match {path} in the snapshot")


def _replace(path: str, lines: list[str], start: int, end: int, new: list[str]) -> Edit:
    """Put `new` in place of lines[start:end], and say so with the least context that is unique."""
    while new and start < end and lines[start] == new[0]:
        start, new = start + 1, new[1:]
    while new and start < end and lines[end - 1] == new[-1]:
        end, new = end - 1, new[:-1]
    text = "".join(lines).replace("\r\n", "\n")
    for reach in (2**n - 1 for n in itertools.count()):
        before, after = lines[max(start - reach, 0) : start], lines[end : end + reach]
        old = "".join([*before, *lines[start:end], *after])
        probe = old.replace("\r\n", "\n")
        if text.find(probe) == text.rfind(probe):
            break
    lines[start:end] = new
    return Edit(path, old, "".join([*before, *new, *after]))
