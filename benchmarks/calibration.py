"""Simulate studies, and count false claims and interval coverage through the report's own code.

    python benchmarks/calibration.py [--studies 2000]

Exits 1 if a rate is on the wrong side of its promise by more than three standard errors.
"""

import argparse
import math
import random
import sys
from collections import Counter
from dataclasses import dataclass

from pilot.analysis.evidence import ArmFacts, AttemptRow, PlanFacts, Stage, TaskFacts
from pilot.analysis.success import compare
from pilot.design.analysis import Analysis
from pilot.display import table
from pilot.ledger.stop import Stop
from pilot.stats.stopping import should_stop

ALPHA = 0.05
EFFECT = 0.2
BASE_RATES = (0.32, 0.4, 0.48)
"""A task's chance of passing under the baseline is one of these."""


@dataclass(frozen=True)
class Scenario:
    name: str
    units: int
    sizes: tuple[int, ...] = (1,)
    """Tasks in a unit, in rotation."""
    repeats: int = 1
    spread: float = 0
    """Each unit's effect is this much above or below the mean."""
    anytime: bool = False
    treatments: int = 1
    faults: float = 0
    """The chance that a treatment's failure, or a pass of the baseline, ends as unknown."""
    clustered: bool = True
    """False analyses every task as a unit, to show what the clustering guards against."""


SCENARIOS = [
    Scenario("10 tasks", 10),
    Scenario("50 tasks", 50),
    Scenario("50 tasks, 3 treatments", 50, treatments=3),
    Scenario("50 tasks, biased unknowns", 50, faults=0.1),
    Scenario("20 tasks x 5 repeats", 20, repeats=5, spread=0.3),
    Scenario("12 groups of 2 to 12 tasks", 12, sizes=(2, 4, 12), spread=0.3),
    Scenario("30 groups of 3", 30, sizes=(3,), spread=0.3),
    Scenario("100 tasks, early stop", 100, anytime=True),
    Scenario("100 tasks, early stop, biased unknowns", 100, anytime=True, faults=0.1),
    Scenario("40 groups of 4, early stop", 40, sizes=(4,), spread=0.3, anytime=True),
    Scenario("wrong: those 12 groups as tasks", 12, sizes=(2, 4, 12), spread=0.3, clustered=False),
]


def simulate(scenario: Scenario, effect: float, draw: random.Random) -> Stage:
    """Run one study unit by unit, stopping as the runner would."""
    arms = ["control", *(f"treatment-{n}" for n in range(scenario.treatments))]
    tasks, rows, stopped = [], [], None
    seen: list[list[tuple[float, float]]] = [[] for _ in arms[1:]]
    for unit in range(scenario.units):
        lift, start = effect + draw.choice((-1, 1)) * scenario.spread, len(rows)
        for member in range(scenario.sizes[unit % len(scenario.sizes)]):
            name, base = f"{unit}.{member}", draw.choice(BASE_RATES)
            tasks.append(TaskFacts(name, f"{unit}.0" if scenario.clustered else name, name))
            for repeat in range(1, scenario.repeats + 1):
                for arm in arms:
                    if stopped:
                        rows.append(AttemptRow(name, arm, "unknown", repeat, stop=Stop.NOT_RUN))
                        continue
                    passed = draw.random() < base + lift * (arm != "control")
                    hidden = passed == (arm == "control") and draw.random() < scenario.faults
                    outcome = "unknown" if hidden else "passed" if passed else "failed"
                    rows.append(AttemptRow(name, arm, outcome, repeat))
        if scenario.anytime and not stopped:
            counts = Counter((row.arm, row.outcome) for row in rows[start:])
            for arm, differences in zip(arms[1:], seen, strict=True):
                lead = counts[arm, "passed"] - counts["control", "passed"]
                differences.append(
                    (lead - counts["control", "unknown"], lead + counts[arm, "unknown"])
                )
            stopped = "stopping-rule" if should_stop(seen, ALPHA) else None
    analysis = Analysis(alpha=ALPHA, stopping="anytime" if scenario.anytime else "fixed")
    plan = PlanFacts([ArmFacts(arm, "model") for arm in arms], "control", tasks, analysis)
    return Stage("simulated", scenario.name, plan, rows, stopped=stopped)


def true_share_won(scenario: Scenario, effect: float) -> float:
    """The exact chance that a unit is a win, given that it is no tie. For one pair a task."""
    won = lost = 0.0
    for lift in (effect - scenario.spread, effect + scenario.spread):
        up = sum((base + lift) * (1 - base) for base in BASE_RATES) / len(BASE_RATES)
        down = up - lift
        totals = {0: 1.0}
        for _ in range(scenario.sizes[0]):
            totals = {
                total: totals.get(total - 1, 0) * up
                + totals.get(total + 1, 0) * down
                + totals.get(total, 0) * (1 - up - down)
                for total in range(min(totals) - 1, max(totals) + 2)
            }
        won += sum(chance for total, chance in totals.items() if total > 0)
        lost += sum(chance for total, chance in totals.items() if total < 0)
    return won / (won + lost)


def measure(scenario: Scenario, studies: int) -> tuple[float, float, float]:
    """The shares of studies with a false claim, a covering interval, and a true claim."""
    draw = random.Random(scenario.name)
    truth = true_share_won(scenario, EFFECT) if scenario.anytime else EFFECT
    false = covered = found = 0
    for _ in range(studies):
        false += any(c.result != "inconclusive" for c in compare(simulate(scenario, 0, draw)))
        planted = compare(simulate(scenario, EFFECT, draw))[0]
        low, high = planted.share_won or planted.interval
        covered += low <= truth <= high
        found += planted.result == "higher"
    return false / studies, covered / studies, found / studies


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000)
    studies = parser.parse_args().studies
    error = math.sqrt(ALPHA * (1 - ALPHA) / studies)
    results = {scenario: measure(scenario, studies) for scenario in SCENARIOS}
    rows = [[s.name, *(f"{rate:.1%}" for rate in rates)] for s, rates in results.items()]
    print(table(["Design", "False claims", "Coverage", "Power"], rows))
    print(
        f"\n{studies:,} studies with no effect and {studies:,} with {EFFECT:.0%}, for each design."
    )
    print(f"The standard error at 5% is {100 * error:.1f} points.")
    return any(
        max(false, 1 - covered) > ALPHA + 3 * error
        for scenario, (false, covered, _) in results.items()
        if scenario.clustered
    )


if __name__ == "__main__":
    sys.exit(main())
