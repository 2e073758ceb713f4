"""The registered question: does an arm pass more often than the baseline?"""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Literal

from pilot.analysis.evidence import AttemptRow, PlanFacts, Stage, pairs_of
from pilot.ledger.stop import Stop
from pilot.stats.counting import holm
from pilot.stats.exact import least_favourable_p
from pilot.stats.intervals import Interval, clustered, share_won, wilson
from pilot.stats.stopping import anytime_test

Result = Literal["higher", "lower", "inconclusive"]

COMPLETE = "complete pairs only"
"""Dropping pairs for how they ended can bias a comparison, so this reading decides nothing."""

_RANGE = {"passed": (1, 1), "failed": (0, 0)}
_OPEN = (0, 1)
_CELLS = {
    ("passed", "passed"): "both",
    ("passed", "failed"): "treatment_only",
    ("failed", "passed"): "control_only",
    ("failed", "failed"): "neither",
}


@dataclass(frozen=True)
class Comparison:
    """One arm against the baseline. Differences are shares of pairs: 0.1 is ten points."""

    arm: str
    baseline: str
    pairs: int
    units: int
    table: dict[str, int]
    """Pairs by who passed. One is `unknown` if either outcome is."""
    difference: float | None
    """None while any outcome is unknown."""
    bounds: Interval
    """The difference in the worst and the best case."""
    interval: Interval
    """From the worst case's lower limit to the best case's upper one."""
    units_won: int
    units_lost: int
    share_won: Interval | None
    """Under the anytime test, the interval that stays valid. The other is then descriptive."""
    test: str
    p: float
    adjusted_p: float
    result: Result


@dataclass(frozen=True)
class ArmSummary:
    arm: str
    attempts: int
    passed: int
    failed: int
    unverified: int
    unknown: int
    went_first: int
    rate: Interval | None
    """Passes among attempts with a verifier, with the open ones all failed and all passed."""
    interval: Interval | None
    """Wilson's, where each unit is one pair and the size was fixed."""


def compare(stage: Stage) -> list[Comparison]:
    """Each treatment arm against the baseline. Empty if no task has a verifier."""
    plan = stage.plan
    scheduled = pairs_of([row for row in stage.attempts if row.task in plan.scored])
    due = pairs_of([row for row in stage.due if row.task in plan.scored])
    if not due:
        return []
    found = [_compare(plan, arm, scheduled, due) for arm in plan.treatments]
    # A fixed test may be read once, so not while tasks are still coming in.
    readable = plan.anytime or not stage.awaited_tasks
    return [
        replace(item, adjusted_p=p)
        if readable and p <= plan.analysis.alpha
        else replace(item, adjusted_p=p, result="inconclusive")
        for item, p in zip(found, holm([item.p for item in found]), strict=True)
    ]


def _compare(
    plan: PlanFacts,
    arm: str,
    scheduled: list[dict[str, AttemptRow]],
    due: list[dict[str, AttemptRow]],
) -> Comparison:
    alpha = plan.analysis.alpha
    worst, best = _cases(plan, arm, due)
    low, high = [sum(unit) for unit in worst], [sum(unit) for unit in best]
    won, lost = sum(total > 0 for total in low), sum(total < 0 for total in high)
    cells = Counter(
        _CELLS.get((pair[arm].outcome, pair[plan.baseline].outcome), "unknown") for pair in due
    )
    interval, share = clustered(worst, alpha), None
    if plan.anytime:
        units = zip(*_cases(plan, arm, scheduled), strict=True)
        p, direction = anytime_test([(sum(least), sum(most)) for least, most in units])
        test = "anytime sign"
        share = (
            share_won(won, sum(total < 0 for total in low), alpha)[0],
            share_won(sum(total > 0 for total in high), lost, alpha)[1],
        )
    else:
        p, direction = least_favourable_p(low, high), sum(low)
        test = "exact McNemar" if len(worst) == len(due) else "exact sign-flip"
    return Comparison(
        arm=arm,
        baseline=plan.baseline,
        pairs=len(due),
        units=len(worst),
        table={cell: cells[cell] for cell in [*_CELLS.values(), "unknown"]},
        difference=None if cells["unknown"] else sum(low) / len(due),
        bounds=(sum(low) / len(due), sum(high) / len(due)),
        interval=interval if worst == best else (interval[0], clustered(best, alpha)[1]),
        units_won=won,
        units_lost=lost,
        share_won=share,
        test=test,
        p=p,
        adjusted_p=p,
        result="higher" if direction > 0 else "lower",
    )


def _cases(
    plan: PlanFacts, arm: str, pairs: list[dict[str, AttemptRow]]
) -> tuple[list[list[int]], list[list[int]]]:
    """Each unit's pair differences, with every unknown against the arm and then for it."""
    worst, best = defaultdict(list), defaultdict(list)
    for pair in pairs:
        ours, theirs = (_RANGE.get(pair[name].outcome, _OPEN) for name in (arm, plan.baseline))
        unit = plan.scored[pair[arm].task]
        worst[unit].append(ours[0] - theirs[1])
        best[unit].append(ours[1] - theirs[0])
    return list(worst.values()), list(best.values())


def other_readings(stage: Stage) -> dict[str, list[Comparison]]:
    """The comparisons again under each other treatment of the record that changes any row."""
    first = {
        (row.task, row.repeat, row.arm): row
        for row in stage.replaced
        if not row.rerun and not row.stop.void
    }

    def original(row: AttemptRow) -> AttemptRow:
        never_ran = AttemptRow(row.task, row.arm, "unknown", row.repeat, stop=Stop.INTERRUPTED)
        return first.get((row.task, row.repeat, row.arm), never_ran) if row.rerun else row

    def known(pair: dict[str, AttemptRow]) -> bool:
        return all(row.outcome in _RANGE or row.task not in scored for row in pair.values())

    scored = stage.plan.scored
    readings = {
        "without reruns": [original(row) for row in stage.attempts],
        "before corrections": [
            replace(row, outcome=row.corrected_from) if row.corrected_from else row
            for row in stage.attempts
        ],
        COMPLETE: [row for pair in pairs_of(stage.due) if known(pair) for row in pair.values()],
    }
    found = {
        name: comparisons
        for name, rows in readings.items()
        if rows not in (stage.attempts, stage.due)
        and (comparisons := compare(replace(stage, attempts=rows)))
    }
    if COMPLETE in found:
        found[COMPLETE] = [replace(item, result="inconclusive") for item in found[COMPLETE]]
    return found


def summarise_arms(stage: Stage) -> list[ArmSummary]:
    return [_summary(stage, arm.name) for arm in stage.plan.arms]


def _summary(stage: Stage, arm: str) -> ArmSummary:
    plan, rows = stage.plan, [row for row in stage.due if row.arm == arm]
    outcomes = Counter(row.outcome for row in rows)
    scored = [row for row in rows if row.task in plan.scored]
    n, alpha = len(scored), plan.analysis.alpha
    least = sum(row.outcome == "passed" for row in scored)
    most = n - sum(row.outcome == "failed" for row in scored)
    simple = n and n == len({plan.scored[row.task] for row in scored}) and not plan.anytime
    return ArmSummary(
        arm=arm,
        attempts=len(rows),
        passed=outcomes["passed"],
        failed=outcomes["failed"],
        unverified=outcomes["unverified"],
        unknown=outcomes["unknown"],
        went_first=sum(row.position == 1 for row in rows),
        rate=(least / n, most / n) if n else None,
        interval=(wilson(least, n, alpha)[0], wilson(most, n, alpha)[1]) if simple else None,
    )
