"""Import statements, match them to one or more ledgers, and record the result in each."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from decimal import Decimal
from itertools import product

import msgspec

from pilot.billing import stored
from pilot.billing.calls import calls_of
from pilot.billing.facts import BilledRequest, plain
from pilot.billing.match import Matching, match, span
from pilot.billing.merge import merge
from pilot.billing.options import StatementOptions
from pilot.billing.statement import LABEL, Statement, read_statement
from pilot.errors import BadInput, Damaged
from pilot.ledger.writer import Writer
from pilot.outcomes import Study
from pilot.sheets import Numbers


def covered(studies: Iterable[Study]) -> list[Study]:
    """These, their parents, and all that were ever matched with them, so no row is used twice."""
    found: dict[str, Study] = {}
    pending = [stage for study in studies for stage in study.stages]
    while pending:
        study = pending.pop(0)
        if found.setdefault(study.registration.id, study) is study:
            records = study.events(f"{stored.STREAM}.", stored.RESULT)
            for other in records[-1].data["registrations"] if records else ():
                if other not in found:
                    pending += Study(study.project, study.project.find(other)).stages
    return list(found.values())


def reconcile(
    studies: Sequence[Study], new: Sequence[Statement], replace: bool = False
) -> list[Study]:
    """Match `new` and, unless `replace`, every statement that was imported before.

    Returns the studies as they were read for the matching.
    """
    with ExitStack() as stack:
        writers = [
            stack.enter_context(s.project.write(s.registration, "reconcile")) for s in studies
        ]
        studies = [refreshed(study) for study in studies]
        statements = _all_statements([] if replace else studies, new)
        if not statements and not replace:
            return list(studies)
        # Copying a large statement waits on the disk, so it goes on beside the matching.
        storing = stack.enter_context(ThreadPoolExecutor()).submit(
            _store_files, writers, statements
        )
        rows, conflicts = merge([statement.rows for statement in statements])
        calls = [call for study in studies for call in calls_of(study)]
        matching = match(calls, rows) if statements else Matching()
        matching.findings += conflicts
        matching.notes += _doubts(statements, calls)
        storing.result()
        for study, writer in zip(studies, writers, strict=True):
            result = _part(study, studies, statements, matching)
            if result != stored.latest(study):
                with writer.stream(stored.STREAM) as stream:
                    stream.append(stored.RESULT, msgspec.to_builtins(result), durable=True)
    return list(studies)


def _doubts(statements: Sequence[Statement], calls: Sequence[BilledRequest]) -> Iterator[str]:
    first, last = span(calls)
    for one in statements:
        if one.partial:
            yield f"Statement {one.label} says that its listing has more pages."
        if calls and one.rows and not any(r.end > first and r.start <= last for r in one.rows):
            yield (
                f"No row of statement {one.label} falls in the study's time. If its times were "
                "misread, give it again with --zone or --dates; --replace sets a wrong file aside."
            )


def refreshed(study: Study) -> Study:
    """The study as it is now. A long ledger is slow to read, so attempts are kept if they hold."""

    def others(one: Study) -> dict[str, object]:
        streams = one.ledger.streams.items()
        return {name: state.seal for name, state in streams if not name.startswith(stored.STREAM)}

    now = Study(study.project, study.registration)
    if "history" in vars(study) and all(others(study).values()) and others(now) == others(study):
        now.history = study.history
    return now


def _all_statements(studies: Sequence[Study], new: Sequence[Statement]) -> list[Statement]:
    """Oldest first. A file that is given again is read with its new options."""
    given = {statement.sha256: statement for statement in new}
    found: dict[str, Statement] = {}
    for study in studies:
        earlier = stored.latest(study)
        for item in earlier.statements if earlier else ():
            if item.sha256 not in found:
                found[item.sha256] = given.get(item.sha256) or _reread(study, item)
    return list((found | given).values())


def _reread(study: Study, item: stored.ImportedStatement) -> Statement:
    path = study.ledger.files.path(item.sha256)
    if not path.exists() and item.sha256 in study.ledger.expired_files:
        raise BadInput(
            f"statement {item.sha256[:LABEL]} has expired, so its rows cannot be matched anew; "
            "give that file again, or pass --replace to use only the statements named now"
        )
    try:
        statement = read_statement(path, StatementOptions.model_validate(item.options))
    except BadInput as error:
        raise Damaged(f"a stored statement can no longer be read: {error}") from None
    if statement.sha256 != item.sha256:
        raise Damaged(f"{path} has changed")
    return statement


def _store_files(writers: Sequence[Writer], statements: Sequence[Statement]) -> None:
    for writer, statement in product(writers, statements):
        writer.files.copy(statement.path, statement.sha256)


def _part(
    study: Study, studies: Sequence[Study], statements: Sequence[Statement], matching: Matching
) -> stored.Reconciled:
    own = study.registration.id
    return stored.Reconciled(
        registrations=sorted(other.registration.id for other in studies),
        files=[statement.sha256 for statement in statements],
        statements=[
            stored.ImportedStatement(
                s.sha256, s.format, len(s.rows), s.options.model_dump(mode="json")
            )
            for s in statements
        ],
        requests=len(study.requests),
        matches={key: found for (stage, key), found in matching.matches.items() if stage == own},
        findings=[item for item in matching.findings if not item.requests or own in item.requests],
        notes=matching.notes,
    )


def read_costs(entries: Iterable[str], decimal: str | None = None) -> dict[str, Decimal]:
    """Dollars by name, from words such as `labour=120`."""
    costs: dict[str, Decimal] = {}
    for entry in entries:
        name, equals, amount = entry.partition("=")
        name = re.sub("^labor$", "labour", name.strip().lower())
        try:
            if not equals or not re.fullmatch(r"\w[\w -]{0,39}", name):
                raise ValueError("write it as NAME=DOLLARS, such as labour=120")
            if name in ("gateway", "total"):
                raise ValueError(f"pilot works out the {name} cost itself; use another name")
            if name in costs:
                raise ValueError(f"{name} is given twice")
            costs[name] = Numbers(decimal, usual=".").decimal(amount)
            if costs[name] < 0:
                raise ValueError("a cost cannot be negative")
        except ValueError as error:
            raise BadInput(f"--cost {entry[:80]}: {error}") from None
    return costs


def enter_costs(study: Study, costs: Mapping[str, Decimal]) -> None:
    data = {"usd": {name: plain(usd) for name, usd in costs.items()}}
    with (
        study.project.write(study.registration, "reconcile") as writer,
        writer.stream(stored.STREAM) as stream,
    ):
        stream.append(stored.COSTS, data, durable=True)
