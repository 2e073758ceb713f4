"""Check a whole ledger.

1. The journal is an unbroken chain from the registration's hash.
2. The head names the journal's end.
3. Each stream is an unbroken chain that ends as the journal says.
4. Each payload that a record names is there and intact, or has a tombstone; there are no others.
5. Each file that a record lists is there and intact, or has a tombstone.
6. No stream exists that the journal does not list.
"""

from dataclasses import dataclass, field

from pilot.errors import Damaged, Expired
from pilot.ledger.chain import Record
from pilot.ledger.ledger import Ledger, lost_payloads
from pilot.ledger.pack import kind_of, read_pack


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    """Evidence that is not what was recorded."""
    unfinished: list[str] = field(default_factory=list)
    """What a crash, or a command that is still running, leaves."""
    streams: int = 0
    records: int = 0
    payloads: int = 0
    expired: int = 0


def check_ledger(ledger: Ledger) -> Findings:
    found = Findings()
    try:
        journal = ledger.journal  # 1
    except Damaged as error:
        found.problems.append(str(error))
        return found
    if not ledger.sealed:  # 2
        found.unfinished.append(
            f"{ledger.head_path} does not seal {ledger.journal_path} at its last record "
            f"({len(journal.records)}): a command is running or crashed, or one was cut or edited"
        )
    if journal.torn:
        found.unfinished.append(f"{ledger.journal_path} has a torn last line")
    files = set(ledger.files)
    for name in ledger.streams:
        try:
            records = _check_stream(ledger, name, found)  # 3, 4
        except Damaged as error:
            found.problems.append(str(error))
        else:
            files.update(digest for record in records for digest in _files(record))
    for digest in sorted(files):  # 5
        try:
            ledger.file(digest)
        except Expired:
            found.expired += 1
        except Damaged as error:
            found.problems.append(str(error))
    for name in ledger.streams_on_disk():  # 6
        if name not in ledger.streams:
            unlisted = found.problems if ledger.sealed else found.unfinished
            unlisted.append(f"{ledger.stream_path(name)} is not in the journal")
    return found


def _files(record: Record) -> list[str]:
    listed = record.data.get("files")
    return listed if isinstance(listed, list) else []


def _check_stream(ledger: Ledger, name: str, found: Findings) -> list[Record]:
    chain = ledger.chain(name)
    found.streams += 1
    found.records += len(chain.records)
    if ledger.streams[name].seal:
        _check_payloads(ledger, name, chain.records, found)
    else:
        torn = ", with a torn last line" if chain.torn else ""
        found.unfinished.append(f"{ledger.stream_path(name)} has not ended{torn}")
    return chain.records


def _check_payloads(ledger: Ledger, name: str, records: list[Record], found: Findings) -> None:
    path = ledger.pack_path(name)
    pack = read_pack(path)
    if pack.problem or not path.exists():
        raise Damaged(f"{path}: {pack.problem or 'the file is missing'}")
    named: dict[str, int] = {}
    for record in records:
        for reference in record.payloads.values():
            named.setdefault(reference, record.seq)
    lost = lost_payloads(records)
    for reference, seq in named.items():
        if reference in pack.contents:
            found.payloads += 1
        elif kind_of(reference) in ledger.streams[name].expired:
            found.expired += 1
        elif reference not in lost:
            raise Damaged(f"{path}: payload {reference} of record {seq} is missing")
    if [reference for reference in named if reference in pack.contents] != list(pack.contents):
        raise Damaged(f"{path}: payloads were added or reordered")
