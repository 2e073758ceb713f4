"""Where a run stands: counts only, with no analysis."""

from collections import Counter
from typing import get_args

from msgspec import Struct

from pilot.display import count, table
from pilot.ledger.events import EarlyEnd
from pilot.study.rows import Outcome, totals
from pilot.study.study import Study
from pilot.usage import UsageTotal

REHEARSAL = "REHEARSAL: a stand-in answered, so this says nothing about any model or memory."


class Status(Struct, frozen=True):
    registration: str
    name: str
    rehearsal: bool
    finished: bool
    stopped: EarlyEnd | None
    sealed: bool
    scheduled: int
    pending: int
    awaiting_checks: int
    tasks: int
    target_tasks: int
    excluded: dict[str, str]
    arms: dict[str, dict[Outcome, int]]
    usage: UsageTotal


def summarise(study: Study) -> Status:
    outcomes = Counter((attempt.arm, attempt.outcome) for attempt in study.attempts)
    enrolment = study.design.enrolment
    return Status(
        registration=study.registration.id,
        name=study.registration.name,
        rehearsal=study.rehearsal,
        finished=study.finished,
        stopped=study.stopped,
        sealed=study.ledger.sealed,
        scheduled=len(study.attempts),
        pending=sum(attempt.stop.pending for attempt in study.attempts),
        awaiting_checks=sum(attempt.awaits_checks for attempt in study.attempts),
        tasks=len(study.tasks),
        target_tasks=enrolment.target if enrolment else len(study.tasks),
        excluded=study.excluded,
        arms={
            arm: {outcome: outcomes[arm, outcome] for outcome in get_args(Outcome)}
            for arm in study.design.arms
        },
        usage=totals(study.requests),
    )


def state(status: Status) -> str:
    done = f"{status.scheduled - status.pending} of {status.scheduled} attempts"
    if status.stopped == "stopping-rule":
        return f"finished early by the stopping rule, after {done}"
    if status.stopped:
        return f"unfinished: the run's budget was spent after {done}"
    if status.tasks < status.target_tasks:
        return f"unfinished: {status.tasks} of {status.target_tasks} tasks, {done}"
    return f"{'finished' if status.finished else 'unfinished'}: {done}"


def as_text(status: Status) -> str:
    usage = status.usage
    rows = [[arm, *counts.values()] for arm, counts in status.arms.items()]
    tokens = [
        f"{'unknown' if number is None else format(number, ',')} {kind} tokens"
        for kind, number in (("input", usage.input_tokens), ("output", usage.output_tokens))
    ]
    lines = [
        f"{status.name} ({status.registration[:12]}) is {state(status)}.",
        *([REHEARSAL] if status.rehearsal else []),
        table(["attempts", *get_args(Outcome)], rows),
        f"{count(usage.requests, 'request')} ({usage.failed_requests} failed, "
        f"{usage.requests_without_usage} with unknown usage); {', '.join(tokens)}.",
        *(f"Excluded {task}: {reason}" for task, reason in status.excluded.items()),
    ]
    if waiting := status.awaiting_checks:
        lines.append(f"{count(waiting, 'candidate')} not checked yet: 'pilot run' checks them.")
    if not status.sealed:
        lines.append("The ledger is not sealed: a command is running, or was killed.")
    return "\n".join(lines)
