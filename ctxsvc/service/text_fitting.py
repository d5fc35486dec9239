"""Fits a body that is JSON text, and parses only the messages that are new or edited."""

from typing import Any, NamedTuple

from ctxsvc.adapters.providers.body_text import BodyText
from ctxsvc.errors import BudgetTooSmall
from ctxsvc.history import planner
from ctxsvc.history.calibration import EXACT, Calibration, corrected, ratio_at
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import Edit
from ctxsvc.history.plan import JSON_TEXT, Plan
from ctxsvc.history.prefix import previous_request
from ctxsvc.history.request import Request
from ctxsvc.service.fitting import Fitting, window_budget
from ctxsvc.service.selector import Selector

_LEFT_ALONE = "the upstream lately refused this conversation when it was fitted"
_NEWEST_IS_FAULTY = "fitting would leave out its newest message, as a faulty tool call or result"


class LearnedLimits(NamedTuple):
    """What a provider's replies have shown of one conversation. Places are numbers of messages."""

    calibration: Calibration = Calibration()
    ceiling: int | None = None  # the budget that a refusal showed
    stale_before: int = 0  # thinking before this was signed when the cuts lay elsewhere
    unsigned_before: int = 0  # thinking before this was refused, even that of an open tool round
    left_alone_until: int = 0
    output_cap: int = 0  # of the request that showed the ceiling
    needs_repair: bool = False  # many servers take faulty tool rounds, so this waits for a refusal


class TextFit(NamedTuple):
    messages: list[bytes]
    tokens: int  # both counts are calibrated
    given_tokens: int
    budget: int
    is_cut: bool  # whether more has changed than cache breakpoints
    problem: str | None  # why it was not held to a budget
    can_be_repaired: bool = False  # faults were left in


def fitted_text(
    selector: Selector, fitting: Fitting, body: BodyText, learned_limits: LearnedLimits
) -> TextFit:
    """`fitting` was prepared from the body's fields. A body that cannot fit stays as it is."""
    loan = selector.borrow(body.unmarked, fitting.request, fitting.format, fitting.parts.model)
    fit = _fitted(loan.conversation, fitting, body, learned_limits)
    selector.reader.give_back(loan)
    return fit


class _Sent(NamedTuple):
    """What a history of `size` messages was fitted to, before any breakpoint was added."""

    size: int
    messages: list[bytes]
    counted: int  # with no calibration
    unchanged_prefix: int
    is_cut: bool
    nbytes: int = 0


def _fitted(
    conversation: Conversation, fitting: Fitting, body: BodyText, learned_limits: LearnedLimits
) -> TextFit:
    size, request = len(conversation), fitting.request
    budget, problem = _budget(conversation, fitting, learned_limits.ceiling)
    fixed = planner.request_tokens(conversation, request.system, request.tools, request.extras)
    counted, ratio = (
        fixed + conversation.running_costs[-1],
        ratio_at(learned_limits.calibration, size),
    )
    given = corrected(counted, ratio)
    whole = TextFit(body.messages, given, given, budget, False, problem)
    if size < learned_limits.left_alone_until:
        return whole._replace(problem=_LEFT_ALONE)
    is_newest_faulty = size - 1 in conversation.faults
    if is_newest_faulty or (conversation.faults and not learned_limits.needs_repair):
        given = corrected(fixed + sum([entry.tokens for entry in conversation.entries]), ratio)
        unrepaired = whole._replace(tokens=given, given_tokens=given)
        if given <= budget:
            return unrepaired._replace(can_be_repaired=not is_newest_faulty)
        if is_newest_faulty:
            return unrepaired._replace(problem=_NEWEST_IS_FAULTY)
    # Most requests only add to the one before, and a plan would double the time that they take.
    may_skip_plan = request.strategy in ("agent", "stable") and not conversation.faults
    if may_skip_plan and _has_always_fitted(learned_limits, counted, budget):
        sent = _Sent(size, body.messages, counted, previous_request(conversation, size), False)
    else:
        basis = request.strategy, learned_limits, budget, fixed
        may_extend = may_skip_plan and not body.marked
        extended = _extended(conversation, body, basis) if may_extend else None
        try:
            if extended and corrected(extended.counted, ratio) <= budget:
                sent = extended
            else:
                sent = _planned(conversation, request, body, learned_limits, budget)
        except BudgetTooSmall as error:
            return whole._replace(problem=str(error))
        if may_extend:
            conversation.memo.put("sent", (basis, sent), rests_on=size, nbytes=sent.nbytes)
    messages, tokens = sent.messages, corrected(sent.counted, ratio)
    # A caller may place its own breakpoints, and a first request may have no sequel to pay for one.
    if request.cache_breakpoints and (sent.is_cut or (size > 1 and not body.marked)):
        messages = _marked(conversation, request, sent, has_own=bool(body.marked))
    return TextFit(messages, tokens, max(tokens, given), budget, sent.is_cut, problem)


def _has_always_fitted(learned_limits: LearnedLimits, counted: int, budget: int) -> bool:
    highest = max([EXACT, *(ratio for _, ratio in learned_limits.calibration.steps)])
    is_stale = learned_limits.stale_before or learned_limits.unsigned_before
    return corrected(counted, highest) <= budget and not is_stale


def _extended(conversation: Conversation, body: BodyText, basis: object) -> _Sent | None:
    """The previous request with the new messages after it, if those can change nothing in it."""
    size, running = len(conversation), conversation.running_costs
    earlier_basis, sent = conversation.memo.get("sent") or (None, None)
    if (
        conversation.with_thinking
        or conversation.dependencies
        or conversation.loads_tools
        or earlier_basis != basis
    ):
        return None
    if sent is None or sent.size != previous_request(conversation, size):
        return None
    new = body.messages[sent.size :]
    counted = sent.counted + running[size] - running[sent.size]
    nbytes = sent.nbytes + sum(map(len, new))
    return _Sent(size, sent.messages + new, counted, len(sent.messages), sent.is_cut, nbytes)


def _planned(
    conversation: Conversation,
    request: Request,
    body: BodyText,
    learned_limits: LearnedLimits,
    budget: int,
) -> _Sent:
    request = request._replace(
        calibration=learned_limits.calibration if learned_limits.calibration.steps else None,
        stale_before=max(learned_limits.stale_before, learned_limits.unsigned_before),
        cache_breakpoints=False,
    )
    plan = _plan(conversation, request, budget, learned_limits.ceiling)
    plan = _without_refused_thinking(conversation, plan, learned_limits.unsigned_before)
    size, messages = len(conversation), _rendered(conversation, plan, body)
    is_cut = bool(len(plan.kept) < size or plan.edits or plan.additions)
    return _Sent(
        size, messages, plan.tokens, plan.unchanged_prefix, is_cut, sum(map(len, messages))
    )


def _marked(
    conversation: Conversation, request: Request, sent: _Sent, has_own: bool
) -> list[bytes]:
    """With breakpoints where a plan would put them."""
    format, beside = conversation.format, (request.system, request.tools, request.extras)
    wanted = [end - 1 for end in (len(sent.messages), sent.unchanged_prefix, 1) if end]
    if has_own:
        return format.with_breakpoints(sent.messages, wanted, beside, JSON_TEXT)
    # The other messages are left out, to spare them a search for breakpoints that they do not have.
    shown, messages = sorted(set(wanted)), sent.messages.copy()
    few, places = [messages[index] for index in shown], [shown.index(index) for index in wanted]
    marked = format.with_breakpoints(few, places, beside, JSON_TEXT)
    for index, message in zip(shown, marked, strict=True):
        messages[index] = message
    return messages


def _budget(
    conversation: Conversation, fitting: Fitting, ceiling: int | None
) -> tuple[int, str | None]:
    budget, problem = fitting.request.max_tokens, None
    if budget is None:
        budget, warnings = window_budget(conversation.format, fitting.parts)
        problem = warnings[0] if warnings else None
    return (budget, problem) if ceiling is None else (min(budget, ceiling), None)


def _plan(conversation: Conversation, request: Request, budget: int, ceiling: int | None) -> Plan:
    try:
        return planner.plan(conversation, request._replace(max_tokens=budget))
    except BudgetTooSmall as error:
        if ceiling is None or ceiling < error.needed:
            raise
        # Sent whole it would be refused, so it is better to pass the budget that was asked for.
        return planner.plan(conversation, request._replace(max_tokens=ceiling))


def _without_refused_thinking(conversation: Conversation, plan: Plan, before: int) -> Plan:
    """A plan keeps the thinking of an open tool round, however stale it is."""
    held = conversation.open_reply(len(conversation)) if before else -1
    if held >= before or held not in conversation.with_thinking:
        return plan
    entry, edit = conversation.entries[held], plan.edits.get(held, Edit())
    if entry.is_only_thinking or edit.without_thinking or held not in plan.kept:
        return plan
    edits = {**plan.edits, held: edit._replace(without_thinking=True)}
    return plan._replace(edits=edits, tokens=plan.tokens - entry.thinking)


def _rendered(conversation: Conversation, plan: Plan, body: BodyText) -> list[bytes]:
    """Edited messages are kept for the next call, except those whose breakpoint may move."""
    if not plan.edits:
        return plan.render(body.messages, JSON_TEXT)
    edited: dict[int, tuple[Edit, Any]] = conversation.memo.get("edited") or {}
    for index in body.marked:
        edited.pop(index, None)
    messages = plan.render(body.messages, JSON_TEXT, edited)
    for index in body.marked:
        edited.pop(index, None)
    nbytes = sum([2 * len(message) + 200 for _, message in edited.values()])
    conversation.memo.put("edited", edited, rests_on=0, nbytes=nbytes)
    return messages
