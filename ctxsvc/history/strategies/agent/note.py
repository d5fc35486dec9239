"""The message that stands where history was cut, and lists the names that went with it."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from ctxsvc._core.escapes import readable
from ctxsvc._core.name_weights import NameWeights
from ctxsvc._core.piece_table import ShownNames
from ctxsvc._core.tally import LONG_PART
from ctxsvc.history import handles
from ctxsvc.history.budget import Budget
from ctxsvc.history.choice import Addition
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import NOTE_LABEL
from ctxsvc.history.conversation.rounds import path_in
from ctxsvc.history.decisions import UNDECIDED
from ctxsvc.history.shorten import Count

_FETCH = f" {handles.TOOL_NAME} gives them back."
_CALLS_LEAD = "\nLong calls among them, newest first: "
_NAMES_LEAD = "\nNames that are no longer shown, the most used first: "
_CALLS_SHARE = 0.85  # of the note
_MOST_CALLS = 128
_LONGEST_ARGUMENT = 160  # characters
_FIRST_STRING = re.compile(r':\s?("(?:[^"\\]|\\.){0,400})')


class Gone(NamedTuple):
    last_digest: bytes  # of the history up to the last message that any cut dropped
    calls: Mapping[int, list[str]]
    names: NameWeights
    shown: ShownNames


def with_calls_of(
    conversation: Conversation, dropped: list[int], earlier: Mapping[int, list[str]]
) -> dict[int, list[str]]:
    """By message, what the newest long calls that went did."""
    calls = dict(earlier)
    for index in dropped:
        if long := [c for c in conversation.entries[index].calls if len(c.arguments) >= LONG_PART]:
            calls[index] = [_described(call.name, call.arguments) for call in long]
    return dict(sorted(calls.items())[-_MOST_CALLS:])


def _described(tool: str, arguments: str) -> str:
    """Its tool, and its file or else the first line of its first argument."""
    if (about := path_in(arguments)) is None:
        first = _FIRST_STRING.search(arguments, 0, 1000) if arguments.startswith("{") else None
        lines = (readable(first[1]).strip('"') if first else arguments[:1000]).strip().splitlines()
        # A patch names its file on its second line.
        about = next((line for line in lines[:2] if not line.endswith("Begin Patch")), "")
    return " ".join(f'{tool[:64]} "{about[:_LONGEST_ARGUMENT]}"'.split())


def written(
    conversation: Conversation,
    budget: Budget,
    kept: int,
    shortened: Collection[int],
    gone: Gone,
    most: int,
    can_fetch: bool,
) -> list[Addition]:
    """The note within `most` tokens, or nothing if it has no room or no valid place."""
    first_dropped = budget.marks.find(UNDECIDED)
    place = _place(conversation, first_dropped, shortened)
    if place is None:
        return []
    sentences = []
    if first_dropped >= 0:
        count = bisect_left(conversation.present, budget.end) - kept
        handle = handles.of_stretch(conversation.entries, first_dropped, gone.last_digest)
        were = "1 earlier message was" if count == 1 else f"{count:,} earlier messages were"
        sentences.append(f"{were} left out ({handle}).")
    if shortened:
        sentences.append("Markers show where parts of messages were cut.")
    text, format = NOTE_LABEL + " ".join(sentences), conversation.format
    if can_fetch and format.message_tokens(text + _FETCH) <= most:
        text += _FETCH
    newest_first = [i for i in reversed(list(gone.calls)) if budget.marks[i] == UNDECIDED]
    calls = _listed(dict.fromkeys(call for index in newest_first for call in gone.calls[index]))
    room = int((most - format.message_tokens(text + _CALLS_LEAD)) * _CALLS_SHARE) if calls else 0
    if listed := _first_within(calls, room, format.count):
        text += _CALLS_LEAD + " ".join(listed).encode(errors="replace").decode()
    room = most - format.message_tokens(text + _NAMES_LEAD)
    gone.shown.add_text(text)
    listed = gone.names.most_needed(conversation.entries, gone.shown, room, format.count)
    while True:
        whole = f"{text}{_NAMES_LEAD}{' '.join(listed)}" if listed else text
        if (tokens := format.message_tokens(whole)) <= most:
            return [Addition(place, format.user_message(whole), tokens)]
        if not listed:
            return []
        del listed[-1 - len(listed) // 16 :]


def _listed(calls: Iterable[str]) -> list[str]:
    """A tool is named once for a run of calls to it."""
    listed, last = [], None
    for call in calls:
        tool, _, about = call.partition(" ")
        listed.append(about if tool == last else call)
        last = tool
    return listed


def _first_within(texts: Iterable[str], room: int, count: Count) -> list[str]:
    listed = []
    for text in texts:
        if (room := room - count(f" {text}")) < 0:
            break
        listed.append(text)
    return listed


def _place(
    conversation: Conversation, first_dropped: int, shortened: Collection[int]
) -> int | None:
    if first_dropped >= 0:
        return conversation.place_at_gap(first_dropped)
    # A result that answers a call held by the provider must stay at the very start.
    starts = (conversation.group_of(index)[0] for index in sorted(shortened))
    start = next((start for start in starts if not conversation.entries[start].results), None)
    return None if start is None else conversation.place_at_gap(start)
