"""From a conversation file and a command's options to the arguments of a call."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ctxsvc.adapters.files.conversations import ConversationFile, read_conversations
from ctxsvc.adapters.files.text import StrPath, file_error, file_name, quoted
from ctxsvc.adapters.providers import format_of_list_key, format_of_messages
from ctxsvc.adapters.providers.typed import OWN_KEYS
from ctxsvc.errors import InvalidArgument


def chosen_conversations(
    path: StrPath, which: str | None, encoding: str | None
) -> list[ConversationFile]:
    return chosen_among(read_conversations(path, encoding=encoding), path, which)


def chosen_among(
    found: list[ConversationFile], path: StrPath, which: str | None
) -> list[ConversationFile]:
    """All of them, or the one with that id, or failing that the one with that number."""
    if which is None:
        return found
    named = [conversation for conversation in found if conversation.id == which]
    numbered = [each for number, each in enumerate(found, 1) if str(number) == which]
    if len(chosen := named if len(named) == 1 else numbered) != 1:
        problem = f"has {len(named) or 'no'} conversations called {quoted(which)}"
        raise file_error(file_name(path), f"{problem}; give a number from 1 to {len(found):,}")
    return chosen


def one_conversation(path: StrPath, which: str | None, encoding: str | None) -> ConversationFile:
    found = chosen_conversations(path, which, encoding)
    if len(found) > 1:
        problem = f"holds {len(found):,} conversations; choose one with --conversation"
        raise file_error(file_name(path), problem)
    return found[0]


def with_file_defaults(conversation: ConversationFile, **given: Any) -> dict[str, Any]:
    """The arguments that are set: by an option, or else by the file."""
    shape = format_of_messages(conversation.messages)
    format = None if shape else format_of_list_key(conversation.list_key)
    # A file cannot hold a Message, so it is known by its own fields.
    if (shape or format) in (None, "openai_chat") and any(
        map(OWN_KEYS.intersection, conversation.messages)
    ):
        format = "message"
    own = {
        "format": conversation.format or format,
        "model": conversation.model,
        "system": conversation.system,
        "tools": conversation.tools,
    }
    return without_unset(own) | without_unset(given)


def without_unset(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


@contextmanager
def naming(source: str) -> Iterator[None]:
    """Says which file held a faulty message."""
    try:
        yield
    except InvalidArgument as error:
        if error.field != "messages":
            raise
        raise file_error(source, str(error)) from None
