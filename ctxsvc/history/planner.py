"""Runs a strategy, then settles repairs, thinking and the final count in one way for all."""

from collections.abc import Callable
from itertools import islice

from ctxsvc._core.marks import total
from ctxsvc.errors import invalid
from ctxsvc.history import images, prefix, strategies
from ctxsvc.history.budget import Shortfall
from ctxsvc.history.calibration import EXACT, corrected, ratio_at
from ctxsvc.history.choice import Change, Choice
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import Edit
from ctxsvc.history.costs import request_tokens, rooms_of, unsized_warnings
from ctxsvc.history.decisions import Mark
from ctxsvc.history.format import Format
from ctxsvc.history.plan import Plan
from ctxsvc.history.refusal import too_small
from ctxsvc.history.request import Request
from ctxsvc.history.saving import choosing

_FAULTS_SHOWN = 20
_SMALLEST_WINDOW = 8192  # below this, the table of windows is not worth loading


def plan(
    conversation: Conversation, request: Request, narrowed: Callable[[int], int] | None = None
) -> Plan:
    """`narrowed` gives the part of a room that is history's, where others share it."""
    size, format = len(conversation), conversation.format
    if request.pins or request.summary:
        _check_indexes(request, size)
    strategy = strategies.chosen(request, size)
    sends = conversation.present or request.system or request.tools
    beside = request.system, request.tools, request.extras
    fixed = request_tokens(conversation, *beside) if sends else 0
    rooms = rooms_of(request, size, fixed)
    if narrowed is not None:
        rooms = rooms.each(narrowed)
    if not size and rooms.now < 0:
        raise too_small(conversation, request, -rooms.now)
    try:
        if not size:
            choice = Choice([], bytearray())
        elif request.saving.level == "off" or not conversation.results:
            choice = strategy.choose(conversation, request, rooms)
        else:
            choice = choosing.choose(strategy, conversation, request, rooms, fixed)
    except Shortfall as shortfall:
        raise too_small(conversation, request, shortfall.args[0]) from None
    if conversation.faults:
        choice = _repaired(conversation, choice)
    if conversation.with_images:
        choice = images.within_limit(conversation, request, choice)
    lasts_until = None
    if conversation.with_thinking:
        lasts_until = prefix.next_change(conversation, choice, request.stale_before)
        choice = prefix.without_stale_thinking(conversation, choice, request.stale_before)
    if conversation.loads_tools and sends:
        fixed = request_tokens(conversation, *beside, kept=choice.kept)
    tokens, ratio = fixed + _tokens(conversation, choice), EXACT
    if request.calibration is not None:
        ratio = ratio_at(request.calibration, size)
    warnings = list(choice.warnings)
    if conversation.unsized:
        guessed = sorted(conversation.unsized.intersection(choice.kept))
        warnings += unsized_warnings(conversation, guessed)
    if request.max_tokens is None and tokens > _SMALLEST_WINDOW:
        warnings += _window_warnings(format, corrected(tokens, ratio))
    warnings += format.warnings
    estimated = ratio != EXACT or not format.is_exact(*beside)
    if conversation.estimates and not estimated:
        estimated = not conversation.estimates.isdisjoint(choice.kept)
    unchanged = (
        prefix.unchanged_before(conversation, choice.changes) if strategy.holds_prefix else 0
    )
    if request.disturbed:
        unchanged = min(
            unchanged, prefix.first_unseen(conversation, [Change(*request.disturbed)], 0)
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
        tokens,
        estimated,
        unchanged,
        warnings,
        ratio,
        conversation.entries,
        fixed + conversation.running_costs[-1],
        lasts_until=lasts_until,
        lost_instructions=choice.lost_instructions,
    )


def left_alone(conversation: Conversation, request: Request) -> Plan:
    """Every message as it was given, with nothing repaired."""
    size, format = len(conversation), conversation.format
    fixed = request_tokens(conversation, request.system, request.tools, request.extras)
    tokens = fixed + sum(conversation.given_costs())
    return Plan(
        strategies.chosen(request, size).name,
        format,
        list(range(size)),
        bytearray([Mark.FITS]) * size,
        edits={},
        additions=(),
        summary=None,
        scores=None,
        tokens=tokens,
        given_tokens=tokens,
        estimated=True,
        unchanged_before=0,
        warnings=list(format.warnings),
        ratio=ratio_at(request.calibration, size) if request.calibration else EXACT,
    )


def whole_tokens(conversation: Conversation, request: Request) -> int:
    """What the request is expected to be billed if nothing is cut."""
    fixed = request_tokens(conversation, request.system, request.tools, request.extras)
    ratio = ratio_at(request.calibration, len(conversation))
    return corrected(fixed + conversation.running_costs[-1], ratio)


def _window_warnings(format: Format, tokens: int) -> list[str]:
    if (window := format.window()) is None or tokens <= window.input_tokens:
        return []
    return [
        f"the request has {tokens:,} tokens, which passes the model's window of "
        f"{window.input_tokens:,}; give max_tokens"
    ]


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
        tokens = total(conversation.costs, choice.kept)
    for edit in choice.edits.values():
        tokens -= edit.saved
    for addition in choice.additions:
        tokens += addition.tokens
    return tokens
