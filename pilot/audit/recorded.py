"""What `pilot audit` and `pilot ablate` have appended to a ledger."""

from typing import Any

from pilot.blobs import sha256
from pilot.ledger.chain import Record
from pilot.outcomes import Study
from pilot.outcomes.study import ATTEMPTS

AUDIT = "audit"
ABLATION = "ablation"


def controls(study: Study) -> dict[str, bool]:
    """Whether each entry opened, by its ref."""
    records = study.events(f"{AUDIT}.", "control")
    return {ref: opened for record in records for ref, opened in record.data["opened"].items()}


def coverage(study: Study) -> str:
    """Changes whenever an attempt begins or ends."""
    streams = study.ledger.streams.items()
    return sha256(
        repr([(name, it.seal) for name, it in streams if name.startswith(ATTEMPTS)]).encode()
    )


def figures(study: Study) -> dict[str, Any]:
    """The last audit's figures for each arm, unless attempts have run since."""
    records = study.events(f"{AUDIT}.", "figures")
    current = coverage(study) if records else None
    return {it.data["arm"]: it.data["figures"] for it in records if it.data["covers"] == current}


def plans(study: Study) -> list[Record]:
    return study.events(f"{ABLATION}.", "planned")


def ablations(study: Study) -> list[dict[str, Any]]:
    """Every ablation that was registered, with its verdicts if it has finished."""
    done = {it.data["registration"]: it.data for it in study.events(f"{ABLATION}.", "verdicts")}
    return [
        {"verdicts": None, **it.data, **done.get(it.data["registration"], {})}
        for it in plans(study)
    ]


def verdicts(study: Study) -> dict[str, str]:
    """The latest verdict on each entry that an agent wrote, by its ref."""
    return {
        row["ref"]: row["verdict"]
        for ablation in ablations(study)
        for row in ablation["verdicts"] or ()
        if row["ref"]
    }
