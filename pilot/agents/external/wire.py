"""What a program's requests and replies hold, in any dialect."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pilot.gateway.values import Json, dumps, mapping, mappings, string, visible_text

_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*+"')
MAX_QUOTING = 3


@dataclass(frozen=True, slots=True)
class WireCall:
    id: str
    name: str
    raw: str


@dataclass(frozen=True, slots=True)
class ShownText:
    """Text that a request shows the model, and that the model did not write."""

    text: str
    call: str | None = None
    """The id of the call that it answers."""
    error: bool = False


def calls_in(items: Iterable[Json]) -> Iterator[WireCall]:
    """The tool calls of a model's turn, free-form ones included."""
    for item in items:
        if item.get("type") in ("function_call", "custom_tool_call"):
            yield _call(item.get("call_id"), item)
        for entry in mappings(item.get("tool_calls")):
            yield _call(entry.get("id"), mapping(entry.get("function") or entry.get("custom")))
        for block in mappings(item.get("content")):
            if block.get("type") == "tool_use":
                yield _call(block.get("id"), block)


def _call(id: Any, fields: Json) -> WireCall:
    arguments = fields.get("arguments", fields.get("input"))
    raw = arguments if isinstance(arguments, str) else dumps(arguments).decode()
    return WireCall(string(id), string(fields.get("name")), raw)


def texts_in(body: Json) -> Iterator[ShownText]:
    history = body.get("messages", body.get("input"))
    yield from _blocks(body.get("system") or body.get("instructions"))
    if isinstance(history, str):
        yield ShownText(history)
    for item in mappings(history):
        if string(item.get("type")).endswith("_call_output"):
            yield ShownText(_joined(item.get("output")), string(item.get("call_id")))
        elif item.get("role") == "tool":
            yield ShownText(_joined(item.get("content")), string(item.get("tool_call_id")))
        elif item.get("role") != "assistant":
            yield from _blocks(item.get("content"))


def _blocks(content: Any) -> Iterator[ShownText]:
    for block in mappings(content) or [{"type": "text", "text": content}]:
        if block.get("type") == "tool_result":
            call = string(block.get("tool_use_id"))
            yield ShownText(_joined(block.get("content")), call, block.get("is_error") is True)
        elif text := visible_text([block]):
            yield ShownText(text)


def _joined(content: Any) -> str:
    return "\n".join(visible_text([part]) for part in mappings(content)) or visible_text(content)


def plain(text: str) -> str:
    return " ".join(text.split())


def readings(text: str, depth: int = MAX_QUOTING) -> Iterator[str]:
    """A text, and each JSON string in it unquoted: programs wrap a tool's result in JSON."""
    yield plain(text)
    if depth and "\\" in text:
        for found in _QUOTED.finditer(text):
            if "\\" in found[0]:
                with suppress(ValueError):
                    yield from readings(json.loads(found[0]), depth - 1)
