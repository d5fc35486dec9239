"""Conversations from JSON and JSON Lines, whichever provider's request they were saved from."""

from dataclasses import dataclass
from typing import Any

from ctxsvc.adapters.files.json_values import is_object_list, json_values
from ctxsvc.adapters.files.logged_requests import LoggedRequest, listed_requests
from ctxsvc.adapters.files.text import StrPath, file_error, file_name, read_text
from ctxsvc.base.checks import kind_of

_LIST_KEYS = ("messages", "contents", "input")
_SYSTEM_KEYS = ("system", "instructions", "systeminstruction", "system_instruction")
_ID_KEYS = ("id", "custom_id", "conversation_id", "session_id", "key", "source")
# Where the batch files of OpenAI, Anthropic and Gemini keep each request.
_BODY_KEYS = ("body", "params", "request")
_MESSAGE_KEYS = frozenset({"role", "content", "parts", "call_id"})
_FORMS = 'give a list of messages, or an object with "messages", "input" or "contents"'

_Placed = tuple[str, Any]


@dataclass(frozen=True, kw_only=True, slots=True)
class ConversationFile:
    """One conversation of a file, with its values as they were written.

    `id` is what the file calls it, and `source` is where it is, for messages to people.
    `list_key` is the key that held the messages, which hints at their format.
    """

    messages: list[dict[str, Any]]
    system: Any = None
    tools: Any = None
    model: str | None = None
    id: str | None = None
    source: str = ""
    list_key: str | None = None
    format: str | None = None  # if the kind of file says
    requests: list[LoggedRequest] | None = None
    tool: str | None = None  # whose log it is


def read_conversations(path: StrPath, *, encoding: str | None = None) -> list[ConversationFile]:
    """Every conversation in `path` ("-" is standard input), in order. There is at least one."""
    return conversations_in(read_text(path, encoding), file_name(path))


def conversations_in(text: str, name: str) -> list[ConversationFile]:
    values = list(json_values(text, name))
    if not values:
        raise file_error(name, f"is empty; {_FORMS}")
    if len(values) > 1:
        return _conversations([(f"{name}, line {line}", value) for line, value in values], name)
    document = _unwrapped(values[0][1])
    if isinstance(document, list):
        return _conversations(_items(document, name), name)
    if not (_is_conversation(document) or _is_message(document)):
        raise file_error(name, f"holds no conversation; {_FORMS}")
    return _conversations([(name, document)], name)


def _unwrapped(document: Any) -> Any:
    """Looks through a wrapper such as {"conversations": [...]} or {"history": [...]}."""
    if not isinstance(document, dict) or _is_conversation(document) or "role" in document:
        return document
    lists = [
        value
        for key, value in document.items()
        if key not in ("tools", *_SYSTEM_KEYS, *_MESSAGE_KEYS, "summary") and is_object_list(value)
    ]
    if len(lists) != 1:
        return document
    if _is_message(lists[0][0]):
        return {**document, "messages": lists[0]}
    return lists[0] if _is_conversation(lists[0][0]) else document


def _conversations(items: list[_Placed], name: str) -> list[ConversationFile]:
    whole = [_is_conversation(value) for _, value in items]
    if not any(whole):
        return [ConversationFile(messages=_messages(items), source=name)]
    if not all(whole):
        raise file_error(
            items[whole.index(False)][0],
            f"is not a conversation, though others in the file are; {_FORMS}",
        )
    return [_conversation(value, place) for place, value in items]


def _conversation(value: Any, place: str) -> ConversationFile:
    if isinstance(value, list):
        return ConversationFile(messages=_messages(_items(value, place)), source=place)
    fields = _fields(value)
    key = _list_key(fields)
    model, label = _first(fields, ("model", "modelid")), _first(fields, _ID_KEYS)
    if not isinstance(model, str | None):
        raise file_error(place, f'"model" is {kind_of(model)}; give a string')
    messages = _messages(_items(_listed(fields, key, place), place))
    return ConversationFile(
        messages=messages,
        system=_first(fields, _SYSTEM_KEYS),
        tools=fields.get("tools"),
        model=model,
        id=str(label) if isinstance(label, str | int) else None,
        source=place,
        list_key=key,
        requests=listed_requests(fields.get("requests"), len(messages), place),
    )


def _list_key(fields: dict[str, Any]) -> str:
    present = [key for key in _LIST_KEYS if key in fields]
    return next((key for key in present if fields[key] is not None), present[0])


def _listed(fields: dict[str, Any], key: str, place: str) -> list[Any]:
    """The messages, with the short forms that Responses and Gemini allow written out."""
    match key, fields[key]:
        case _, list(messages):
            return messages
        case "input", str(text):
            return [{"role": "user", "content": text}]
        case "contents", str(text):
            return [{"role": "user", "parts": [{"text": text}]}]
        case "contents", dict(content):
            return [content]
    raise file_error(place, f'"{key}" is {kind_of(fields[key])}; give a list of messages')


def _messages(items: list[_Placed]) -> list[dict[str, Any]]:
    for place, value in items:
        if not isinstance(value, dict):
            raise file_error(place, f"is {kind_of(value)}; give each message as an object")
    return [value for _, value in items]


def _items(values: list[Any], place: str) -> list[_Placed]:
    return [(f"{place}, item {number}", value) for number, value in enumerate(values, 1)]


def _fields(wrapper: dict[str, Any]) -> dict[str, Any]:
    """A wrapper's keys in lower case, with those of a request or of a config inside it."""
    fields = {key.lower(): value for key, value in wrapper.items()}
    for inner in (*_BODY_KEYS, "config", "toolconfig"):
        if isinstance(fields.get(inner), dict):
            fields = {key.lower(): value for key, value in fields[inner].items()} | fields
    return fields


def _first(fields: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def _is_conversation(value: Any) -> bool:
    if not isinstance(value, dict):
        return isinstance(value, list)
    # A Responses tool call has an "input" too.
    if "role" in value or "call_id" in value:
        return False
    return not _fields(value).keys().isdisjoint(_LIST_KEYS)


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and not _MESSAGE_KEYS.isdisjoint(value)
