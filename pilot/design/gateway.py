"""Where model calls go, and when one is sent again."""

from typing import Annotated, Literal

from pydantic import Field

from pilot.design.base import AnyCase, Count, Seconds, Section

DialectName = Annotated[Literal["openai-chat", "anthropic-messages", "openai-responses"], AnyCase]


class Retry(Section):
    attempts: Annotated[int, Field(ge=1, le=100)] = 4
    """Requests for one model call, the first included."""
    max_wait_s: Annotated[float, Field(ge=0, le=3600)] = 30
    """The longest wait between two of them, whatever Retry-After says."""
    statuses: list[Annotated[int, Field(ge=400, le=599)]] = Field(default_factory=lambda: [503])
    """HTTP statuses that are retried."""


class GatewaySettings(Section):
    base_url: str
    dialect: DialectName = "openai-chat"
    api_key_env: str | None = None
    """The environment variable that holds the key. With none, no key is sent."""
    retry: Retry = Retry()
    timeout_s: Seconds = 300
    """The limit on one whole request, however slowly its reply drips."""
    max_output_tokens: Count = 4096
    output_limit_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    """The name that an `openai-chat` gateway expects for `max_output_tokens`."""
