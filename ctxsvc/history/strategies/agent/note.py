"""The message that stands where history was cut, and lists the names that went with it."""

from bisect import bisect_left
from collections.abc import Collection, Sequence

from ctxsvc.history import handles
from ctxsvc.history.budget import Budget
from ctxsvc.history.choice import Addition
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import NOTE_LABEL
from ctxsvc.history.decisions import UNDECIDED

_NAMES_LEAD = "\nNames that are no longer shown, the most used first: "


def written(
    conversation: Conversation,
    budget: Budget,
    kept: int,
    shortened: Collection[int],
    last_dropped: bytes,
    names: Sequence[str],
    most: int,
) -> list[Addition]:
    """The note within `most` tokens, or nothing if it has no room or no valid place.

    `last_dropped` is the digest of the history up to the last message that any cut dropped.
    """
    first_dropped = budget.marks.find(UNDECIDED)
    place = _place(conversation, first_dropped, shortened)
    if place is None:
        return []
    sentences = []
    if first_dropped >= 0:
        count = bisect_left(conversation.present, budget.end) - kept
        handle = handles.of_stretch(conversation.entries, first_dropped, last_dropped)
        were = "1 earlier message was" if count == 1 else f"{count:,} earlier messages were"
        sentences.append(f"{were} left out ({handle}).")
    if shortened:
        sentences.append("Markers show where parts of messages were cut.")
    text = NOTE_LABEL + " ".join(sentences)
    format = conversation.format
    room, listed = most - format.message_tokens(text + _NAMES_LEAD), []
    for name in names:
        if (room := room - format.count(f" {name}")) < 0:
            break
        listed.append(name)
    while True:
        whole = f"{text}{_NAMES_LEAD}{' '.join(listed)}" if listed else text
        if (tokens := format.message_tokens(whole)) <= most:
            return [Addition(place, format.user_message(whole), tokens)]
        if not listed:
            return []
        del listed[-1 - len(listed) // 16 :]


def _place(
    conversation: Conversation, first_dropped: int, shortened: Collection[int]
) -> int | None:
    if first_dropped >= 0:
        return conversation.place_at_gap(first_dropped)
    # A result that answers a call held by the provider must stay at the very start.
    starts = (conversation.group_of(index)[0] for index in sorted(shortened))
    start = next((start for start in starts if not conversation.entries[start].results), None)
    return None if start is None else conversation.place_at_gap(start)
