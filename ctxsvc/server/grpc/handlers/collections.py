"""MemoryService, for stored collections."""

from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

import orjson

from ctxsvc.base import checks
from ctxsvc.base.records import WrittenByNewer
from ctxsvc.errors import check_limit
from ctxsvc.server.app import Call
from ctxsvc.server.grpc.handlers import stored
from ctxsvc.server.grpc.handlers.cards import moment_of
from ctxsvc.server.grpc.handlers.registry import serves
from ctxsvc.state.cards import reads as card_reads
from ctxsvc.state.cards import writes as card_writes
from ctxsvc.state.cards.collection import DEFAULT_GRACE_PERIOD, Collection, exposure_of
from ctxsvc.state.cards.writes import Trim
from ctxsvc.state.resident import Done, Draft
from ctxsvc.state.residents import newer
from ctxsvc.state.store import Head
from ctxsvc.v1 import memory_pb2 as pb
from ctxsvc.wire.cards import (
    RANKED_AT_ONCE,
    card_fields,
    exposure_fields,
    read_cards,
    read_exposure,
)
from ctxsvc.wire.columns import write_reply
from ctxsvc.wire.rpcs import given

_DEFAULT_RANKED = 1000
_INLINE_BOTTOM = 2**20  # rows whose bottom k takes about a millisecond
_DEFAULT_HITS = 10


def _described(name: str, head: Head) -> pb.Collection:
    meta = orjson.loads(head.meta)
    try:
        exposure = exposure_of(meta)
    except WrittenByNewer as unknown:
        raise newer(Collection.kind, name, unknown) from None
    return pb.Collection(
        **stored.head_fields(name, head),
        card_count=head.size,
        exposure=exposure_fields(exposure),
        grace_period=meta.get("grace_period", DEFAULT_GRACE_PERIOD),
    )


@serves("ConfigureCollection")
async def configure(call: Call, request: pb.ConfigureCollectionRequest) -> Any:
    exposure, grace = read_exposure(request), given(request, "grace_period")
    grace = grace and checks.seconds("grace_period", grace, least=0)
    done = await stored.write(
        call, Collection, request, lambda c: card_writes.configure(c, exposure, grace), creates=True
    )
    return pb.ConfigureCollectionResponse(revision=done.revision)


@serves("GetCollection")
async def get_collection(call: Call, request: pb.GetCollectionRequest) -> Any:
    async with call.app.residents.open(call.scope, Collection, request.collection) as collection:
        return pb.GetCollectionResponse(collection=_described(collection.name, collection.head))


@serves("ListCollections")
async def list_collections(call: Call, request: pb.ListCollectionsRequest) -> Any:
    heads, token = await stored.page_of_heads(call, Collection, request.page)
    described = [_described(*head) for head in heads]
    return pb.ListCollectionsResponse(collections=described, next_page_token=token)


@serves("DeleteCollection")
async def delete_collection(call: Call, request: pb.DeleteCollectionRequest) -> Any:
    return pb.DeleteCollectionResponse(revision=await stored.delete(call, Collection, request))


async def _put(call: Call, request: pb.PutCardsRequest | pb.StreamCardsRequest) -> int:
    def draft(collection: Collection) -> Draft:
        return card_writes.put(collection, read_cards(request.cards), call.app.clock())

    is_large = len(request.cards) > 64
    done = await stored.write(call, Collection, request, draft, creates=True, is_large=is_large)
    return done.revision


@serves("PutCards")
async def put_cards(call: Call, request: pb.PutCardsRequest) -> Any:
    return pb.PutCardsResponse(revision=await _put(call, request))


@serves("StreamCards")
async def stream_cards(call: Call, requests: AsyncIterator[Any]) -> AsyncIterator[Any]:
    async for request in requests:
        yield pb.StreamCardsResponse(revision=await _put(call, request))


@serves("GetCard")
async def get_card(call: Call, request: pb.GetCardRequest) -> Any:
    async with call.app.residents.open(call.scope, Collection, request.collection) as collection:
        card = collection.card(request.id, collection.rows_of("id", [request.id])[request.id])
        return pb.GetCardResponse(revision=collection.head.revision, card=card_fields(card))


@serves("ListCards")
async def list_cards(call: Call, request: pb.ListCardsRequest) -> Any:
    def cards(collection: Collection) -> Iterator[tuple[int, dict[str, Any]]]:
        first = int(collection.column("position").searchsorted(stored.first_position(request.page)))
        live = first + (collection.column("deleted")[first:] == 0).nonzero()[0]
        rows = live[: stored.page_size(request.page) + 1]
        for key, row in zip(collection.ids.keys(rows), rows.tolist(), strict=True):
            yield collection.position(row), card_fields(collection.card(key, row))

    async with call.app.residents.open(call.scope, Collection, request.collection) as collection:
        reply = pb.ListCardsResponse(revision=collection.head.revision)
        reply.next_page_token = await call.app.workers.run(
            True, lambda: stored.fill_page(reply.cards, request.page, cards(collection))
        )
    return reply


@serves("DeleteCards")
async def delete_cards(call: Call, request: pb.DeleteCardsRequest) -> Any:
    done = await stored.write(
        call, Collection, request, lambda c: card_writes.delete(c, request.ids)
    )
    return pb.DeleteCardsResponse(revision=done.revision)


@serves("RecordAccess")
async def record_access(call: Call, request: pb.RecordAccessRequest) -> Any:
    dwell, at = checks.real("dwell", request.dwell, least=0), moment_of(call, request, "at")
    done = await stored.write(
        call, Collection, request, lambda c: card_writes.record_access(c, request.ids, dwell, at)
    )
    return pb.RecordAccessResponse(revision=done.revision)


async def _ranked(
    call: Call, request: Any, limit: int | None
) -> tuple[int, Callable[[int, int], bytes]]:
    """How many cards there are, and a way to write some. Both RPCs' replies have these fields."""
    now, below = moment_of(call, request), given(request, "below")
    async with call.app.residents.open(call.scope, Collection, request.collection) as collection:
        is_bottom = limit is not None and limit <= RANKED_AT_ONCE + 1
        is_large = len(collection.texts) > (_INLINE_BOTTOM if is_bottom else card_reads.INLINE_ROWS)
        ranked = await call.app.workers.run(
            is_large, lambda: card_reads.rank(collection, now, limit, below)
        )
        # A table of ids only grows, so it can be read after the lease ends.
        ids, revision = collection.ids, collection.head.revision

    def reply(start: int, stop: int) -> bytes:
        part = slice(start, stop)
        named = pb.RankCollectionResponse(ids=ids.keys(ranked.indexes[part]), revision=revision)
        return write_reply(ranked.scores[part]) + named.SerializeToString()

    return len(ranked), reply


@serves("RankCollection")
async def rank_collection(call: Call, request: pb.RankCollectionRequest) -> bytes:
    limit = request.limit if request.HasField("limit") else _DEFAULT_RANKED
    check_limit("limit", limit, RANKED_AT_ONCE, "cards", "use StreamCollectionRanking")
    size, reply = await _ranked(call, request, checks.whole("limit", limit) + 1)
    return reply(0, limit) + pb.RankCollectionResponse(truncated=size > limit).SerializeToString()


@serves("StreamCollectionRanking")
async def stream_ranking(call: Call, request: Any) -> AsyncIterator[bytes]:
    size, reply = await _ranked(call, request, given(request, "limit"))
    for start in range(0, max(1, size), RANKED_AT_ONCE):
        yield reply(start, start + RANKED_AT_ONCE)


@serves("SearchCards")
async def search_cards(call: Call, request: pb.SearchCardsRequest) -> Any:
    limit = request.limit if request.HasField("limit") else _DEFAULT_HITS
    checks.whole("limit", limit, most=10_000)

    def work() -> pb.SearchCardsResponse:
        warnings: list[str] = []
        found = card_reads.search(collection, request.query, call.app.clock(), limit, warnings)
        reply = pb.SearchCardsResponse(revision=collection.head.revision, warnings=warnings)
        for key, row, relevance, bonus in zip(collection.ids.keys(found.rows), *found, strict=True):
            card = card_fields(collection.card(key, row))
            reply.hits.add(card=card, relevance=float(relevance), exposure_bonus=float(bonus))
        return reply

    async with call.app.residents.open(call.scope, Collection, request.collection) as collection:
        is_slow = limit > 64 or card_reads.is_slow_to_search(collection, request.query)
        return await call.app.workers.run(is_slow, work)


async def _trim(
    call: Call, request: Any, act: Callable[[Collection, Trim, float], Draft | Done]
) -> pb.TrimResult:
    bounds = {name: given(request.trim, name) for name in ("below", "target_tokens", "limit")}
    for name in ("target_tokens", "limit"):
        checks.whole(name, bounds[name] or 0, most=2**62)
    trim = Trim(**bounds, dry_run=request.trim.dry_run)
    if trim.dry_run:
        async with call.app.residents.open(
            call.scope, Collection, request.collection
        ) as collection:
            result = (
                await call.app.workers.run(True, lambda: act(collection, trim, call.app.clock()))
            ).result
            return pb.TrimResult(revision=collection.head.revision, **result)
    call.require_write()
    done = await stored.write(
        call, Collection, request, lambda c: act(c, trim, call.app.clock()), is_large=True
    )
    return pb.TrimResult(revision=done.revision, **done.result)


@serves("CompactCards", checks_access=True)
async def compact_cards(call: Call, request: pb.CompactCardsRequest) -> Any:
    return pb.CompactCardsResponse(result=await _trim(call, request, card_writes.compact))


@serves("EvictCards", checks_access=True)
async def evict_cards(call: Call, request: pb.EvictCardsRequest) -> Any:
    return pb.EvictCardsResponse(result=await _trim(call, request, card_writes.evict))
