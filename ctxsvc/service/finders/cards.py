"""The cards for Assemble's block, from one collection or several."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ctxsvc.base.inline import spend
from ctxsvc.errors import NotFound
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.memory.columns import Integers
from ctxsvc.memory.metadata import Filter
from ctxsvc.service import embedding
from ctxsvc.service.call import Call
from ctxsvc.service.finders.finder import Finder
from ctxsvc.sources.block import Block
from ctxsvc.sources.cards import CardSource, ShownCard
from ctxsvc.sources.markup import Element, elements, escaped
from ctxsvc.sources.source import Shown
from ctxsvc.state.cards import reads, writes
from ctxsvc.state.cards.collection import Collection
from ctxsvc.state.cards.stored import ALWAYS
from ctxsvc.state.resident import Draft, Guard
from ctxsvc.state.store import Head

_CARD_COST = 64  # what showing any card costs, as bytes of text

Scored = tuple[float, ShownCard]


class _Found(NamedTuple):
    always: list[ShownCard]
    matches: list[Scored]
    filler: list[Scored]
    warnings: list[str]


@dataclass(slots=True)
class CardFinder(Finder):
    name = CardSource.name

    call: Call
    collections: Sequence[str]
    where: Filter
    most: int
    missing_ok: bool
    dwell: float
    guard: Guard
    _heads: dict[str, Head] = field(default_factory=dict)

    async def find(self, conversation: Conversation, query: str) -> tuple[CardSource, list[str]]:
        """The cards that always go in and then `most` others.

        Those are the best matches, and after them the most exposed of the rest.
        """
        call, found = self.call, _Found([], [], [], [])
        for origin, name in enumerate(self.collections):
            async with call.open(Collection, name, required=not self.missing_ok) as collection:
                await embedding.prepare(call, collection)
                now, self._heads[name] = call.tenant.clock(), collection.head
                work = partial(
                    _add_from, collection, origin, self.where, query, now, self.most, found
                )
                found = await call.run(False, work)
                embedding.start_if_lacking(call, collection)
        others = [*_best_first(found.matches), *_best_first(found.filler)]
        cards = found.always + others[: self.most]
        return CardSource(conversation.format, cards, self.most), found.warnings

    async def may_have_changed(self) -> bool:
        return any([await self.call.has_moved(Collection, *each) for each in self._heads.items()])

    async def still_stands(self, block: Block) -> bool:
        call, origins = self.call, block.of(self.name).origins
        shown = await call.run(False, partial(elements, block.text, "card"))
        for place, name in enumerate(self.collections):
            from_here = zip(shown, origins, strict=True)
            if cards := [card for card, origin in from_here if origin == place]:
                async with call.open(Collection, name, required=False) as collection:
                    if not await call.run(False, partial(_are_in, collection, self.where, cards)):
                        return False
        return True

    async def record_use(self, used: Shown) -> None:
        """Filler is not a use."""
        matched = used.ids[: len(used.ids) - used.spare]
        for place, name in enumerate(self.collections):
            from_here = zip(matched, used.origins, strict=False)
            if ids := [key for key, origin in from_here if origin == place]:
                with suppress(NotFound):
                    await self.call.write(Collection, name, self.guard, partial(self._access, ids))

    def _access(self, ids: list[str], collection: Collection) -> Draft:
        # A card may have been removed since the block was made.
        present = [key for key in ids if collection.row_of(key) >= 0]
        return writes.record_access(collection, present, self.dwell, self.call.tenant.clock())


def _best_first(cards: list[Scored]) -> list[ShownCard]:
    return [card for _, card in sorted(cards, key=itemgetter(0), reverse=True)]


def _add_from(
    collection: Collection,
    origin: int,
    where: Filter,
    query: str,
    now: float,
    most: int,
    found: _Found,
) -> _Found:
    def shown(rows: Integers, is_always: bool = False, is_filler: bool = False) -> list[ShownCard]:
        spend(_CARD_COST * len(rows))
        return [
            ShownCard(collection.written(key, row, now), origin, is_always, is_filler)
            for key, row in zip(collection.keys_of(rows), rows.tolist(), strict=True)
        ]

    warnings, filler = [*found.warnings], [*found.filler]
    always = reads.always_rows(collection)
    left_out = collection.flagged(ALWAYS) if len(always) else None
    if where:
        is_filtered = collection.left_out(where) != 0
        always = always[~is_filtered[always]]
        left_out = is_filtered | collection.flagged(ALWAYS)
    hits = reads.search(collection, query, now, most, warnings, left_out=left_out, strong_only=True)
    scores = (hits.relevance + hits.bonus).tolist()
    matches = [*found.matches, *zip(scores, shown(hits.rows), strict=True)]
    if (unfilled := most - len(matches)) > 0:
        taken = hits.rows if left_out is None else np.append(np.flatnonzero(left_out), hits.rows)
        rows, exposures = reads.most_exposed(collection, now, unfilled, but=taken)
        filler += zip(exposures.tolist(), shown(rows, is_filler=True), strict=True)
    return _Found(found.always + shown(always, is_always=True), matches, filler, warnings)


def _are_in(collection: Collection, where: Filter, cards: list[Element]) -> bool:
    spend(_CARD_COST * len(cards))
    left_out = collection.left_out(where)
    for card in cards:
        if (row := collection.row_of(card.name)) < 0 or left_out[row]:
            return False
        # At any level, since a card's use or its compaction changes nothing that it says.
        texts = collection.read(row)
        forms = texts.text, texts.summary, texts.title
        if texts.replaced_by or card.body not in map(escaped, forms):
            return False
    return True
