"""The report as data. It holds no free text of a task or a model, so it can be published."""

from collections import defaultdict
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter, ValidationError

from pilot import audit, billing, review
from pilot.analysis.evidence import Rating, Stage, is_adaptive
from pilot.analysis.findings import Findings, analyse
from pilot.analysis.gather import family, gather
from pilot.errors import Damaged
from pilot.outcomes import Study
from pilot.report import caveats
from pilot.version import FORMAT

Json = dict[str, Any]


@dataclass(frozen=True)
class Report:
    stage: Stage
    earlier_stages: list[Stage]
    later_stages: list[Stage]
    billing: Json
    """Cost over all stages, as `pilot reconcile` sums it up."""
    review: Json
    memory: dict[str, Json]
    """Each stage's audit, by registration."""

    @property
    def stages(self) -> list[Stage]:
        return [*self.earlier_stages, self.stage, *self.later_stages]

    @cached_property
    def findings(self) -> Findings:
        found = analyse(self.stage, self.stages)
        more = [
            *caveats.memory_limits(self.memory[self.stage.registration]),
            *caveats.review_limits(self.review),
            *caveats.billing_limits(self.billing),
        ]
        return replace(found, limits=found.limits + more)

    def document(self) -> Json:
        """The findings and, beside them, all the rows that they come from."""
        rows = TypeAdapter(Report).dump_python(self, mode="json")
        findings = rounded(TypeAdapter(Findings).dump_python(self.findings, mode="json"))
        stage = rows.pop("stage")
        head = {"format": FORMAT, "registration": stage["registration"], "name": stage["name"]}
        return {**head, **findings, **stage, **rows}


def build_report(study: Study) -> Report:
    studies = family(study)
    costs = billing.summarise(studies[0], studies)
    reviews = [review.summarise(item, private=False) for item in studies]
    stages = [
        gather(s, _extras(s, costs, rated)) for s, rated in zip(studies, reviews, strict=True)
    ]
    stages = [replace(stage, adaptive=is_adaptive(stage, stages)) for stage in stages]
    index = studies.index(study)
    splits = {name: costs["by"][name] for name in ("stage", "role", "arm")}
    brief = costs | {"by": splits, "attempts": [], "discrepancies": []}
    memory = {item.registration.id: audit.summarise(item) for item in studies}
    return Report(stages[index], stages[:index], stages[index + 1 :], brief, reviews[index], memory)


def _extras(study: Study, costs: Json, reviewed: Json) -> dict[str, Json]:
    """Each attempt's cost and ratings, by stream."""
    names = {row["registration"]: row["name"] for row in costs["by"]["stage"]}
    extras: dict[str, Json] = defaultdict(dict)
    for row in costs["attempts"]:
        if row["stage"] == names[study.registration.id] and row["usd"] is not None:
            extras[row["stream"]] = {
                "cost_usd": None if row["unknown_requests"] else Decimal(row["usd"]),
                "known_cost_usd": Decimal(row["usd"]),
                "cost_level": row["level"],
            }
    for stream, ratings in registered_ratings(reviewed["ratings"]).items():
        extras[stream]["ratings"] = ratings
    return extras


def registered_ratings(rows: list[Json]) -> dict[str, dict[str, Rating]]:
    """By stream and dimension. People's ratings and post-hoc panels are never pooled with these."""
    ratings: dict[str, dict[str, Rating]] = defaultdict(dict)
    for row in rows:
        if not row["post_hoc"] and row["raters"] == "model":
            scores = [score for _, score in sorted(row["scores"].items())]
            rating = Rating(scores, row["adjudicated"], row["adjudication"])
            ratings[row["stream"]][row["dimension"]] = rating
    return ratings


def read_report(document: Json) -> Report:
    """A document's rows alone. If it is honest, `read_report(d).document()` equals `d`."""
    try:
        return TypeAdapter(Report).validate_python(document | {"stage": document})
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])).removeprefix("stage.")
        raise Damaged(f"the report's {place} is unreadable: {first['msg']}") from None


def rounded(value: Any) -> Any:
    """Nine digits, so that another machine's last bits do not fail a verification."""
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [rounded(item) for item in value]
    return float(f"{value:.9g}") if isinstance(value, float) else value
