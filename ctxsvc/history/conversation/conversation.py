"""What is asked of a history. `ext/history/conversation.pxd` lists its arrays."""

from array import array

from ctxsvc._core.appending import Linked
from ctxsvc._core.instructions import Instructions
from ctxsvc._core.marks import last_before
from ctxsvc._core.pairing import Pairing
from ctxsvc._core.similarity import WordSets
from ctxsvc.base.inline import spend
from ctxsvc.base.once import once
from ctxsvc.base.sizes import footprint
from ctxsvc.history.conversation.dependencies import DependencyIndex
from ctxsvc.history.conversation.entry import MODEL, OWN_LABELS, SYSTEM, USER, Body
from ctxsvc.history.conversation.message_index import MessageIndex
from ctxsvc.history.conversation.repair import Repairs, repair
from ctxsvc.history.conversation.rounds import Rounds
from ctxsvc.history.conversation.standing import Standing

_INDEXING = 2  # times as slow as reading


class Conversation(Linked):
    """Not safe to share between threads."""

    own_labels = OWN_LABELS
    _new_dependency_index = DependencyIndex
    # Each of these is made when it is first needed.
    _word_sets: WordSets | None = None
    _index: MessageIndex | None = None
    _earlier_index: MessageIndex | None = None
    _instructions: Instructions | None = None

    @property
    def unsettled_work(self) -> int:
        """About how many messages and calls the next append will link again."""
        start = self.settled
        return len(self.entries) - start + (len(self.entries[start].calls) if self.entries else 0)

    def _repair(self, start: int, previous: int, pairing: Pairing) -> Repairs:
        if self.dependencies:
            self.dependencies.amend(self.entries, start, pairing)
        repairs = repair(self.entries, start, previous, self.format, pairing)
        if self.dependencies:
            self.dependencies.record(self.entries, start, previous, pairing, repairs)
        return repairs

    def turn_start(self, end: int) -> int:
        """Where a message of ours can stand before the newest request among the first `end`.

        A request that is part of a tool round hangs from the turn that began the round.
        """
        place = last_before(self.requests, end)
        if place < 0:
            return self._past_compaction(self.after_leading_system, end)
        while self.needs_before[place] >= 0:
            place = self.needs_before[place]
        return self._past_compaction(place, end)

    def _past_compaction(self, place: int, end: int) -> int:
        """A message of ours would be ignored in front of the provider's own summary."""
        if not place <= (summary := self.compacted_at) < end:
            return place
        dependencies = self.entries[summary].dependencies
        if dependencies and dependencies.awaits:
            return place  # no user may speak until the provider's own tool has ended
        return min(end, self.group_of(summary)[-1] + 1)

    @property
    def compacted_at(self) -> int:
        """The newest of the provider's own summaries, or -1."""
        return self.dependencies.compacted_at if self.dependencies else -1

    def given_costs(self) -> list[int]:
        """What each message costs as it was given, with nothing repaired."""
        costs = [entry.tokens for entry in self.entries]
        for index in filter(self.is_ignored, range(self.compacted_at)):
            costs[index] = 0
        return costs

    def is_ignored(self, index: int) -> bool:
        """Whether the provider passes over this message, as its own summary stands for it."""
        read = self.format.rules.read_before_compaction
        return index < self.compacted_at and self.entries[index].role not in read

    def place_at_gap(self, first_dropped: int) -> int:
        """Where a message of ours can stand for those that are dropped from there on."""
        first_dropped = self._past_compaction(first_dropped, len(self))
        rules = self.format.rules
        if rules.alternates:
            return self._turn_at_gap(first_dropped)
        place, previous = first_dropped, last_before(self.present, first_dropped)
        while previous >= 0 and self._needs_reply_next(previous):
            place, previous = previous, last_before(self.present, previous)
        if not (rules.results_need_reply and previous >= 0 and self.entries[previous].results):
            return place
        while self.needs_before[previous] >= 0:
            previous = self.needs_before[previous]
        return previous + (self.entries[previous].role is not MODEL)

    def _needs_reply_next(self, index: int) -> bool:
        """Whether it is a system message in mid-conversation, of a format that binds those."""
        return self.entries[index].role is SYSTEM and self.needs_before[index] >= 0

    def _turn_at_gap(self, first_dropped: int) -> int:
        """Whole turns go, or else steps of one whose start stays."""
        if self.opens_turn(first_dropped):
            return first_dropped
        start = self.turn_start(first_dropped)
        # Results of calls that the provider holds must stay at the very start.
        return first_dropped if self.entries[start].results else min(start, first_dropped)

    def opens_turn(self, index: int) -> bool:
        """Whether it is a message of the user's that is no part of a tool round. -1 is none."""
        return index >= 0 and self.entries[index].role is USER and not self.entries[index].results

    def added_tokens(self, text: str) -> int:
        """The cost of a message of ours. A turn's calls ask again and again about the same ones."""
        label, _, rest = text.partition("\n")
        key = "added", label, bool(rest)
        known, tokens = self.memo.get(key) or ("", 0)
        if known != text:
            tokens = self.format.message_tokens(text)
            self.memo.put(key, (text, tokens), rests_on=0, nbytes=footprint(text))
        return int(tokens)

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

    def instructions(self, end: int) -> "array[int]":
        """The user's messages before `end` that set tool work going, the most wanted first."""
        if not self.results:
            return array("q")
        self._instructions = self._instructions or Instructions()
        return self._instructions.before(end, self.entries)

    @once
    def rounds(self) -> Rounds:
        return Rounds(self.entries)

    @once
    def standing(self) -> Standing:
        return Standing(self.entries, self.rounds)

    @property
    def newest_request(self) -> str:
        return self.entries[self.requests[-1]].text if self.requests else ""

    def bodies(self, index: int) -> list[tuple[int, Body]]:
        """The parts of a message that can be shortened, with their positions."""
        if self.dependencies and self.is_ignored(index):
            return []
        bodies = list(enumerate(self.entries[index].bodies))
        if (edit := self.repairs.get(index)) is None:
            return bodies
        return [each for each in bodies if each[1].result not in edit.without_results]

    def open_reply(self, end: int) -> int:
        """The message with the thinking of the latest reply before `end`, if that calls tools."""
        if not self.with_thinking:
            return -1
        latest = last_before(self.replies, end)
        if latest < 0 or not self.entries[latest].calls:
            return -1
        # A reply may be saved as several messages.
        while latest not in self.with_thinking:
            latest = self.needs_before[latest]
            if latest < 0 or self.entries[latest].role is not MODEL:
                return -1
        return latest

    def word_sets(self) -> WordSets:
        if self._word_sets is None:
            self._word_sets = WordSets()
        for entry in self.entries[len(self._word_sets) :]:
            spend(len(entry.text))
            self._word_sets.append(entry.text)
        return self._word_sets

    @property
    def is_indexed(self) -> bool:
        return self._index is not None

    def index(self, end: int) -> MessageIndex:
        """Of the first `end` messages alone, since every message has a say in every score."""
        is_whole = end == len(self.entries) and (self.is_indexed or self._earlier_index is None)
        index = self._index if is_whole else self._earlier_index
        if index is None or len(index) > end:
            index = MessageIndex()
        if unread := self.entries[len(index) : end]:
            spend(_INDEXING * sum([len(each.text) + len(each.name or "") for each in unread]))
            index.extend(unread)
        if is_whole:
            self._index = index
        else:
            self._earlier_index = index
        return index

    @property
    def nbytes(self) -> int:
        size = 6144 + self.entry_bytes + self.memo.nbytes
        indexes = self._word_sets, self._index, self._earlier_index, self.dependencies
        for built in (*indexes, vars(self).get("rounds"), vars(self).get("standing")):
            if built is not None:
                size += built.nbytes
        return size


def newest(indexes: "array[int]", count: int) -> "array[int]":
    return indexes[max(0, len(indexes) - count) :]
