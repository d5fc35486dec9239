"""Operations on collections of cards. A write gives the collection's new revision."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import orjson

from ctxsvc._core.keys import KeyTable
from ctxsvc.base import checks
from ctxsvc.base.limits import RANKED_AT_ONCE
from ctxsvc.base.records import WrittenByNewer
from ctxsvc.memory.card import Card, CardBatch, CardHit
from ctxsvc.memory.columns import Floats
from ctxsvc.memory.exposure import Exposure
from ctxsvc.memory.metadata import Filter
from ctxsvc.memory.ranking import Ranking
from ctxsvc.memory.retirement import DEFAULT_GRACE_PERIOD
from ctxsvc.service import embedding, pages
from ctxsvc.service.call import Call
from ctxsvc.service.pages import Page, PageAsked
from ctxsvc.state.cards import provenance, reads, trimming, writes
from ctxsvc.state.cards.collection import Collection, exposure_of
from ctxsvc.state.cards.trimming import Trim
from ctxsvc.state.leases import newer
from ctxsvc.state.resident import Done, Draft, Guard
from ctxsvc.state.store import Head

MOST_HITS = 10_000
_DEFAULT_HITS = 10
_INLINE_CARDS = 64
_INLINE_ROWS = 50_000
_INLINE_BOTTOM = 2**20  # rows whose bottom k takes about a millisecond


class Described(NamedTuple):
    name: str
    head: Head
    exposure: Exposure
    grace_period: float


class Ranked(NamedTuple):
    """A table of ids only grows, so it can be read after the collection is let go."""

    ranking: Ranking
    ids: KeyTable
    revision: int

    def part(self, start: int, stop: int) -> tuple[list[str], Floats]:
        return self.ids.keys(self.ranking.indexes[start:stop]), self.ranking.scores[start:stop]


class Searched(NamedTuple):
    hits: list[CardHit]
    warnings: list[str]
    revision: int


def _described(name: str, head: Head) -> Described:
    meta = orjson.loads(head.meta)
    try:
        exposure = exposure_of(meta)
    except WrittenByNewer as unknown:
        raise newer(Collection.kind, name, unknown) from None
    return Described(name, head, exposure, meta.get("grace_period", DEFAULT_GRACE_PERIOD))


async def describe(call: Call, name: str) -> Described:
    async with call.open(Collection, name) as collection:
        return _described(name, collection.head)


async def list_all(call: Call, asked: PageAsked) -> Page[Described]:
    page = await pages.heads(call, Collection, asked)
    return Page([_described(*each) for each in page.items], page.next_token)


async def configure(
    call: Call, name: str, guard: Guard, exposure: Exposure | None, grace_period: float | None
) -> int:
    grace = grace_period and checks.seconds("grace_period", grace_period, least=0)
    draft = partial(writes.configure, exposure=exposure, grace=grace)
    return (await call.write(Collection, name, guard, draft, creates=True)).revision


async def delete(call: Call, name: str, guard: Guard) -> int:
    return await call.delete(Collection, name, guard)


async def put(call: Call, name: str, guard: Guard, batches: Sequence[CardBatch]) -> int:
    def draft(collection: Collection) -> Draft:
        return writes.put(collection, batches, call.tenant.clock())

    is_slow = sum(len(batch.ids) for batch in batches) > _INLINE_CARDS
    embed = partial(embedding.start_after_write, call)
    done = await call.write(
        Collection, name, guard, draft, creates=True, is_slow=is_slow, then=embed
    )
    return done.revision


async def get(call: Call, name: str, key: str) -> tuple[Card, int]:
    """Also gives the revision."""
    async with call.open(Collection, name) as collection:
        row = collection.rows_of("id", [key])[key]
        return await call.run(False, partial(collection.card, key, row)), collection.head.revision


async def list_cards(call: Call, name: str, asked: PageAsked, where: Filter) -> Page[Card]:
    def rest() -> Iterator[tuple[int, int, Card]]:
        first = int(collection.column("position").searchsorted(asked.first_position))
        live = first + (collection.left_out(where)[first:] == 0).nonzero()[0]
        rows = live[: asked.most_items + 1]
        for key, row in zip(collection.ids.keys(rows), rows.tolist(), strict=True):
            size = len(key.encode()) + len(collection.texts[row])
            yield collection.position(row), size, collection.card(key, row)

    async with call.open(Collection, name) as collection:
        return await call.run(True, lambda: pages.page_of(asked, collection, rest()))


async def remove(call: Call, name: str, guard: Guard, ids: Sequence[str]) -> int:
    return (await call.write(Collection, name, guard, partial(provenance.remove, ids=ids))).revision


async def record_access(
    call: Call, name: str, guard: Guard, ids: Sequence[str], dwell: float, at: float | None
) -> int:
    dwell, at = checks.real("dwell", dwell, least=0), call.moment("at", at)
    draft = partial(writes.record_access, ids=ids, dwell=dwell, at=at)
    return (await call.write(Collection, name, guard, draft)).revision


async def rank(
    call: Call, name: str, now: float | None, limit: int | None, below: float | None, where: Filter
) -> Ranked:
    now = call.moment("now", now)
    async with call.open(Collection, name) as collection:
        is_bottom = limit is not None and limit <= RANKED_AT_ONCE + 1
        is_slow = len(collection.texts) > (_INLINE_BOTTOM if is_bottom else _INLINE_ROWS)
        ranking = await call.run(is_slow, partial(reads.rank, collection, now, limit, below, where))
        return Ranked(ranking, collection.ids, collection.head.revision)


async def search(call: Call, name: str, query: str, limit: int | None, where: Filter) -> Searched:
    most = _DEFAULT_HITS if limit is None else checks.whole("limit", limit, most=MOST_HITS)

    def work(collection: Collection) -> Searched:
        warnings: list[str] = []
        left_out = collection.left_out(where) if where else None
        found = reads.search(
            collection, query, call.tenant.clock(), most, warnings, left_out=left_out
        )
        hits = [
            CardHit(collection.card(key, row), float(relevance), float(bonus))
            for key, row, relevance, bonus in zip(
                collection.ids.keys(found.rows), *found, strict=True
            )
        ]
        return Searched(hits, warnings, collection.head.revision)

    async def attempt() -> Searched:
        async with call.open(Collection, name) as collection:
            await embedding.prepare(call, collection)
            searched = await call.run(most > _INLINE_CARDS, partial(work, collection))
            embedding.start_if_lacking(call, collection)
            return searched

    return await call.with_models(attempt)


async def compact(call: Call, name: str, guard: Guard, trim: Trim) -> Done:
    return await call.with_models(partial(_trim, call, name, guard, trim, trimming.compact))


async def evict(call: Call, name: str, guard: Guard, trim: Trim) -> Done:
    return await _trim(call, name, guard, trim, trimming.evict)


async def _trim(
    call: Call,
    name: str,
    guard: Guard,
    trim: Trim,
    act: Callable[[Collection, Trim, float], Draft | Done],
) -> Done:
    checks.whole("target_tokens", trim.target_tokens or 0, most=2**62)
    checks.whole("limit", trim.limit or 0, most=2**62)

    def draft(collection: Collection) -> Draft | Done:
        return act(collection, trim, call.tenant.clock())

    if not trim.dry_run:
        return await call.write(Collection, name, guard, draft, is_slow=True)
    async with call.open(Collection, name) as collection:
        drafted = await call.run(True, partial(draft, collection))
        return Done(collection.head.revision, drafted.result)
