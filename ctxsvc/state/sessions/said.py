"""What the user said in a conversation, in passages that a model can read for facts."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from ctxsvc.base import checks, jsontext
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.base.moments import Moment, checked_offset, offset_of
from ctxsvc.errors import InvalidArgument
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import MODEL, Entry
from ctxsvc.history.joining import users_words
from ctxsvc.memory.facts import Said

Passage = list[Said]

_REPLY_END = 400  # characters of the reply that a user's message answers
_FRAMING_TOKENS = 40
_LONGEST_NAME = 64  # characters
_MOST_PARTS = 8  # of one message. Each is paid for, and a longer one is a pasted document.
_BREAKS = re.compile(r"[\n.!?。]\s*"), re.compile(r"\s")


def own_time(entry: Entry, message: bytes) -> Moment | None:
    """The `timestamp` in a message. One that is surely in milliseconds is passed over."""
    if not entry.timestamp <= checks.LATEST_SECONDS:
        return None
    fields = jsontext.loads(message)
    offset = offset_of(fields["timestamp"])
    with suppress(InvalidArgument):
        offset = offset or checked_offset("utc_offset", fields.get("utc_offset"))
    return Moment(entry.timestamp, offset)


def exchanges(
    conversation: Conversation,
    messages: Sequence[bytes],
    wanted: Iterable[tuple[int, str, Moment | None]],
) -> Iterator[Passage]:
    """Each of the user's among those, after the end of the reply that it answers.

    `wanted` gives the index, id and recorded time of each message.
    """

    def words(index: int) -> str:
        texts = conversation.format.words(jsontext.loads(messages[index]))
        return "\n".join(filter(None, map(users_words, texts)))

    entries = conversation.entries
    for index, key, time in wanted:
        checkpoint()
        entry = entries[index]
        if entry.is_from_user and (text := words(index)).strip():
            if time is None or not time.is_known:
                time = own_time(entry, messages[index]) or time
            said = Said("user", text, key, time, _storable(entry.name or ""))
            is_answer = index and entries[index - 1].role is MODEL and not entries[index - 1].calls
            reply = words(index - 1)[-_REPLY_END:] if is_answer else ""
            yield [Said("assistant", reply), said] if reply else [said]


def _storable(name: str) -> str:
    return name[:_LONGEST_NAME].replace("\0", "").encode(errors="replace").decode()


def runs(
    found: Iterator[Passage], room: int, count: Callable[[str], int], warnings: list[str]
) -> Iterator[list[Passage]]:
    """Exchanges joined into passages of at most `room` tokens.

    Each run is one passage, or the several that one long message takes.
    """
    passage: Passage = []
    left = room
    for *context, said in found:
        framing = own = _FRAMING_TOKENS + count(said.name)
        framing += sum(_FRAMING_TOKENS + count(each.text) for each in context)
        if framing > room // 2:
            context, framing = [], own
        tokens = framing + count(said.text)
        if passage and tokens > left:
            yield [passage]
            passage, left = [], room
        if tokens <= room:
            passage += [*context, said]
            left -= tokens
            continue
        parts = _parts(said.text, max(1, room - framing), count)
        how = "it was read in parts" if len(parts) <= _MOST_PARTS else "its start and end were read"
        warnings.append(f"message {said.id!r} is too long for one request to the model; {how}")
        del parts[_MOST_PARTS - 1 : -1]
        first, *rest = (said._replace(text=part) for part in parts)
        yield [[*context, first], *([each] for each in rest)]
    if passage:
        yield [passage]


def _parts(text: str, room: int, count: Callable[[str], int]) -> list[str]:
    """They end with a sentence where they can, and each has at most `room` tokens."""
    checkpoint()
    if len(text) == 1 or (tokens := count(text)) <= room:
        return [text]
    size = math.ceil(len(text) / math.ceil(1.15 * tokens / room))
    parts, start = [], 0
    for near in range(size, len(text), size):
        found = (pattern.search(text, near - size // 8, near) for pattern in _BREAKS)
        end = next((each.end() for each in found if each), near)
        parts += _parts(text[start:end], room, count)
        start = end
    return parts + _parts(text[start:], room, count)
