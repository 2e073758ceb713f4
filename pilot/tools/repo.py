"""The repository tools. They work on a tree in memory, so no path can reach the host."""

import io
import re
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

from pilot.design.task import TaskSpec
from pilot.files import File, Files, Overlay, is_inside, matches, resolve
from pilot.sandbox import runner_config
from pilot.snapshots.rules import MAX_PATH_CHARS
from pilot.toolset import ToolResult, ToolSpec, text_tool

MAX_HITS = 100
MAX_LINE_CHARS = 240
_PATH = {"type": "string", "description": "Relative to the repository's root."}

SPECS = (
    ToolSpec(
        "repo_list",
        "List a folder of the repository. Folders end in /, and editable files are marked.",
        {"type": "object", "properties": {"path": _PATH}},
    ),
    ToolSpec(
        "repo_read",
        "Read a text file. A long one is cut: read on with start_line.",
        {
            "type": "object",
            "properties": {
                "path": _PATH,
                "start_line": {"type": "integer", "minimum": 1},
                "lines": {"type": "integer", "minimum": 1, "description": "How many lines."},
            },
            "required": ["path"],
        },
    ),
    text_tool(
        "repo_search",
        "Find the lines that contain some text, ignoring case.",
        query="Literal text, not a pattern.",
    ),
    text_tool(
        "repo_replace",
        "Replace text in an editable file. To create an editable file, leave old empty.",
        path=_PATH["description"],
        old="The exact text to replace. It must occur once.",
        new="The text to put in its place.",
    ),
    text_tool("repo_test", "Run the task's visible checks on the repository as it now stands."),
)


def may_change(spec: TaskSpec, path: str) -> bool:
    """A file that steers the test runner must be named outright: a glob does not open it."""
    return path in spec.editable or (matches(path, spec.editable) and not runner_config(path))


class _Refused(Exception):
    pass


class Repository:
    specs = SPECS

    def __init__(
        self, spec: TaskSpec, snapshot: Files, limit: int, test: Callable[[Files], str]
    ) -> None:
        self.changes: dict[str, File | None] = {}
        self._spec = spec
        self._tree = Overlay(snapshot, self.changes)
        self._limit = limit
        self._test = test

    def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        try:
            return ToolResult(self._run(name, arguments))
        except _Refused as refusal:
            return ToolResult(f"Error: {refusal}", ok=False)

    def _run(self, name: str, arguments: Mapping[str, Any]) -> str:
        if name == "repo_test":
            return self._test(self._tree)
        if name == "repo_search":
            return self._search(arguments["query"])
        if len(arguments.get("path", "")) > MAX_PATH_CHARS:
            raise _Refused("that path is too long")
        path = resolve(self._tree, arguments.get("path", ""))
        if path is None:
            raise _Refused("that path is outside the repository; give one relative to its root")
        if name == "repo_list":
            return self._list(path)
        if name == "repo_read":
            return self._read(path, int(arguments.get("start_line", 1)), arguments.get("lines"))
        return self._replace(path, arguments["old"].encode(), arguments["new"].encode())

    def _list(self, folder: str) -> str:
        prefix = folder + "/" if folder else ""
        names = set()
        for path in self._tree:
            if path.startswith(prefix) or path == folder:
                name, slash, _ = path.removeprefix(prefix).partition("/")
                mark = " (editable)" if not slash and may_change(self._spec, path) else ""
                names.add(path + mark if path == folder else prefix + name + slash + mark)
        if folder and not names:
            raise _Refused(f"there is no folder {folder}")
        return "\n".join(sorted(names))

    def _content(self, path: str) -> bytes:
        if path not in self._tree:
            raise _Refused(f"there is no file {path or '.'}; repo_list shows what there is")
        return self._tree[path].data

    def _read(self, path: str, start: int, wanted: float | None) -> str:
        content = self._content(path)
        if b"\0" in content:
            raise _Refused(f"{path} is a binary file of {len(content)} bytes")
        if start == 1 and not wanted and 0 < len(content) <= self._limit:
            return content.decode(errors="replace")
        lines = io.BytesIO(content).readlines()
        if start > max(len(lines), 1):
            raise _Refused(f"{path} has only {len(lines)} lines")
        shown: list[str] = []
        room = self._limit - 100  # Leaves space to say where to read on.
        for line in lines[start - 1 :][: int(wanted or len(lines))]:
            text = line.decode(errors="replace")
            room -= len(text)
            if room < 0 and shown:
                rest = f"[cut: {len(lines)} lines in all; read on at start_line "
                return f"{''.join(shown)}{rest}{start + len(shown)}]"
            shown.append(text)
        return "".join(shown) or "[empty file]"

    def _search(self, query: str) -> str:
        if not query.strip():
            raise _Refused("the query is empty")
        needle = query.lower()
        texts = (
            (path, file.data.decode(errors="replace"))
            for path in sorted(self._tree)
            if not (file := self._tree[path]).link and b"\0" not in file.data
        )
        hits = (
            f"{path}:{number}: {line.rstrip()[:MAX_LINE_CHARS]}"
            for path, text in texts
            if needle in text.lower()
            for number, line in enumerate(text.split("\n"), 1)
            if needle in line.lower()
        )
        found = list(islice(hits, MAX_HITS + 1))
        if len(found) > MAX_HITS:
            found[-1] = f"[cut: more than {MAX_HITS} lines match]"
        return "\n".join(found) or "No line matches."

    def _replace(self, path: str, old: bytes, new: bytes) -> str:
        if not is_inside(path) or not may_change(self._spec, path):
            editable = ", ".join(self._spec.editable) or "none"
            raise _Refused(f"{path or '.'} is not editable. Editable files: {editable}")
        if not old and path not in self._tree:
            return self._create(path, new)
        content = self._content(path)
        if content.count(b"\r\n") == content.count(b"\n") > 0:
            old, new = (re.sub(rb"(?<!\r)\n", b"\r\n", text) for text in (old, new))
        start = content.find(old)
        if start < 0:
            raise _Refused(f"old does not occur in {path}; it must match exactly")
        if content.find(old, start + 1) >= 0:
            raise _Refused(f"old occurs more than once in {path}; add the lines around it")
        edited = content[:start] + new + content[start + len(old) :]
        self.changes[path] = File(edited, self._tree[path].executable)
        return f"Replaced in {path}."

    def _create(self, path: str, content: bytes) -> str:
        if any(
            path.startswith(f"{other}/") or other.startswith(f"{path}/") for other in self._tree
        ):
            raise _Refused(f"{path} would be both a file and a folder")
        if max(map(len, path.encode().split(b"/"))) > 255 or len(path) > MAX_PATH_CHARS:
            raise _Refused("that path is too long")
        self.changes[path] = File(content)
        return f"Created {path}."
