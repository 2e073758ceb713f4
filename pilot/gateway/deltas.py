"""Storing each request as its difference from the one before, and putting it together again."""

import json
from collections.abc import Iterable

from pilot.gateway.dialects import DIALECTS
from pilot.gateway.values import Json

KEPT = "pilot_kept"
"""In a stored body: how many of the parent's history items come first. By default, all."""


class RequestDeltas:
    """The requests of one conversation, which are sent one at a time."""

    def __init__(self) -> None:
        self.last: int | None = None
        """The number of the latest `request` record."""
        self._body: Json = {}

    def advance(self, body: Json, history: str) -> Json:
        """What `body` adds to the one before. If it is no continuation, it is stored whole."""
        before, self._body = self._body, body
        old, new = before.get(history), body.get(history)
        if not (isinstance(old, list) and isinstance(new, list)) or before.keys() - body.keys():
            self.last = None
        if self.last is None or KEPT in body:
            self.last = None
            return body
        old, new = before[history], body[history]
        changed = (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
        kept = next(changed, min(len(old), len(new)))
        news = {k: v for k, v in body.items() if k not in before or before[k] != v}
        return news | {history: new[kept:]} | ({KEPT: kept} if kept < len(old) else {})


def rebuild_request(dialect: str, bodies: Iterable[bytes | str]) -> Json:
    """A request as it was sent, from the stored bodies of its first ancestor down to its own."""
    history = DIALECTS[dialect].history
    first, *rest = map(json.loads, bodies)
    request: Json = first
    for news in rest:
        kept, added = news.pop(KEPT, None), news.pop(history)
        if added or kept is not None:
            request[history] = request[history][:kept] + added
        request |= news
    return request
