"""The audit as tables of plain strings, for a terminal or the report."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import astuple

from pilot.audit import value
from pilot.audit.details import AblationCost, AblationResult, EntryAudit, FullAudit
from pilot.audit.figures import AblationSummary, ArmAudit, AuditSummary, GuardFigures, NetValue
from pilot.design.memory_map import map_advice
from pilot.display import Table, count, shown

MAX_ENTRIES = 40
REHEARSAL = "A rehearsal: a stand-in gave the answers, so this says nothing of any memory."

_BASIS = {
    "not run": "no attempt has run",
    "expired": "its transcripts have expired, and no audit covers them",
    "last audit": "its transcripts have expired; these figures were recorded before that",
}


def render(document: FullAudit) -> str:
    if not document.arms:
        return "No arm has a memory."
    parts = map(Table.as_text, [*sections(document), *_entries(document.entries)])
    return "\n\n".join([*([REHEARSAL] if document.rehearsal else []), *parts])


def sections(summary: AuditSummary) -> list[Table]:
    arms = summary.arms
    if not arms:
        return []
    keys = ("attempts", "written", "accessible", "read", "cited", "mattered")
    rows = [[name, *(getattr(arm, key) for key in keys)] for name, arm in arms.items()]
    notes = [f"{name}: {note}." for name, arm in arms.items() for note in _notes(name, arm)]
    return [
        Table(
            "Memory rungs, in entries that the agent wrote",
            ["Arm", *map(str.title, keys)],
            rows,
            notes,
        ),
        *_table(
            "Instructed or spontaneous",
            ["Arm", "Prompted by", "Entries written", "Entries read"],
            _prompted(arms),
        ),
        *_table(
            "Stored entries",
            ["Arm", "Connective", "Inert", "Undecidable"],
            ([name, *it.values()] for name, arm in arms.items() if (it := arm.stored_entries)),
        ),
        *(_worth(name, arm.net_value) for name, arm in arms.items() if arm.net_value),
        *(_guard(name, arm.guard) for name, arm in arms.items() if arm.guard),
        *map(ablation_section, summary.ablations),
    ]


def ablation_section(ablation: AblationSummary | AblationResult) -> Table:
    title = f"Ablation of {ablation.label} ({ablation.registration[:12]})"
    if not (ablation.verdicts and ablation.unchanged):
        return Table(title, [], [], ["Registered, and not finished."])
    rows: list[list[object]] = [["nothing", *astuple(ablation.unchanged), "", ""]]
    for it in ablation.verdicts:
        removed = it.id or it.arm.replace("without-", "entry ")
        rows.append([removed, it.passed, it.failed, it.unknown, f"{it.p:.2g}", it.verdict])
    note = "Counts are reruns. No provable effect does not mean no effect."
    return Table(
        title, ["Removed", "Passed", "Failed", "Unknown", "p (Holm)", "Verdict"], rows, [note]
    )


def cost_text(cost: AblationCost) -> str:
    requests, tokens = shown(cost.requests), shown(cost.tokens)
    money = f"${cost.usd} estimated" if cost.usd else "money unknown"
    return (
        f"{count(cost.attempts, 'attempt')} to run. At the original's use: {requests} requests, "
        f"{tokens} tokens, {money}.\n{cost.worst_case.sentence}"
    )


def _notes(name: str, arm: ArmAudit) -> Iterator[str]:
    if arm.basis == "no map":
        advice = map_advice(name, arm.preset or None)
        yield f"its tools are not mapped, so its rungs are unknown; for a new run, {advice}"
    if arm.basis in _BASIS:
        yield _BASIS[arm.basis]
    if arm.cut_short:
        yield (
            f"{count(arm.cut_short, 'attempt')} did not end ({arm.memory_faults} by a fault "
            "of the memory), so counts are lower bounds and no choice of the agent's"
        )
    writes, reads, citations, others = arm.writes, arm.reads, arm.citations, arm.other_entries
    if not (writes and reads and citations and others):
        return
    if arm.accessible is None and arm.written:
        yield (
            "accessible is unknown: it takes pilot audit, the map's 'control', and the store of "
            "each writing session, finished and unexpired"
        )
    if arm.written is None and not arm.cut_short:
        yield "calls changed the store, but the map finds no entry in their results: check it"
        return
    if arm.read is None and not arm.cut_short:
        yield "read is unknown: entries may have come through a pager or a tool that names no ids"
    how = f"{reads.opened:,} opened, {reads.paged:,} paged in, "
    yield (
        f"{'' if arm.read is None else how}{reads.only_listed:,} only listed by a search; "
        f"{count(writes.failed_calls, 'write call')} stored nothing"
    )
    yield (
        f"the harness added {count(writes.harness_lines, 'line')} of its own; of entries "
        f"that the agent did not write, {others.read:,} were read and {others.cited:,} cited"
    )
    claims = ", ".join(
        f"{n:,} {claim.replace('_', ' ')}" for claim, n in citations.answers.items() if n
    )
    unlinked = count(citations.unlinked_ids, "id")
    yield f"claims in scored answers: {claims or 'no answers'}; {unlinked} not supported"
    if arm.cited is not None:
        yield f"spontaneous write, later read and citation: {citations.spontaneous_sequences:,}"
    if arm.unmapped_calls:
        yield f"{count(arm.unmapped_calls, 'call')} went to tools that the map leaves out"
    if arm.ablated:
        yield f"mattered is out of {arm.ablated:,} ablated"


def _prompted(arms: Mapping[str, ArmAudit]) -> Iterator[list[object]]:
    for name, arm in arms.items():
        if arm.writes and arm.reads:
            writes, reads = arm.writes.by, arm.reads.by
            for by in writes | reads:
                who = "nothing (spontaneous)" if by == "spontaneous" else by
                yield [name, who, writes.get(by, 0), reads.get(by, 0)]


def _worth(name: str, worth: NetValue) -> Table:
    return Table(
        f"Net value: {name}", ["Measure", "Value"], value.measures(worth), value.findings(worth)
    )


def _guard(name: str, report: GuardFigures) -> Table:
    rows = []
    for decision, made in report.decisions.items():
        cost = astuple(report.cost[decision]) if decision in report.cost else [""] * 4
        medians = (str(it) if isinstance(it, float) else it for it in cost)
        rows.append([decision, made.turns, *medians])
    header = ["Decision", "Turns", "Measured", "Median seconds", "Tool calls", "Tokens"]
    note = f"It judged {count(report.tool_calls, 'tool call')} in {count(report.turns, 'turn')}."
    return Table(f"Memory-first guard: {name}", header, rows, [note])


def _entries(entries: list[EntryAudit]) -> Iterator[Table]:
    listed = entries[:MAX_ENTRIES]
    rows = [
        [
            it.attempt,
            " ".join(it.id.split()),
            it.written.session if it.written else "not the agent",
            it.accessible,
            ", ".join(sorted({read.how for read in it.reads})) or it.read,
            it.cited,
            it.mattered,
            f"{it.label.name}: {it.label.evidence}",
        ]
        for it in listed
    ]
    notes = sorted({f"{it.label.name} is overturned by {it.label.overturned_by}." for it in listed})
    if len(entries) > len(listed):
        notes.append(f"{len(entries) - len(listed):,} more are in --json.")
    header = ["Attempt", "Entry", "Written", "Accessible", "Read", "Cited", "Mattered", "Label"]
    if rows:
        yield Table("Entries", header, rows, notes)


def _table(title: str, header: list[str], rows: Iterable[list[object]]) -> list[Table]:
    return [Table(title, header, body)] if (body := list(rows)) else []
