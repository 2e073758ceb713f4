"""Apply the registered stopping rule as pairs finish."""

from collections import defaultdict
from collections.abc import Mapping

from pilot.stats.stopping import Bounds, should_stop
from pilot.study import Outcome, Study
from pilot.study.schedule import Pair

_SCORE: dict[Outcome, Bounds] = {
    "passed": (1, 1),
    "failed": (0, 0),
    "unknown": (0, 1),
    "unverified": (0, 1),
}


class StoppingRule:
    """Sees whole units only, in their registered order, whichever finishes first."""

    def __init__(self, study: Study) -> None:
        self.met = False
        self._study = study
        self._finished: dict[Pair, Mapping[str, Outcome]] = {}
        units = defaultdict(list)
        for pair in study.pairs:
            units[study.units[pair.task]].append(pair)
        self._waiting = list(reversed(units.values()))
        design = study.design
        self._seen: dict[str, list[Bounds]] = {a: [] for a in design.arms if a != design.baseline}

    def add(self, pair: Pair, outcomes: Mapping[str, Outcome]) -> None:
        analysis = self._study.design.analysis
        if analysis.stopping != "anytime":
            return
        self._finished[pair] = outcomes
        while not self.met and self._waiting and self._finished.keys() >= set(self._waiting[-1]):
            unit = [pair for pair in self._waiting.pop() if self._verifiable(pair)]
            for arm, differences in self._seen.items():
                differences.append(self._difference(unit, arm))
            self.met = should_stop(list(self._seen.values()), analysis.alpha)

    def _verifiable(self, pair: Pair) -> bool:
        spec = self._study.tasks[pair.task].spec
        return bool(spec.checks or spec.acceptance)

    def _difference(self, unit: list[Pair], arm: str) -> Bounds:
        baseline = self._study.design.baseline
        scores = [
            (_SCORE[self._finished[p][arm]], _SCORE[self._finished[p][baseline]]) for p in unit
        ]
        return sum(a[0] - b[1] for a, b in scores), sum(a[1] - b[0] for a, b in scores)
