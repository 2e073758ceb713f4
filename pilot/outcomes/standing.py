"""Where a run stands: counts only, with no analysis."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, get_args

from pilot.outcomes.rows import Outcome, totals
from pilot.outcomes.study import Study
from pilot.text import count, table

REHEARSAL = "REHEARSAL: a stand-in answered, so this says nothing about any model or memory."


def summarise(study: Study) -> dict[str, Any]:
    outcomes = Counter((attempt.arm, attempt.outcome) for attempt in study.attempts)
    enrolment = study.design.enrolment
    return {
        "registration": study.registration.id,
        "name": study.registration.name,
        "rehearsal": study.rehearsal,
        "finished": study.finished,
        "stopped": study.stopped,
        "sealed": study.ledger.sealed,
        "scheduled": len(study.attempts),
        "pending": sum(attempt.stop.pending for attempt in study.attempts),
        "awaiting_checks": sum(attempt.awaits_checks for attempt in study.attempts),
        "tasks": len(study.tasks),
        "target_tasks": enrolment.target if enrolment else len(study.tasks),
        "excluded": study.excluded,
        "arms": {
            arm: {outcome: outcomes[arm, outcome] for outcome in get_args(Outcome)}
            for arm in study.design.arms
        },
        "usage": asdict(totals(study.requests)),
    }


def state(standing: Mapping[str, Any]) -> str:
    done = f"{standing['scheduled'] - standing['pending']} of {standing['scheduled']} attempts"
    if standing["stopped"] == "stopping-rule":
        return f"finished early by the stopping rule, after {done}"
    if standing["stopped"]:
        return f"unfinished: the run's budget was spent after {done}"
    if standing["tasks"] < standing["target_tasks"]:
        return f"unfinished: {standing['tasks']} of {standing['target_tasks']} tasks, {done}"
    return f"{'finished' if standing['finished'] else 'unfinished'}: {done}"


def as_text(standing: Mapping[str, Any]) -> str:
    usage = standing["usage"]
    rows = [[arm, *counts.values()] for arm, counts in standing["arms"].items()]
    tokens = [
        f"{'unknown' if usage[key] is None else format(usage[key], ',')} {key.replace('_', ' ')}"
        for key in ("input_tokens", "output_tokens")
    ]
    lines = [
        f"{standing['name']} ({standing['registration'][:12]}) is {state(standing)}.",
        *([REHEARSAL] if standing["rehearsal"] else []),
        table(["attempts", *get_args(Outcome)], rows),
        f"{count(usage['requests'], 'request')} ({usage['failed_requests']} failed, "
        f"{usage['requests_without_usage']} with unknown usage); {', '.join(tokens)}.",
        *(f"Excluded {task}: {reason}" for task, reason in standing["excluded"].items()),
    ]
    if waiting := standing["awaiting_checks"]:
        lines.append(f"{count(waiting, 'candidate')} not checked yet: 'pilot run' checks them.")
    if not standing["sealed"]:
        lines.append("The ledger is not sealed: a command is running, or was killed.")
    return "\n".join(lines)
