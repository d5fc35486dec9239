"""Runs a strategy, then settles repairs, thinking and the final count in one way for all."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from ctxsvc.errors import invalid
from ctxsvc.history import prefix, strategies
from ctxsvc.history.budget import UNLIMITED, Shortfall
from ctxsvc.history.choice import Choice
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import Edit
from ctxsvc.history.decisions import Mark
from ctxsvc.history.format import LOADED_TOOLS
from ctxsvc.history.plan import Plan
from ctxsvc.history.refusal import too_small
from ctxsvc.history.request import Request

_FAULTS_SHOWN = 20


def plan(conversation: Conversation, request: Request) -> Plan:
    size, format = len(conversation), conversation.format
    _check_indexes(request, size)
    strategy = strategies.chosen(request, size)
    sends = conversation.present or request.system or request.tools
    beside = request.system, request.tools, request.extras
    fixed = request_tokens(conversation, *beside) if sends else 0
    room = UNLIMITED
    if request.max_tokens is not None:
        room = request.max_tokens - request.reserve_tokens - fixed
    if not size and room < 0:
        raise too_small(conversation, request, -room)
    try:
        choice = strategy.choose(conversation, request, room) if size else Choice([], bytearray())
    except Shortfall as shortfall:
        raise too_small(conversation, request, shortfall.args[0]) from None
    if conversation.faults:
        choice = _repaired(conversation, choice)
    if conversation.thinkers:
        choice = prefix.without_stale_thinking(conversation, choice, request.stale_before)
    if conversation.loaders and sends:
        fixed = request_tokens(conversation, *beside, kept=choice.kept)
    guessed = conversation.unsized.intersection(choice.kept) if conversation.unsized else ()
    unsized = unsized_warnings(conversation, sorted(guessed)) if guessed else ()
    has_estimates = bool(conversation.estimates) and not conversation.estimates.isdisjoint(
        choice.kept
    )
    return Plan(
        strategy.name,
        format,
        choice.kept,
        choice.marks,
        choice.edits,
        choice.additions,
        choice.summary,
        choice.scores,
        tokens=fixed + _tokens(conversation, choice),
        estimated=has_estimates or not format.is_exact(*beside),
        unchanged_before=(
            prefix.unchanged_before(conversation, choice.changes) if strategy.holds_prefix else 0
        ),
        warnings=[*choice.warnings, *unsized, *format.warnings],
    )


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
    if tools and conversation.loaders:
        loaders = conversation.loaders if kept is None else conversation.loaders.intersection(kept)
        names = {name for index in loaders for name in conversation.entries[index].loads}
        extras = {**(extras or {}), LOADED_TOOLS: sorted(names)}
    return conversation.format.request_tokens(system, tools, extras)


def unsized_warnings(conversation: Conversation, indexes: Iterable[int]) -> list[str]:
    return [
        f"messages[{index}] refers to a document of unknown size, so its cost is a guess; "
        "add to reserve_tokens if it is long"
        for index in indexes
        if conversation.entries[index].unsized
    ][:_FAULTS_SHOWN]


def _check_indexes(request: Request, size: int) -> None:
    if request.pins and request.pins[-1] >= size:
        raise invalid("pin", f"{request.pins[-1]} is not the index of one of the {size} messages")
    if request.summary and request.summary.covers > size:
        raise invalid(
            "summary",
            f"covers {request.summary.covers} messages but {size} were given; "
            "give the whole history that it was made from",
        )


def _repaired(conversation: Conversation, choice: Choice) -> Choice:
    """A repair's saving is already out of the message's cost."""
    edits, warnings = dict(choice.edits), list(choice.warnings)
    for index in conversation.repairs.keys() & choice.kept:
        cut = edits.get(index, Edit())
        edits[index] = conversation.repairs[index]._replace(saved=cut.saved, bodies=cut.bodies)
        choice.marks[index] = Mark.REPAIRED
    for index, fault in islice(conversation.faults.items(), _FAULTS_SHOWN):
        warnings.append(f"messages[{index}]: {fault}, so it was left out")
    if (more := len(conversation.faults) - _FAULTS_SHOWN) > 0:
        warnings.append(f"{more:,} more messages were repaired; see the decisions")
    return choice._replace(edits=edits, warnings=warnings)


def _tokens(conversation: Conversation, choice: Choice) -> int:
    tokens = choice.kept_cost
    if tokens is None:
        tokens = sum(map(conversation.costs.__getitem__, choice.kept))
    for edit in choice.edits.values():
        tokens -= edit.saved
    for addition in choice.additions:
        tokens += addition.tokens
    return tokens
