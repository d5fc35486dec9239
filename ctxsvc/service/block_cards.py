"""The cards for Assemble's block, from one collection or several."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ctxsvc.base.inline import spend
from ctxsvc.errors import NotFound
from ctxsvc.memory.columns import Integers
from ctxsvc.service import embedding
from ctxsvc.service.call import Call
from ctxsvc.sources.block import Block
from ctxsvc.sources.cards import ShownCard
from ctxsvc.sources.markup import Element, elements, escaped
from ctxsvc.state.cards import reads, writes
from ctxsvc.state.cards.collection import Collection
from ctxsvc.state.cards.stored import ALWAYS
from ctxsvc.state.resident import Draft, Guard

_CARD_COST = 64  # what showing any card costs, as bytes of text

Scored = tuple[float, ShownCard]


class _Found(NamedTuple):
    always: list[ShownCard]
    matches: list[Scored]
    filler: list[Scored]
    warnings: list[str]


async def find(
    call: Call, names: Sequence[str], query: str, most: int, missing_ok: bool
) -> tuple[list[ShownCard], list[str]]:
    """The cards that always go in and then `most` others, and any warnings.

    Those are the best matches, and after them the most exposed of the rest.
    """
    found = _Found([], [], [], [])
    for source, name in enumerate(names):
        async with call.open(Collection, name, required=not missing_ok) as collection:
            await embedding.prepare(call, collection)
            now = call.tenant.clock()
            work = partial(_add_from, collection, source, query, now, most, found)
            found = await call.run(reads.is_slow_to_search(collection, query), work)
            embedding.start_if_lacking(call, collection)
    others = [*_best_first(found.matches), *_best_first(found.filler)]
    return found.always + others[:most], list(dict.fromkeys(found.warnings))


def _best_first(cards: list[Scored]) -> list[ShownCard]:
    return [card for _, card in sorted(cards, key=itemgetter(0), reverse=True)]


def _add_from(
    collection: Collection, source: int, query: str, now: float, most: int, found: _Found
) -> _Found:
    def shown(rows: Integers, is_always: bool = False, is_filler: bool = False) -> list[ShownCard]:
        spend(_CARD_COST * len(rows))
        return [
            collection.shown(key, row, now)._replace(
                source=source, is_always=is_always, is_filler=is_filler
            )
            for key, row in zip(collection.keys_of(rows), rows.tolist(), strict=True)
        ]

    warnings, filler = [*found.warnings], [*found.filler]
    always = reads.always_rows(collection)
    left_out = collection.flagged(ALWAYS) if len(always) else None
    hits = reads.search(collection, query, now, most, warnings, left_out=left_out, strong_only=True)
    scores = (hits.relevance + hits.bonus).tolist()
    matches = [*found.matches, *zip(scores, shown(hits.rows), strict=True)]
    if (unfilled := most - len(matches)) > 0:
        taken = np.concatenate([always, hits.rows])
        rows, exposures = reads.most_exposed(collection, now, unfilled, but=taken)
        filler += zip(exposures.tolist(), shown(rows, is_filler=True), strict=True)
    return _Found(found.always + shown(always, is_always=True), matches, filler, warnings)


async def still_stand(call: Call, names: Sequence[str], block: Block) -> bool:
    """Whether each card of the block can still be found, and says what the block shows."""
    shown = await call.run(False, partial(elements, block.text, "card"))
    for place, name in enumerate(names):
        from_here = zip(shown, block.sources, strict=True)
        if cards := [card for card, source in from_here if source == place]:
            async with call.open(Collection, name, required=False) as collection:
                if not await call.run(False, partial(_are_in, collection, cards)):
                    return False
    return True


def _are_in(collection: Collection, cards: list[Element]) -> bool:
    spend(_CARD_COST * len(cards))
    for card in cards:
        if (row := collection.row_of(card.name)) < 0:
            return False
        # At any level, since a card's use or its compaction changes nothing that it says.
        texts = collection.read(row)
        forms = texts.text, texts.summary, texts.title
        if texts.replaced_by or card.body not in map(escaped, forms):
            return False
    return True


async def record_use(call: Call, name: str, guard: Guard, ids: list[str], dwell: float) -> None:
    def draft(collection: Collection) -> Draft:
        # A card may have been removed since the block was made.
        present = [key for key in ids if collection.row_of(key) >= 0]
        return writes.record_access(collection, present, dwell, call.tenant.clock())

    with suppress(NotFound):
        await call.write(Collection, name, guard, draft)
