"""Is the blind real, and are the reviewers any good? All from a summary's own rows."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import combinations
from statistics import StatisticsError, correlation
from typing import Any

from pilot.review.records import ADJUDICATION, HUMAN, REVIEW
from pilot.review.replies import Score
from pilot.stats.agreement import SCALE, agreement, krippendorff_alpha
from pilot.stats.intervals import wilson

Row = dict[str, Any]
MIN_FOR_CORRELATION = 3
LEAK_LEVEL = 0.05


def recompute(summary: Mapping[str, Any]) -> dict[str, Any]:
    """A summary with its agreement, blind test and calibration made anew. It needs no ledger."""
    rows = summary["ratings"]
    return {
        **summary,
        "agreement": list(agreement_rows(rows)),
        "blind": list(blind_rows(summary["guesses"])),
        "calibration": [r for panel in summary["panels"] for r in calibration_rows(panel, rows)],
    }


def agreement_rows(rows: Sequence[Row]) -> Iterator[Row]:
    """Among models, and apart from them among people. An adjudicator has no part in it."""
    groups = defaultdict(list)
    for row in rows:
        groups[row["panel"], row["raters"], row["dimension"]].append(row["scores"])
    for (panel, raters, dimension), items in sorted(groups.items()):
        names = sorted({name for scores in items for name in scores})
        columns = {name: [scores.get(name) for scores in items] for name in names}
        if len(names) > 1:
            yield {
                "panel": panel,
                "raters": raters,
                "dimension": dimension,
                "items": len(items),
                "alpha": krippendorff_alpha(list(columns.values())),
                "pairs": [
                    {"first": a, "second": b, **asdict(agreement(columns[a], columns[b]))}
                    for a, b in combinations(names, 2)
                ],
            }


def blind_rows(guesses: Sequence[Row]) -> Iterator[Row]:
    groups = defaultdict(list)
    for row in guesses:
        groups[row["panel"], row["reviewer"], row["packet"]].append((row["guess"], row["arm"]))
    for (panel, reviewer, packet), pairs in sorted(groups.items()):
        yield {"panel": panel, "reviewer": reviewer, "packet": packet, **blind_test(pairs)}


def blind_test(pairs: Sequence[tuple[str | None, str]]) -> Row:
    """From (guess, arm). Chance is what the same guesses would hit if they were dealt at random.

    So always naming the commoner arm is no leak, and being always wrong is one. With so few
    guesses that no number of hits would show a leak, the finding is unknown.
    """
    usable = [(guess, arm) for guess, arm in pairs if guess is not None]
    n, hits = len(usable), sum(guess == arm for guess, arm in usable)
    counts = {"guesses": n, "unusable": len(pairs) - n, "hits": hits}
    if not n:
        return counts | dict.fromkeys(("rate", "interval", "chance", "p", "leak"))
    arms = Counter(arm for _, arm in usable)
    chance = sum(arms[guess] for guess, _ in usable) / n**2
    # The interval alone would cry leak too often: 8 hits of 10 would do.
    p = _binomial_p(hits, n, chance) if len(arms) > 1 else None
    figures = {"rate": hits / n, "interval": list(wilson(hits, n)), "chance": chance, "p": p}
    if p is None or min(_binomial_p(k, n, chance) for k in (0, n)) >= LEAK_LEVEL:
        return counts | figures | {"leak": None}
    return counts | figures | {"leak": p < LEAK_LEVEL}


def _binomial_p(hits: int, n: int, chance: float) -> float:
    """Twice the smaller tail. `chance` is below 1, and is 0 only where there are no hits."""
    if not chance:
        return 1.0

    def term(k: int) -> float:
        ways = math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
        return math.exp(ways + k * math.log(chance) + (n - k) * math.log1p(-chance))

    tails = (range(hits + 1), range(hits, n + 1))
    return min(1.0, 2 * min(math.fsum(map(term, tail)) for tail in tails))


def calibration_rows(panel: Row, rows: Sequence[Row]) -> Iterator[Row]:
    """Every rater's delivery scores against the held-out checks, and against answer length."""
    dimension = "delivery" if "delivery" in panel["dimensions"] else panel["dimensions"][0]
    models = {(REVIEW, member["name"]): member["model"] for member in panel["reviewers"]}
    if judge := panel["adjudicator"]:
        models[ADJUDICATION, judge["name"]] = judge["model"]
    groups = defaultdict(list)
    for row in rows:
        if (row["panel"], row["dimension"]) == (panel["panel"], dimension):
            for rater, score in row["scores"].items():
                groups[HUMAN if row["raters"] == HUMAN else REVIEW, rater].append((score, row))
            if row["adjudicated"]:
                groups[ADJUDICATION, judge["name"]].append((row["adjudication"], row))
    for role, rater in sorted(groups, key=lambda key: (key[0] != REVIEW, key)):
        yield {
            "panel": panel["panel"],
            "raters": HUMAN if role == HUMAN else "model",
            "role": role,
            "rater": rater,
            "model": models.get((role, rater)),
            "prompt_version": panel["prompt_version"],
            "dimension": dimension,
            **_calibration(groups[role, rater]),
        }


def _calibration(rated: Sequence[tuple[Score, Row]]) -> Row:
    known = [(score, row) for score, row in rated if score is not None]
    cells = Counter((row["held_out"], score) for score, row in known)
    passed, failed = ([cells[side, level] for level in SCALE] for side in (True, False))
    lengths = [row["answer_chars"] for _, row in known]
    return {
        "passed": passed,
        "failed": failed,
        "unknown": len(rated) - len(known),
        "no_held_out": len(known) - sum(passed + failed),
        "auc": concordance(passed, failed),
        "length_n": len(known),
        "length_rho": spearman(lengths, [score for score, _ in known]),
    }


def concordance(passed: Sequence[int], failed: Sequence[int]) -> float | None:
    """The chance that a passing candidate outscores a failing one, a tie counting half."""
    pairs = sum(passed) * sum(failed)
    wins = sum(n * (sum(failed[:level]) + failed[level] / 2) for level, n in enumerate(passed))
    return wins / pairs if pairs else None


def spearman(first: Sequence[int], second: Sequence[Score]) -> float | None:
    """None where there are too few, or either side never varies."""
    if len(first) < MIN_FOR_CORRELATION:
        return None
    try:
        return correlation(_ranks(first), _ranks(second))
    except StatisticsError:
        return None


def _ranks(values: Sequence[Any]) -> list[float]:
    middle, below = {}, 0
    for value, number in sorted(Counter(values).items()):
        middle[value] = below + number / 2
        below += number
    return [middle[value] for value in values]
