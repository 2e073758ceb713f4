"""Post-hoc checks by candidate, beside the frozen result that they never replace."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from pilot.ledger.chain import Record
from pilot.outcomes import Attempt, Outcome, Study
from pilot.outcomes.candidates import candidates

ADDED = "post-hoc/added"
RUNS = "post-hoc/run"
CHECK, PATCH = "check_added", "patch_added"


@dataclass(frozen=True)
class StoredAddition:
    """A check or an investigator's patch, frozen in the ledger before its first run."""

    stream: str
    record: Record

    @property
    def name(self) -> str:
        return str(self.record.data["name"])


def added(study: Study, type: str, task: str) -> list[StoredAddition]:
    return [
        StoredAddition(name, record)
        for name, records in study.streams(ADDED)
        for record in records
        if record.type == type and record.data["task"] == task
    ]


def tasks_with_additions(study: Study) -> list[str]:
    records = study.events(ADDED, CHECK) + study.events(ADDED, PATCH)
    return sorted({record.data["task"] for record in records})


def results(study: Study) -> dict[tuple[str, str, bool], dict[str, bool]]:
    """Each check's verdict, by task, candidate and whether the check is post hoc."""
    found: dict[tuple[str, str, bool], dict[str, bool]] = defaultdict(dict)
    for _, records in study.streams(RUNS):
        for record in (record for record in records if record.type == "check"):
            run, verdict = records[0].data, {record.data["name"]: record.data["passed"]}
            found[run["task"], run["candidate"], run["post_hoc"]] |= verdict
    return found


def patch_key(name: str) -> str:
    return f"investigator/{name}"


def matrix(study: Study) -> list[dict[str, Any]]:
    found = results(study)
    return [_of_task(study, task, found) for task in tasks_with_additions(study)]


def _of_task(
    study: Study, task: str, found: dict[tuple[str, str, bool], dict[str, bool]]
) -> dict[str, Any]:
    checks = [check.name for check in added(study, CHECK, task)]
    current = {attempt.stream for attempt in study.attempts}

    def cells(candidate: str | None) -> dict[str, str]:
        ran = found[task, candidate or "", True]
        return {c: "unknown" if c not in ran else "passed" if ran[c] else "failed" for c in checks}

    attempts = [a for a in study.attempts if a.task == task]
    attempts += [a for s, a in candidates(study).items() if a.task == task and s not in current]
    rows = [
        {
            "candidate": attempt.label + " (before rerun)" * (attempt.stream not in current),
            "by": "agent",
            "stream": attempt.stream,
            "frozen": _frozen(attempt),
            "results": cells(attempt.stream),
        }
        for attempt in sorted(attempts, key=lambda a: (a.arm, a.repeat, a.rerun))
    ]
    for patch in added(study, PATCH, task):
        key = patch_key(patch.name)
        frozen = _patch_outcome(study, task, found[task, key, False])
        row = {"candidate": patch.name, "by": "investigator", "stream": None, "frozen": frozen}
        rows.append(row | {"results": cells(key)})
    return {"task": task, "checks": checks, "candidates": rows}


def _frozen(attempt: Attempt) -> Outcome:
    """What the registered checks said, whatever people said later."""
    rechecks = [item.outcome for item in attempt.overrides if item.basis == "recheck"]
    return rechecks[-1] if rechecks else attempt.recorded_outcome


def _patch_outcome(study: Study, task: str, ran: dict[str, bool]) -> Outcome:
    due = study.tasks[task].spec.checks
    if not all(ran.values()):
        return "failed"
    return "unverified" if not due else "passed" if len(ran) == len(due) else "unknown"
