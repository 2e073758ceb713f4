"""Sum the costs of calls, and say how sure the sum is."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from decimal import Decimal
from operator import attrgetter
from typing import Any

from pilot.billing.facts import BilledRequest, BillMatch, add, plain

LEVELS = ("reconciled", "candidate matched subtotal", "allocation", "estimate")
"""Strongest first. A sum has the level of its weakest part."""
TOKENS = ("input_tokens", "cached_input_tokens", "cache_write_tokens", "output_tokens")

Cost = tuple[BilledRequest, BillMatch | None]


def amount(costs: Sequence[Cost]) -> dict[str, Any]:
    """`usd` is the known part: `unknown_requests` are not in it. With no known part it is None.

    The token counts likewise lack `uncounted_requests`, whose answers gave none.
    """
    pools = Counter(found.pool for _, found in costs if found and found.pool)
    parts: dict[str, list[Decimal]] = defaultdict(list)
    bases: Counter[str] = Counter()
    for call, found in costs:
        if found:
            split = found.pool and pools[found.pool] < found.pool_size
            parts[LEVELS[0 if found.basis == "id" else 2 if split else 1]].append(found.usd)
            bases[found.basis] += 1
        elif (
            call.ok and (usd := call.stated if call.estimate is None else call.estimate) is not None
        ):
            parts["estimate"].append(usd)
            bases["reply" if call.estimate is None else "prices"] += 1
    levels = {level: add(parts[level]) for level in LEVELS if level in parts}
    usages = [call.usage for call, _ in costs]
    return {
        "usd": plain(add(levels.values())) if levels else None,
        "level": list(levels)[-1] if levels else "unknown",
        "levels": {level: plain(usd) for level, usd in levels.items()},
        "priced_by": dict(bases),
        "requests": len(costs),
        "failed_requests": sum(not call.ok for call, _ in costs),
        "unknown_requests": len(costs) - bases.total(),
        "uncounted_requests": sum(call.ok and call.usage.total is None for call, _ in costs),
        **{name: _sum_known(list(map(attrgetter(name), usages))) for name in TOKENS},
    }


def _sum_known(counts: list[int | None]) -> int | None:
    return sum(filter(None, counts)) if counts.count(None) < len(counts) else None
