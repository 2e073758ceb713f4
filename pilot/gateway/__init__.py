"""Model calls in three wire dialects, with every request recorded before it is sent."""

from pilot.gateway.client import Gateway
from pilot.gateway.conversation import Conversation
from pilot.gateway.deltas import RequestDeltas, rebuild_request
from pilot.gateway.dialects import DIALECTS
from pilot.gateway.dialects.dialect import Dialect
from pilot.gateway.reading import read_reply
from pilot.gateway.reply import Exchange, Reply, ToolCall

__all__ = [
    "DIALECTS",
    "Conversation",
    "Dialect",
    "Exchange",
    "Gateway",
    "Reply",
    "RequestDeltas",
    "ToolCall",
    "read_reply",
    "rebuild_request",
]
