"""Override an attempt's outcome by a new record, with who and why. The original stays."""

from typing import Any

from pilot.errors import BadInput
from pilot.ledger.events import Basis, OutcomeChanged
from pilot.ledger.recorder import Payload, Recorder
from pilot.outcomes import Attempt, Outcome, Study
from pilot.outcomes.candidates import named
from pilot.outcomes.naming import select
from pilot.outcomes.study import PENDING

STREAM = "correction"
OUTCOMES: tuple[Outcome, ...] = ("passed", "failed", "unverified", "unknown")


def correct(study: Study, label: str, outcome: str, who: str, why: str) -> dict[str, Any]:
    new = next((name for name in OUTCOMES if name == outcome.strip().lower()), None)
    if new is None:
        raise BadInput(f"--outcome: {outcome!r} is not one of {', '.join(OUTCOMES)}")
    for option, text in (("--who", who), ("--why", why)):
        if not text.strip():
            raise BadInput(f"{option}: must not be empty")
    who = " ".join(who.split())
    with study.project.write(study.registration, "correct") as writer:
        attempt = _find(Study(study.project, study.registration), label)
        if attempt.outcome == new:
            raise BadInput(f"{attempt.label} is already {new}")
        with writer.stream(STREAM) as stream:
            override(stream, attempt, new, "correction", who, why.strip())
    return {**named(attempt), "was": attempt.outcome, "outcome": new, "who": who}


def override(
    stream: Recorder, attempt: Attempt, outcome: Outcome, basis: Basis, who: str, reason: str
) -> None:
    event = OutcomeChanged(str(attempt.stream), outcome, basis, who, was=attempt.outcome)
    stream.append(event, {"reason": Payload("note", reason)})


def _find(study: Study, label: str) -> Attempt:
    """`task/arm` is the first repeat, as in every table."""
    label = label.strip().strip("/")
    if label.count("/") not in (1, 2):
        raise BadInput(f"'{label}' is not one attempt: name it as task/arm or task/arm/repeat")
    attempt = min(select(study, label), key=lambda found: found.repeat)
    if attempt.stop in PENDING:
        raise BadInput(f"{attempt.label} has not run, so it has no outcome to correct")
    return attempt
