"""Turn one stream's records into rows."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal

from pilot.ledger.chain import Record
from pilot.outcomes.rows import Attempt, CheckRow, Request
from pilot.usage import Usage


def read_requests(stream: str, records: Sequence[Record]) -> tuple[Request, ...]:
    """A request takes its task and arm from the labels that its stream began with."""
    replies = {record.data["request"]: record for record in records if record.type == "reply"}
    return tuple(
        _request(stream, records[0], record, replies.get(record.seq))
        for record in records
        if record.type == "request"
    )


def _request(stream: str, begin: Record, record: Record, reply: Record | None) -> Request:
    asked = record.data
    intent = (
        stream,
        record.seq,
        asked["role"],
        begin.data.get("task"),
        begin.data.get("arm"),
        asked["model"],
        asked["try"] > 1,
        datetime.fromisoformat(record.time),
    )
    if reply is None:
        return Request(*intent, ids=(asked["call_id"],))
    got = reply.data
    return Request(
        *intent,
        ended=datetime.fromisoformat(reply.time),
        status=got["status"],
        error=got["error"],
        answered_by=got["model"],
        ids=tuple(dict.fromkeys([*got["ids"], asked["call_id"]])),
        usage=Usage(**got["usage"]),
        stated_cost=None if got["cost_usd"] is None else Decimal(got["cost_usd"]),
        rehearsal=got["rehearsal"],
        unsent=got["unsent"],
    )


def read_checks(records: Sequence[Record]) -> tuple[CheckRow, ...]:
    checks = (r.data for r in records if r.type == "check" and r.data["by"] == "harness")
    return tuple(
        CheckRow(c["name"], c["passed"], c["reason"], c["kind"], c["visible"]) for c in checks
    )


def read_attempt(stream: str, records: Sequence[Record], ended: bool) -> Attempt:
    begin = records[0]
    last = {record.type: record for record in records}
    counts = Counter(record.type for record in records)
    finished, candidate = last.get("finished"), last.get("candidate")
    seconds = None
    if finished:
        span = datetime.fromisoformat(finished.time) - datetime.fromisoformat(begin.time)
        seconds = span.total_seconds()
    checks = read_checks(records)
    return Attempt(
        task=begin.data["task"],
        arm=begin.data["arm"],
        repeat=begin.data["repeat"],
        position=begin.data["position"],
        rerun=begin.data["rerun"],
        stream=stream,
        recorded_outcome=finished.data["outcome"] if finished else "unknown",
        stop=finished.data["stop"] if finished else "interrupted" if ended else "unfinished",
        edited=candidate.data["edited"] if candidate else None,
        out_of_scope=candidate.data["out_of_scope"] if candidate else 0,
        checks=checks,
        test_runs=counts["check"] - len(checks),
        rounds=sum(r.type == "turn" and r.data["session"] == "solve" for r in records),
        tool_calls=counts["tool"],
        invalid_calls=sum(r.type == "tool" and r.data["invalid"] for r in records),
        seconds=seconds,
        requests=read_requests(stream, records),
    )
