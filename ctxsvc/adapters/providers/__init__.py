"""Message formats, and how to tell one from its shape."""

from collections.abc import Iterable
from typing import Any

from ctxsvc._core.plain_turns import open_plain_turns
from ctxsvc.adapters.models.table import ModelTable, builtin_models
from ctxsvc.adapters.providers.ai_sdk import AiSdk
from ctxsvc.adapters.providers.anthropic import Anthropic
from ctxsvc.adapters.providers.bedrock import Bedrock
from ctxsvc.adapters.providers.format import BaseFormat
from ctxsvc.adapters.providers.gemini import Gemini
from ctxsvc.adapters.providers.openai_chat import OpenAIChat
from ctxsvc.adapters.providers.openai_responses import OpenAIResponses
from ctxsvc.adapters.providers.typed import Typed
from ctxsvc.adapters.providers.values import as_object
from ctxsvc.base import checks
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.errors import invalid

_KINDS: list[type[BaseFormat]]
_KINDS = [OpenAIChat, OpenAIResponses, Anthropic, Gemini, Bedrock, AiSdk, Typed]
FORMATS = {kind.name: kind for kind in _KINDS}
LIST_KEYS = tuple(dict.fromkeys(kind.list_key for kind in _KINDS))
# The AI SDK has a tool role and signatures too, so it is asked before the formats known by those.
_IN_ASKING_ORDER = sorted(_KINDS, key=lambda kind: kind is not AiSdk)
_AT_ONCE = 256  # plain turns between looks at whether the caller has gone


def check_format(name: object) -> None:
    if name is not None and (not isinstance(name, str) or name not in FORMATS):
        raise invalid("format", f"{name!r} is unknown; use one of {', '.join(FORMATS)}")


def format_of_typed(named: str | None) -> str:
    """Typed messages follow OpenAI chat's rules, and any other format would miss their fields."""
    if named not in (None, Typed.name, OpenAIChat.name):
        raise invalid("format", f"is {named}, but the messages are typed; give that format's dicts")
    return Typed.name


def format_of_messages(messages: Iterable[Any], first_row: int = 0) -> str | None:
    """The format that the first telling message belongs to. Plain text turns tell nothing."""
    return format_opening_each(list(messages), 0, first_row)


def format_opening_each(messages: list[Any], start: int, first_row: int = 0) -> str | None:
    """Puts the JSON object of each message that it looks at in its place, to be parsed but once."""
    while start < len(messages):
        checkpoint()
        end = min(start + _AT_ONCE, len(messages))
        if (start := open_plain_turns(messages, start, end)) < end:
            message = messages[start] = as_object(messages[start], first_row + start)
            for kind in _IN_ASKING_ORDER:
                if kind.owns_message(message):
                    return kind.name
            start += 1
    return None


def format_of_tools(tools: Any) -> str | None:
    for tool in tools if isinstance(tools, list) else ():
        for kind in _IN_ASKING_ORDER if isinstance(tool, dict) else ():
            if kind.owns_tool(tool):
                return kind.name
    return None


def format_of_system(system: Any) -> str:
    """A format that can read this system value."""
    owners = (kind.name for kind in _IN_ASKING_ORDER if kind.owns_system(system))
    return next(owners, OpenAIChat.name)


def format_of_path(path: list[str]) -> str | None:
    """The format of a POST to a URL with these segments, if it asks a model for a reply."""
    return next((kind.name for kind in _KINDS if kind.owns_path(path)), None)


def format_of_list_key(key: str | None) -> str | None:
    """The format whose requests alone keep their messages under that key."""
    owners = [kind.name for kind in _KINDS if kind.list_key == key]
    return owners[0] if len(owners) == 1 else None


def format_of_body(body: Any, models: ModelTable | None = None) -> str:
    """The format of a whole request: by its keys, then its messages, its tools and its model."""
    kinds = _kinds_with_list(body)
    if len(kinds) == 1:
        return kinds[0].name
    for kind in kinds:
        if any(body.get(key) is not None for key in kind.own_keys):
            return kind.name
    parts = kinds[0].split(body)
    names = [kind.name for kind in kinds]
    if shown := format_of_messages(parts.messages) or format_of_tools(parts.tools):
        if shown not in names:
            problem = f"is where {' and '.join(names)} keep theirs, but this request is in {shown}"
            raise invalid(kinds[0].list_key, f"{problem}; keep to one format, or name one")
        return shown
    if body.get("system") is not None:
        return Anthropic.name
    facts = (models or builtin_models()).find(parts.model) if parts.model else None
    if facts and facts.format in names:
        first = as_object(parts.messages[0], 0) if parts.messages else {}
        if FORMATS[facts.format].can_open_with(first):
            return facts.format
    return kinds[0].name


def _kinds_with_list(body: Any) -> list[type[BaseFormat]]:
    """The formats that keep their messages where this body does."""
    if not isinstance(body, dict):
        raise invalid("body", f"is {checks.kind_of(body)}; give a request as an object")
    kinds = [kind for kind in _KINDS if kind is not Typed]
    held = [key for key in LIST_KEYS if body.get(key) is not None]
    if len(held) > 1:
        raise invalid("body", f"has both {held[0]} and {held[1]}; give the messages once")
    if held:
        return [kind for kind in kinds if kind.list_key == held[0]]
    # A stored prompt, or a conversation that the provider holds, needs no input.
    if OpenAIResponses.continues(body) or isinstance(body.get("prompt"), dict):
        return [OpenAIResponses]
    found = ", ".join(str(key)[:40] for key in list(body)[:8]) or "nothing"
    raise invalid("body", f"has {found}, but no messages; give them as {' or '.join(LIST_KEYS)}")
