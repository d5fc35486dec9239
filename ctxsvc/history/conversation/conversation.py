"""A history as parallel arrays. It grows by appending, and only its last group is ever redone."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable

from ctxsvc._core.similarity import WordSets
from ctxsvc.history.conversation.entry import MODEL, OWN_LABELS, SYSTEM, Body, Edit, Entry
from ctxsvc.history.conversation.instructions import Instructions
from ctxsvc.history.conversation.linking import Carry, Links, link
from ctxsvc.history.conversation.memo import Memo
from ctxsvc.history.conversation.message_index import MessageIndex
from ctxsvc.history.decisions import Mark
from ctxsvc.history.format import Answers, Format

_NO_LINK = array("q", [-1])


class Conversation:
    """Not safe to share between threads."""

    def __init__(self, format: Format) -> None:
        self.format = format
        self.entries: list[Entry] = []
        # By message, after repair. A message that is left out costs -1.
        self.costs = array("q")
        self.costs_without_thinking = array("q")
        self.running_costs = array("q", [0])
        # The earlier and the later message without which it is not valid, or -1.
        self.needs_before = array("q")
        self.needs_after = array("q")
        self.blank_marks = bytearray()  # UNDECIDED, or BROKEN for a message that is left out
        # Ascending indexes.
        self.present = array("q")  # all that are not left out
        self.systems = array("q")
        self.non_system = array("q")
        self.requests = array("q")
        self.replies = array("q")
        self.results = array("q")  # that have something to shorten
        self.pins = array("q")
        self.send_points = array("q")  # lengths at which the history was, or may have been, sent
        self.repairs: dict[int, Edit] = {}
        self.faults: dict[int, str] = {}
        self.thinkers: set[int] = set()
        self.estimates: set[int] = set()
        self.unsized: set[int] = set()
        self.loaders: set[int] = set()  # of deferred tools
        self.memo = Memo()
        self._carry = Carry()
        self._lost_call_ids: set[str] = set()
        self._entry_bytes = 0
        self._word_sets: WordSets | None = None
        self._index: MessageIndex | None = None
        self._earlier_index: MessageIndex | None = None
        self._instructions: Instructions | None = None

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def settled(self) -> int:
        """How many messages an ordinary append leaves as they are."""
        return self._carry.start

    def extend(self, entries: Iterable[Entry]) -> None:
        known = len(self.entries)
        self.entries += entries
        if len(self.entries) == known:
            return
        for entry in self.entries[known:]:
            self._entry_bytes += entry.nbytes
            if self._lost_call_ids and self._answers_lost_call(entry):
                self._carry = Carry()
        start = self._carry.start
        # Most appends leave the last group as it was, and with it a cut that was made at its end.
        grouping = self._grouping(start, known) if self.memo.rests_beyond(start) else None
        if start < known:
            self._forget_from(start)
        for column in (self.needs_before, self.needs_after):
            column += _NO_LINK * (len(self.entries) - start)
        links = link(
            self.entries, self._carry, self.format.rules, self.needs_before, self.needs_after
        )
        self._record(start, links)
        if grouping is not None and grouping != self._grouping(start, known):
            self.memo.forget_from(start)

    def _grouping(self, start: int, end: int) -> tuple[object, ...]:
        """All that linking decided of those messages, as a selection up to `end` sees it."""
        return (
            self.costs[start:end],
            self.costs_without_thinking[start:end],
            self.needs_before[start:end],
            [later if later < end else -1 for later in self.needs_after[max(0, start - 1) : end]],
            between(self.pins, start, end),
            between(self.send_points, start, end),
            [self.repairs.get(index) for index in range(start, end)] if self.faults else None,
        )

    def _answers_lost_call(self, entry: Entry) -> bool:
        return self.format.rules.answers is Answers.ANYWHERE_LATER and any(
            not self._lost_call_ids.isdisjoint(result.ids) for result in entry.results
        )

    def _forget_from(self, start: int) -> None:
        for index in range(start, len(self.costs)):
            self.repairs.pop(index, None)
            self.faults.pop(index, None)
            self.thinkers.discard(index)
            self.estimates.discard(index)
            self.unsized.discard(index)
            self.loaders.discard(index)
        for column in (
            self.costs,
            self.costs_without_thinking,
            self.needs_before,
            self.needs_after,
        ):
            del column[start:]
        del self.running_costs[start + 1 :], self.blank_marks[start:]
        roles = self.systems, self.non_system, self.requests, self.replies, self.results
        for indexes in (*roles, self.present, self.pins, self.send_points):
            del indexes[bisect_left(indexes, start) :]
        if (previous := self._carry.previous) >= 0:
            self.needs_after[previous] = -1

    def _record(self, start: int, links: Links) -> None:
        self._carry, repairs = links.carry, links.repairs
        self._lost_call_ids |= repairs.lost_call_ids
        self.send_points.extend(links.send_points)
        self.repairs.update(repairs.edits)
        self.faults.update(sorted(repairs.faults.items()))
        self.blank_marks += bytes(len(self.entries) - start)
        total = self.running_costs[-1]
        for index in range(start, len(self.entries)):
            entry = self.entries[index]
            cost = bare = entry.tokens
            if index in repairs.left_out:
                cost = bare = -1
                self.blank_marks[index] = Mark.BROKEN
            else:
                if index in repairs.edits:
                    cost = bare = cost - repairs.edits[index].saved
                elif entry.thinking:
                    bare = 0 if entry.is_only_thinking else cost - entry.thinking
                    self.thinkers.add(index)
                total += cost
                self.present.append(index)
                (self.systems if entry.role is SYSTEM else self.non_system).append(index)
                if entry.role is MODEL:
                    self.replies.append(index)
                elif entry.is_from_user and not self._is_our_own(entry):
                    self.requests.append(index)
                if entry.bodies:
                    self.results.append(index)
                if entry.pinned or index in links.standing:
                    self.pins.append(index)
                if entry.estimated:
                    self.estimates.add(index)
                    if entry.unsized:
                        self.unsized.add(index)
                    if entry.loads:
                        self.loaders.add(index)
            self.costs.append(cost)
            self.costs_without_thinking.append(bare)
            self.running_costs.append(total)

    def _is_our_own(self, entry: Entry) -> bool:
        """For the last message that was recorded, in a selection that has come back as input.

        A user may write our label too, so it counts only where ours would hide the real request.
        """
        if not (entry.text.startswith(OWN_LABELS) and self.requests):
            return False
        return not self.replies or self.replies[-1] < self.requests[-1]

    def turn_start(self, end: int) -> int:
        """Where a message of ours can stand before the newest request among the first `end`.

        A request that is part of a tool round hangs from the turn that began the round.
        """
        place = last_before(self.requests, end)
        if place < 0:
            return self.after_leading_system
        while self.needs_before[place] >= 0:
            place = self.needs_before[place]
        return place

    def place_at_gap(self, first_dropped: int) -> int:
        """Where a message of ours can stand for those that are dropped from there on."""
        place = last_before(self.present, first_dropped)
        if not (self.format.rules.results_need_reply and place >= 0):
            return first_dropped
        if not self.entries[place].results:
            return first_dropped
        while self.needs_before[place] >= 0:
            place = self.needs_before[place]
        return place + (self.entries[place].role is not MODEL)

    @property
    def after_leading_system(self) -> int:
        turns = (index for index, entry in enumerate(self.entries) if entry.role is not SYSTEM)
        return next(turns, len(self))

    def group_of(self, index: int) -> list[int]:
        """The messages that stay or go together with this one, ascending and with it."""
        while (earlier := self.needs_before[index]) >= 0 and self.needs_after[earlier] == index:
            index = earlier
        group = [index]
        while (index := self.needs_after[index]) >= 0:
            group.append(index)
        return group

    def instructions(self, end: int) -> list[int]:
        """The user's messages before `end` that set tool work going, the most wanted first."""
        if not self.results:
            return []
        self._instructions = self._instructions or Instructions()
        return self._instructions.before(end, self.entries)

    @property
    def newest_request(self) -> str:
        return self.entries[self.requests[-1]].text if self.requests else ""

    def bodies(self, index: int) -> list[tuple[int, Body]]:
        """The parts of a message that can be shortened, with their positions."""
        repair = self.repairs.get(index)
        gone = repair.without_results if repair else ()
        bodies = enumerate(self.entries[index].bodies)
        return [(position, body) for position, body in bodies if body.result not in gone]

    def open_reply(self, end: int) -> int:
        """The message with the thinking of the latest reply before `end`, if that calls tools."""
        if not self.thinkers:
            return -1
        latest = last_before(self.replies, end)
        if latest < 0 or not self.entries[latest].calls:
            return -1
        # A reply may be saved as several messages.
        while latest not in self.thinkers:
            latest = self.needs_before[latest]
            if latest < 0 or self.entries[latest].role is not MODEL:
                return -1
        return latest

    def thinking_cost(self, index: int) -> int:
        """What stripping a message's thinking saves. An index of -1 is no message."""
        return self.costs[index] - self.costs_without_thinking[index] if index >= 0 else 0

    def word_sets(self) -> WordSets:
        if self._word_sets is None:
            self._word_sets = WordSets()
        for entry in self.entries[len(self._word_sets) :]:
            self._word_sets.append(entry.text)
        return self._word_sets

    def index(self, end: int) -> MessageIndex:
        """Of the first `end` messages alone, since every message has a say in every score."""
        if end == len(self) and (self._index is not None or self._earlier_index is None):
            index = self._index = self._index or MessageIndex()
        else:
            if self._earlier_index is None or len(self._earlier_index) > end:
                self._earlier_index = MessageIndex()
            index = self._earlier_index
        if unread := self.entries[len(index) : end]:
            index.extend(unread)
        return index

    @property
    def nbytes(self) -> int:
        size = 4096 + self._entry_bytes + self.memo.nbytes
        for built in (self._word_sets, self._index, self._earlier_index):
            size += 0 if built is None else built.nbytes
        return size


def last_before(indexes: "array[int]", end: int) -> int:
    place = bisect_left(indexes, end)
    return indexes[place - 1] if place else -1


def between(indexes: "array[int]", start: int, end: int) -> "array[int]":
    return indexes[bisect_left(indexes, start) : bisect_left(indexes, end)]


def newest(indexes: "array[int]", count: int) -> "array[int]":
    return indexes[max(0, len(indexes) - count) :]
