"""Replays a whole history request by request, to find the cuts of `save`.

Nothing is stored between calls, so the same messages and `cold_at` always give the same cuts. The
replay is kept in the conversation's memo only to spare the next call the work.

A cut makes the provider write its cache again. So it is made when that has expired anyway, or when
the next few requests would repay it and what has been saved so far already covers it.
"""

from bisect import bisect_right
from collections.abc import Iterator
from types import MappingProxyType
from typing import NamedTuple

from ctxsvc._core.marks import between
from ctxsvc.base.inline import spend_tokens
from ctxsvc.history.choice import Change
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import MODEL
from ctxsvc.history.prices import Prices
from ctxsvc.history.rooms import Rooms
from ctxsvc.history.saving import cutting
from ctxsvc.history.saving.cutting import Kept, Known
from ctxsvc.history.saving.rewritten import CutTexts, Rewritten

_HORIZON = 10  # requests, whose savings must repay a cut
_AT_BEST = 1.1  # times what the pieces of a cut are estimated to cost
# A look for a cut reads the whole history, so it waits until that has grown by so much.
_COLD_GROWTH, _WARM_GROWTH, _LEAST_GROWTH = 0.05, 0.2, 1000


class Terms(NamedTuple):
    """All that a replay depends on, beside the messages and `cold_at`."""

    may_point: bool
    pins: tuple[int, ...]
    compacted_at: int
    bar: float | None = None  # None if it makes no cuts
    keep_tools: tuple[str, ...] = ()
    can_fetch: bool = False
    prices: Prices | None = None
    is_long: bool = True
    fixed: int = 0  # tokens of system text and tools


class _Account(NamedTuple):
    """How things stood after a request."""

    end: int = 0
    tokens: int = 0  # that were sent
    savings: float = 0  # so far, beside sending everything
    stripped: int = 0  # tokens of the thinking before the last cut, which takes it out
    known: Known = Known()
    kept: Kept = MappingProxyType({})
    changes: tuple[Change, ...] = ()


class Timeline:
    def __init__(self, terms: Terms) -> None:
        self.rewritten = Rewritten(terms.may_point, terms.pins, {})
        self._terms = terms
        self._account = self._before = _Account()
        self._cold_at: tuple[int, ...] = ()
        self._sizes: list[tuple[int, int]] = []  # each request's messages and tokens
        self._largest = 0

    @property
    def end(self) -> int:
        return self._account.end

    @property
    def changes(self) -> tuple[Change, ...]:
        return self._account.changes

    @property
    def cut_messages(self) -> set[int]:
        return {index for index, _ in self._account.kept}

    @property
    def nbytes(self) -> int:
        return self.rewritten.nbytes + self._account.known.nbytes + 120 * len(self._sizes)

    def can_go_on(self, conversation: Conversation, cold_at: tuple[int, ...]) -> bool:
        """The last call's end was taken for a request, which later messages may belie."""
        end = self.end
        if self._terms.bar is not None and _up_to(cold_at, end) != _up_to(self._cold_at, end):
            return False
        if end in (0, len(conversation)) or _is_request(conversation, end):
            return True
        if self._account.changes is not self._before.changes:
            return False
        self._account = self._before
        self._sizes.pop()
        return True

    def outgrown_at(
        self, conversation: Conversation, cold_at: tuple[int, ...], rooms: Rooms
    ) -> int | None:
        """Replays up to the first request that does not fit, and gives its length."""
        if self._largest > min([rooms.now, *[room for _, room in rooms.earlier]]):
            for end, tokens in self._sizes:
                if tokens > rooms.at(end):
                    return end
        running, self._cold_at = conversation.running_costs, cold_at
        for end in _requests_after(conversation, self.end):
            spend_tokens(running[end] - running[self.end])
            self._request(conversation, end)
            if self._account.tokens > rooms.at(end):
                return end
        return None

    def _request(self, conversation: Conversation, end: int) -> None:
        before, terms, done = self._account, self._terms, self.rewritten.indexes
        new = between(conversation.present, done[-1] + 1 if done else 0, end)
        self.rewritten.extend(conversation, new, {}, {})
        tokens = conversation.running_costs[end] - self.rewritten.saved - before.stripped
        account = before._replace(end=end, tokens=tokens)
        if terms.bar is not None:
            account = self._with_any_cut(conversation, before, account)
        self._before, self._account = before, account
        self._sizes.append((end, account.tokens))
        self._largest = max(self._largest, account.tokens)

    def _with_any_cut(
        self, conversation: Conversation, before: _Account, now: _Account
    ) -> _Account:
        terms, running, end = self._terms, conversation.running_costs, now.end
        is_cold = bisect_right(self._cold_at, end) > bisect_right(self._cold_at, before.end)
        is_cold |= terms.prices is not None and not terms.prices.has_cache
        cost = self._cost(now.tokens, None if is_cold or not before.end else before.tokens)
        direct = self._cost(
            running[end], None if is_cold or not before.end else running[before.end]
        )
        now = now._replace(savings=before.savings + direct - cost)
        edits, standing = self.rewritten.edits, conversation.standing
        must_restore = any(
            (each.index, number) in now.kept
            for each in standing.pointed_at(before.end, end)
            if each.index in edits
            for number in range(len(conversation.entries[each.index].bodies))
        )
        if not (must_restore or self._is_worth_a_look(conversation, now, is_cold)):
            return now
        spend_tokens(running[end])
        assert terms.bar is not None
        now = now._replace(known=now.known.up_to(conversation, end, terms.can_fetch))
        kept = cutting.after_cut(conversation, now.known, now.kept, terms.bar, terms.keep_tools)
        stripped = sum(
            [conversation.thinking_cost(i) for i in conversation.with_thinking if i < end]
        )

        def extra_cost(tokens: int) -> float:
            """Only the system text and tools are sure to stay cached."""
            return self._cost(tokens, None if is_cold else 0) - cost

        def is_due(tokens: int) -> bool:
            gain = self._cost(now.tokens, now.tokens) - self._cost(tokens, tokens)
            is_repaid = is_cold or extra_cost(tokens) <= min(_HORIZON * gain, now.savings)
            return must_restore or (tokens < now.tokens and is_repaid)

        # Writing the cut out is the slow part, and most would not pay even at their best.
        gone = cutting.tokens_gone(now.known, kept) - cutting.tokens_gone(now.known, now.kept)
        if not is_due(now.tokens - int(_AT_BEST * gone) - (stripped - now.stripped)):
            return now
        rewritten = self._rewritten_with(conversation, cutting.texts_of(now.known, kept))
        differing = edits.items() ^ rewritten.edits.items()
        tokens = running[end] - rewritten.saved - stripped
        if not (differing and is_due(tokens)):
            return now
        first = min([index for index, _ in differing] + [*conversation.with_thinking])
        self.rewritten = rewritten
        return now._replace(
            tokens=tokens,
            savings=now.savings - extra_cost(tokens),
            stripped=stripped,
            kept=kept,
            changes=(*now.changes[-7:], Change(first, end)),
        )

    def _is_worth_a_look(self, conversation: Conversation, now: _Account, is_cold: bool) -> bool:
        running = conversation.running_costs
        # Thinking in an open round cannot be taken out, and a cut would void its signature.
        if not conversation.results or conversation.open_reply(now.end) >= 0:
            return False
        grown = running[now.end] - running[now.known.end]
        if is_cold:
            return grown >= max(_LEAST_GROWTH, _COLD_GROWTH * running[now.end])
        is_due = grown >= max(_LEAST_GROWTH, _WARM_GROWTH * running[now.end])
        return is_due and now.savings > 0 and self._terms.prices is not None

    def _rewritten_with(self, conversation: Conversation, texts: CutTexts) -> Rewritten:
        """Pointers are worked out again, since what they pointed at may have gone."""
        rewritten = Rewritten(self._terms.may_point, self._terms.pins, dict(self.rewritten.counted))
        rewritten.extend(conversation, self.rewritten.indexes, {}, texts)
        return rewritten

    def _cost(self, tokens: int, cached: int | None) -> float:
        """With no `cached`, even the system text and tools are written again."""
        prices, fixed = self._terms.prices, self._terms.fixed
        if prices is None:
            return 0
        read = 0 if cached is None else fixed + cached
        return prices.of_request(fixed + tokens, read, self._terms.is_long)


def _up_to(lengths: tuple[int, ...], end: int) -> tuple[int, ...]:
    return lengths[: bisect_right(lengths, end)]


def _is_request(conversation: Conversation, end: int) -> bool:
    return conversation.entries[end].role is MODEL and bool(
        between(conversation.send_points, end, end + 1)
    )


def _requests_after(conversation: Conversation, start: int) -> Iterator[int]:
    """The lengths at which the history was sent, as its replies prove, and its length now."""
    size = len(conversation)
    for end in between(conversation.send_points, start + 1, size):
        if conversation.entries[end].role is MODEL:
            yield end
    if start < size:
        yield size
