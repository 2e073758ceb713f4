"""Registered prices and spending caps."""

from decimal import Decimal
from typing import Annotated

from pydantic import Field

from pilot.design.base import Count, Settings
from pilot.usage import Usage

Dollars = Annotated[Decimal, Field(ge=0)]


class Price(Settings):
    """US dollars for a million tokens. A cache price that is left out is the input price."""

    input: Dollars
    output: Dollars
    cached_input: Dollars | None = None
    cache_write: Dollars | None = None

    def estimate(self, usage: Usage) -> Decimal | None:
        """Dollars for one request, or None if its tokens are unknown or contradict each other."""
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        read = usage.cached_input_tokens or 0
        if read > usage.input_tokens:
            return None
        written = min(usage.cache_write_tokens or 0, usage.input_tokens - read)
        cost = (
            (usage.input_tokens - read - written) * self.input
            + read * (self.input if self.cached_input is None else self.cached_input)
            + written * (self.input if self.cache_write is None else self.cache_write)
            + usage.output_tokens * self.output
        )
        return cost.scaleb(-6)


class Cap(Settings):
    requests: Count | None = None
    tokens: Count | None = None
    """Input plus output."""
    usd: Annotated[Decimal, Field(gt=0)] | None = None
    """Estimated from `prices`."""


class Budget(Settings):
    attempt: Cap = Cap()
    """Checked before each request. The checks then decide on the candidate as it stands."""
    run: Cap = Cap()
    """Checked before each pair, so that no arm is favoured."""
