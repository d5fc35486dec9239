"""What follows when the start of a request changes.

Two things rest on a request beginning as the one before it did. The provider's prompt cache hits
only as far as they are the same. And Claude's thinking is signed over all that came before it, so
thinking that was made before a change is *stale*, and must be taken out.

One piece of stale thinking has to stay: that of a reply whose tool round is still open.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence

from ctxsvc._core.cut_steps import previous_request as previous_request
from ctxsvc._core.marks import last_before
from ctxsvc.history.choice import Change, Choice
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import SYSTEM, Edit
from ctxsvc.history.conversation.repair import STRANDED_SYSTEM
from ctxsvc.history.decisions import Mark, fate_of

# Marks that leave later thinking valid. The provider allows removing thinking from the start.
_INTACT = bytes(mark for mark in Mark if fate_of(mark) == "kept" or mark is Mark.THINKING_REMOVED)
_STALE_THINKING = (
    "messages[{}] is in an open tool round, so its thinking cannot be removed, but the prefix it "
    "was signed over has changed; set thinking.block_binding.prefix_mismatch_behavior to drop_block"
)


def stale_before(changes: Iterable[Change]) -> int:
    latest = 0
    for change in changes:
        if change.made_at > latest:
            latest = change.made_at
    return latest


def unchanged_before(conversation: Conversation, changes: Sequence[Change]) -> int:
    """The first message that the previous request did not have as it is now."""
    previous = previous_request(conversation, len(conversation))
    stale = stale_before(changes)
    if not changes or (stale <= previous and not conversation.with_thinking):
        return previous
    return min(previous, _first_change_since(previous, conversation, changes, stale))


def first_unseen(conversation: Conversation, changes: Iterable[Change], stale: int) -> int:
    """Where the changes begin that no reply has seen yet. Thinking is stale before `stale`."""
    previous = previous_request(conversation, len(conversation))
    return _first_change_since(previous, conversation, changes, stale)


def _first_change_since(
    previous: int, conversation: Conversation, changes: Iterable[Change], stale: int
) -> int:
    size = len(conversation)
    first = min([change.first for change in changes if change.made_at > previous], default=size)
    was_open = conversation.open_reply(previous)
    has_closed_since = was_open >= 0 and was_open != conversation.open_reply(size)
    # Its stale thinking stayed while its round was open, and so goes a request later than the rest.
    return min(first, was_open) if has_closed_since and was_open < stale else first


def has_thinking_from(conversation: Conversation, first: int) -> bool:
    with_thinking = conversation.with_thinking
    return bool(with_thinking) and not with_thinking.isdisjoint(range(first, len(conversation)))


def first_stripped(conversation: Conversation, stale: int) -> int:
    """The first place that changes if all thinking goes, and not only that before `stale`."""
    size, with_thinking = len(conversation), conversation.with_thinking
    first = next((index for index in range(stale, size) if index in with_thinking), size)
    # A reply that is emptied takes the system messages before it along.
    return last_before(conversation.non_system, first) + 1


def next_change(conversation: Conversation, choice: Choice, outside: int) -> int | None:
    """Where the next request will differ, by stripping stale thinking that this one must keep."""
    held = conversation.open_reply(len(conversation))
    if not 0 <= held < max(stale_before(choice.changes), outside):
        return None
    return first_stripped(conversation, held)


def without_stale_thinking(conversation: Conversation, choice: Choice, outside: int) -> Choice:
    """`outside` is the request's own `stale_before`."""
    stale_end = max(stale_before(choice.changes), outside)
    stale = conversation.with_thinking.intersection(
        choice.kept[: bisect_left(choice.kept, stale_end)]
    )
    held = conversation.open_reply(len(conversation))
    marks, edits, warnings = choice.marks, dict(choice.edits), list(choice.warnings)
    emptied = set()
    for index in stale - {held}:
        entry = conversation.entries[index]
        if entry.is_only_thinking:
            emptied.add(index)
        else:
            edit = edits.get(index, Edit())
            edits[index] = edit._replace(saved=edit.saved + entry.thinking, without_thinking=True)
            marks[index] = marks[index] if edit.parts or edit.bodies else Mark.THINKING_REMOVED
    is_cut = held in edits and bool(edits[held].bodies)
    if held in stale and (held < outside or is_cut or marks[:held].translate(None, _INTACT)):
        warnings.append(_STALE_THINKING.format(held))
    choice = choice._replace(edits=edits, warnings=warnings)
    return _without_emptied(conversation, choice, emptied) if emptied else choice


def _without_emptied(conversation: Conversation, choice: Choice, emptied: set[int]) -> Choice:
    """A system message cannot stand without the reply after it, so it goes with that reply."""
    marks, warnings, stranded = choice.marks, list(choice.warnings), set()
    for index in reversed(choice.kept):
        following = conversation.needs_after[index]
        if index in emptied:
            marks[index] = Mark.EMPTIED
            if following in stranded or (following < 0 and index != choice.kept[-1]):
                stranded.add(index)
        elif following in stranded and conversation.entries[index].role is SYSTEM:
            stranded.add(index)
            marks[index] = Mark.EMPTIED
            warnings.append(f"messages[{index}]: {STRANDED_SYSTEM}, so it was left out")
    kept = [index for index in choice.kept if marks[index] != Mark.EMPTIED]
    return choice._replace(kept=kept, kept_cost=None, warnings=warnings)
