"""The prompts for Assemble's block, from one library."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

from ctxsvc.history.conversation.conversation import Conversation, newest
from ctxsvc.prompts.query import Query
from ctxsvc.service import prompts
from ctxsvc.service.call import Call
from ctxsvc.service.finders.finder import Finder
from ctxsvc.sources.block import Block
from ctxsvc.sources.markup import Element, elements
from ctxsvc.sources.prompt_catalog import EarlierRequest, PromptCatalog, still_says
from ctxsvc.sources.prompts import PromptSource
from ctxsvc.state.libraries.library import Library
from ctxsvc.state.store import Head

_EARLIER_REQUESTS = 16  # whose prompts may stay in the block


@dataclass(slots=True)
class PromptFinder(Finder):
    name = PromptSource.name

    call: Call
    library: str
    tags: Query
    match_request: bool
    _catalog: PromptCatalog = field(init=False)  # for the present attempt
    _head: Head = field(init=False)

    @asynccontextmanager
    async def attempt(self) -> AsyncIterator[None]:
        self._catalog, self._head = await prompts.catalog_of(self.call, self.library)
        with prompts.using(self.call, self.library, self._catalog):
            yield

    async def find(self, conversation: Conversation, query: str) -> tuple[PromptSource, list[str]]:
        tags, requests = self.tags, {}
        if self.match_request:
            tags = tags._replace(request=tags.request or query)
            requests = _earlier_requests(conversation)
        tags, earlier = await self.call.run(False, partial(self._ready, tags, requests))
        return PromptSource(conversation.format, self._catalog, tags, earlier), [*tags.warnings]

    def _ready(
        self, tags: Query, requests: Mapping[int, str]
    ) -> tuple[Query, list[EarlierRequest]]:
        embedder = self.call.tenant.scope.embedder
        readied = self._catalog.ready(tags, embedder)
        return readied, self._catalog.ready_earlier(readied, requests, embedder)

    async def may_have_changed(self) -> bool:
        return await self.call.has_moved(Library, self.library, self._head)

    async def still_stands(self, block: Block) -> bool:
        if not (shown := await self.call.run(False, partial(elements, block.text, "prompt"))):
            return True
        async with self.call.open(Library, self.library, required=False) as library:
            return await self.call.run(False, partial(_are_in, library, shown))


def _earlier_requests(conversation: Conversation) -> dict[int, str]:
    """Their texts by index, newest first."""
    indexes = newest(conversation.requests, _EARLIER_REQUESTS + 1)[:-1]
    return {index: conversation.entries[index].text for index in reversed(indexes)}


def _are_in(library: Library, shown: list[Element]) -> bool:
    known = library.entries
    return all(each.name in known and still_says(known[each.name][1], each) for each in shown)
