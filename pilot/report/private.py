"""What only the holder of the results may show: reasons, transcripts, diffs and check output."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace

from pilot import posthoc, review
from pilot.analysis.gather import family
from pilot.display import clip, count
from pilot.errors import Expired
from pilot.study import Attempt, Study
from pilot.study.evidence import read_candidate
from pilot.study.transcript import Step, read_transcript

MAX_PAIRS = 500
PAGE_CHARS = 12_000_000
"""Transcript text in one page, shared equally among its attempts."""
STEP_CHARS = 200
"""The least that is shown of a step."""


@dataclass(frozen=True)
class Side:
    attempt: Attempt
    results: list[Step]
    """The answer, the patch and the frozen checks."""
    transcript: list[Step]
    reviews: list[Step]


@dataclass(frozen=True)
class ReviewWords:
    reasons: list[review.RaterReason]
    concerns: list[review.RaterConcern]
    corrections: list[posthoc.CorrectionReason]


@dataclass(frozen=True)
class Words:
    """Free text for a report that stays at home."""

    amendments: dict[str, str]
    """Each amendment's reason, by registration."""
    review: ReviewWords


def read_words(study: Study) -> Words:
    amendments = ((stage.registration.id, stage.design.amends) for stage in family(study))
    reasons = {registration: amends.reason for registration, amends in amendments if amends}
    return Words(
        reasons, ReviewWords(*review.read_remarks(study), posthoc.correction_reasons(study))
    )


def read_pairs(study: Study, words: Words) -> tuple[list[list[Side]], int]:
    """Pairs to show side by side, those whose arms differ first, and how many were left out."""
    order = list(study.design.arms)
    pairs: dict[tuple[str, int], list[Attempt]] = defaultdict(list)
    for attempt in study.attempts:
        pairs[attempt.task, attempt.repeat].append(attempt)
    begun = [pair for pair in pairs.values() if any(attempt.stream for attempt in pair)]
    begun.sort(key=lambda pair: len({attempt.outcome for attempt in pair}) == 1)
    chosen = [sorted(pair, key=lambda a: order.index(a.arm)) for pair in begun[:MAX_PAIRS]]
    allowance = PAGE_CHARS // max(1, len(chosen) * len(order))
    reviews: dict[str | None, list[Step]] = defaultdict(list)
    remarks = [(it.stream, f"{it.rater}: {it.dimension}", it.text) for it in words.review.reasons]
    remarks += [(it.stream, f"{it.rater}: concern", it.text) for it in words.review.concerns]
    for stream, title, text in remarks:
        reviews[stream].append(Step("review", title, "[expired]" if text is None else text))
    sides = [[_side(study, a, reviews[a.stream], allowance) for a in pair] for pair in chosen]
    return sides, len(begun) - len(chosen)


def _side(study: Study, attempt: Attempt, reviews: list[Step], allowance: int) -> Side:
    steps = read_transcript(study.ledger, attempt.stream) if attempt.stream else []
    end = next((n for n, step in enumerate(steps) if step.kind == "patch"), len(steps))
    transcript, results = steps[:end], steps[end:]
    with suppress(Expired):
        if (candidate := read_candidate(study.ledger, attempt.stream)) and candidate.answer:
            results.insert(0, Step("model", "answer", candidate.answer))
    return Side(attempt, *(_fit(part, allowance // 3) for part in (results, transcript, reviews)))


def _fit(steps: list[Step], allowance: int) -> list[Step]:
    """Drop the middle of a very long list, then clip the longest steps until the rest fits."""
    half = max(2, allowance // STEP_CHARS // 2)
    if len(steps) > 2 * half:
        gap = Step("event", f"{count(len(steps) - 2 * half, 'step')} left out")
        steps = [*steps[:half], gap, *steps[-half:]]
    limit = allowance
    for done, size in enumerate(sorted(len(step.text) for step in steps)):
        limit = max(STEP_CHARS, allowance // (len(steps) - done))
        if size > limit:
            break
        allowance -= size
    return [replace(step, text=clip(step.text, limit)) for step in steps]
