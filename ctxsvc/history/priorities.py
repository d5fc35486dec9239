"""What is wanted straight after the task, and the warnings for what could not be kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from ctxsvc._core.marks import last_before
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import Edit
from ctxsvc.history.conversation.standing import Instruction

if TYPE_CHECKING:
    from ctxsvc._core.budget import Priorities

# Of the free room.
_POINTED_AT_SHARE, _INSTRUCTIONS_SHARE, _FILES_SHARE = 1 / 2, 1 / 3, 0.95

_OPEN_TURN = (
    "messages[{}] belongs to the turn that the model is to answer, but was {} because it "
    "did not fit; raise max_tokens"
)
_TASK = (
    "messages[{}] opens the conversation, but was {} because it would take over half of the "
    "free room; pin it, or raise max_tokens"
)
_OUTPUT = (
    "messages[{}] is the newest request, but holds a tool's output that did not fit, so that was "
    "shortened; raise max_tokens"
)


@dataclass(slots=True)
class Tier:
    wanted: list[Instruction]  # the most wanted first
    share: float
    left: int = 0  # tokens of that share, once those that fit whole are taken


def tiers_of(
    conversation: Conversation, end: int, keep_tools: Sequence[str], with_files: bool
) -> list[Tier]:
    standing, start = conversation.standing, end
    for _ in range(3):  # a pointer matters until the model has had a few turns to follow it
        start = max(0, last_before(conversation.replies, start))
    tiers = [
        Tier(standing.pointed_at(start, end), _POINTED_AT_SHARE),
        Tier(standing.instructions(end, keep_tools), _INSTRUCTIONS_SHARE),
        Tier(standing.pasted_files(end) if with_files else [], _FILES_SHARE),
    ]
    return [tier for tier in tiers if tier.wanted]


class Losses(NamedTuple):
    warnings: list[str]
    instructions: int  # that are not whole, the task among them


def losses(
    conversation: Conversation,
    wanted: "Priorities",
    marks: bytearray,
    edits: Mapping[int, Edit],
) -> Losses:
    """Ask once the strategy has chosen, and before what it left is marked."""
    entries, lost_open = conversation.entries, None
    warnings, count = [], 0
    newest = last_before(conversation.requests, len(entries))

    def fate(index: int) -> str | None:
        if not marks[index]:
            return "left out"
        return "shortened" if index != newest and index in edits and edits[index].parts else None

    if len(marks) == len(entries):  # or else a reply has since closed the open turn
        lost_open = next(filter(fate, wanted.open_turn), None)
    if lost_open is not None:
        warnings.append(_OPEN_TURN.format(lost_open, fate(lost_open)))
    if newest in edits and edits[newest].parts:
        warnings.append(_OUTPUT.format(newest))
    for index in wanted.task:
        if index != lost_open and fate(index):
            warnings.append(_TASK.format(index, fate(index)))
            count += 1
            break
    for tier in wanted.tiers:
        lost = [e for e in tier.wanted if not e.is_whole(entries, marks, edits.get(e.index))]
        if lost:
            more = f", nor could {len(lost) - 1} more instructions" if lost[1:] else ""
            count += len(lost)
            warnings.append(
                f"messages[{lost[0].index}] holds {lost[0].kind.what}, but could not be kept "
                f"whole{more}; raise max_tokens"
            )
    return Losses(warnings, count)
