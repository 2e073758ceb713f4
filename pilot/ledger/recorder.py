"""What a writer needs from the ledger, and no more."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Protocol

Kind = Literal["transcript", "candidate", "check", "store", "review", "statement", "note"]
"""What a payload holds. `pilot expire` removes payloads by kind."""


class Payload(NamedTuple):
    kind: Kind
    content: bytes | str


class Recorder(Protocol):
    def append(
        self,
        type: str,
        data: Mapping[str, Any],
        payloads: Mapping[str, Payload] | None = None,
        *,
        durable: bool = False,
    ) -> int:
        """Add a record to one stream and return its number there. Safe from any thread.

        `data` is JSON that stays for ever: counts, names and outcomes. Free text belongs in
        `payloads`, which can expire. A `durable` record, and all before it, is on disk on return.
        """
        ...
