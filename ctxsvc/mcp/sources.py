"""Where the tools find prompts, cards and sessions.

Each protocol is the part of a client's handle that the tools use. So a server's library and
collection serve as they are, and the classes here do the same in process.
"""

import asyncio
import dataclasses
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ctxsvc.adapters.files.prompt_paths import prompt_paths
from ctxsvc.adapters.files.prompts import load_prompts
from ctxsvc.base.outside_models import Embedder
from ctxsvc.errors import InvalidArgument
from ctxsvc.memory.card import LEVELS, Card, CardBatch, CardHit
from ctxsvc.memory.metadata import Filter, metadata_json, parsed_filter
from ctxsvc.prompts.prompt import Prompt
from ctxsvc.prompts.result import PromptMatch
from ctxsvc.service import cards, session_search
from ctxsvc.service.call import Call
from ctxsvc.service.pages import PageAsked
from ctxsvc.sources.past import SessionHit
from ctxsvc.sources.prompt_index import PromptIndex
from ctxsvc.state.resident import NO_GUARD

Where = Mapping[str, Any] | None


class Prompts(Protocol):
    def match(
        self, tags: list[str], query: str, paths: list[str], *, byte_budget: int, max_names: int
    ) -> Awaitable[PromptMatch]: ...

    def get(self, name: str) -> Awaitable[Prompt]: ...


class Cards(Protocol):
    def put(self, given: list[Card], /) -> Awaitable[int]: ...

    def get(self, id: str) -> Awaitable[Card]: ...

    def search(self, query: str, *, limit: int, where: Where) -> Awaitable[list[CardHit]]: ...

    def remove(self, ids: list[str]) -> Awaitable[int]: ...

    def list(self, *, where: Where) -> Awaitable[Sequence[Card]]: ...


class Sessions(Protocol):
    def search_sessions(
        self, query: str, *, prefix: str, limit: int
    ) -> Awaitable[list[SessionHit]]: ...


class Folder:
    """A folder's prompts, read again whenever a file has changed. Nothing of them is stored."""

    def __init__(self, path: str, encoding: str | None, embedder: Embedder | None) -> None:
        self._path, self._encoding, self._embedder = path, encoding, embedder
        self._stamps = _stamps(Path(path))
        self._index = PromptIndex(load_prompts(path, encoding=encoding))
        self._in_use = asyncio.Lock()

    async def match(
        self, tags: list[str], query: str, paths: list[str], *, byte_budget: int, max_names: int
    ) -> PromptMatch:
        index, warnings = await self._current()
        matched = await asyncio.to_thread(
            index.match,
            tags,
            query,
            paths,
            byte_budget=byte_budget,
            max_names=max_names,
            embedder=self._embedder,
        )
        return dataclasses.replace(matched, warnings=(*warnings, *matched.warnings))

    async def get(self, name: str) -> Prompt:
        index, _ = await self._current()
        return index.get(name)

    async def _current(self) -> tuple[PromptIndex, list[str]]:
        """A file that is half edited must not take every other prompt away."""
        async with self._in_use:
            try:
                await asyncio.to_thread(self._reload)
            except (InvalidArgument, OSError) as error:
                return self._index, [f"these are the prompts as last read, because {error}"]
            return self._index, []

    def _reload(self) -> None:
        # Taken first, so that an edit made while the files are read is seen at the next call.
        stamps = _stamps(Path(self._path))
        if stamps != self._stamps:
            self._index = PromptIndex(load_prompts(self._path, encoding=self._encoding))
            self._stamps = stamps


def _stamps(root: Path) -> list[tuple[Path, int, int, int]]:
    files = [root / path for path in prompt_paths(root)] if root.is_dir() else [root]
    found = ((file, file.stat()) for file in files if file.exists())
    return [(file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in found]


class StoredCards:
    """One collection of the service."""

    def __init__(self, call: Call, name: str) -> None:
        self._tenant, self._name = call.tenant, name

    @property
    def _call(self) -> Call:
        """A new one each time, or an erasure would stop every later write."""
        return Call(self._tenant, can_write=True)

    async def put(self, given: list[Card], /) -> int:
        return await cards.put(self._call, self._name, NO_GUARD, [_batch(given)])

    async def get(self, id: str) -> Card:
        return (await cards.get(self._call, self._name, id))[0]

    async def search(self, query: str, *, limit: int, where: Where) -> list[CardHit]:
        return (await cards.search(self._call, self._name, query, limit, _filter(where))).hits

    async def remove(self, ids: list[str]) -> int:
        return await cards.remove(self._call, self._name, NO_GUARD, ids)

    async def list(self, *, where: Where) -> Sequence[Card]:
        found, token = [], ""
        while True:
            asked = PageAsked(token=token)
            page = await cards.list_cards(self._call, self._name, asked, _filter(where))
            found += page.items
            if not (token := page.next_token):
                return found


class StoredSessions:
    def __init__(self, call: Call) -> None:
        self._call = call

    async def search_sessions(self, query: str, *, prefix: str, limit: int) -> list[SessionHit]:
        return (await session_search.search(self._call, query, prefix, limit)).hits


def _filter(where: Where) -> Filter:
    return parsed_filter(metadata_json("where", where) if where else "")


def _batch(given: list[Card]) -> CardBatch:
    """Without counts and times, which the tools never set."""

    def flags(values: Iterable[bool | None]) -> tuple[Any, Any]:
        listed = list(values)
        return np.array(listed, bool), np.array([value is not None for value in listed])

    return CardBatch(
        ids=[card.id for card in given],
        texts=[card.text for card in given],
        titles=[card.title for card in given],
        summaries=[card.summary for card in given],
        levels=[LEVELS.index(card.level) for card in given],
        metadata=[
            "" if card.metadata is None else metadata_json("metadata", card.metadata)
            for card in given
        ],
        replaced_by=[card.replaced_by for card in given],
        given={
            "pinned": flags(card.pinned for card in given),
            "always": flags(card.always for card in given),
        },
    )
