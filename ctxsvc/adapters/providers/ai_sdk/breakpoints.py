"""The AI SDK's breakpoints: options of a message, which only the provider that is named reads."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from ctxsvc.adapters.providers.ai_sdk import parts as parts
from ctxsvc.adapters.providers.breakpoints import Marking, replies_among, with_fields
from ctxsvc.adapters.providers.reading import blocks_of, member, string
from ctxsvc.history.format import Json

ANTHROPIC = {"anthropic": {"cacheControl": {"type": "ephemeral"}}}  # OpenRouter's reads it too
BEDROCK = {"bedrock": {"cachePoint": {"type": "default"}}}

_SPELLINGS = ("cacheControl", "cache_control", "cachePoint")
_PARTS = ("text", "image", "file", "tool-call", "tool-result")


class ProviderOptions(Marking):
    key = '"cache'

    def __init__(self, options: Json) -> None:
        self._options = options

    def marked(self, message: Json, earlier: Iterator[Json]) -> Json | None:
        if not _can_end_a_prefix(message, earlier):
            return None
        given = member(message, "providerOptions")
        ours = {name: member(given, name) | mark for name, mark in deepcopy(self._options).items()}
        return {**message, "providerOptions": given | ours}

    def mark_on(self, holder: Json) -> Any:
        return next(filter(None, (parts.option(holder, key) for key in _SPELLINGS)), None)

    def with_mark(self, holder: Json, more: Json | None) -> Json:
        given = member(holder, "providerOptions")
        options = {
            name: with_fields(each, _SPELLINGS, more)
            for name, each in given.items()
            if isinstance(each, dict)
        }
        return {**holder, "providerOptions": given | options}

    def blocks_in(self, holder: Json) -> Any:
        output = member(holder, "output")
        if output.get("type") == "content":
            return output.get("value")
        return output or holder.get("content")


def _can_end_a_prefix(message: Json, earlier: Iterator[Json]) -> bool:
    """The SDK moves a message's breakpoint to its last part."""
    if "experimental_providerMetadata" in message:
        return False  # version 4 would read `providerOptions` in its place
    last = (blocks_of(message) or [{"type": "text", "text": message.get("content") or ""}])[-1]
    if last.get("type") not in _PARTS or last.get("providerExecuted"):
        return False
    if not (call_id := last.get("toolCallId")):
        return last["type"] != "text" or bool(string(last, "text").strip())
    # Claude refuses one on a call that its own code made, and on the result.
    callers = (
        parts.option(part, "caller")
        for reply in replies_among(message, earlier)
        for part in blocks_of(reply)
        if part.get("toolCallId") == call_id
    )
    return all(not isinstance(each, dict) or each.get("type") == "direct" for each in callers)
