"""Token counts in one convention, whatever the gateway's."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Usage:
    """Input includes cache reads and writes; output includes reasoning. None is unknown."""

    input_tokens: int | None = None
    cached_input_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None

    @property
    def total(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens
