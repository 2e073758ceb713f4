"""From a reply's bytes to what it says. Pure, so a stored reply can be read again."""

import re
from typing import Any

from pilot.gateway.dialects import DIALECTS
from pilot.gateway.dialects.dialect import Turn
from pilot.gateway.reply import CONTEXT_OVERFLOW, MALFORMED, Reading, Reply
from pilot.gateway.values import Json, events, is_stream, loads, mapping, mappings, name, string

MAX_CALLS = 1000

_LABEL = re.compile(r"[A-Za-z][\w.:-]{0,63}", re.ASCII)
_OVERFLOW = re.compile(
    r"context[_ ](length|window|size|limit)[_ ](has been )?exceeded|ContextWindowExceeded"
    r"|exceeds?[_ ].{0,30}context[_ ](length|window|size|limit)|maximum (context|prompt) length"
    r"|(prompt|input) is too long|input token count.{0,40}exceeds|maximum model length",
    re.IGNORECASE,
)


def read_reply(dialect: str, status: int, body: bytes, seen: set[str] | None = None) -> Reading:
    """Read a plain or streamed body. It never raises: what is wrong becomes `reply.error`.

    `seen` holds the call ids that the conversation has used, and gains this reply's.
    """
    wire = DIALECTS[dialect]
    text = body.decode("utf-8-sig", errors="replace")
    try:
        document, whole = (
            wire.assemble(events(text)) if is_stream(body) else (_document(text), True)
        )
        detail = ""
    except ValueError as problem:
        document, whole, detail = {}, True, f"{text[:200]} ({problem})"
    succeeded = 200 <= status < 300
    turn = wire.turn(document, set() if seen is None else seen) if succeeded else None
    stated = _stated_error(document, succeeded)
    if stated is not None:
        detail = string(stated.get("message"))[:2000] or text[:200]
        error: str | None = _label(stated, status, detail)
    elif not whole:
        error, detail = "incomplete_stream", "the stream ended before the reply did"
    elif turn is None:
        error, detail = MALFORMED, f"not an {dialect} reply: {detail or text[:200]}"
    elif len(turn.calls) > MAX_CALLS:
        error, detail, turn = MALFORMED, f"the reply has more than {MAX_CALLS:,} tool calls", None
    else:
        error = turn.error
    turn = turn or Turn((), "", (), None)
    model = name(document.get("model"))
    reply = Reply(turn.text or None, turn.calls, wire.usage(document), model, error)
    cost = dollars(mapping(document.get("usage")).get("cost"))
    return Reading(reply, turn.items, name(document.get("id")), cost, detail)


def dollars(value: Any) -> str | None:
    """A stated cost, as text that Decimal accepts."""
    text = str(value) if isinstance(value, str | int | float) else ""
    return text if re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,30})?([eE]-[0-9]{1,2})?", text) else None


def _document(text: str) -> Json:
    value = loads(text)
    return mapping(value[0] if isinstance(value, list) and value else value)


def _stated_error(document: Json, succeeded: bool) -> Json | None:
    """The error object, which some gateways put inside a 200."""
    for holder in (document, *mappings(document.get("choices"))[:1]):
        if error := holder.get("error"):
            return error if isinstance(error, dict) else {"message": error}
    return None if succeeded else document


def _label(error: Json, status: int, message: str) -> str:
    kind = mapping(error.get("metadata")).get("error_type")
    fields = map(string, (error.get("code"), kind, error.get("status"), error.get("type")))
    label = next(filter(_LABEL.fullmatch, fields), f"http_{status}")
    overflowed = status != 429 and _OVERFLOW.search(f"{label} {message}")
    return CONTEXT_OVERFLOW if overflowed else label
