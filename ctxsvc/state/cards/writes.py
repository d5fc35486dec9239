"""Each way to change a collection, as a draft."""

import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctxsvc.base import checks
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.base.inline import COPIED_PER_READ, spend
from ctxsvc.base.records import to_record
from ctxsvc.errors import check_limit
from ctxsvc.memory.card import (
    LARGEST_ACCESS_COUNT,
    CardBatch,
    Provenance,
    check_distinct,
    shown_text,
)
from ctxsvc.memory.exposure import Exposure
from ctxsvc.state.cards.collection import Collection
from ctxsvc.state.cards.stored import (
    ALWAYS,
    PINNED,
    REPLACED,
    Stats,
    Texts,
    card_item,
    card_items,
    meaning_of,
    sources_of,
    stated_at,
    texts_json,
    with_sources,
)
from ctxsvc.state.resident import Draft
from ctxsvc.state.store import Item

_FLAGS = {"pinned": PINNED, "always": ALWAYS}
_CARD_COST = 128  # what a write to any card costs, as bytes of text


def configure(collection: Collection, exposure: Exposure | None, grace: float | None) -> Draft:
    given = {"exposure": exposure and to_record(exposure), "grace_period": grace}
    changed = {name: value for name, value in given.items() if value is not None}
    return Draft("updated", meta=collection.meta | changed)


def put(collection: Collection, batches: Sequence[CardBatch], now: float) -> Draft:
    ids = [key for batch in batches for key in batch.ids]
    check_distinct(ids)
    rows = collection.find(ids)
    growth = rows.count(-1)
    check_growth(collection, growth)
    puts: list[Item] = []
    reworded: list[str] = []
    for batch in batches:
        checkpoint()
        place = len(puts)
        _check_times(batch, place)
        puts += _items(
            collection, batch, rows[place : place + len(batch.ids)], place, now, reworded
        )
    return Draft("put", puts, growth=growth, reworded=reworded)


def check_growth(collection: Collection, growth: int) -> None:
    total, limit = collection.head.size + growth, collection.scope.limits.cards
    check_limit("cards", total, limit, "cards in the collection", "evict some, or split it")


def _check_times(batch: CardBatch, first_place: int) -> None:
    for name in batch.given.keys() & {"last_accessed", "created_at"}:
        times, is_given = batch.given[name]
        if len(late := np.flatnonzero(is_given & (times > checks.LATEST_SECONDS))):
            fault = checks.in_milliseconds(name, times[late[0]])
            raise fault.at("cards", first_place + int(late[0]))


def _items(
    collection: Collection,
    batch: CardBatch,
    rows: list[int],
    first_place: int,
    now: float,
    reworded: list[str],
) -> Iterator[Item]:
    """It adds to `reworded`."""
    titles, abstracts, levels = batch.titles.copy(), batch.summaries.copy(), batch.levels.copy()
    made: list[Sequence[str]] = [()] * len(rows)
    stated: list[float | None] = [None] * len(rows)
    sources: list[Sequence[Any]] = [()] * len(rows)
    for at, given in batch.provenance.items():
        if rows[at] < 0:
            stated[at], sources[at] = _provenance_after(given, Texts("", "", ""))
    metadata = ["" if text == "{}" else text for text in batch.metadata]
    first = collection.new_position(first_place)
    positions = list(range(first, first + len(rows)))
    for at, row in enumerate(rows):
        if row >= 0:
            old, positions[at] = collection.read(row), collection.position(row)
            new, levels[at] = _replacing(
                old, Texts(batch.texts[at], titles[at], abstracts[at]), levels[at]
            )
            titles[at], abstracts[at], made[at] = new.title, new.summary, new.made
            metadata[at] = metadata[at] if batch.metadata[at] else old.metadata
            if meaning_of(*new) != meaning_of(*old):
                reworded.append(batch.ids[at])
            given = batch.provenance.get(at, Provenance())
            old = with_sources(old, known := sources_of(batch.ids[at], old))
            if new.text != old.text:
                was_stated = stated_at(collection.stats(row).created_at, old, known)
                given = (
                    given._replace(stated_at=now)
                    if given.stated_at in (None, was_stated)
                    else given
                )
            stated[at], sources[at] = _provenance_after(given, old)
    stats = collection.records(rows, absent=Stats(0, math.nan, 0.0, now, 0, 0, 0))
    _set_given(stats, batch)
    texts = batch.texts, titles, abstracts
    stats["level"] = levels
    stats["tokens"] = list(map(collection.count, map(shown_text, levels, *texts)))
    stored = map(texts_json, *texts, made, metadata, batch.replaced_by, stated, sources)
    return card_items(batch.ids, positions, stats, stored)


def _provenance_after(given: Provenance, old: Texts) -> tuple[float | None, Sequence[Any]]:
    """A time that is only that of a source is not kept apart, so that it goes with the source."""
    sources = [*sources_of("", old), *given.sources]
    is_own = given.stated_at not in (None, *(source.time for source in sources))
    return given.stated_at if is_own else old.stated_at, with_sources(old, sources).sources


def _set_given(stats: NDArray[np.void], batch: CardBatch) -> None:
    def set_flag(flag: int, values: NDArray[Any], mask: Any) -> None:
        others = stats["flags"] & (0xFF ^ flag)
        np.copyto(stats["flags"], others | flag * (values != 0), "unsafe", mask)

    for name, (values, mask) in batch.given.items():
        if name in _FLAGS:
            set_flag(_FLAGS[name], values, mask)
        else:
            np.copyto(stats[name], values, "unsafe", mask)
    set_flag(REPLACED, np.fromiter(map(len, batch.replaced_by), np.int64), True)


def _replacing(old: Texts, new: Texts, level: int) -> tuple[Texts, int]:
    """A card that was read, edited and put back must not go on showing its old text's summary."""
    echoed = [name for name in old.made if getattr(new, name) == getattr(old, name)]
    if not echoed or new.text == old.text:
        return new._replace(made=echoed), level
    title, summary = ("" if name in echoed else getattr(new, name) for name in ("title", "summary"))
    return Texts(new.text, title, summary), 0


def record_access(collection: Collection, ids: Sequence[str], dwell: float, at: float) -> Draft:
    puts = []
    for key, row in collection.rows_of("ids", ids).items():
        old, texts = collection.stats(row), collection.texts[row]
        spend(_CARD_COST + len(texts) // (1 if old.level else COPIED_PER_READ))
        stats = Stats(
            access_count=min(old.access_count + 1, LARGEST_ACCESS_COUNT),
            last_accessed=old.last_accessed if old.last_accessed > at else at,
            dwell=min(old.dwell + dwell, sys.float_info.max),
            created_at=old.created_at,
            tokens=collection.count(collection.read(row).text) if old.level else old.tokens,
            level=0,
            flags=old.flags,
        )
        puts.append(card_item(key, collection.position(row), stats, texts))
    return Draft("accessed", puts)
