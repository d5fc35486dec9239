"""Runs a strategy, then settles thinking, repairs and the final count in one way for all."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, TypeVar

from ctxsvc._core.window import fill_blanks
from ctxsvc.errors import invalid
from ctxsvc.history.budget import UNLIMITED, too_small
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import SUMMARY_LABEL, SYSTEM, Edit
from ctxsvc.history.conversation.repair import STRANDED_SYSTEM
from ctxsvc.history.decisions import Decisions, Mark
from ctxsvc.history.format import Format, Json
from ctxsvc.history.options import Strategy, adaptive_choice
from ctxsvc.history.selection import Ask, Plan
from ctxsvc.history.strategies.hybrid import plan_hybrid
from ctxsvc.history.strategies.recall import plan_recall
from ctxsvc.history.strategies.stable import plan_stable
from ctxsvc.history.summarize import cost_of

T = TypeVar("T")

_FAULTS_SHOWN = 20
# Marks that leave later thinking valid. The provider allows removing thinking from the start.
_INTACT = bytes(mark for mark in Mark if mark.fate == "kept" or mark is Mark.THINKING_REMOVED)
_STALE_THINKING = (
    "messages[{}] is in an open tool round, so its thinking cannot be removed, but the prefix it "
    "was signed over has changed; set thinking.block_binding.prefix_mismatch_behavior to drop_block"
)


def chosen_strategy(ask: Ask, message_count: int) -> Strategy:
    if ask.strategy == "auto":
        return "recall" if ask.query else "stable"
    if ask.strategy == "adaptive":
        return adaptive_choice(message_count, ask.options)
    return ask.strategy


def plan(conversation: Conversation, ask: Ask) -> Plan:
    size, format = len(conversation), conversation.format
    _check_indexes(ask, size)
    strategy = chosen_strategy(ask, size)
    sends = conversation.present or ask.system or ask.tools
    fixed = request_tokens(conversation, ask.system, ask.tools) if sends else 0
    room = UNLIMITED if ask.max_tokens is None else ask.max_tokens - ask.reserve_tokens - fixed
    if not size:
        if room < 0:
            raise too_small(ask.max_tokens or 0, -room)
        made = Plan(strategy, [], bytearray())
    elif strategy == "stable":
        made = plan_stable(conversation, ask, room)
    elif strategy != "recall":
        made = plan_hybrid(conversation, ask, room, strategy)
    elif conversation.running_costs[-1] > room:
        made = plan_recall(conversation, ask, room)
    else:
        marks = fill_blanks(conversation.blank_marks, Mark.FITS)
        made = Plan(strategy, conversation.present.tolist(), marks)
        made.stale_before = size if conversation.faults else 0
    for index in made.edits:
        made.marks[index] = Mark.RESULT_CUT
    if conversation.faults:
        _apply_repairs(conversation, made)
    if conversation.thinkers:
        _strip_thinking(conversation, made, ask.stale_before)
    if made.kept_cost is None:
        made.kept_cost = sum(map(conversation.costs.__getitem__, made.kept))
    made.tokens = fixed + made.kept_cost
    for edit in made.edits.values():
        made.tokens -= edit.saved
    if made.summary:
        made.tokens += cost_of(conversation, made.summary)
    made.estimated = not format.exact
    if conversation.estimates and (guessed := conversation.estimates.intersection(made.kept)):
        made.estimated = True
        made.warnings += unsized_warnings(conversation, sorted(guessed))
    made.warnings += format.warnings
    return made


def request_tokens(conversation: Conversation, system: Any, tools: Any) -> int:
    is_empty = not (conversation.entries or system or tools)
    return 0 if is_empty else conversation.format.request_tokens(system, tools)


def selection_fields(made: Plan, format: Format) -> dict[str, Any]:
    """Every field of a `Selection` but its messages."""
    return {
        "kept": made.kept,
        "tokens": made.tokens,
        "estimated": made.estimated,
        "strategy": made.strategy,
        "format": format.name,
        "summary": made.summary,
        "unchanged_prefix": position_of(made, made.unchanged_before),
        "decisions": Decisions(made.marks, made.scores),
        "warnings": made.warnings,
    }


def unsized_warnings(conversation: Conversation, indexes: Iterable[int]) -> list[str]:
    return [
        f"messages[{index}] refers to a document of unknown size, so its cost is a guess; "
        "add to reserve_tokens if it is long"
        for index in indexes
        if conversation.entries[index].unsized
    ][:_FAULTS_SHOWN]


def _check_indexes(ask: Ask, size: int) -> None:
    if ask.pins and ask.pins[-1] >= size:
        raise invalid("pin", f"{ask.pins[-1]} is not the index of one of the {size} messages")
    if ask.summary and ask.summary.covers > size:
        raise invalid(
            "summary",
            f"covers {ask.summary.covers} messages but {size} were given; "
            "give the whole history that it was made from",
        )


def _apply_repairs(conversation: Conversation, made: Plan) -> None:
    """A repair's saving is already out of the message's cost."""
    for index in conversation.repairs.keys() & made.kept:
        cut = made.edits.get(index, Edit())
        made.edits[index] = conversation.repairs[index]._replace(saved=cut.saved, bodies=cut.bodies)
        made.marks[index] = Mark.REPAIRED
    for index, fault in islice(conversation.faults.items(), _FAULTS_SHOWN):
        made.warnings.append(f"messages[{index}]: {fault}, so it was left out")
    if (more := len(conversation.faults) - _FAULTS_SHOWN) > 0:
        made.warnings.append(f"{more:,} more messages were repaired; see the decisions")


def _strip_thinking(conversation: Conversation, made: Plan, changed_outside: int) -> None:
    held = conversation.open_reply(len(conversation))
    stale_before = max(made.stale_before, changed_outside)
    stale = conversation.thinkers.intersection(made.kept[: bisect_left(made.kept, stale_before)])
    emptied = set()
    for index in stale - {held}:
        if conversation.entries[index].is_only_thinking:
            emptied.add(index)
        else:
            made.edits[index] = Edit(conversation.entries[index].thinking, without_thinking=True)
            made.marks[index] = Mark.THINKING_REMOVED
    if held in stale and (held < changed_outside or made.marks[:held].translate(None, _INTACT)):
        made.warnings.append(_STALE_THINKING.format(held))
    if emptied:
        _drop_emptied(conversation, made, emptied)


def _drop_emptied(conversation: Conversation, made: Plan, emptied: set[int]) -> None:
    """A system message cannot stand without the reply after it, so it goes with that reply."""
    stranded = set()
    for index in reversed(made.kept):
        following = conversation.after[index]
        if index in emptied:
            made.marks[index] = Mark.EMPTIED
            if following in stranded or (following < 0 and index != made.kept[-1]):
                stranded.add(index)
        elif following in stranded and conversation.entries[index].role is SYSTEM:
            stranded.add(index)
            made.marks[index] = Mark.EMPTIED
            made.warnings.append(f"messages[{index}]: {STRANDED_SYSTEM}, so it was left out")
    made.kept = [index for index in made.kept if made.marks[index] != Mark.EMPTIED]
    made.kept_cost = None


def render(
    made: Plan,
    format: Format,
    messages: list[T],
    edited: Callable[[int, Edit], T],
    created: Callable[[Json], T],
) -> list[T]:
    """The planned messages. Untouched ones are the very objects that were given."""
    output = [messages[index] for index in made.kept]
    for index, edit in made.edits.items():
        output[bisect_left(made.kept, index)] = edited(index, edit)
    if made.summary:
        message = created(format.user_message(SUMMARY_LABEL + made.summary.text))
        output.insert(position_of(made, made.summary_place), message)
    return output


def position_of(made: Plan, index: int) -> int:
    """How many output messages stand before the place of an input message."""
    return bisect_left(made.kept, index) + bool(made.summary and made.summary_place < index)
