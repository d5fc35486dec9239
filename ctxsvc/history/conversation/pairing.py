"""Pairs tool results with their calls, and finds those that have no partner."""

from collections import defaultdict
from dataclasses import dataclass, field

from ctxsvc.history.conversation.entry import MODEL, SYSTEM, Entry
from ctxsvc.history.format import Answers, Rules


@dataclass(slots=True)
class Pairing:
    """Keys are message indexes, and the sets hold positions within a message."""

    last_answer: dict[int, int] = field(default_factory=dict)
    unanswered: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    orphans: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    held_by_provider: set[int] = field(default_factory=set)
    in_the_way: list[int] = field(default_factory=list)  # between a call and its results


@dataclass(slots=True)
class _Approvals:
    """An approval goes with its call. Each is named by its message and its position there."""

    asked: dict[str, tuple[int, int]] = field(default_factory=dict)
    answers: dict[tuple[int, int], list[tuple[int, int]]] = field(default_factory=dict)


def pair(entries: list[Entry], start: int, rules: Rules, leading: bool) -> Pairing:
    """Looks at entries from `start`. `leading` says that only system messages come before."""
    pairing = Pairing()
    if not any(entry.calls or entry.results for entry in entries[start:]):
        return pairing
    anywhere = rules.answers is Answers.ANYWHERE_LATER
    waiting: dict[str, list[tuple[int, int]]] = {}
    approvals = _Approvals()
    turn = open_from = start  # calls from `open_from` on may still be answered
    trailing: list[int] = []  # more of a turn whose calls must be answered at once

    def give_up(before: int) -> None:
        for calls in waiting.values():
            for index, position in calls:
                if index < before and not entries[index].calls[position].is_optional:
                    pairing.unanswered[index].add(position)
                    for answer, place in approvals.answers.get((index, position), ()):
                        pairing.orphans[answer].add(place)
        waiting.clear()
        approvals.asked.clear()

    for index in range(start, len(entries)):
        entry = entries[index]
        if entry.results:
            if leading and anywhere:
                pairing.held_by_provider.add(index)
                continue
            _answer(entry, index, waiting, approvals, pairing)
            if rules.answers is Answers.NEXT_MESSAGE:
                if any(waiting.values()):
                    _spoil_round(entries, turn, index, pairing)
                if turn in pairing.last_answer:
                    pairing.in_the_way += trailing
                waiting.clear()
                trailing.clear()
            if not entry.has_own_content:
                continue
        leading = leading and entry.role is SYSTEM
        same_turn = entry.role is MODEL and index > start and entries[index - 1].role is MODEL
        if same_turn and rules.call_follows_user and waiting and not entry.calls:
            trailing.append(index)
        elif not (same_turn and rules.merges_model_turns):
            open_from = index
            trailing.clear()
            if waiting and not anywhere:
                give_up(index)
        if entry.calls:
            turn = index
            for position, call in enumerate(entry.calls):
                waiting.setdefault(call.id, []).append((index, position))
                if call.approval is not None:
                    approvals.asked[call.approval] = index, position
    give_up(len(entries) if trailing else open_from)
    return pairing


def _answer(
    entry: Entry,
    index: int,
    waiting: dict[str, list[tuple[int, int]]],
    approvals: _Approvals,
    pairing: Pairing,
) -> None:
    for position, result in enumerate(entry.results):
        callers = [waiting[call_id].pop()[0] for call_id in result.ids if waiting.get(call_id)]
        if approvals.asked and (call := approvals.asked.get(result.ids[0])):
            approvals.answers.setdefault(call, []).append((index, position))
            callers.append(call[0])
        for caller in callers:
            pairing.last_answer[caller] = index
        if not callers:
            pairing.orphans[index].add(position)


def _spoil_round(entries: list[Entry], turn: int, answer: int, pairing: Pairing) -> None:
    """A signature covers a turn's calls together, so one missing result takes them all out."""
    pairing.last_answer.pop(turn, None)
    pairing.unanswered[turn].update(range(len(entries[turn].calls)))
    pairing.orphans[answer].update(range(len(entries[answer].results)))
