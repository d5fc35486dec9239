"""What gets room after the required messages, and before a strategy chooses for itself.

1. The open turn: the user's messages since the last reply, and the reply that they answer.
2. The task: the user's opening turn, while it takes at most half of the free room.
3. Other messages of the user's that set tool work going, within a small share.

A *turn* here is the user's messages in a row, with no reply between them.
"""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from ctxsvc._core.marks import between, last_before
from ctxsvc.history.budget import Budget
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.decisions import UNDECIDED, Mark

_TASK_SHARE = 0.5
_INSTRUCTION_SHARE = 0.1
_ENDS_OF_A_TURN = 4  # messages that are tried one by one, when a turn does not fit whole

_LOST_OPEN_TURN = (
    "messages[{}] belongs to the turn that the model is to answer, but was left out because it "
    "did not fit; raise max_tokens"
)
_LOST_TASK = (
    "messages[{}] opens the conversation, but was left out because it would take over half of the "
    "free room; pin it, or raise max_tokens"
)


class Priorities(NamedTuple):
    """The messages that were wanted, whether or not they could be taken."""

    open_turn: Sequence[int] = ()
    task: Sequence[int] = ()
    open_turn_tokens: int = 0

    def warnings(self, marks: bytearray, is_current: bool = True) -> list[str]:
        """Ask once the strategy has chosen, and before what it left is marked.

        Unless the marks are `is_current`, a reply has since closed the open turn.
        """
        lost_open = _first_lost(self.open_turn, marks) if is_current else -1
        lost_task = _first_lost(self.task, marks)
        found = [_LOST_OPEN_TURN.format(lost_open)] if lost_open >= 0 else []
        return found if lost_task in (-1, lost_open) else [*found, _LOST_TASK.format(lost_task)]


NO_PRIORITIES = Priorities()


def _first_lost(wanted: Sequence[int], marks: bytearray) -> int:
    for index in wanted:
        if marks[index] == UNDECIDED:
            return index
    return -1


def take(conversation: Conversation, budget: Budget) -> Priorities:
    """Adds them to the budget's required messages, as far as they fit."""
    end, requests = budget.end, conversation.requests
    newest = last_before(requests, end)
    if newest < 0:
        return NO_PRIORITIES
    answered = last_before(conversation.replies, newest)
    newest_turn = between(requests, answered + 1, end)
    is_open = last_before(conversation.replies, end) == answered
    # A reply that called tools was answered by their results, and not by the user.
    reply = array(
        "q", [answered] if answered >= 0 and not conversation.entries[answered].calls else []
    )

    free = budget.free
    if is_open:
        _take_turn(budget, newest_turn, 1.0, may_shorten=False)
        budget.keep(reply, 1.0, Mark.RECENT)
    open_turn_tokens = free - budget.free

    task = _opening_turn(conversation, end)
    _take_turn(budget, task, _TASK_SHARE, may_shorten=True)
    if not is_open:
        _take_turn(budget, newest_turn, _TASK_SHARE, may_shorten=True)
    if instructions := conversation.instructions(end):
        budget.keep_each(instructions, _INSTRUCTION_SHARE, Mark.REQUEST)
    if not is_open:
        budget.keep(reply, _INSTRUCTION_SHARE, Mark.RECENT)  # the plan that "go on" approved
    return Priorities(reply + newest_turn if is_open else (), task, open_turn_tokens)


def _opening_turn(conversation: Conversation, end: int) -> "array[int]":
    requests, replies = conversation.requests, conversation.replies
    place = bisect_left(replies, requests[0])
    return between(requests, 0, min(end, replies[place]) if place < len(replies) else end)


def _take_turn(budget: Budget, turn: "array[int]", share: float, may_shorten: bool) -> None:
    """Of a turn that is too large, the ends are likeliest to say what to do with the rest."""
    if not budget.keep(turn, share, Mark.REQUEST, may_shorten) and len(turn) > 1:
        budget.keep_each(turn[: -_ENDS_OF_A_TURN - 1 : -1] + turn[:1], share, Mark.REQUEST)
