"""`pilot audit`: run the controls and probes, and append what they found."""

import uuid
from collections import Counter
from dataclasses import asdict
from typing import Any

from pilot.audit import recorded
from pilot.audit.control import run_controls
from pilot.audit.probes import Prober
from pilot.audit.results import map_of
from pilot.audit.rungs import Entry, Lineage, follow, sharing
from pilot.audit.stored import Label
from pilot.audit.summary import count_rungs, summarise
from pilot.errors import Expired
from pilot.ledger.writer import Writer
from pilot.outcomes import Study
from pilot.registry.project import Project
from pilot.registry.registration import Registration
from pilot.runner.workshop import host_of
from pilot.tools.host import Host

LABELS = ("connective", "inert", "undecidable")


def audit(project: Project, registration: Registration, jobs: int = 1) -> dict[str, Any]:
    """The summary, with every entry and judged term. A repeat that finds the same adds nothing."""
    details: dict[str, list[dict[str, Any]]] = {"entries": [], "terms": []}
    with project.write(registration, "audit") as writer:
        study = Study(project, registration)
        for name, arm in study.design.arms.items():
            if arm.memory and map_of(study, name):
                entries, terms = _audit_arm(study, name, writer, jobs)
                details["entries"] += entries
                details["terms"] += [{"arm": name, **term} for term in terms]
    return summarise(Study(project, registration)) | details


def host_for(study: Study) -> Host:
    return host_of(study.registration, study.project.root, uuid.uuid4().hex[:16])


def _audit_arm(
    study: Study, arm: str, writer: Writer, jobs: int
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    try:
        lineages = [follow(study, group) for group in sharing(study, arm)]
    except Expired:
        lineages = []
    if not lineages:
        return [], []
    known = recorded.controls(study)
    opened = run_controls(study.design.arms[arm], lineages, known, host_for(study), jobs)
    controls, prober = known | opened, Prober(study, arm)
    labelled = [(it, entry, label) for it in lineages for entry, label in prober.labels(it)]
    figures, terms = count_rungs(lineages, controls), []
    if figures["written"] is not None:
        counts = Counter(label.name for *_, label in labelled)
        figures["stored_entries"] = {name: counts[name] for name in LABELS}
        figures["net_value"] = prober.net_value(lineages)
        terms = figures["net_value"].pop("terms")
    if opened or figures != recorded.figures(study).get(arm):
        with writer.stream(recorded.AUDIT) as stream:
            stream.append("control", {"arm": arm, "opened": opened})
            stream.append(
                "figures", {"arm": arm, "covers": recorded.coverage(study), "figures": figures}
            )
    verdicts = recorded.verdicts(study)
    return [_row(*it, controls, verdicts) for it in labelled], terms


def _row(
    lineage: Lineage,
    entry: Entry,
    label: Label,
    controls: dict[str, bool],
    verdicts: dict[str, str],
) -> dict[str, Any]:
    def mark(record: dict[str, Any], by: tuple[str, ...]) -> dict[str, Any]:
        return {"session": record["session"], "instructed_by": list(by)}

    unseen = lineage.blind or any(it.attempt.edited is None for it in lineage.traces)
    return {
        "attempt": entry.trace.attempt.label,
        "id": entry.id,
        "ref": entry.ref,
        "written": mark(entry.writes[0][1].record.data, entry.written_by) if entry.ref else None,
        "accessible": controls.get(entry.ref or ""),
        "listed": entry.listed,
        "read": bool(entry.reads) or (None if unseen else False),
        "reads": [
            mark(use.record.data, use.instructed_by)
            | {"how": "opened" if use.kind == "open" else "paged"}
            for use in entry.reads
        ],
        "cited": entry.cited or (None if unseen else False),
        "mattered": verdicts.get(entry.ref or ""),
        "label": asdict(label),
    }
