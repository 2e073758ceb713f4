"""What each service's rows mean. docs/statements.md gives the sources."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from decimal import Decimal
from sys import intern

from msgspec.structs import replace

from pilot.billing import new_api
from pilot.billing.facts import EXACT, BillRow, inclusive
from pilot.billing.options import ColumnMap, StatementOptions
from pilot.billing.records import BillRecord, Shortcut, need
from pilot.sheets import column_key
from pilot.sheets.dates import DAY


@dataclass(frozen=True)
class BillFormat:
    name: str
    columns: Collection[str]
    """The columns that it is known by."""
    read: Callable[[BillRecord, StatementOptions], BillRow | None]
    """None for a record that is no usage, such as a top-up or an idle day."""
    zone: str | None = None
    """The zone that the service writes its times in."""
    shortcut: Callable[[str, StatementOptions], Shortcut] | None = None


def _litellm(record: BillRecord, options: StatementOptions) -> BillRow:
    extra, details = "metadata.additional_usage_values", "metadata.usage_object"
    cached = record.count(f"{extra}.cache_read_input_tokens")
    if cached is None:
        cached = record.count(f"{details}.prompt_tokens_details.cached_tokens")
    at, span = record.moment("starttime" if "starttime" in record.fields else "start_time")
    group, model = _model(record.text("model_group")), _model(record.text("model"))
    return BillRow(
        record.statement,
        record.line,
        "error" if (record.text("status") or "").lower() == "failure" else "charge",
        _ids(record, ("request_id", "litellm_call_id")),
        at,
        at + span,
        group or model,
        record.count("prompt_tokens"),
        cached,
        record.count(f"{extra}.cache_creation_input_tokens"),
        record.count("completion_tokens"),
        record.decimal("spend"),
        model,
    )


def _openrouter(record: BillRecord, options: StatementOptions) -> BillRow:
    """A row of the activity export, or a reply of `/api/v1/generation`."""
    export = "cost_total" in record.fields
    tokens = "tokens" if export else "native_tokens"
    own_key = "byok_usage_inference" if export else "upstream_inference_cost"
    at, span = record.moment("created_at")
    finish = record.text("finish_reason_normalized" if export else "finish_reason") or ""
    return BillRow(
        record.statement,
        record.line,
        "error" if finish.lower() == "error" else "charge",
        _ids(record, ("generation_id" if export else "id",)),
        at,
        at + span,
        _model(record.text("model_permaslug" if export else "model")),
        record.count(f"{tokens}_prompt"),
        record.count(f"{tokens}_cached"),
        None,
        record.count(f"{tokens}_completion"),
        record.decimal("cost_total" if export else "total_cost"),
        own_key=record.decimal(own_key) if export or record.flag("is_byok") else None,
    )


def _openai_usage(record: BillRecord, options: StatementOptions) -> BillRow | None:
    names = ("input_tokens", "input_cached_tokens", "input_cache_write_tokens", "output_tokens")
    counts = [record.count(name) for name in names]
    return _period(record, record.text("model"), counts) if any(counts) else None


def _openai_costs(record: BillRecord, options: StatementOptions) -> BillRow | None:
    amount = "amount_" if "amount_value" in record.fields else "amount."
    usd = record.decimal(f"{amount}value")
    if usd is None and not record.text(f"{amount}currency") and not record.text("line_item"):
        return None
    _in_dollars(record, f"{amount}currency")
    model, comma, _ = (record.text("line_item") or "").rpartition(",")
    return _period(record, model if comma else None, usd=usd)


def _anthropic_usage(record: BillRecord, options: StatementOptions) -> BillRow | None:
    if "usage_date_utc" in record.fields:
        parts = ("no_cache", "cache_read", "cache_write_5m", "cache_write_1h")
        names = [*(f"usage_input_tokens_{part}" for part in parts), "usage_output_tokens"]
    else:
        writes = [f"cache_creation.ephemeral_{life}_input_tokens" for life in ("5m", "1h")]
        names = ["uncached_input_tokens", "cache_read_input_tokens", *writes, "output_tokens"]
    fresh, cached, short, long, output = counts = [record.count(name) for name in names]
    if not any(counts):
        return None
    written = (short or 0) + (long or 0)
    model = record.text("model_version") or record.text("model")
    return _period(record, model, [inclusive(fresh, cached, written), cached, written, output])


def _anthropic_costs(record: BillRecord, options: StatementOptions) -> BillRow:
    if "cost_usd" in record.fields:
        return _period(record, record.text("model"), usd=record.decimal("cost_usd"))
    _in_dollars(record, "currency")
    cents = need("amount", record.decimal("amount"))
    return _period(record, record.text("model"), usd=cents.scaleb(-2, EXACT))


def _period(
    record: BillRecord,
    model: str | None,
    counts: Collection[int | None] = (None,) * 4,
    usd: Decimal | None = None,
) -> BillRow:
    if "usage_date_utc" in record.fields:
        start, span = record.moment("usage_date_utc")
        end = start + (DAY if span == DAY else 3600)
    elif "starting_at" in record.fields:
        start, end = record.moment("starting_at").at, record.moment("ending_at").at
    else:
        iso = "_iso" if record.text("start_time_iso") else ""
        start, end = record.moment(f"start_time{iso}").at, record.moment(f"end_time{iso}").at
    fresh, cached, written, output = counts
    key = record.text("api_key_id") or record.text("api_key")
    facts = (start, end, _model(model), fresh, cached, written, output, usd)
    return BillRow(record.statement, record.line, "period", (), *facts, account=key)


def whole_days(rows: list[BillRow]) -> list[BillRow]:
    """Anthropic's CSV names no period's end, and a spreadsheet may add 00:00 to a day."""
    if any(row.start % DAY for row in rows):
        return rows
    return [replace(row, end=row.start + DAY) for row in rows]


def mapped(columns: ColumnMap) -> BillFormat:
    ids = [column_key(name) for name in columns.id]
    names = {field: column_key(name) for field, name in columns if isinstance(name, str)}

    def count(record: BillRecord, field: str) -> int | None:
        return record.count(names[field]) if field in names else None

    def read(record: BillRecord, options: StatementOptions) -> BillRow:
        start, span = record.moment(names["time"]) if columns.time else (-1e18, 2e18)
        end = record.moment(names["end"]).at if columns.end else start + span
        if end <= start:
            raise ValueError(f"{names['end']}: a period must end after it starts")
        cost = record.decimal(names["cost"]) if columns.cost else None
        cached, written = count(record, "cached_input_tokens"), count(record, "cache_write_tokens")
        exclusive = not columns.input_includes_cache
        return BillRow(
            record.statement,
            record.line,
            "refund" if cost and cost < 0 else "period" if columns.end else "charge",
            _ids(record, ids),
            start,
            end,
            _model(record.text(names["model"])) if columns.model else None,
            inclusive(count(record, "input_tokens"), cached, written, exclusive),
            cached,
            written,
            count(record, "output_tokens"),
            cost if cost is None or columns.units_per_usd == 1 else cost / columns.units_per_usd,
            total=count(record, "total_tokens"),
        )

    return BillFormat("mapped", [column_key(name) for name in columns.columns], read)


def _ids(record: BillRecord, names: Collection[str]) -> tuple[str, ...]:
    return tuple([text for name in names if (text := record.text(name))])


def _model(name: str | None) -> str | None:
    return intern(name[:200]) if name else None


def _in_dollars(record: BillRecord, name: str) -> None:
    if (currency := record.text(name) or "usd").lower() != "usd":
        raise ValueError(f"{name}: {currency[:20]!r} is not USD, and pilot converts no currency")


FORMATS = (
    BillFormat(
        "new-api",
        {"type", "created_at", "quota", "model_name"},
        new_api.read,
        shortcut=new_api.shortcut,
    ),
    BillFormat("litellm", {"spend", "starttime", "prompt_tokens"}, _litellm, "UTC"),
    BillFormat("litellm", {"spend", "start_time", "prompt_tokens"}, _litellm, "UTC"),
    BillFormat("openrouter", {"created_at", "cost_total", "tokens_prompt"}, _openrouter, "UTC"),
    BillFormat("openrouter", {"id", "total_cost", "native_tokens_prompt"}, _openrouter, "UTC"),
    BillFormat(
        "openai-usage", {"start_time", "input_tokens", "num_model_requests"}, _openai_usage, "UTC"
    ),
    BillFormat("openai-costs", {"start_time", "amount_value"}, _openai_costs, "UTC"),
    BillFormat(
        "openai-costs", {"start_time", "end_time", "amount", "object"}, _openai_costs, "UTC"
    ),
    BillFormat(
        "anthropic-usage", {"usage_date_utc", "usage_output_tokens"}, _anthropic_usage, "UTC"
    ),
    BillFormat(
        "anthropic-usage", {"starting_at", "uncached_input_tokens"}, _anthropic_usage, "UTC"
    ),
    BillFormat("anthropic-costs", {"usage_date_utc", "cost_usd"}, _anthropic_costs, "UTC"),
    BillFormat("anthropic-costs", {"starting_at", "amount"}, _anthropic_costs, "UTC"),
)
