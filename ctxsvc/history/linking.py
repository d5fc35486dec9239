"""Repairs a run of messages and says what each one needs beside it to be valid.

A group is a chain whose members need each other. Its first message may also need an earlier one:
the user turn that it answers, or the reasoning that led to it.
"""

from array import array
from dataclasses import dataclass, field
from typing import NamedTuple

from ctxsvc.history.entry import MODEL, SYSTEM, USER, Edit, Entry
from ctxsvc.history.format import Rules
from ctxsvc.history.pairing import Pairing, pair

NO_CALL = "a tool result has no call before it"
NO_RESULT = "a tool call has no result"


class Carry(NamedTuple):
    """Where linking can start again, and what it must know of the messages before."""

    start: int = 0
    previous: int = -1
    user_turn: int = -1
    reasoning: int = -1
    leading: bool = True


@dataclass(slots=True)
class Links:
    """What was found from `carry.start` on."""

    carry: Carry
    turns: list[int] = field(default_factory=list)  # where a request was sent, just before
    standing: set[int] = field(default_factory=set)  # required in every selection
    repairs: dict[int, Edit] = field(default_factory=dict)
    left_out: set[int] = field(default_factory=set)
    faults: dict[int, str] = field(default_factory=dict)
    lost_call_ids: set[str] = field(default_factory=set)


def link(
    entries: list[Entry], carry: Carry, rules: Rules, before: "array[int]", after: "array[int]"
) -> Links:
    """Writes `before` and `after` from `carry.start` on, where they must hold -1."""
    start, previous, user_turn, reasoning, leading = carry
    links = Links(carry)
    pairing = pair(entries, start, rules, leading)
    if pairing.unanswered or pairing.orphans:
        _repair(entries, pairing, links)
    links.standing = pairing.held_by_provider
    resume: tuple[int, int, int, int, bool] = carry
    chained_to = turn_end = group_from = -1
    for index in range(start, len(entries)):
        entry = entries[index]
        role = entry.role
        opens = index > chained_to and index >= turn_end and not entry.results
        if opens:
            resume = index, previous, user_turn, reasoning, leading
            if role is MODEL or (role is USER and index and entries[index - 1].results):
                links.turns.append(index)
        leading = leading and (role is SYSTEM or index in pairing.held_by_provider)
        if role is MODEL and index >= turn_end:
            turn_end = index + 1
            if rules.merges_model_turns or rules.call_follows_user:
                turn_end = _check_turn(entries, index, previous, rules, pairing, links)
            calls = reasons = False
            for item in entries[index:turn_end]:
                calls, reasons = calls or bool(item.calls), reasons or item.is_reasoning
            group_from = index if calls or reasons else turn_end
            if reasons or not calls:
                reasoning = -1
        if index in links.left_out:
            continue
        in_turn = role is MODEL and previous >= group_from
        if previous >= 0 and (index <= chained_to or in_turn or entry.joins_previous):
            before[index], after[previous] = previous, index
        elif role is MODEL:
            before[index] = user_turn if rules.opens_with_user else reasoning
        elif role is USER:
            user_turn, reasoning = index, -1
        elif role is SYSTEM and rules.system_needs_neighbours and not leading:
            before[index] = previous
        if rules.system_needs_neighbours and previous >= 0 and entries[previous].role is SYSTEM:
            after[previous] = index if before[previous] >= 0 else -1
        if entry.is_reasoning:
            reasoning = index
        if entry.calls:
            chained_to = max(chained_to, pairing.last_answer.get(index, -1))
        previous = index
    links.carry = Carry(*resume)
    return links


def _repair(entries: list[Entry], pairing: Pairing, links: Links) -> None:
    for index in sorted({*pairing.unanswered, *pairing.orphans}):
        entry = entries[index]
        calls = frozenset(pairing.unanswered.get(index, ()))
        results = frozenset(pairing.orphans.get(index, ()))
        links.faults[index] = NO_RESULT if calls else NO_CALL
        links.lost_call_ids.update(entry.calls[position].id for position in calls)
        removed = len(calls) + len(results)
        if entry.has_own_content or removed < len(entry.calls) + len(entry.results):
            saved = sum(entry.calls[position].tokens for position in calls)
            saved += sum(entry.results[position].tokens for position in results)
            links.repairs[index] = Edit(
                saved + entry.thinking, (), calls, results, without_thinking=bool(entry.thinking)
            )
        else:
            links.left_out.add(index)


def _check_turn(
    entries: list[Entry], start: int, previous: int, rules: Rules, pairing: Pairing, links: Links
) -> int:
    """Leaves out what cannot stand in a run of model messages, and returns the run's end."""
    end = start
    while end < len(entries) and entries[end].role is MODEL:
        end += 1

    def leave_out(index: int, fault: str) -> None:
        links.left_out.add(index)
        links.repairs.pop(index, None)
        links.faults.setdefault(index, fault)

    last = end - 1
    if rules.call_follows_user and entries[last].calls and last not in pairing.unanswered:
        fault = "a function call must directly follow a user turn"
        stranded = previous < 0 or entries[previous].role in (MODEL, SYSTEM)
        for index in range(start, end if stranded else last):
            leave_out(index, fault)
        if stranded and last in pairing.last_answer:
            answer = pairing.last_answer.pop(last)
            spoiled = Pairing(orphans={answer: set(range(len(entries[answer].results)))})
            _repair(entries, spoiled, links)
    while start <= last < len(entries) - 1 and (
        entries[last].is_reasoning or last in links.left_out
    ):
        leave_out(last, "a reasoning item has nothing after it")
        last -= 1
    return end
