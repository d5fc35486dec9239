"""Whether a history that has grown into the block's reserve must be cut."""

from bisect import bisect_left
from collections.abc import Iterator

from ctxsvc._core.cuts import first_overflow
from ctxsvc.history import prefix
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.rooms import Rooms
from ctxsvc.sources.block import BlockMaker

# Transient matches differ with each request, and nothing shows what the last had. If all of them
# could force a cut, the history would be whole and cut by turns. So beyond this they give way.
_FIRM_TOKENS = 96


class Crowding:
    """History is whole for as long as the matches fit beside it. Once cut, it stays cut."""

    def __init__(
        self, conversation: Conversation, maker: BlockMaker, rooms: Rooms, for_history: Rooms
    ) -> None:
        self._conversation = conversation
        self._maker = maker
        self._rooms = rooms
        self._for_history = for_history
        self._reserve = rooms.now - for_history.now

    def leaves(self, tokens: int, end: int | None = None) -> bool:
        """Whether the first `end` messages, or all, leave that much of the room."""
        end = len(self._conversation) if end is None else end
        return self._conversation.running_costs[end] + tokens <= self._rooms.at(end)

    def has_reached_reserve(self, end: int) -> bool:
        return self._has_passed(self._for_history, end)

    def _has_passed(self, rooms: Rooms, end: int) -> bool:
        """A calibration may have given it less room at an earlier request than it has now."""
        is_over = self._conversation.running_costs[end] > rooms.at(end)
        return is_over or 0 < first_overflow(self._conversation, rooms) <= end

    def claim(self, transient: int | None = None, request: int | None = None) -> int:
        """What the block may take from history."""
        return min(self._reserve, self._maker.wanted(transient, request))

    def cuts_now(self) -> bool:
        firm = _FIRM_TOKENS + sum(
            [each.demand(None).transient for each in self._maker.firm_sources]
        )
        firm = min(firm, self._maker.transient_tokens)
        return not self.leaves(self.claim(firm)) or self._had_cut(len(self._conversation), 0)

    def may_have_turned(self, is_cut: bool) -> bool:
        """From whole to cut or back since the previous request, in a way that no replay shows."""
        previous = prefix.previous_request(self._conversation, len(self._conversation))
        if not self.has_reached_reserve(previous) or self._had_cut(previous, 0):
            return False
        most_firm = self._reserve if self._maker.firm_sources else _FIRM_TOKENS
        return is_cut or self._had_cut(previous, most_firm)

    def _had_cut(self, end: int, transient: int) -> bool:
        """By `end` messages, had each request had transient matches of that size."""
        return self._has_passed(self._rooms, end) or any(
            not self.leaves(self.claim(transient, request), sent)
            for request, sent in self._turns(end)
        )

    def _turns(self, end: int) -> Iterator[tuple[int | None, int]]:
        """Going back, each request that reached into the reserve and its turn's last length."""
        conversation, known = self._conversation, self._maker.earlier_requests
        requests = conversation.requests
        for place in range(bisect_left(requests, end) - 1, -1, -1):
            request = requests[place]
            if self.leaves(self._reserve, end):
                return
            yield request if request in known else None, end
            if not known or request <= min(known):
                return
            end = prefix.previous_request(conversation, request)
