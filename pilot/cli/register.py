from pilot.cli.common import DesignFile, Json, Rehearse, emit


def register(design: DesignFile, rehearsal: Rehearse = False, as_json: Json = False) -> None:
    """Freeze a design, its tasks and its schedule under a SHA-256."""
    from pilot import registrar
    from pilot.outcomes import Study
    from pilot.registrar import summary
    from pilot.registry.project import Project
    from pilot.runner.seen import seen_elsewhere

    project = Project()
    registration = registrar.register(project, registrar.read_draft(design, project, rehearsal))
    study = Study(project, registration)
    document = summary.summarise(study) | {"seen_before": seen_elsewhere(study)}
    lines = [summary.as_text(document)]
    if seen := document["seen_before"]:
        lines.append(
            "Warning: these tasks have already run under a registration that 'amends' does not "
            f"name: {', '.join(sorted(seen))}."
        )
    lines.append("Not independently timestamped.")
    emit(document, "\n".join([*lines, f"Next: pilot run {registration.id[:12]}"]), as_json)
