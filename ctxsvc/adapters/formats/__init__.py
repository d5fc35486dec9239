"""Message formats, and how to tell one from its shape."""

from collections.abc import Iterable
from typing import Any

from ctxsvc.adapters.formats.anthropic import Anthropic
from ctxsvc.adapters.formats.base import BaseFormat
from ctxsvc.adapters.formats.gemini import Gemini
from ctxsvc.adapters.formats.openai_chat import OpenAIChat
from ctxsvc.adapters.formats.openai_responses import OpenAIResponses
from ctxsvc.adapters.formats.typed import Typed
from ctxsvc.errors import invalid
from ctxsvc.history.format import Json

_KINDS: list[type[BaseFormat]] = [OpenAIChat, OpenAIResponses, Anthropic, Gemini, Typed]
FORMATS = {kind.name: kind for kind in _KINDS}

_PLAIN_ROLES = ("user", "assistant")
_RESPONSES_BLOCKS = ("input_text", "output_text", "input_image", "input_file")
_RESPONSES_ITEMS = ("message", "additional_tools")  # those that have a role
_CHAT_BLOCKS = ("image_url", "document_url", "file")
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "redacted_thinking", "container_upload")


def format_of_typed(named: str | None) -> str:
    """Typed messages follow OpenAI chat's rules, and any other format would miss their fields."""
    if named not in (None, Typed.name, OpenAIChat.name):
        raise invalid("format", f"is {named}, but the messages are typed; give that format's dicts")
    return Typed.name


def format_of_messages(messages: Iterable[Json]) -> str | None:
    """The format that the first telling message belongs to. Plain text turns tell nothing."""
    for message in messages:
        if shape := _shape(message):
            return shape
    return None


def _shape(message: Json) -> str | None:
    content = message.get("content")
    if len(message) == 2 and type(content) is str and message.get("role") in _PLAIN_ROLES:
        return None
    if "parts" in message:
        return Gemini.name
    if message.get("role") in ("tool", "function") or message.get("tool_calls"):
        return OpenAIChat.name
    if isinstance(content, list):
        for block in content:
            if isinstance(block, dict) and (shape := _block_shape(block)):
                return shape
    is_item = message.get("type") in _RESPONSES_ITEMS and not isinstance(content, list)
    if is_item or ("type" in message and "role" not in message):
        return OpenAIResponses.name
    return OpenAIChat.name if message.get("function_call") else None


def _block_shape(block: Json) -> str | None:
    kind = str(block.get("type"))
    if kind in _RESPONSES_BLOCKS:
        return OpenAIResponses.name
    if kind in _CHAT_BLOCKS:
        return OpenAIChat.name
    if kind.endswith(_ANTHROPIC_BLOCKS) or "signature" in block or "source" in block:
        return Anthropic.name
    return None


def format_of_tools(tools: Any) -> str | None:
    for tool in tools if isinstance(tools, list) else ():
        if isinstance(tool, dict):
            if "input_schema" in tool:
                return Anthropic.name
            if "function" in tool:
                return OpenAIChat.name
            if tool.get("type") == "function":
                return OpenAIResponses.name
    return None
