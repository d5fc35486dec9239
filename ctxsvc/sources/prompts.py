"""A library's prompts as a source for the block."""

from array import array
from collections.abc import Collection, Sequence
from dataclasses import replace

from ctxsvc._core.sharing import without
from ctxsvc.history.format import Format
from ctxsvc.prompts.prompt import Prompt
from ctxsvc.prompts.query import Query, Ranked
from ctxsvc.sources.prompt_catalog import EarlierRequest, PromptCatalog
from ctxsvc.sources.source import Demand, Piece, Shown, Source

_LIBRARY_STEP = 128  # tokens, so that most edits of a prompt change nothing


class PromptSource(Source):
    """Those of priority 10 join the system text. `earlier` is newest first."""

    name = "prompts"

    def __init__(
        self,
        format: Format,
        catalog: PromptCatalog,
        query: Query,
        earlier: Sequence[EarlierRequest] = (),
    ) -> None:
        self._format = format
        self._catalog = catalog
        self._query = query
        self._earlier = earlier
        self._earlier_orders = {each.message: each.order for each in earlier}
        self._ranking: Ranked | None = None
        self._library_tokens: int | None = None

    @property
    def earlier_requests(self) -> Collection[int]:
        return self._earlier_orders.keys()

    def system_text(self) -> str:
        return "\n\n".join([each.content for each in self._always() if each.content.strip()])

    def demand(self, request: int | None) -> Demand:
        order, is_asked_for = self._ranked().order, self._ranked().is_asked_for
        if request in self._earlier_orders:
            if is_asked_for is not None:
                order = array("q", filter(is_asked_for.__getitem__, order))
            order = order + without(self._earlier_orders[request], order)
        return Demand(replayable=self._catalog.tokens(self._format, order))

    def reserve(self, share: float) -> int:
        if self._library_tokens is None:
            self._library_tokens = self._catalog.total_tokens(self._format)
        return -(-self._library_tokens // _LIBRARY_STEP) * _LIBRARY_STEP

    def matches(self, room: int) -> list[Piece]:
        return self._catalog.fill(self._format, self._query, self._ranked(), max(0, room))

    def spare(self, matches: list[Piece], room: int) -> list[Piece]:
        return self._catalog.carry(self._format, self._query, self._earlier, matches, room)

    def used(self, shown: Shown) -> Shown:
        names = [prompt.name for prompt in self._always()] + shown.ids
        return replace(shown, ids=names, origins=[0] * len(names))

    def _ranked(self) -> Ranked:
        if self._ranking is None:
            self._ranking = self._catalog.matcher.ranked(self._query)
        return self._ranking

    def _always(self) -> list[Prompt]:
        return [self._catalog.matcher.prompts[index] for index in self._ranked().always]
