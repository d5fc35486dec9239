"""`ctxsvc.Message`, or a dict of its fields. It costs what an OpenAI chat message does."""

from collections.abc import Sequence

from ctxsvc.adapters.providers.openai_chat import OpenAIChat
from ctxsvc.base import checks
from ctxsvc.base.moments import checked_offset
from ctxsvc.errors import invalid
from ctxsvc.history.conversation.entry import TOOL, Edit, Entry, MessagePart
from ctxsvc.history.format import Json
from ctxsvc.history.joining import BREAK

OWN_KEYS = frozenset({"token_count", "importance", "pinned", "utc_offset"})


class Typed(OpenAIChat):
    name = "message"
    has_request_overhead = False
    known_keys = OpenAIChat.known_keys | OWN_KEYS

    def read(self, message: Json) -> Entry:
        entry = super().read(message)
        if len(message) == 2 and "content" in message and entry.role is not TOOL:
            return entry
        if entry.role is TOOL and not any(entry.results[0].ids):
            entry.results, entry.joins_previous = (), True
        if (given := message.get("timestamp")) is not None:
            entry.timestamp = checks.moment("timestamp", given)
        if (given := message.get("utc_offset")) is not None:
            checked_offset("utc_offset", given)
        if (given := message.get("importance")) is not None:
            entry.importance = checks.real("importance", given)
        if (given := message.get("pinned")) is not None:
            entry.pinned = checks.flag("pinned", given)
        if (given := message.get("token_count")) is not None:
            if len(entry.bodies) > 1:
                raise invalid(
                    "token_count", "cannot price a result of several blocks; leave it out"
                )
            _set_cost(entry, checks.whole("token_count", given))
        return entry

    def parts(self, message: Json, entry: Entry) -> tuple[MessagePart, ...]:
        # What a part of a message with a given cost saves cannot be known.
        return super().parts(message, entry) if message.get("token_count") is None else ()

    def _joined(self, message: Json, before: Sequence[str], after: Sequence[str]) -> Json:
        joined = super()._joined(message, before, after)
        if message.get("token_count") is not None:
            joined["token_count"] += sum([self.count(text + BREAK) for text in (*before, *after)])
        return joined

    def _edit(self, message: Json, edit: Edit) -> Json:
        edited = super()._edit(message, edit)
        if edit.bodies:
            edited.pop("token_count", None)  # it was the cost of the whole text
        return edited


def _set_cost(entry: Entry, tokens: int) -> None:
    for body in entry.bodies:
        body.tokens = max(0, body.tokens + tokens - entry.tokens)
    for call in entry.calls:
        call.tokens = 0
    entry.tokens, entry.thinking = tokens, 0  # what a part of it saves cannot be known
    entry.estimated = entry.has_media = entry.unsized = False
