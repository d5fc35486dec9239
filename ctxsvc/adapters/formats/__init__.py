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


def check_format(name: object) -> None:
    if name is not None and (not isinstance(name, str) or name not in FORMATS):
        raise invalid("format", f"{name!r} is unknown; use one of {', '.join(FORMATS)}")


def format_of_typed(named: str | None) -> str:
    """Typed messages follow OpenAI chat's rules, and any other format would miss their fields."""
    if named not in (None, Typed.name, OpenAIChat.name):
        raise invalid("format", f"is {named}, but the messages are typed; give that format's dicts")
    return Typed.name


def format_of_messages(messages: Iterable[Json]) -> str | None:
    """The format that the first telling message belongs to. Plain text turns tell nothing."""
    for message in messages:
        is_text = len(message) == 2 and type(message.get("content")) is str
        if not (is_text and message.get("role") in _PLAIN_ROLES):
            for kind in _KINDS:
                if kind.owns_message(message):
                    return kind.name
    return None


def format_of_tools(tools: Any) -> str | None:
    for tool in tools if isinstance(tools, list) else ():
        for kind in _KINDS if isinstance(tool, dict) else ():
            if kind.owns_tool(tool):
                return kind.name
    return None


def format_of_system(system: Any) -> str:
    """A format that can read this system value."""
    return next((kind.name for kind in _KINDS if kind.owns_system(system)), OpenAIChat.name)


def format_of_list_key(key: str | None) -> str | None:
    """The format whose requests alone keep their messages under that key."""
    owners = [kind.name for kind in _KINDS if kind.list_key == key]
    return owners[0] if len(owners) == 1 else None
