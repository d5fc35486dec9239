"""Refuses a framework's or a log's own record of a message, which no provider takes.

Gemini's contents and Responses' items need no `role` or `content`, so almost anything would pass
for one. A new kind of part or item must still pass, so these rules look for signs of a stranger.
"""

import re

from ctxsvc.errors import InvalidArgument, invalid
from ctxsvc.history.format import Json

_WRAPPERS = ("message", "payload", "data", "kwargs")
_SPEAKERS = ("user", "assistant", "system", "tool", "human", "ai", "model", "gemini", "message")
_ITEMS = ("_call", "_output", "reasoning", "compaction", "_reference", "_update")
# Gemini's Interactions API keeps its steps under `input` too.
_INTERACTION_STEPS = ("user_input", "model_output", "function_result", "thought")
_INTERACTION_KEYS = ("previous_interaction_id", "system_instruction", "generation_config")
_ITEM_TYPE = re.compile(r"[a-z0-9_:.]*")
_LOG_KEY = re.compile(r"timestamp|uuid|session_id|[a-z]+[A-Z].*")  # items have no camelCase


def refuse_unknown(message: Json) -> None:
    """For a message that lacks a role or content."""
    if "parts" in message:
        if key := foreign_part_key(message):
            raise _unknown("parts", f"has a part with {key}")
    elif "role" not in message:
        _check_item(message)
    elif not (message.get("tool_calls") or message.get("function_call")):
        for key in ("message", "text"):
            if message.get(key):
                raise _unknown(key, "stands where content should")


def refuse_interaction(body: Json) -> None:
    """For a body with `input`. Its steps are looked at as they are read."""
    for key in _INTERACTION_KEYS:
        if body.get(key) is not None:
            raise _of_interactions(key, "belongs to")


def _of_interactions(field: str, verb: str) -> InvalidArgument:
    advice = "send it as it is, or give a generateContent request"
    return invalid(field, f"{verb} Gemini's Interactions API, which is not supported; {advice}")


def foreign_part_key(message: Json) -> str:
    """What shows that its parts are not Gemini's, as Pydantic AI's and OpenTelemetry's are not."""
    parts = message["parts"]
    for part in parts if isinstance(parts, list) else ():
        if isinstance(part, dict) and "text" not in part:
            for key in ("part_kind", "content"):
                if key in part:
                    return key
    return ""


def _check_item(item: Json) -> None:
    kind = item.get("type")
    if kind in _INTERACTION_STEPS:
        raise _of_interactions("type", f"is {kind!r}, a step of")
    if "callId" in item and "call_id" not in item:
        raise _unknown("callId", "stands where call_id should")
    if "call_id" in item or (isinstance(kind, str) and kind.endswith(_ITEMS)):
        return
    for key in _WRAPPERS:
        if isinstance(item.get(key), dict):
            raise _unknown(key, "wraps the message, as a log or a framework does")
    if not isinstance(kind, str):
        if "id" in item and (item.get("content") or item.get("text")):
            raise _unknown("role", "is missing")
    elif kind in _SPEAKERS or not _ITEM_TYPE.fullmatch(kind) or any(map(_LOG_KEY.fullmatch, item)):
        raise _unknown("type", f"is {kind[:40]!r}, with no role beside it")


def _unknown(field: str, problem: str) -> InvalidArgument:
    advice = "give the messages as they are sent to the provider"
    return invalid(field, f"{problem}, and no format has that shape; {advice}")
