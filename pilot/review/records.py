"""Ratings, adjudications and guesses as the ledger holds them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pilot.ledger.chain import Record
from pilot.ledger.ledger import Payloads
from pilot.ledger.recorder import Payload, Recorder
from pilot.outcomes import Study
from pilot.review.replies import Assessment, Score

STREAMS = "review/"
REVIEW, ADJUDICATION, GUESS, HUMAN = "review", "adjudication", "guess", "human"


class RatingKey(NamedTuple):
    """One question to one rater. A model's is answered once."""

    panel: str
    attempt: str
    """The attempt's stream."""
    packet: str
    role: str
    rater: str


@dataclass(frozen=True)
class StoredRating:
    key: RatingKey
    stream: str
    record: Record

    @property
    def data(self) -> dict[str, Any]:
        return self.record.data

    @property
    def scores(self) -> dict[str, Score]:
        return dict(self.data["scores"])

    def verdict(self, payloads: Payloads) -> Assessment | None:
        """With its words. None once they have expired."""
        text = payloads.text(self.record, "words")
        if text is None:
            return None
        words = json.loads(text)
        return Assessment(self.scores, words["reasons"], tuple(words["concerns"]))


def record_rating(
    stream: Recorder, key: RatingKey, verdict: Assessment, facts: Mapping[str, Any]
) -> None:
    """Scores and flags stay for ever; the words are a payload, which can expire."""
    data = {**key._asdict(), **facts, "scores": verdict.scores, "concerns": len(verdict.concerns)}
    if key.role == ADJUDICATION:
        data["upheld"] = verdict.upheld
    if key.role == GUESS:
        data["guess"] = verdict.arm
    words = json.dumps({"reasons": verdict.reasons, "concerns": verdict.concerns})
    stream.append(RatingGiven(**data), {"words": Payload("review", words)})


def key_of(data: Mapping[str, Any]) -> RatingKey:
    return RatingKey(*(data[name] for name in RatingKey._fields))


def read_ratings(study: Study) -> list[StoredRating]:
    """Of every role and panel, oldest first."""
    return [
        StoredRating(key_of(record.data), name, record)
        for name, records in study.streams(STREAMS)
        for record in records
        if record.type == "rating"
    ]


def by_packet(
    ratings: Iterable[StoredRating], role: str
) -> dict[tuple[str, str, str], list[StoredRating]]:
    """One role's ratings by panel, attempt and kind of packet."""
    grouped = defaultdict(list)
    for rating in ratings:
        if rating.key.role == role:
            grouped[rating.key[:3]].append(rating)
    return dict(grouped)


def conflicts(reviews: Sequence[StoredRating]) -> dict[str, list[str]]:
    """The dimensions of one packet that need adjudication, each with why."""
    found = {}
    for name in reviews[0].scores:
        scores = {review.scores[name] for review in reviews}
        triggers = {
            "disagreement": len(scores - {None}) > 1,
            "unrated": None in scores and len(scores) > 1,
            "concern": any(review.data["concerns"] for review in reviews),
        }
        if any(triggers.values()):
            found[name] = [trigger for trigger, met in triggers.items() if met]
    return found
