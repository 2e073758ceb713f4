"""Compare an agent's claim that it used memory with what the trace shows."""

import re

RECORD_ID = re.compile(r"\bmem_\w+")


def _is_read(event):
    return event["kind"] == "pager" or (event["kind"] == "open" and event["ok"])


def linked_records(trace):
    """The ids of the records that were written and read back."""
    written = {record for e in trace if e["kind"] == "write" and e["ok"] for record in e["ids"]}
    read = {record for e in trace if _is_read(e) for record in e["ids"]}
    return written & read


def validate(claim, answer, trace):
    """Return the claim if it may stand, and otherwise "rejected"."""
    if claim != "yes" or not RECORD_ID.search(answer):
        return claim
    return "yes" if any(record in answer for record in linked_records(trace)) else "rejected"
