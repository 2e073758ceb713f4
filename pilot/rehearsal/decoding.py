"""From a request body in any dialect to a Request."""

from collections.abc import Iterator
from typing import Any

from pilot.gateway.dialects.dialect import tool_call
from pilot.gateway.values import Json, mapping, mappings, string, visible_text
from pilot.rehearsal.request import Call, Request, Round


def decode(dialect: str, body: Json) -> Request:
    """Raises ValueError for what a real gateway would refuse too."""
    field = "input" if dialect == "openai-responses" else "messages"
    history = body.get(field)
    if field == "input" and isinstance(history, str):
        history = [{"role": "user", "content": history}]
    if not string(body.get("model")) or not mappings(history):
        raise ValueError(f"'model' and '{field}' are required")
    reader = _History(visible_text(body.get("system") or body.get("instructions")))
    for item in mappings(history):
        reader.add(item)
    opening, *rounds = reader.rounds
    for round in reader.rounds:
        if sorted(call.id for call in round.calls) != sorted(round.outputs):
            raise ValueError("each tool call needs an id of its own and one result")
    offers = [body, *(item for item in mappings(history) if item.get("type") == "additional_tools")]
    tools = dict(tool for offer in offers for tool in _tools(offer.get("tools"), None))
    system = "\n".join(filter(None, reader.system))
    return Request(body["model"], system, opening.said, rounds, tools, body.get("stream") is True)


class _History:
    """The dialects use different words for the same things, so one reader serves all three."""

    def __init__(self, system: str) -> None:
        self.system = [system]
        self.rounds = [Round()]

    def add(self, item: Json) -> None:
        role, kind, content = item.get("role"), item.get("type"), item.get("content")
        if role in ("system", "developer"):
            self.system.append(visible_text(content))
        elif role == "tool":
            self._result(item.get("tool_call_id"), content)
        elif kind in ("function_call_output", "custom_tool_call_output"):
            self._result(item.get("call_id"), item.get("output"))
        elif kind == "function_call":
            self._turn().calls.append(_call(item.get("call_id"), item))
        elif kind == "custom_tool_call":
            arguments = {"name": item.get("name"), "arguments": {"input": item.get("input")}}
            self._turn().calls.append(_call(item.get("call_id"), arguments))
        elif role == "assistant":
            self._turn().calls.extend(_calls(item))
        elif role == "user":
            self._user(content)

    def _user(self, content: Any) -> None:
        for block in mappings(content) or [{"type": "text", "text": content}]:
            if block.get("type") == "tool_result":
                self._result(block.get("tool_use_id"), block.get("content"))
            else:
                self.rounds[-1].said.append(visible_text([block]))

    def _result(self, id: Any, content: Any) -> None:
        self.rounds[-1].outputs[string(id)] = visible_text(content)

    def _turn(self) -> Round:
        if len(self.rounds) == 1 or self.rounds[-1].outputs or self.rounds[-1].said:
            self.rounds.append(Round())
        return self.rounds[-1]


def _calls(message: Json) -> Iterator[Call]:
    for entry in mappings(message.get("tool_calls")):
        yield _call(entry.get("id"), mapping(entry.get("function")))
    for block in mappings(message.get("content")):
        if block.get("type") == "tool_use":
            yield _call(block.get("id"), block)


def _call(id: Any, fields: Json) -> Call:
    call = tool_call(id, fields.get("name"), fields.get("arguments", fields.get("input")), set())
    return Call(call.name, call.arguments or {}, string(id), fields.get("namespace"))


def _tools(tools: Any, namespace: str | None) -> Iterator[tuple[str, str | None]]:
    for tool in mappings(tools):
        name = string(mapping(tool.get("function", tool)).get("name"))
        if tool.get("type") == "namespace":
            yield from _tools(tool.get("tools"), name)
        elif name:
            yield name, namespace
