"""What `pilot reconcile` keeps in a ledger. It stays when the statements expire."""

from decimal import Decimal
from typing import Any

import msgspec
from msgspec import Struct

from pilot.billing.facts import BillMatch, Discrepancy
from pilot.errors import Damaged
from pilot.outcomes import Study

STREAM = "reconcile"
RESULT = "reconciled"
COSTS = "other_costs"


class ImportedStatement(Struct, frozen=True):
    sha256: str
    format: str
    rows: int
    options: dict[str, Any]


class Reconciled(Struct, frozen=True):
    """One ledger's part of a matching. The latest replaces those before it."""

    registrations: list[str]
    """All that were matched together."""
    files: list[str]
    statements: list[ImportedStatement]
    requests: int
    """How many this ledger held."""
    matches: dict[str, BillMatch]
    findings: list[Discrepancy]
    notes: list[str]


def latest(study: Study) -> Reconciled | None:
    records = study.events(f"{STREAM}.", RESULT)
    try:
        return msgspec.convert(records[-1].data, Reconciled) if records else None
    except msgspec.ValidationError as error:
        raise Damaged(f"{study.ledger.folder}: not a reconciliation: {error}") from None


def other_costs(study: Study) -> dict[str, Decimal]:
    """The latest amount entered under each name."""
    records = study.events(f"{STREAM}.", COSTS)
    return {name: Decimal(usd) for record in records for name, usd in record.data["usd"].items()}
