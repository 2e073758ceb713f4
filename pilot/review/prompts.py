"""The frozen wording, joined with a rubric or the arms and the form of the reply."""

import json
from collections.abc import Sequence
from typing import Any

from pilot.design.design import Design
from pilot.design.review import Dimension, Review
from pilot.review.packets import quoted
from pilot.review.replies import Assessment

FORM = "Reply with one JSON object of this form:"


def rubric_text(dimensions: Sequence[Dimension]) -> str:
    return "\n\n".join(
        "\n".join(
            [f"{d.name}: {d.question}", *(f"- {level}: {a}" for level, a in d.anchors.items())]
        )
        for d in dimensions
    )


def rating_prompt(settings: Review, dimensions: Sequence[Dimension]) -> str:
    form = {"ratings": _blank(dimensions), "concerns": []}
    return _join(settings.prompts.rate, rubric_text(dimensions), form)


def adjudication_prompt(settings: Review, dimensions: Sequence[Dimension]) -> str:
    form = {"ratings": _blank(dimensions), "upheld": []}
    return _join(settings.prompts.adjudicate, rubric_text(dimensions), form)


def guess_prompt(settings: Review, design: Design, arms: Sequence[str]) -> str:
    conditions = "\n".join(f"- {arm}: {_describe(design, arm)}" for arm in arms)
    return _join(settings.prompts.guess, conditions, {"reason": "...", "condition": "its name"})


def reviews_text(reviews: Sequence[Assessment]) -> str:
    """For the adjudicator: the reviews without their authors, and the concerns by number."""
    blocks = []
    for number, review in enumerate(reviews, 1):
        lines = (
            f"{name}: {'unknown' if score is None else score}. {review.reasons.get(name, '')}"
            for name, score in review.scores.items()
        )
        blocks += [f"## Review {number}", quoted("\n".join(lines))]
    for number, concern in enumerate((c for review in reviews for c in review.concerns), 1):
        blocks += [f"## Concern {number}", quoted(concern)]
    return "\n" + "\n\n".join(blocks) + "\n"


def _blank(dimensions: Sequence[Dimension]) -> dict[str, Any]:
    return {d.name: {"reason": "...", "score": "0, 1, 2 or unknown"} for d in dimensions}


def _join(wording: str, middle: str, form: dict[str, Any]) -> str:
    return f"{wording}\n\n{middle}\n\n{FORM}\n{json.dumps(form, ensure_ascii=False)}"


def _describe(design: Design, name: str) -> str:
    """All that a reviewer who had read the design would know of an arm."""
    arm = design.arms[name]
    delivery = {
        "look": "was told to search its memory and cite ids",
        "paged": "was shown stored entries",
        "digest": "was shown a digest of its memory",
        "handed": "was handed a note from earlier work",
    }
    facts = [
        "the agent had a memory store" if arm.memory else "the agent had no memory store",
        "it read the project's history beforehand" if arm.intake else "",
        f"it {delivery[arm.delivery]}" if arm.delivery in delivery else "",
        "it was a separate agent program" if arm.agent else "",
        f"its model was {design.model_of(name)}",
        f"it was told {json.dumps(arm.instructions)}" if arm.instructions else "",
    ]
    return "; ".join(filter(None, facts))
