"""Works out the list of tools by replaying the history, so that nothing is stored between calls.

Any change of tools loses the provider's cache. So the list changes only when something that is
needed is missing, and then it grows at its end. When that no longer fits, it is *cut*: chosen
afresh for the newest request, with room to grow again.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from ctxsvc.base.cancellation import checkpoint
from ctxsvc.base.inline import spend
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import MODEL, Entry
from ctxsvc.search.packing import first_fit, total
from ctxsvc.tools import search_tool
from ctxsvc.tools.catalog import Tool, ToolCatalog

# Shares of the best score.
_STRONG = 0.7  # a later request changes the list only for such a match
_FAIR = 0.4  # such a match may take all the room
_MOST_STRONG, _MOST_ADDED = 3, 6
_FILLED = 0.6  # of the room, that weaker matches fill
_OVERDRAFT = 2  # times the room that the list may reach in mid-turn, when a cut would do most harm


class ToolChoice(NamedTuple):
    """As it stood when the history had `end` messages."""

    sent: tuple[Tool, ...] = ()
    end: int = 0
    changed_at: int = 0  # how many messages there were when `sent` last changed, if it has
    request: str = ""  # the newest that called for a tool
    called: frozenset[Tool] = frozenset()
    loaded: frozenset[str] = frozenset()  # by the provider's own search


class Chooser(NamedTuple):
    catalog: ToolCatalog
    room: int
    # The provider's search loads tools with no change to the list, so the first choice stands.
    provider_searches: bool

    def choose(self, conversation: Conversation, forced: Iterable[str]) -> ToolChoice:
        entries, key = conversation.entries, ("tools", self.room, self.provider_searches)
        catalog, choice = conversation.memo.get(key) or (None, ToolChoice())
        if catalog is not self.catalog:
            choice = ToolChoice()
        for end in range(choice.end + 1, len(entries)):
            if entries[end].role is MODEL and entries[end - 1].role is not MODEL:
                choice = self._at(choice, entries, end)
        nbytes = self.catalog.nbytes + 4 * len(choice.request) + 200 * len(choice.loaded)
        conversation.memo.put(key, (self.catalog, choice), rests_on=0, nbytes=nbytes)
        return self._at(choice, entries, len(entries), self._named(forced))

    def _at(
        self, earlier: ToolChoice, entries: list[Entry], end: int, forced: Sequence[Tool] = ()
    ) -> ToolChoice:
        """What the request with `end` messages is sent, given the one before it."""
        checkpoint()
        news = entries[earlier.end : end]
        loaded = earlier.loaded.union(*map(_loads, news)) if self.provider_searches else frozenset()
        calls = [call for entry in news for call in entry.calls]
        called = self._named(call.name for call in calls if call.name not in loaded)
        found = [
            tool
            for call in calls
            if call.name == search_tool.NAME
            for tool in search_tool.found_by_call(self.catalog, call.arguments)
        ]
        choice = earlier._replace(end=end, called=earlier.called.union(called), loaded=loaded)
        choice = self._with_required(choice, [*called, *found])
        request = "\n".join([_own_words(entry) for entry in news if entry.is_from_user])
        is_settled = self.provider_searches and earlier.request
        if not earlier.end or (request and not is_settled):
            choice = self._for_request(choice, request, found, is_first=not earlier.end)
        if forced:
            choice = self._with_required(choice, forced, 1)
        return (
            choice._replace(changed_at=end)
            if earlier.end and choice.sent != earlier.sent
            else choice
        )

    def _named(self, names: Iterable[str]) -> list[Tool]:
        return [self.catalog.by_name[name] for name in names if name in self.catalog.by_name]

    def _with_required(
        self, choice: ToolChoice, required: Sequence[Tool], overdraft: int = _OVERDRAFT
    ) -> ToolChoice:
        grown = _grown(choice.sent, required)
        if grown == choice.sent or total(grown) <= overdraft * self.room:
            return choice._replace(sent=grown)
        return self._cut(choice, choice.request, required)

    def _for_request(
        self, choice: ToolChoice, request: str, found: list[Tool], is_first: bool
    ) -> ToolChoice:
        catalog = self.catalog
        spend(len(catalog.tools))
        strong = catalog.called_for(request, catalog.ranked(request, _STRONG, _MOST_STRONG))
        choice = choice._replace(request=request) if strong else choice
        if is_first:
            return self._cut(choice, request, found)
        most = self.room - total(choice.called)  # what even a cut could free
        grown = _grown(choice.sent, [tool for tool in strong if tool.tokens <= most])
        if grown == choice.sent:
            return choice
        if total(grown) > self.room:
            return self._cut(choice, request, found)
        # The cache is lost anyway, so the next best come along.
        fair = [tool for tool in catalog.ranked(request, _FAIR, _MOST_ADDED) if tool not in grown]
        return choice._replace(sent=(*grown, *first_fit(fair, self.room - total(grown))))

    def _cut(self, choice: ToolChoice, request: str, required: Sequence[Tool]) -> ToolChoice:
        """Tools that stay keep their order, and new ones follow in the caller's."""
        kept = {*choice.called, *required}
        filled = self.room if self.provider_searches else int(_FILLED * self.room)
        for floor, room in (_FAIR, self.room), (0, filled):
            ranked = [tool for tool in self.catalog.ranked(request, floor) if tool not in kept]
            kept.update(first_fit(ranked, room - total(kept)))
        return choice._replace(sent=_grown(filter(kept.__contains__, choice.sent), sorted(kept)))


def _grown(sent: Iterable[Tool], more: Iterable[Tool]) -> tuple[Tool, ...]:
    return tuple(dict.fromkeys(chain(sent, more)))


def _own_words(entry: Entry) -> str:
    return entry.voices[-1] if entry.voices else entry.text


def _loads(entry: Entry) -> tuple[str, ...]:
    return entry.dependencies.offers if entry.dependencies else ()
