"""The report's parts, in the order in which they are read."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import astuple, fields

from pilot import audit, billing, posthoc, review
from pilot.analysis.evidence import ArmFacts, Stage
from pilot.analysis.findings import Findings
from pilot.analysis.secondary import UseRatio
from pilot.analysis.success import COMPLETE, ArmSummary, Comparison
from pilot.analysis.wording import level, p_value, percents, span
from pilot.display import Table, count
from pilot.report.blocks import Block, Bullets, Part
from pilot.report.document import Report
from pilot.report.private import Words
from pilot.usage import sum_known

Blocks = Iterator[Block]

MEASURES = {"tokens": "tokens", "cost_usd": "cost", "seconds": "time"}
RATIOS = {"typical": "geometric mean", "totals": "ratio of totals"}


def parts(report: Report, words: Words | None) -> list[Part]:
    """Without `words`, the parts are public."""
    stage, found = report.stage, report.findings
    later = posthoc.sections(report.posthoc, words.review.corrections if words else None)
    titled = {
        "Limits": [Bullets([limit.text for limit in found.limits])] if found.limits else [],
        "Success": _success(stage, found),
        "Add-ons": _addons(found),
        "Stages": _stages(stage, found, words.amendments if words else {}),
        "Use": _use(stage, found),
        "Cost": _cost(report),
        "Memory": _memory(report),
        "Reviews": [*_ratings(stage, found), *_sections(review.sections(report.review) + later)],
        "Design": _design(stage),
    }
    return [Part(title, full) for title, blocks in titled.items() if (full := list(blocks))]


def _success(stage: Stage, found: Findings) -> Blocks:
    confidence = f"{level(stage.plan.analysis.alpha)} interval"
    header = ["Arm", "Attempts", "Passed", "Failed", "Unverified", "Unknown", "Pass rate"]
    yield Table("", header, [[*astuple(arm)[:6], _rate(arm, confidence)] for arm in found.arms])
    if not found.comparisons:
        return
    first = found.comparisons[0]
    yield (
        f"Against {first.baseline}: {count(first.pairs, 'pair')} in "
        f"{count(first.units, 'independent unit')}, by the {first.test} test."
    )
    yield Table(
        "",
        ["Arm", "Both passed", "Only the arm", f"Only {first.baseline}", "Neither", "Unknown"],
        [[item.arm, *item.table.values()] for item in found.comparisons],
    )
    readings = {"as registered": found.comparisons} | {
        f"{name} (secondary)": items for name, items in found.other_readings.items()
    }
    rows = [_effect(name, item, confidence) for name, items in readings.items() for item in items]
    yield Table("", list(rows[0]), [list(row.values()) for row in rows])
    if len(found.comparisons) > 1:
        yield "Holm's method adjusts each p for the number of arms. The intervals are not adjusted."


def _rate(arm: ArmSummary, confidence: str) -> str:
    if arm.rate is None:
        return "not measured"
    interval = f" ({confidence} {percents(arm.interval)})" if arm.interval else ""
    return percents(arm.rate) + interval


def _effect(reading: str, item: Comparison, confidence: str) -> dict[str, str]:
    row = {"Arm": item.arm, "Reading": reading}
    if item.share_won:
        row["Points (descriptive)"] = span(item.bounds)
        row["Units won, lost"] = f"{item.units_won}, {item.units_lost}"
        row[f"Share won, {confidence}"] = percents(item.share_won)
    else:
        row |= {"Points": span(item.bounds), confidence: span(item.interval)}
    result = "no claim" if reading.startswith(COMPLETE) else item.result
    return row | {"p": p_value(item.adjusted_p), "Result": result}


def _stages(stage: Stage, found: Findings, reasons: Mapping[str, str]) -> Blocks:
    if len(found.stages) < 2:
        return
    yield (
        f"The study has {count(len(found.stages), 'stage')} and "
        f"{count(found.independent_tasks, 'independent task')}, each counted once."
    )
    names = {item.registration: item.name for item in found.stages}
    yield Table(
        "",
        ["Stage", "Id", "Amends", "Tasks", "New", "Rounds", "Passed", "Requests"],
        [
            [
                item.name + (" (this)" if item.registration == stage.registration else ""),
                item.registration[:8],
                names.get(item.parent or "", ""),
                item.tasks,
                item.new_tasks,
                item.rounds,
                ", ".join(map(_passes, item.arms)),
                item.usage.requests,
            ]
            for item in found.stages
        ],
    )
    why = {key: f" Its reason: {reason}" for key, reason in reasons.items()}
    yield Bullets([f"{s.name}. {s.verdict}{why.get(s.registration, '')}" for s in found.stages])


def _passes(arm: ArmSummary) -> str:
    if arm.rate is None:
        return f"{arm.arm} unverified"
    unknown = f" ({arm.unknown} unknown)" if arm.unknown else ""
    return f"{arm.arm} {arm.passed}/{arm.attempts - arm.unverified}{unknown}"


def _use(stage: Stage, found: Findings) -> Blocks:
    if not any(row.ran for row in stage.attempts + stage.replaced):
        return
    names = ["requests", "failed_requests", "input_tokens", "cached_input_tokens", "output_tokens"]
    rows = [[c.role, c.arm or "", c.model, *(getattr(c, n) for n in names)] for c in stage.calls]
    rows.append(["total", "", "", *(getattr(found.usage, name) for name in names)])
    header = ["Role", "Arm", "Model", "Requests", "Failed", "Input", "Of it cached", "Output"]
    yield Table("", header, rows)
    plan = stage.plan
    yield (
        f"Each arm over {plan.baseline}, with intake, failed attempts and replaced tries included. "
        "These are secondary, and not adjusted for their number."
    )
    shown = [item for item in found.ratios if item.registered or item.ratio is not None]
    yield Table(
        "",
        ["Arm", "Measure", "Kind", "Ratio", f"{level(plan.analysis.alpha)} interval", "Pairs"],
        [_ratio(item) for item in sorted(shown, key=lambda item: not item.registered)],
    )


def _ratio(item: UseRatio) -> list[object]:
    return [
        item.arm,
        MEASURES[item.measure],
        RATIOS[item.kind] + ("" if item.registered else " (exploratory)"),
        item.ratio,
        "{:.2f} to {:.2f}".format(*item.interval) if item.interval else item.note,
        f"{item.pairs:,} of {item.pairs + item.pairs_left_out:,}",
    ]


def _addons(found: Findings) -> Blocks:
    rows = [[arm, *astuple(use)] for arm, uses in found.addons.items() for use in uses]
    if rows:
        yield Table("", ["Arm", "Kind", "Name", "Attempts", "Arrived", "Used"], rows)
    if any(row[-1] is None for row in rows):
        yield "Use is unknown where it takes no call: a hook, a loaded file, or kept state."


def _cost(report: Report) -> Blocks:
    costs = report.billing
    if not costs.gateway.requests:
        return
    yield " ".join(billing.headline(costs))
    for title, header, rows, _ in billing.sections(costs):
        if title == "By stage" or costs.gateway.usd is not None:
            yield Table(title, header, rows)


def _memory(report: Report) -> Blocks:
    yield from _sections(audit.sections(report.memory[report.stage.registration]))
    rungs = ("written", "accessible", "read", "cited", "mattered")
    rows = [
        [
            stage.name,
            arm,
            *(getattr(counts, rung) for rung in rungs),
            counts.other_entries and counts.other_entries.read,
        ]
        for stage in report.stages
        for arm, counts in report.memory[stage.registration].arms.items()
    ]
    if rows and len(report.stages) > 1:
        yield Table(
            "Rungs by stage", ["Stage", "Arm", *map(str.title, rungs), "Other entries read"], rows
        )


def _ratings(stage: Stage, found: Findings) -> Blocks:
    if not found.ratings:
        return
    yield (
        f"Ratings are opinions, and secondary. Units rated against {stage.plan.baseline}, taking "
        f"each attempt's {stage.plan.analysis.ratings} rating:"
    )
    yield Table(
        "",
        ["Arm", "Dimension", "Higher", "Lower", "Level", "Pairs unknown", "Adjusted p"],
        [
            [*astuple(test)[:6], None if test.adjusted_p is None else p_value(test.adjusted_p)]
            for test in found.ratings
        ],
    )


def _sections(sections: Iterable[Table]) -> Blocks:
    for section in sections:
        if section.rows:
            yield section
        if section.notes:
            prefix = "" if section.rows else f"{section.title}: "
            yield Bullets([prefix + note for note in section.notes])


def _design(stage: Stage) -> Blocks:
    plan = stage.plan
    rows: list[list[object]] = []
    for name in (field.name for field in fields(ArmFacts)[1:]):
        values = [getattr(arm, name) for arm in plan.arms]
        if name == "model" or len(set(values)) > 1:
            rows.append([name.replace("_", " "), *values])
    first = Counter(row.arm for row in stage.attempts if row.position == 1)
    rows.append(["drawn to go first", *(first[arm.name] for arm in plan.arms)])
    stops = Counter((row.stop, row.arm) for row in stage.attempts)
    for stop in sorted({stop for stop, _ in stops}):
        rows.append([f"attempts ended: {stop}", *(stops[stop, arm.name] for arm in plan.arms)])
    by_arm = [[row for row in stage.attempts if row.arm == arm.name] for arm in plan.arms]
    for label, name in {
        "attempts with an edit": "edited",
        "invalid calls": "invalid_calls",
    }.items():
        rows.append([label, *(sum_known(getattr(row, name) for row in own) for own in by_arm)])
    yield Table("", ["Setting or count", *(arm.name for arm in plan.arms)], rows)
    checks = sum(task.checks for task in plan.tasks)
    by_status = sum(task.exit_status_checks for task in plan.tasks)
    yield (
        f"{count(len(plan.tasks), 'task')}, {count(plan.repeats, 'repeat')} of each, at most "
        f"{plan.rounds} rounds a session. Checks: {checks - by_status:,} by required test ids and "
        f"{by_status:,} by exit status or reward. Registration {stage.registration}."
    )
    if stage.timestamped:
        yield "The run names a timestamp token for the registration; pilot verify checks it."
