"""An attempt as it happened, in steps that a terminal or a page can show."""

from collections.abc import Iterator
from dataclasses import dataclass

from pilot.ledger.chain import Record
from pilot.ledger.ledger import Ledger, Payloads


@dataclass(frozen=True, slots=True)
class Step:
    kind: str
    """session, system, user, model, call, result, patch, check or event."""
    title: str
    text: str = ""


def read_transcript(ledger: Ledger, stream: str) -> list[Step]:
    payloads = ledger.payloads(stream)
    return [step for record in ledger.records(stream) for step in _steps(record, payloads)]


def _steps(record: Record, payloads: Payloads) -> Iterator[Step]:
    def text(name: str) -> str:
        found = payloads.text(record, name) if name in record.payloads else ""
        return "[expired]" if found is None else found

    data = record.data
    match record.type:
        case "session":
            yield Step("session", f"session {data['session']}", ", ".join(data["tools"]))
            yield Step("system", "system", text("system"))
            yield Step("user", "user", text("prompt"))
        case "said":
            yield Step("user", "user", text("text"))
        case "turn":
            yield Step("model", f"model, round {data['round']}", text("text"))
        case "tool":
            name = data["name"] or text("name")
            state = "error" if data["ok"] is False else "result"
            yield Step("call", f"call {name}", text("arguments"))
            yield Step("result", "invalid call" if data["invalid"] else state, text("result"))
        case "candidate":
            yield Step("patch", "patch" if data["edited"] else "no edit", text("patch"))
            if data["out_of_scope"]:
                yield Step("event", "changed out of scope, and not checked", text("out_of_scope"))
        case "check":
            verdict = "passed" if data["passed"] else f"failed ({data['reason']})"
            seen = "visible" if data["visible"] else "held out"
            yield Step("check", f"check {data['name']}, {seen}: {verdict}", text("output"))
        case "program":
            code = data["exit_code"]
            status = "was ended" if code is None else f"exited with {code}"
            yield Step("event", f"{data['preset'] or 'the command'} {status}", text("errors"))
        case _:
            if title := _event(record):
                yield Step("event", title, text("detail"))


def _event(record: Record) -> str | None:
    data = record.data
    match record.type:
        case "reply" if data["error"]:
            return f"request failed: {data['error']} (status {data['status'] or 'none'})"
        case "paged":
            return f"context from {data['source']}: {', '.join(data['ids']) or 'no ids'}"
        case "guard":
            return f"guard: {data['decision']}"
        case "refused":
            return f"request refused: {data['why']}"
        case "session_end":
            return f"session {data['session']} ended: {data['stop']}"
        case "finished":
            return f"outcome: {data['outcome']} ({data['stop']})"
        case "interrupted":
            return "interrupted"
    return None
