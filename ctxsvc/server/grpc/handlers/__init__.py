"""One function for each RPC. Each decodes, calls the state or a decision, and encodes."""

from ctxsvc.server.grpc.handlers import (
    cards,
    collections,
    context,
    history,
    prompts,
    session_streams,
    sessions,
)
from ctxsvc.server.grpc.handlers.registry import HANDLERS

__all__ = [
    "HANDLERS",
    "cards",
    "collections",
    "context",
    "history",
    "prompts",
    "session_streams",
    "sessions",
]
