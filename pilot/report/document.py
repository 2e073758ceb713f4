"""The report as data. It holds no free text of a task or a model, so it can be published."""

from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter, ValidationError

from pilot import billing
from pilot.analysis.evidence import Stage
from pilot.analysis.findings import Findings, analyse
from pilot.analysis.gather import family, gather
from pilot.errors import Damaged
from pilot.outcomes import Study
from pilot.version import FORMAT

Json = dict[str, Any]


@dataclass(frozen=True)
class Report:
    stage: Stage
    earlier_stages: list[Stage]
    later_stages: list[Stage]
    billing: Json
    """Cost over all stages, as `pilot reconcile` sums it up."""

    @property
    def stages(self) -> list[Stage]:
        return [*self.earlier_stages, self.stage, *self.later_stages]

    @cached_property
    def findings(self) -> Findings:
        return analyse(self.stage, self.stages)

    def document(self) -> Json:
        """The findings and, beside them, all the rows that they come from."""
        rows = TypeAdapter(Report).dump_python(self, mode="json")
        findings = _rounded(TypeAdapter(Findings).dump_python(self.findings, mode="json"))
        stage = rows.pop("stage")
        head = {"format": FORMAT, "registration": stage["registration"], "name": stage["name"]}
        return {**head, **findings, **stage, **rows}


def build_report(study: Study) -> Report:
    studies = family(study)
    costs = billing.summarise(studies[0], studies)
    stages = [gather(item, _extras(item, costs)) for item in studies]
    index = studies.index(study)
    splits = {name: costs["by"][name] for name in ("stage", "role", "arm")}
    brief = costs | {"by": splits, "attempts": [], "discrepancies": []}
    return Report(stages[index], stages[:index], stages[index + 1 :], brief)


def _extras(study: Study, costs: Json) -> dict[str, Json]:
    """Each attempt's cost, by stream."""
    names = {row["registration"]: row["name"] for row in costs["by"]["stage"]}
    extras: dict[str, Json] = defaultdict(dict)
    for row in costs["attempts"]:
        if row["stage"] == names[study.registration.id] and row["usd"] is not None:
            extras[row["stream"]] = {
                "cost_usd": None if row["unknown_requests"] else Decimal(row["usd"]),
                "known_cost_usd": Decimal(row["usd"]),
                "cost_level": row["level"],
            }
    return extras


def read_report(document: Json) -> Report:
    """A document's rows alone. If it is honest, `read_report(d).document()` equals `d`."""
    try:
        return TypeAdapter(Report).validate_python(document | {"stage": document})
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])).removeprefix("stage.")
        raise Damaged(f"the report's {place} is unreadable: {first['msg']}") from None


def _rounded(value: Any) -> Any:
    """Nine digits, so that another machine's last bits do not fail a verification."""
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return float(f"{value:.9g}") if isinstance(value, float) else value
