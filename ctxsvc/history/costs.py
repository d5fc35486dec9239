"""What a request costs beside its messages, and the room that its budget leaves them."""

from collections.abc import Iterable
from typing import Any

from ctxsvc.history.budget import UNLIMITED
from ctxsvc.history.calibration import EXACT, uncorrected
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.format import LOADED_TOOLS
from ctxsvc.history.request import Request
from ctxsvc.history.rooms import Rooms

_WARNINGS_SHOWN = 20


def request_tokens(
    conversation: Conversation,
    system: Any,
    tools: Any,
    extras: Any = None,
    kept: Iterable[int] | None = None,
) -> int:
    """With the deferred tools that the `kept` messages load, or else that any message does."""
    if not (conversation.entries or system or tools):
        return 0
    if tools and conversation.loads_tools:
        loads_tools = (
            conversation.loads_tools
            if kept is None
            else conversation.loads_tools.intersection(kept)
        )
        names = {name for index in loads_tools for name in conversation.entries[index].loads}
        extras = {**(extras or {}), LOADED_TOOLS: sorted(names)}
    return conversation.format.request_tokens(system, tools, extras)


def unsized_warnings(conversation: Conversation, indexes: Iterable[int]) -> list[str]:
    return [
        f"messages[{index}] refers to a document of unknown size, so its cost is a guess; "
        "add to reserve_tokens if it is long"
        for index in indexes
        if conversation.entries[index].unsized
    ][:_WARNINGS_SHOWN]


def rooms_of(request: Request, size: int, fixed: int) -> Rooms:
    """What the budget leaves for messages, as we count them, now and when there were fewer."""
    if request.max_tokens is None:
        return Rooms(UNLIMITED)
    budget = request.max_tokens - request.reserve_tokens
    if request.calibration is None:
        return Rooms(budget - fixed)
    steps = [step for step in request.calibration.steps if step[0] < size]
    rooms = [uncorrected(budget, ratio) - fixed for ratio in (EXACT, *(s[1] for s in steps))]
    return Rooms(rooms[-1], tuple(zip([after for after, _ in steps], rooms, strict=False)))
