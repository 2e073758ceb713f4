"""What one attempt did with its memory, read from its stream."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import pairwise
from typing import Any

from pilot.audit.citation import NOT_RAM
from pilot.audit.results import ids_in, loaded
from pilot.design.memory_map import Ids, MemoryMap
from pilot.ledger.chain import Record
from pilot.ledger.ledger import Ledger, Payloads
from pilot.outcomes import Attempt, Study
from pilot.outcomes.rows import is_answer

_ASKS = re.compile(
    rf"(?<!-)(?<!out of )\bmemory(?:_\w+)?\b{NOT_RAM}"
    r"|\b(?:remember|memori[sz]e|(?:later|future) sessions?|for later|(?:make|take) a note)\b",
    re.IGNORECASE,
)

# An audit keeps every trace, and could not keep every store as well.
_payloads = lru_cache(maxsize=4)(Ledger.payloads)


@dataclass(frozen=True, slots=True)
class Use:
    """A call to a memory tool, or text that the harness put into a prompt."""

    kind: str
    """`write`, `search`, `open`, `page`, or `unmapped` for a tool that the map leaves out."""
    record: Record
    ok: bool
    """It succeeded and, unless it is a write, its result reached the model."""
    ids: tuple[str, ...]
    text: str
    instructed_by: tuple[str, ...]
    """Empty if it was spontaneous."""
    rule: Ids | None = None

    @property
    def time(self) -> datetime:
        return datetime.fromisoformat(self.record.time)


@dataclass(frozen=True)
class Session:
    name: str
    uses: list[Use]
    answer: str | None


class Trace:
    """Raises Expired if a payload that it needs is gone."""

    def __init__(
        self, study: Study, attempt: Attempt, records: Sequence[Record], tools: MemoryMap
    ) -> None:
        assert attempt.stream
        self.attempt = attempt
        self.stream = attempt.stream
        self.records = records
        self._study = study
        self._tools = tools
        self._arm = study.design.arms[attempt.arm]
        by_session: dict[str, list[Record]] = {}
        for record in records:
            if "session" in record.data:
                by_session.setdefault(record.data["session"], []).append(record)
        replies = (record.data for record in records if record.type == "reply")
        self._answered = {it["request"] for it in replies if is_answer(it["error"])}
        self.sessions = [self._session(name, own) for name, own in by_session.items()]

    @property
    def payloads(self) -> Payloads:
        return _payloads(self._study.ledger, self.stream)

    def text(self, record: Record, name: str) -> str:
        if name not in record.payloads:
            return ""
        return self.payloads.get(record, name).decode(errors="replace")

    def arguments(self, use: Use) -> Any:
        return loaded(self.text(use.record, "arguments"))

    @property
    def uses(self) -> list[Use]:
        return [use for session in self.sessions for use in session.uses]

    @property
    def harness_lines(self) -> list[Record]:
        return [it for it in self.records if it.type == "store" and it.data["by"] == "harness"]

    @property
    def wrote_unseen(self) -> bool:
        """Whether a call changed the store, though the map finds no entry in its result."""
        calls = {use.record.seq: use for use in self.uses if use.kind in ("write", "unmapped")}
        steps = (it for it in self.records if it.type in ("tool", "store", "session_end"))
        return any(
            after.type == "store" and (use := calls.get(call.seq)) and use.ok and not use.ids
            for call, after in pairwise(steps)
        )

    def store_after(self, sessions: int) -> Record:
        """The store as the first so many sessions left it."""
        earlier = {session.name for session in self.sessions[:sessions]}
        stores = [record for record in self.records if record.type == "store"]
        return [stores[0], *(it for it in stores if it.data["session"] in earlier)][-1]

    def _session(self, name: str, records: list[Record]) -> Session:
        asked = [it for it in records if it.type == "request" and it.seq in self._answered]
        told = tuple(self._standing_instructions(name))
        to_read = told + (("look prompt",) if self._arm.delivery == "look" else ())
        uses, answer = [], None
        for record in records:
            if record.type == "paged":
                uses.append(self._page(record, bool(asked)))
                to_read += uses[-1].instructed_by if uses[-1].text.strip() else ()
            elif record.type == "guard" and record.data["decision"] == "blocked":
                to_read += ("guard",)
            elif record.type == "session_end":
                answer = self.text(record, "answer")
            elif record.type == "tool" and (use := self._call(record, asked, told, to_read)):
                uses.append(use)
        return Session(name, uses, answer)

    def _call(
        self, record: Record, asked: list[Record], told: tuple[str, ...], to_read: tuple[str, ...]
    ) -> Use | None:
        data = record.data
        if data["toolset"] != "memory":
            return None
        text = self.text(record, "result")
        if not (mapped := self._tools.use_of(data["name"])):
            return Use("unmapped", record, data["ok"], (), text, ())
        kind, rule = mapped
        ok = data["ok"] and (kind == "write" or self._reached(record, asked))
        structured = self.text(record, "structured") if rule.field else None
        ids = ids_in(rule, text, structured) if ok else ()
        return Use(kind, record, ok, ids, text, told if kind == "write" else to_read, rule)

    def _page(self, record: Record, answered: bool) -> Use:
        source, text = record.data["source"], self.text(record, "text")
        ids = record.data["ids"]
        if source == "digest":  # An entry that the digest cuts short has not been read.
            ids = [line.split()[0] for line in text.splitlines()[1:] if not line.endswith("…")]
        by = {"digest": "digest", "handed": "handed record"}.get(source, "pager")
        ok = record.data["ok"] and answered
        return Use("page", record, ok, tuple(ids) if ok else (), text, (by,))

    def _reached(self, record: Record, asked: list[Record]) -> bool:
        if self._arm.agent and record.data["session"] != "intake":
            # An agent program can call a tool from a script and show the model none of the result.
            shown = (it.data for it in self.records if it.type == "shown")
            return any(it["tool"] == record.seq and it["whole"] for it in shown)
        return any(request.seq > record.seq for request in asked)

    def _standing_instructions(self, session: str) -> Iterator[str]:
        """Whatever speaks of memory before the session's first call."""
        if session == "intake":
            yield "intake prompt"
        else:
            spec = self._study.tasks[self.attempt.task].spec
            prompts = {f"earlier-{n}": it.prompt for n, it in enumerate(spec.sessions, 1)}
            if _ASKS.search(prompts.get(session, spec.prompt)):
                yield "task prompt"
            if _ASKS.search(f"{self._study.design.prompts.system} {self._arm.instructions}"):
                yield "system prompt"
        if self._study.registration.private["memory"][self.attempt.arm]["instructions"].strip():
            yield "server instructions"
