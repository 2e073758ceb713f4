"""The audit's public figures: a pure function of a ledger, with no free text."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from pilot.audit import guard, recorded
from pilot.audit.results import map_of, tools_of
from pilot.audit.rungs import Entry, Lineage, follow, sharing
from pilot.design.memory_map import preset_for
from pilot.errors import Expired
from pilot.ledger.chain import Record
from pilot.outcomes import Study
from pilot.outcomes.rows import is_answer
from pilot.usage import Usage

RUNGS = ("written", "accessible", "read", "cited")
CLAIMS = ("accepted", "rejected", "other_entries", "no", "unknown", "none")
NO_EVIDENCE = dict.fromkeys(
    (*RUNGS, "writes", "reads", "citations", "other_entries", "unmapped_calls")
)
PROBED = ("stored_entries", "net_value")
"""Figures that need every snapshot read, and so come from the last `pilot audit`."""


def summarise(study: Study) -> dict[str, Any]:
    """Only arms with a memory are listed. None is unknown."""
    last = recorded.figures(study)
    arms = [name for name, arm in study.design.arms.items() if arm.memory]
    return {
        "registration": study.registration.id,
        "rehearsal": study.rehearsal,
        "arms": {name: _arm(study, name, last.get(name, {})) for name in arms},
        "ablations": recorded.ablations(study),
    }


def _arm(study: Study, name: str, last: Mapping[str, Any]) -> dict[str, Any]:
    groups = sharing(study, name)
    attempts = [attempt for group in groups for attempt in group]
    basis, figures = "no map" if attempts else "not run", NO_EVIDENCE
    if attempts and not map_of(study, name):
        figures = figures | {"preset": preset_for(tools_of(study, name))}
    elif attempts:
        try:
            lineages = (follow(study, group) for group in groups)
            basis, figures = "ledger", count_rungs(lineages, recorded.controls(study))
        except Expired:
            basis = "last audit" if last else "expired"
            figures = {key: last.get(key) for key in NO_EVIDENCE}
    streams = {str(attempt.stream) for attempt in attempts}
    ablated = [it for ref, it in recorded.verdicts(study).items() if ref.split("#")[0] in streams]
    decided = set(ablated) - {"undecidable"}
    return {
        **figures,
        "mattered": ablated.count("flipped") if decided else None,
        "ablated": len(ablated),
        "basis": basis,
        "attempts": len(attempts),
        "cut_short": sum(attempt.edited is None for attempt in attempts),
        "memory_faults": sum(attempt.stop == "memory-fault" for attempt in attempts),
        **{key: last.get(key) for key in PROBED},
        "guard": _guard(study, sorted(streams)) if study.design.arms[name].guard else None,
    }


def count_rungs(lineages: Iterable[Lineage], controls: Mapping[str, bool]) -> dict[str, Any]:
    """The unit is the entry, except for failed writes (tool calls) and claims (scored answers)."""
    n: Counter[Any] = Counter()
    for lineage in lineages:
        n.update(mark for entry in lineage.entries.values() for mark in _marks(entry, controls))
        n.update({("claim", claim): number for claim, number in lineage.claims.items()})
        n["unlinked"] += lineage.unlinked
        n["blind"] += lineage.blind
        for trace in lineage.traces:
            n["whole"] += trace.attempt.edited is not None
            n["unseen"] += trace.wrote_unseen
            n["unmapped"] += sum(use.kind == "unmapped" for use in trace.uses)
            n["failed"] += sum(use.kind == "write" and not use.ids for use in trace.uses)
            n["harness"] += len(trace.harness_lines)

    def seen(number: int, observed: object) -> int | None:
        """Zero is a finding only if it could have been otherwise."""
        return number if number or observed else None

    def by(kind: str) -> dict[str, int]:
        return {key[1]: n[key] for key in sorted(k for k in n if k[0] == kind)}

    written = seen(n["written"], n["whole"] and not n["unseen"])
    readable = n["whole"] and not n["blind"] and written is not None
    return {
        "written": written,
        "accessible": None if n["untried"] or written is None else n["accessible"],
        "read": seen(n["read"], readable),
        "cited": seen(n["cited"], readable),
        "writes": {"by": by("write"), "failed_calls": n["failed"], "harness_lines": n["harness"]},
        "reads": {
            "by": by("read by"),
            **{key: n[key] for key in ("opened", "paged", "only_listed")},
        },
        "citations": {
            "answers": {claim: n["claim", claim] for claim in CLAIMS},
            "unlinked_ids": n["unlinked"],
            "spontaneous_sequences": n["unprompted"],
        },
        "other_entries": {"read": n["other read"], "cited": n["other cited"]},
        "unmapped_calls": n["unmapped"],
    }


def _marks(entry: Entry, controls: Mapping[str, bool]) -> Iterator[object]:
    if entry.ref is None:
        marks = {"other read": bool(entry.reads), "other cited": entry.cited}
    else:
        marks = {
            "written": True,
            "untried": entry.ref not in controls,
            "accessible": controls.get(entry.ref, False),
            "read": bool(entry.reads),
            "opened": any(use.kind == "open" for use in entry.reads),
            "paged": any(use.kind == "page" for use in entry.reads),
            "only_listed": entry.listed and not entry.reads,
            "cited": entry.cited,
            "unprompted": entry.unprompted,
        }
        yield from (("write", by) for by in entry.written_by or ["spontaneous"])
        yield from {
            ("read by", by) for it in entry.reads for by in it.instructed_by or ["spontaneous"]
        }
    yield from (mark for mark, holds in marks.items() if holds)


def _guard(study: Study, streams: Sequence[str]) -> dict[str, Any]:
    """In an attempt, a session has one question, so it is one turn."""
    turns = []
    for stream in streams:
        records = study.ledger.records(stream)
        decisions = [record.data for record in records if record.type == "guard"]
        for session in dict.fromkeys(it["session"] for it in decisions):
            made = tuple(it["decision"] for it in decisions if it["session"] == session)
            turns.append(guard.Judged(f"{stream}/{session}", made, _cost(records, session)))
    return guard.tally(turns)


def _cost(records: Sequence[Record], session: str) -> guard.Cost | None:
    own = [record for record in records if record.data.get("session") == session]
    times = {record.type: datetime.fromisoformat(record.time) for record in own}
    if not {"session", "session_end"} <= times.keys():
        return None
    end = min(times["session_end"], times["session"] + guard.TURN_CAP)
    own = [record for record in own if datetime.fromisoformat(record.time) <= end]
    asked = {record.seq for record in own if record.type == "request"}
    replies = [it.data for it in records if it.type == "reply" and it.data["request"] in asked]
    used = [Usage(**it["usage"]).total for it in replies if is_answer(it["error"])]
    return guard.Cost(
        (end - times["session"]).total_seconds(),
        sum(record.type == "tool" for record in own),
        None if None in used else sum(filter(None, used)),
    )
