"""Says what each message needs beside it to be valid.

A group is a chain whose members need each other. Its first message may also need an earlier one:
the user turn that it answers, or the reasoning that led to it. Where a provider would merge results
with a user turn after them, its last message needs the reply that closed its turn.
"""

from array import array
from typing import NamedTuple

from ctxsvc.history.conversation.entry import MODEL, SYSTEM, USER, Entry
from ctxsvc.history.conversation.pairing import pair
from ctxsvc.history.conversation.repair import Repairs, repair
from ctxsvc.history.format import Rules


class Carry(NamedTuple):
    """Where linking can start again, and what it must know of the messages before."""

    start: int = 0
    previous: int = -1  # the last message that is present
    user_turn: int = -1
    reasoning: int = -1
    leading: bool = True  # only system messages and results of the provider's calls came before
    open_from: int = -1  # the first results since the last closing reply, if they need one


class Links(NamedTuple):
    """What was found from the old carry's start on."""

    carry: Carry
    send_points: list[int]  # where a request was sent, just before
    standing: set[int]  # required in every selection
    repairs: Repairs


def link(
    entries: list[Entry],
    carry: Carry,
    rules: Rules,
    needs_before: "array[int]",
    needs_after: "array[int]",
) -> Links:
    """Writes `needs_before` and `needs_after` from `carry.start` on, where they must hold -1."""
    start, previous, user_turn, reasoning, leading, open_from = carry
    pairing = pair(entries, start, rules, leading)
    repairs = repair(entries, start, previous, rules, pairing)
    resume: tuple[int, int, int, int, bool, int] = carry
    send_points = []
    answered_by = turn_end = group_start = -1
    for index in range(start, len(entries)):
        entry = entries[index]
        role = entry.role
        follows_system = (
            rules.system_needs_neighbours and previous >= 0 and entries[previous].role is SYSTEM
        )
        if index > answered_by and index >= turn_end and not entry.results:
            # A system message's fate is open until what follows it is settled.
            if not follows_system:
                resume = index, previous, user_turn, reasoning, leading, open_from
            if role is MODEL or (role is USER and index and entries[index - 1].results):
                send_points.append(index)
        leading = leading and (role is SYSTEM or index in pairing.held_by_provider)
        if role is MODEL and index >= turn_end:
            turn_end, calls, reasons = _model_turn(entries, index, rules)
            group_start = index if calls or reasons else turn_end
            if reasons or not calls:  # only further calls lean on earlier reasoning
                reasoning = -1
        if index in repairs.left_out:
            continue

        in_group = index <= answered_by or (role is MODEL and previous >= group_start)
        if previous >= 0 and (in_group or entry.joins_previous):
            needs_before[index], needs_after[previous] = previous, index
        elif role is MODEL:
            needs_before[index] = user_turn if rules.opens_with_user else reasoning
        elif role is USER:
            user_turn, reasoning = index, -1
        elif role is SYSTEM and rules.system_needs_neighbours and not leading:
            needs_before[index] = previous
        if follows_system and needs_before[previous] >= 0:
            needs_after[previous] = index
        if rules.results_need_reply:
            has_calls = len(entry.calls) > len(pairing.unanswered.get(index, ()))
            if entry.results and in_group:
                open_from = index if open_from < 0 else open_from
            elif open_from >= 0 and role is not SYSTEM and not has_calls:
                _close_turn(entries, open_from, index, needs_after)
                open_from = -1
        if entry.is_reasoning:
            reasoning = index
        if entry.calls:
            answered_by = max(answered_by, pairing.last_answer.get(index, -1))
        previous = index
    return Links(Carry(*resume), send_points, pairing.held_by_provider, repairs)


def _close_turn(entries: list[Entry], first: int, closing: int, needs_after: "array[int]") -> None:
    """If the user broke in before any reply, the results stay beside that message, as given."""
    for index in range(first, closing):
        if entries[index].results:
            needs_after[index] = closing


def _model_turn(entries: list[Entry], start: int, rules: Rules) -> tuple[int, bool, bool]:
    """Where the turn ends, whether it calls tools, and whether a message of it only reasons."""
    last = len(entries) if rules.merges_model_turns or rules.call_follows_user else start + 1
    end, calls, reasons = start, False, False
    while end < last and (entry := entries[end]).role is MODEL:
        calls = calls or bool(entry.calls)
        reasons = reasons or entry.is_reasoning or entry.is_only_thinking
        end += 1
    return end, calls, reasons
