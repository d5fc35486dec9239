"""Refuses messages that the format in use would take for its own, and misread."""

from ctxsvc.adapters.providers.ai_sdk import AiSdk
from ctxsvc.adapters.providers.bedrock import Bedrock
from ctxsvc.adapters.providers.openai_chat import OpenAIChat
from ctxsvc.adapters.providers.reading import blocks_of, string
from ctxsvc.adapters.providers.unknown_shapes import refuse_unknown
from ctxsvc.errors import InvalidArgument, invalid
from ctxsvc.history.format import Json

_UI_PARTS = ("tool-", "dynamic-tool", "step-start", "reasoning", "source", "file", "data-")
_AI_SDK_PARTS = ("tool-call", "tool-result", "tool-approval-", "redacted-reasoning")


def refuse_foreign_message(format: str, message: Json) -> None:
    # Version 4 has the text in `content` too, which is all that a chat endpoint reads.
    is_chat = format == OpenAIChat.name and "content" in message
    if "toolInvocations" in message or (not is_chat and _has_ui_parts(message)):
        raise invalid(
            "parts",
            "is of an AI SDK UI message, which no model takes; "
            "pass the messages through convertToModelMessages first",
        )
    if "content" not in message or "role" not in message:
        refuse_unknown(message)
    if not (blocks := blocks_of(message)):
        return
    if format != Bedrock.name and "type" not in blocks[0] and Bedrock.owns_message(message):
        if all("text" in block or "cachePoint" in block for block in blocks):
            return  # nothing in it pairs or is priced differently
        raise _belongs_to(Bedrock.name, format)
    if format != AiSdk.name and any(string(b, "type").startswith(_AI_SDK_PARTS) for b in blocks):
        raise _belongs_to(AiSdk.name, format)


def _has_ui_parts(message: Json) -> bool:
    parts = message.get("parts")
    return isinstance(parts, list) and any(
        string(part, "type").startswith(_UI_PARTS)
        or (part.get("type") == "text" and "text" in part)
        for part in parts
        if isinstance(part, dict)
    )


def _belongs_to(owner: str, format: str) -> InvalidArgument:
    problem = f"belongs to {owner}, but this conversation is read as {format}"
    return invalid("content", f"{problem}; keep to one format, or name the right one")
