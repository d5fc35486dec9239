"""Takes out of a broken history what its provider would refuse."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from ctxsvc._core.pairing import Pairing
from ctxsvc.history.conversation.entry import MODEL, SYSTEM, USER, Edit, Entry, Role
from ctxsvc.history.format import Format

NO_CALL = "a tool result has no call before it"
NO_RESULT = "a tool call has no result"
STRANDED_CALL = "a function call must directly follow a user turn"
IN_THE_WAY = "a model turn stands between a function call and its response"
STRANDED_REASONING = "a reasoning item has nothing after it"
SEVERED_TURN = "its turn's reasoning led to a call that has no result"
STRANDED_SYSTEM = "a system message lost a turn that it needs beside it"

UNANSWERED = "[This reply called a tool, and no result came.]"


@dataclass(slots=True)
class Repairs:
    """Keys are message indexes."""

    strips_thinking: bool
    edits: dict[int, Edit] = field(default_factory=dict)
    left_out: set[int] = field(default_factory=set)
    faults: dict[int, str] = field(default_factory=dict)
    lost_call_ids: set[str] = field(default_factory=set)

    def leave_out(self, index: int, fault: str) -> None:
        self.left_out.add(index)
        self.edits.pop(index, None)
        self.faults.setdefault(index, fault)

    def remove(self, index: int, entry: Entry, calls: set[int], results: set[int]) -> None:
        """Takes calls and results out of a message, and the message too if they are all it has."""
        self.faults[index] = fault = NO_RESULT if calls else NO_CALL
        self.lost_call_ids.update(entry.calls[position].id for position in calls)
        if entry.has_own_content or len(calls) + len(results) < len(entry.calls + entry.results):
            thinking = entry.thinking if self.strips_thinking else 0
            saved = thinking + sum(entry.calls[position].tokens for position in calls)
            saved += sum(entry.results[position].tokens for position in results)
            without = frozenset(calls), frozenset(results)
            self.edits[index] = Edit(saved, (), *without, without_thinking=bool(thinking))
        else:
            self.leave_out(index, fault)


def repair(
    entries: list[Entry], start: int, previous: int, format: Format, pairing: Pairing
) -> Repairs:
    """Looks at entries from `start`. `previous` is the last one before that which is present."""
    rules = format.rules
    repairs = Repairs(rules.strips_thinking)
    for index in {*pairing.unanswered, *pairing.orphans}:
        calls, results = pairing.unanswered.get(index, set()), pairing.orphans.get(index, set())
        repairs.remove(index, entries[index], calls, results)
    for index in pairing.in_the_way:
        repairs.leave_out(index, IN_THE_WAY)
    if rules.call_follows_user:
        _remove_stranded_calls(entries, start, previous, pairing, repairs)
    if rules.merges_model_turns and pairing.has_reasoning:
        _remove_severed_turns(entries, pairing, repairs)
        _remove_stranded_reasoning(entries, start, repairs)
    if rules.alternates and pairing.unanswered:
        _keep_turns(entries, start, previous, format, repairs)
    if rules.system_needs_neighbours and (repairs.left_out or previous < start - 1):
        _remove_stranded_systems(entries, start, previous, repairs)
    return repairs


def _runs(entries: list[Entry], start: int, repairs: Repairs) -> Iterator[tuple[Role, list[int]]]:
    """The messages that are still present, in runs of one role."""
    present = [index for index in range(start, len(entries)) if index not in repairs.left_out]
    return ((role, list(run)) for role, run in groupby(present, lambda i: entries[i].role))


def _remove_stranded_calls(
    entries: list[Entry], start: int, previous: int, pairing: Pairing, repairs: Repairs
) -> None:
    """A call gives way to what stood before its turn. Text in its own turn gives way to it."""
    turn, before_turn = start, previous
    after_call = start  # the calls of a turn may stand in several messages
    for index in range(start, len(entries)):
        entry = entries[index]
        if entry.role is not MODEL or entries[turn].role is not MODEL:
            turn, before_turn = index, previous
        if entry.calls and index not in pairing.unanswered:
            is_stranded = before_turn < 0 or entries[before_turn].role is not USER
            for member in range(max(turn, after_call), index + is_stranded):
                repairs.leave_out(member, STRANDED_CALL)
            after_call = index + 1
            if is_stranded:
                previous = before_turn
                if (answer := pairing.last_answer.pop(index, None)) is not None:
                    results = set(range(len(entries[answer].results)))
                    repairs.remove(answer, entries[answer], set(), results)
        if index not in repairs.left_out:
            previous = index


def _remove_severed_turns(entries: list[Entry], pairing: Pairing, repairs: Repairs) -> None:
    """Reasoning needs the very item that followed it, and the turn's other items need it."""
    for lost in pairing.unanswered:
        if lost and entries[lost - 1].is_reasoning:
            index = lost - 1
            while index < len(entries) and entries[index].role is MODEL:
                repairs.leave_out(index, SEVERED_TURN)
                if (answer := pairing.last_answer.pop(index, None)) is not None:
                    repairs.leave_out(answer, NO_CALL)
                index += 1
                if index < len(entries) and entries[index].is_reasoning:
                    break


def _remove_stranded_reasoning(entries: list[Entry], start: int, repairs: Repairs) -> None:
    is_followed = True  # what follows the newest turn is still to come
    for index in reversed(range(start, len(entries))):
        entry = entries[index]
        if entry.is_reasoning and not is_followed:
            repairs.leave_out(index, STRANDED_REASONING)
        elif entry.role is not MODEL or index not in repairs.left_out:
            is_followed = entry.role is MODEL


def _keep_turns(
    entries: list[Entry], start: int, previous: int, format: Format, repairs: Repairs
) -> None:
    """A placeholder stands for a reply without which the user would speak out of turn."""
    while previous >= 0 and entries[previous].role is SYSTEM:
        previous -= 1
    is_due, lost = previous >= 0 and entries[previous].role is not MODEL, None
    for index in range(start, len(entries)):
        entry, is_present = entries[index], index not in repairs.left_out
        if entry.role is MODEL:
            is_due &= not is_present
            lost = index if is_due and entry.calls and not entry.dependencies else None
        elif is_present:
            if lost is not None:
                reply = entries[lost]
                saved = reply.tokens - format.read(format.placeholder({})).tokens
                calls = frozenset(range(len(reply.calls)))
                repairs.left_out.remove(lost)
                repairs.edits[lost] = Edit(saved, without_calls=calls, is_placeholder=True)
            is_due, lost = entry.role is not SYSTEM or (is_due and lost is None), None


def _remove_stranded_systems(
    entries: list[Entry], start: int, previous: int, repairs: Repairs
) -> None:
    """Only where repair took the neighbour: a misplaced one may be meant for a gateway."""
    runs = list(_runs(entries, start, repairs))
    for place, (role, run) in enumerate(runs):
        if role is SYSTEM and run[0]:
            lost_before = previous < run[0] - 1 and (
                previous < 0 or entries[previous].role is MODEL
            )
            following = runs[place + 1 : place + 2]
            lost_after = any(role is USER and run[-1] + 1 < later[0] for role, later in following)
            if lost_before or lost_after:
                for index in run:
                    repairs.leave_out(index, STRANDED_SYSTEM)
                continue
        previous = run[-1]
