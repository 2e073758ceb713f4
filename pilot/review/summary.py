"""Everything that reviews, post-hoc checks and corrections added, as JSON. A pure function."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pilot.design.model_names import family
from pilot.outcomes import Attempt, Study
from pilot.outcomes.candidates import candidates, named
from pilot.posthoc import corrections
from pilot.posthoc.matrix import matrix
from pilot.review import people
from pilot.review.panel import REGISTERED, Panel, describe, recorded_panels
from pilot.review.quality import Row, recompute
from pilot.review.records import (
    ADJUDICATION,
    GUESS,
    HUMAN,
    REVIEW,
    StoredRating,
    by_packet,
    conflicts,
    read_ratings,
)
from pilot.text import count

Attempts = Mapping[str, Attempt]


def summarise(study: Study, private: bool = True) -> dict[str, Any]:
    """All free text is under `private`. Without that key, no payload is read."""
    attempts = {attempt.stream: attempt for attempt in study.history if attempt.stream}
    ratings = read_ratings(study)
    rows = _rating_rows(study, ratings, attempts)
    panels = [_panel_row(study, panel, ratings, rows) for panel in _panels(study)]
    summary = {
        "panels": panels,
        "ratings": rows,
        "conflicts": list(_conflict_rows(ratings, attempts)),
        "guesses": [
            {"panel": key.panel, **named(attempts[key.attempt]), "packet": key.packet}
            | {"reviewer": key.rater, "guess": rating.data["guess"]}
            for rating in sorted(ratings, key=lambda rating: rating.key)
            if (key := rating.key).role == GUESS
        ],
        "acceptance": [
            {**named(attempts[stream]), "votes": votes, "outcome": attempts[stream].outcome}
            for stream, votes in sorted(people.read_votes(study).items())
        ],
        "post_hoc_checks": matrix(study),
        "corrections": [
            named(attempts[record.data["attempt"]])
            | {key: record.data[key] for key in ("was", "outcome", "who")}
            | {"time": record.time}
            for record in study.events(corrections.STREAM, "outcome")
        ],
    }
    words = {"private": _words(study, ratings, attempts)} if private else {}
    return recompute(summary) | words


def _panels(study: Study) -> list[Row]:
    """The registered panel is listed even before it has rated anything."""
    review = study.design.review
    registered = [describe(study, Panel(REGISTERED, review))] if review else []
    return list({p["panel"]: p for p in registered + recorded_panels(study)}.values())


def _panel_row(
    study: Study, panel: Row, ratings: Sequence[StoredRating], rows: Sequence[Row]
) -> Row:
    name, reviewers = panel["panel"], panel["reviewers"]
    own = [row for row in rows if row["panel"] == name and row["raters"] == "model"]
    scores = dict.fromkeys((row["stream"] for row in own), 0)
    for row in own:
        scores[row["stream"]] += len(row["scores"])
    rated = sum(n == len(reviewers) * len(panel["dimensions"]) for n in scores.values())
    asked = [rating for rating in ratings if rating.key.panel == name and rating.key.role != HUMAN]
    streams = {rating.stream for rating in asked}
    row = panel | {
        "solver_models": _solver_models(study, panel, asked),
        "rehearsal": any(r.rehearsal for r in study.requests if r.stream in streams),
        "candidates": len(candidates(study)),
        "rated": rated,
        "unusable_replies": sum(bool(rating.data["unusable"]) for rating in asked),
        "cut_packets": len({r.key[:3] for r in ratings if r.key.panel == name and r.data["cut"]}),
    }
    return row | {"warnings": [*_warnings(row), *_gaps(study, row, asked)]}


def _solver_models(study: Study, panel: Row, asked: Sequence[StoredRating]) -> list[str]:
    """Members that are a solver's model, by name or by what the gateway said had answered."""
    models = {study.design.model_of(arm) for arm in study.design.arms}
    models |= {
        r.answered_by or r.model for a in study.history for r in a.requests if not r.rehearsal
    }
    solvers = set(map(family, models))
    members = filter(None, [*panel["reviewers"], panel["adjudicator"]])
    pairs = {(member["name"], member["model"]) for member in members}
    pairs |= {(r.key.rater, r.data["answered_by"]) for r in asked if r.data["answered_by"]}
    return sorted({name for name, model in pairs if family(model) in solvers})


def _warnings(panel: Row) -> Iterator[str]:
    if panel["post_hoc"]:
        yield "This panel and its rubric were chosen after registration."
    if panel["rehearsal"]:
        yield "Rehearsal: stand-ins gave the model ratings, which show nothing about the work."
    for name in panel["solver_models"]:
        yield f"{name} is the solver's model, and may favour its own work."
    if panel["shared_gateway"]:
        yield "All of the panel's models went through one gateway."
    if number := panel["cut_packets"]:
        yield f"Rated with something missing: {count(number, 'packet')}."


def _gaps(study: Study, panel: Row, asked: Sequence[StoredRating]) -> Iterator[str]:
    """What the panel has not measured."""
    rated = by_packet(asked, REVIEW)
    complete = {key for key, reviews in rated.items() if len(reviews) == len(panel["reviewers"])}
    disputed = {key for key in complete if panel["adjudicator"] and conflicts(rated[key])}
    if panel["reviewers"] and panel["rated"] < panel["candidates"]:
        yield f"Unfinished: {panel['rated']} of {count(panel['candidates'], 'candidate')} rated."
    if due := disputed - by_packet(asked, ADJUDICATION).keys():
        yield f"Unfinished: the adjudicator has yet to see {count(len(due), 'packet')}."
    if untested := complete - by_packet(asked, GUESS).keys():
        yield f"The blind is untested for {count(len(untested), 'packet')}."
    if causes := Counter(cause for rating in asked if (cause := rating.data["unusable"])):
        why = "; ".join(f"{cause}: {number}" for cause, number in sorted(causes.items()))
        yield f"Unknown for want of a usable reply: {count(causes.total(), 'call')} ({why})."
    left = candidates(study)
    if number := sum(attempt.stream not in left for attempt in study.attempts):
        yield f"With no candidate to rate: {number} of {count(len(study.attempts), 'attempt')}."


def _rating_rows(study: Study, ratings: Sequence[StoredRating], attempts: Attempts) -> list[Row]:
    current = {attempt.stream for attempt in study.attempts}
    rulings = by_packet(ratings, ADJUDICATION)
    rows = []
    for role, raters in ((REVIEW, "model"), (HUMAN, HUMAN)):
        for (panel, stream, packet), reviews in by_packet(ratings, role).items():
            by_models = role == REVIEW
            disputed = conflicts(reviews) if by_models else {}
            ruling = rulings.get((panel, stream, packet)) if by_models else None
            ruled = ruling[0].scores if ruling else {}
            shared = {
                "panel": panel,
                "post_hoc": panel != REGISTERED,
                "raters": raters,
                **named(attempts[stream]),
                "superseded": stream not in current,
                "packet": packet,
                "cut": any(review.data["cut"] for review in reviews),
                "masked": reviews[0].data["masked"],
                "answer_chars": reviews[0].data["answer_chars"],
                "held_out": _held_out(study, attempts[stream]),
                "unusable": sorted(r.key.rater for r in reviews if r.data.get("unusable")),
            }
            for name in {name for review in reviews for name in review.scores}:
                verdict = {"adjudicated": name in ruled, "adjudication": ruled.get(name)}
                about = {"dimension": name, "conflict": disputed.get(name, [])}
                rows.append(shared | about | _scores(reviews, name) | verdict)
    order = ("post_hoc", "panel", "raters", "task", "arm", "repeat", "stream", "dimension")
    return sorted(rows, key=lambda row: [row[key] for key in order])


def _held_out(study: Study, attempt: Attempt) -> bool | None:
    """What the held-out checks said. Visible checks and overrides have no part in it."""
    due = [check for check in study.tasks[attempt.task].spec.checks if not check.visible]
    results = [check.passed for check in attempt.checks if not check.visible]
    if not all(results):
        return False
    return True if due and len(results) >= len(due) else None


def _scores(reviews: Sequence[StoredRating], dimension: str) -> Row:
    """A person may revise a score. What they gave before stays under `earlier`."""
    given: dict[str, list[int | None]] = {}
    for review in sorted(reviews, key=lambda review: review.key.rater):
        if dimension in review.scores:
            given.setdefault(review.key.rater, []).append(review.scores[dimension])
    return {
        "scores": {rater: scores[-1] for rater, scores in given.items()},
        "earlier": {rater: scores[:-1] for rater, scores in given.items() if scores[1:]},
    }


def _conflict_rows(ratings: Sequence[StoredRating], attempts: Attempts) -> Iterator[Row]:
    rulings = by_packet(ratings, ADJUDICATION)
    for (panel, stream, packet), reviews in sorted(by_packet(ratings, REVIEW).items()):
        if disputed := conflicts(reviews):
            found = rulings.get((panel, stream, packet))
            ruling = found[0].data if found and not found[0].data["unusable"] else None
            yield {
                "panel": panel,
                **named(attempts[stream]),
                "packet": packet,
                "dimensions": list(disputed),
                "triggers": sorted({trigger for why in disputed.values() for trigger in why}),
                "concerns": sum(review.data["concerns"] for review in reviews),
                "upheld": len(ruling["upheld"]) if ruling else None,
                "adjudicated": ruling is not None,
            }


def _words(
    study: Study, ratings: Sequence[StoredRating], attempts: Attempts
) -> dict[str, list[Row]]:
    """A text is None once it has expired."""
    words: dict[str, list[Row]] = {"reasons": [], "concerns": [], "corrections": []}
    name, payloads = "", study.ledger.payloads("")
    for rating in ratings:
        if rating.stream != name:
            name, payloads = rating.stream, study.ledger.payloads(rating.stream)
        key, verdict = rating.key, rating.verdict(payloads)
        who = {"panel": key.panel, "rater": key.rater, **named(attempts[key.attempt])}
        for dimension in [GUESS] if key.role == GUESS else rating.scores:
            text = verdict.reasons.get(dimension, "") if verdict else None
            words["reasons"].append({**who, "role": key.role, "dimension": dimension, "text": text})
        concerns = verdict.concerns if verdict else [None] * rating.data["concerns"]
        words["concerns"] += [{**who, "text": text} for text in concerns]
    for name, records in (*study.streams(people.STREAM), *study.streams(corrections.STREAM)):
        payloads = study.ledger.payloads(name)
        for record in (record for record in records if "reason" in record.payloads):
            data = record.data
            row = named(attempts[data["attempt"]]) | {"text": payloads.text(record, "reason")}
            if record.type == "acceptance":
                who = {"panel": data["panel"], "rater": data["rater"], "role": HUMAN}
                words["reasons"].append({**who, "dimension": "accept", **row})
            elif data["basis"] == "correction":
                words["corrections"].append({**row, "who": data["who"], "time": record.time})
    return words
