"""The report as data. It holds no free text of a task or a model, so it can be published."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter, ValidationError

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

    @cached_property
    def findings(self) -> Findings:
        return analyse(self.stage, [*self.earlier_stages, self.stage, *self.later_stages])

    def document(self) -> Json:
        """The findings and, beside them, all the rows that they come from."""
        rows = TypeAdapter(Report).dump_python(self, mode="json")
        findings = _rounded(TypeAdapter(Findings).dump_python(self.findings, mode="json"))
        stage = rows.pop("stage")
        head = {"format": FORMAT, "registration": stage["registration"], "name": stage["name"]}
        return {**head, **findings, **stage, **rows}


def build_report(study: Study) -> Report:
    studies = family(study)
    stages, index = [gather(item) for item in studies], studies.index(study)
    return Report(stages[index], stages[:index], stages[index + 1 :])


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
