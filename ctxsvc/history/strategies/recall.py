"""Fills the budget with what best answers the query."""

from array import array

import numpy as np

from ctxsvc._core.marks import fill_blanks
from ctxsvc._core.signals import add_up, pick
from ctxsvc.history import priorities, summaries
from ctxsvc.history.budget import Budget
from ctxsvc.history.choice import Change, Choice
from ctxsvc.history.conversation.conversation import Conversation, newest
from ctxsvc.history.conversation.entry import Edit
from ctxsvc.history.conversation.exchanges import LONG_REPLY
from ctxsvc.history.conversation.message_index import WEIGHTS
from ctxsvc.history.decisions import UNDECIDED, Mark, Scores
from ctxsvc.history.excerpts import searchable
from ctxsvc.history.relevance import signals
from ctxsvc.history.request import Request
from ctxsvc.history.rooms import Rooms
from ctxsvc.history.shorten import edit_of, shorten_bodies
from ctxsvc.history.strategies import long_replies
from ctxsvc.search.scores import best_first

_TAIL_SHARE = 0.25
_EXCERPTS = 4  # the most results that one selection searches inside
_LARGE_RESULT = 256  # tokens


def choose(conversation: Conversation, request: Request, rooms: Rooms) -> Choice:
    size, room = len(conversation), rooms.now
    if conversation.running_costs[-1] <= room:
        marks = fill_blanks(conversation.blank_marks, Mark.FITS)
        changes = [Change(0, size)] if conversation.faults else []
        return Choice(conversation.present.tolist(), marks, changes=changes)
    budget = Budget(conversation, request, room, size)
    budget.check()
    wanted = budget.take_priorities()
    summary = summaries.NO_SUMMARY
    if request.summary:
        most = summaries.reuse_allowance(conversation, request, budget.free)
        summary = summaries.summary_of(conversation, request, 0, most, made_at=size)

    warnings: list[str] = []
    query = request.query or conversation.newest_request
    rows = signals(conversation, size, query, request.embedder, warnings)
    filling = _Filling(conversation, request, budget, budget.free - summary.tokens)
    filling.take_tail()
    filling.take_matches(query, add_up(rows, WEIGHTS, size), rows["message"])
    filling.take_newest_exchanges()

    kept = filling.window.marked()
    shown = list(range(size)) if request.explain else kept.copy()
    is_cost_plain = not (conversation.with_thinking or filling.has_shortened)
    losses = priorities.losses(conversation, wanted, budget.marks, budget.edits)
    choice = Choice(
        kept,
        budget.marks,
        budget.edits,
        [Change(0, size)],
        scores=Scores(tuple(rows), shown, pick(rows, WEIGHTS, shown)),
        warnings=[*warnings, *losses.warnings],
        lost_instructions=losses.instructions,
        kept_cost=budget.required_cost + filling.window.used if is_cost_plain else None,
    )
    choice = summaries.with_summary(conversation, choice, summary)
    budget.finish_marks(Mark.OUTRANKED)
    for index in [index for index, edit in budget.edits.items() if edit.parts]:
        budget.marks[index] = Mark.PARTS_CUT
    return choice


class _Filling:
    """Spends the free room. It adds the edits of the messages that it shortens to the budget's."""

    def __init__(
        self, conversation: Conversation, request: Request, budget: Budget, free: int
    ) -> None:
        self._conversation = conversation
        self._options = request.options
        self._budget = budget
        self._free = free
        self._costs = conversation.costs_without_thinking
        self._exchanges = conversation.index(budget.end).exchanges
        if conversation.results or self._exchanges.long_replies:
            self._costs = self._costs[:]
        self.window = budget.window(self._costs)
        self.has_shortened = False

    def take_tail(self) -> None:
        tail = newest(self._conversation.non_system, self._options.recall.keep_recent)
        self.window.fill(tail, int(self._free * _TAIL_SHARE), Mark.RECENT, self._exchanges.answers)

    def take_matches(self, query: str, scores: "array[float]", own: "array[float]") -> None:
        """By worth for the cost. A question comes with a short answer, or for its `own` words.

        A large result gets its turn by its score, and if it does not fit, its matching parts do.
        """
        window, marks, room = self.window, self._budget.marks, self._free - self.window.used
        long, costs = self._exchanges.long_replies, np.frombuffer(self._costs, np.int64)
        ranking = long_replies.ranked(np.frombuffer(scores, np.float32), costs, long, room)
        values, answers = array("f", ranking.values.tobytes()), self._short_answers()
        turns = ranking.excerpts
        for index in self._best_large_results(scores):
            values[index] = scores[index]
            turns.append((values[index], index))
        for value, index in sorted(turns, reverse=True):
            window.fill_best(values, self._free, Mark.RELEVANT, value, answers, own)
            if marks[index] != UNDECIDED:
                continue
            left = self._free - window.used
            if self._conversation.entries[index].results:
                self._take_shortened(index, Mark.RELEVANT, query, left // 2)
            elif left >= LONG_REPLY // 2:
                self._take_excerpt(index, query, min(left, long_replies.excerpt_tokens(room)))
        window.fill_best(values, self._free, Mark.RELEVANT, 0, answers, own)

    def _short_answers(self) -> "array[int]":
        answers, long = self._exchanges.answers, self._exchanges.long_replies
        if not long:
            return answers
        return array("q", np.where(np.isin(answers, long), -1, answers).tobytes())

    def _take_excerpt(self, index: int, query: str, most: int) -> None:
        if edit := long_replies.excerpt(self._conversation, index, query, most):
            self._take_edited(index, Mark.RELEVANT, {index: edit})

    def take_newest_exchanges(self) -> None:
        """They end at the first that does not fit, unless no selection could hold that one."""
        items, partners = self._conversation.non_system, self._exchanges.partners
        left = len(items)
        while left := self.window.fill(items, self._free, Mark.RECENT, partners, left):
            index = items[left - 1]
            if not self._take_shortened(index, Mark.RECENT):
                partner = partners[index]
                if self._costs[index] + (self._costs[partner] if partner >= 0 else 0) <= self._free:
                    return
            left -= 1

    def _best_large_results(self, scores: "array[float]") -> list[int]:
        if not self._conversation.results:
            return []
        results = np.array(self._conversation.results)
        costs, values = np.array(self._costs)[results], np.array(scores)[results]
        values[costs < _LARGE_RESULT] = 0
        best = best_first(values)[:_EXCERPTS]
        found: list[int] = results[best[values[best] > 0]].tolist()
        return found

    def _take_shortened(self, index: int, mark: Mark, query: str = "", room: int = 0) -> bool:
        """Takes a result's round as stubs. With a query, it keeps what matches within `room`."""
        conversation = self._conversation
        if not conversation.entries[index].bodies:
            return False
        count, cap = conversation.format.count, self._options.stable.old_result_tokens
        matching = self._excerpts(index, query, room) if query else None
        if query and matching is None:
            return False
        edits = {index: matching} if matching else {}
        for member in conversation.group_of(index):
            if member not in edits and (
                stub := shorten_bodies(conversation.bodies(member), cap, count)
            ):
                edits[member] = stub
        return self._take_edited(index, mark, edits)

    def _take_edited(self, index: int, mark: Mark, edits: dict[int, Edit]) -> bool:
        for member, edit in edits.items():
            self._costs[member] -= edit.saved
        if edits and self.window.take_all(array("q", [index]), self._free, mark):
            self._budget.edits.update(edits)
            self.has_shortened = True
            return True
        for member, edit in edits.items():
            self._costs[member] += edit.saved
        return False

    def _excerpts(self, index: int, query: str, room: int) -> Edit | None:
        """None if nothing in the message's results matches."""
        conversation, cap = self._conversation, self._options.stable.old_result_tokens
        count, bodies = conversation.format.count, conversation.bodies(index)
        large = [each for each in bodies if each[1].text and each[1].tokens >= _LARGE_RESULT]
        cuts = []
        for position, body in large[:_EXCERPTS]:
            found = searchable(conversation, body.text or "").excerpt(query, room, count)
            if found is not None and found[1] < body.tokens:
                cuts.append((position, body, *found))
                room -= found[1]
        if (matching := edit_of(cuts)) is None:
            return None
        excerpted = dict(matching.bodies)
        others = [each for each in bodies if each[0] not in excerpted]
        rest = shorten_bodies(others, cap, count) or Edit()
        return Edit(matching.saved + rest.saved, matching.bodies + rest.bodies)
