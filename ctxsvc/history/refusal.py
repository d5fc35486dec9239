"""Says what takes the room, when a budget cannot hold what is required."""

from collections import Counter

from ctxsvc.errors import BudgetTooSmall
from ctxsvc.history.budget import UNLIMITED, Budget
from ctxsvc.history.calibration import EXACT, corrected, ratio_at, uncorrected
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.decisions import Mark
from ctxsvc.history.request import Request

_LABELS = {
    "reserve": "the reply reserve",
    "tools": "the tools",
    "system": "the system text",
    "pins": "the pins",
    "request": "the newest request",
    "rest": "the newest message and all else that is required",
}
_TOOLS_SHARE = 0.25  # of what is needed, from which they are worth choosing among
_CHOOSE_TOOLS = ". To send only the tools that matter, give fit a tool_tokens below what they take"
_PARTS = {Mark.SYSTEM: "system", Mark.PINNED: "pins", Mark.REQUEST: "request"}


def too_small(conversation: Conversation, request: Request, shortfall: int) -> BudgetTooSmall:
    """The parts add up to `needed`. Results count as at their shortest, among the rest."""
    max_tokens, format = request.max_tokens or 0, conversation.format
    ratio, reserve = ratio_at(request.calibration, len(conversation)), request.reserve_tokens
    needed = reserve + corrected(uncorrected(max_tokens - reserve, ratio) + shortfall, ratio)
    with_system = format.request_tokens(request.system, None)
    parts = Counter(
        tools=format.request_tokens(request.system, request.tools, request.extras) - with_system,
        system=with_system - format.request_tokens(None, None),
    )
    budget = Budget(conversation, request, UNLIMITED, len(conversation))
    for index in budget.required:
        if part := _PARTS.get(Mark(budget.marks[index])):
            shortenable = sum(body.tokens for _, body in conversation.bodies(index))
            parts[part] += conversation.costs_without_thinking[index] - shortenable
    parts = Counter({part: tokens * ratio // EXACT for part, tokens in parts.items()})
    parts["reserve"] = reserve
    parts["rest"] = needed - parts.total()
    sizes = {part: tokens for part, tokens in parts.most_common() if tokens > 0}
    listed = ", ".join(f"{tokens:,} for {_LABELS[part]}" for part, tokens in sizes.items())
    advice = _CHOOSE_TOOLS if request.tools and parts["tools"] >= _TOOLS_SHARE * needed else ""
    return BudgetTooSmall(
        f"max_tokens: {max_tokens:,} cannot hold what is required ({listed}); "
        f"raise it to {needed:,} or send less of those{advice}",
        field="max_tokens",
        needed=needed,
    )
