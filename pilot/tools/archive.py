"""The archive tools: a task's earlier history, one entry a file."""

from collections.abc import Mapping
from typing import Any

from pilot.files import Files
from pilot.toolset import ToolResult, text_tool

SNIPPET_CHARS = 160

SPECS = (
    text_tool(
        "archive_search",
        "Search the project's archive of earlier history. Gives each entry's id and a snippet.",
        query="Words that must all occur, in any case. Empty lists every entry.",
    ),
    text_tool("archive_open", "Read one entry of the archive.", id="The entry's id."),
)


class Archive:
    specs = SPECS

    def __init__(self, entries: Files) -> None:
        self._entries = entries

    def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        if name == "archive_search":
            words = list(dict.fromkeys(arguments["query"].lower().split()))
            hits = (self._hit(entry, words) for entry in sorted(self._entries))
            return ToolResult("\n".join(filter(None, hits)) or "No entry matches.")
        if arguments["id"] not in self._entries:
            return ToolResult("Error: no entry has that id; archive_search lists them", ok=False)
        return ToolResult(self._text(arguments["id"]))

    def _text(self, entry: str) -> str:
        return self._entries[entry].data.decode(errors="replace")

    def _hit(self, entry: str, words: list[str]) -> str | None:
        text = " ".join(self._text(entry).split())
        searched = f"{text} {entry}".lower()
        if not all(word in searched for word in words):
            return None
        start = max(0, text.lower().find(words[0]) - SNIPPET_CHARS // 4) if words else 0
        return f"{entry}: {text[start : start + SNIPPET_CHARS]}"
