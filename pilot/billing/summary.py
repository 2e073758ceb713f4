"""What a study cost: a pure function of its ledgers, with no private text in it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

import msgspec

from pilot.billing import stored
from pilot.billing.amounts import Cost, amount
from pilot.billing.calls import calls_of
from pilot.billing.facts import EXACT, BilledRequest, add, grouped, plain
from pilot.outcomes import Study
from pilot.text import count
from pilot.version import FORMAT

REQUIRED_COSTS = ("labour", "compute")
RATIO_PLACES = 9


def summarise(study: Study, also: Iterable[Study] = ()) -> dict[str, Any]:
    """Covers the study's stages and those of `also`. docs/money.md describes each key."""
    stages = {s.registration.id: s for one in (study, *also) for s in one.stages}
    results = {key: stored.latest(stage) for key, stage in stages.items()}
    costs = {key: _costs(stage, results[key]) for key, stage in stages.items()}
    names = _names(list(stages.values()))
    everything = [cost for own in costs.values() for cost in own]
    gateway = amount(everything)
    found = [result for result in results.values() if result]
    discrepancies = _discrepancies(found)
    counts: Counter[str] = Counter()
    for item in discrepancies:
        counts[item["kind"]] += item["count"]
    others = [
        {"stage": names[key], "name": name, "usd": plain(usd)}
        for key, stage in stages.items()
        for name, usd in (dict.fromkeys(REQUIRED_COSTS) | stored.other_costs(stage)).items()
    ]
    statements = {item.sha256: item for result in found for item in result.statements}
    return {
        "format": FORMAT,
        "registration": study.registration.id,
        "rehearsal": any(stage.rehearsal for stage in stages.values()),
        "statements": [
            {"sha256": item.sha256, "format": item.format, "rows": item.rows}
            for item in statements.values()
        ],
        "gateway": gateway,
        "other_costs": others,
        "total": _total(gateway, others),
        "by": {
            "stage": [
                {"name": names[key], "registration": key, "rehearsal": stage.rehearsal}
                | amount(costs[key])
                for key, stage in stages.items()
            ],
            "role": _split(everything, lambda call: call.role),
            "model": _split(everything, lambda call: call.model),
            "arm": _split(everything, lambda call: call.arm),
            "task": _split(everything, lambda call: call.task),
        },
        "per_success": [
            row for key, s in stages.items() for row in _per_success(s, names[key], costs[key])
        ],
        "attempts": [
            row for key, s in stages.items() for row in _attempts(s, names[key], costs[key])
        ],
        "discrepancy_counts": dict(counts),
        "discrepancies": discrepancies,
        "notes": [
            *dict.fromkeys(note for result in found for note in result.notes),
            *(note for key, s in stages.items() for note in _gaps(s, names[key], results[key])),
        ],
    }


def _costs(study: Study, result: stored.Reconciled | None) -> list[Cost]:
    matches = result.matches if result else {}
    return [(call, matches.get(call.key)) for call in calls_of(study)]


def _names(stages: Sequence[Study]) -> dict[str, str]:
    """Each stage's name, with its hash where two share one."""
    uses = Counter(stage.registration.name for stage in stages)
    registrations = [stage.registration for stage in stages]
    return {r.id: r.name if uses[r.name] == 1 else f"{r.name}@{r.id[:8]}" for r in registrations}


def _group(
    costs: Iterable[Cost], key: Callable[[BilledRequest], str | None]
) -> dict[str | None, list[Cost]]:
    return grouped(costs, lambda cost: key(cost[0]))


def _split(
    costs: Sequence[Cost], key: Callable[[BilledRequest], str | None]
) -> list[dict[str, Any]]:
    groups = _group(costs, key)
    ordered = sorted(groups, key=lambda name: (name is None, name))
    return [{"name": name} | amount(groups[name]) for name in ordered]


def _attempts(study: Study, stage: str, costs: Sequence[Cost]) -> list[dict[str, Any]]:
    groups = _group(costs, lambda call: call.attempt)
    return [
        {"stage": stage, "stream": a.stream, "task": a.task, "arm": a.arm}
        | {"repeat": a.repeat, "rerun": a.rerun}
        | amount(groups[a.stream])
        for a in study.history
    ]


def _per_success(study: Study, stage: str, costs: Sequence[Cost]) -> list[dict[str, Any]]:
    """All that an arm's attempts cost, intake, failures and reruns too, over its passes."""
    groups = _group(costs, lambda call: call.arm)
    rows = []
    for arm in study.design.arms:
        spent = amount(groups[arm])
        passed = sum(a.arm == arm and a.outcome == "passed" for a in study.attempts)
        ratio = None
        if passed and spent["usd"] is not None:
            exact = EXACT.divide(Decimal(spent["usd"]), passed)
            ratio = exact.quantize(Decimal(1).scaleb(-RATIO_PLACES), context=EXACT)
        row = {"stage": stage, "arm": arm, "successes": passed, "usd_per_success": plain(ratio)}
        rows.append(row | spent)
    return rows


def _total(gateway: dict[str, Any], others: list[dict[str, Any]]) -> dict[str, Any]:
    """Unknown until every part is known. `known_usd` is the sum of those that are."""
    missing = list(dict.fromkeys(item["name"] for item in others if item["usd"] is None))
    if gateway["unknown_requests"] or gateway["usd"] is None:
        missing.append("gateway")
    parts = [Decimal(item["usd"]) for item in (gateway, *others) if item["usd"] is not None]
    known = plain(add(parts)) if parts else None
    return {
        "usd": None if missing else known,
        "level": "unknown" if missing else gateway["level"],
        "known_usd": known,
        "missing": missing,
    }


def _discrepancies(results: Sequence[stored.Reconciled]) -> list[dict[str, Any]]:
    """Stages that were matched together each hold the findings that they share."""
    unique = {msgspec.json.encode(item): item for result in results for item in result.findings}
    return [msgspec.to_builtins(item) for item in unique.values()]


def _gaps(study: Study, stage: str, result: stored.Reconciled | None) -> Iterator[str]:
    if not result or not result.statements:
        yield f"No statement has been imported for {stage}."
    elif later := len(study.requests) - result.requests:
        yield f"{count(later, 'request')} of {stage} came after it was last reconciled."
    if not study.finished:
        yield f"The run of {stage} is unfinished, so these are its costs so far."
