"""MemoryService, for stored collections."""

from collections.abc import AsyncIterator, Awaitable, Iterable
from functools import partial
from itertools import islice
from typing import Any

from ctxsvc.base import checks
from ctxsvc.base.inline import INLINE_ITEMS, is_bulky
from ctxsvc.base.limits import RANKED_AT_ONCE
from ctxsvc.errors import check_limit, invalid
from ctxsvc.memory.card import Card
from ctxsvc.memory.metadata import (
    Filter,
    Metadata,
    metadata_json,
    parsed_filter,
    parsed_metadata,
)
from ctxsvc.server.handlers.fields import (
    bulk_guard_of,
    guard_of,
    head_fields,
    page_of,
    transcript_of,
)
from ctxsvc.server.handlers.registry import serves
from ctxsvc.service import cards, learning
from ctxsvc.service.call import Call
from ctxsvc.service.history import History
from ctxsvc.state.cards.trimming import Trim
from ctxsvc.v1 import memory_pb2 as pb
from ctxsvc.wire.cards import exposure_fields, read_batches, read_exposure, write_card
from ctxsvc.wire.columns import write_reply
from ctxsvc.wire.rpcs import given

_DEFAULT_RANKED = 1000


def _collection(described: cards.Described) -> pb.Collection:
    return pb.Collection(
        **head_fields(described.name, described.head),
        card_count=described.head.size,
        exposure=exposure_fields(described.exposure),
        grace_period=described.grace_period,
    )


@serves("ConfigureCollection")
async def configure(call: Call, request: pb.ConfigureCollectionRequest) -> Any:
    exposure, grace = read_exposure(request), given(request, "grace_period")
    revision = await cards.configure(call, request.collection, guard_of(request), exposure, grace)
    return pb.ConfigureCollectionResponse(revision=revision)


@serves("GetCollection")
async def get_collection(call: Call, request: pb.GetCollectionRequest) -> Any:
    described = await cards.describe(call, request.collection)
    return pb.GetCollectionResponse(collection=_collection(described))


@serves("ListCollections")
async def list_collections(call: Call, request: pb.ListCollectionsRequest) -> Any:
    page = await cards.list_all(call, page_of(request))
    return pb.ListCollectionsResponse(
        collections=map(_collection, page.items), next_page_token=page.next_token
    )


@serves("DeleteCollection")
async def delete_collection(call: Call, request: pb.DeleteCollectionRequest) -> Any:
    revision = await cards.delete(call, request.collection, guard_of(request))
    return pb.DeleteCollectionResponse(revision=revision)


async def _put(call: Call, request: pb.PutCardsRequest | pb.StreamCardsRequest) -> int:
    guard = await bulk_guard_of(call, request)
    sent = await call.convert(partial(read_batches, request))
    return await cards.put(call, request.collection, guard, sent)


@serves("PutCards")
async def put_cards(call: Call, request: pb.PutCardsRequest) -> Any:
    return pb.PutCardsResponse(revision=await _put(call, request))


@serves("StreamCards")
async def stream_cards(call: Call, requests: AsyncIterator[Any]) -> AsyncIterator[Any]:
    async for request in requests:
        yield pb.StreamCardsResponse(revision=await _put(call, request))


def _where(call: Call, holder: Any) -> Awaitable[Filter]:
    return call.convert(partial(parsed_filter, holder.where_json))


def _text_size(cards: Iterable[Card]) -> int:
    """It stops once there is enough for a thread."""
    size = 0
    for card in islice(cards, INLINE_ITEMS):
        size += len(card.text) + len(card.title) + len(card.summary)
        size += len(metadata_json("metadata", card.metadata)) if card.metadata else 0
        if is_bulky(0, size):
            break
    return size


@serves("GetCard")
async def get_card(call: Call, request: pb.GetCardRequest) -> Any:
    card, revision = await cards.get(call, request.collection, request.id)
    reply = pb.GetCardResponse(revision=revision)
    await call.encode(1, _text_size([card]), partial(write_card, card, reply.card))
    return reply


@serves("ListCards")
async def list_cards(call: Call, request: pb.ListCardsRequest) -> Any:
    asked, where = page_of(request), await _where(call, request)
    items, token, revision = await cards.list_cards(call, request.collection, asked, where)

    def encoded() -> pb.ListCardsResponse:
        reply = pb.ListCardsResponse(revision=revision, next_page_token=token)
        for card in items:
            write_card(card, reply.cards.add())
        return reply

    return await call.encode(len(items), _text_size(items), encoded)


@serves("DeleteCards")
async def delete_cards(call: Call, request: pb.DeleteCardsRequest) -> Any:
    guard = await bulk_guard_of(call, request)
    revision = await cards.remove(call, request.collection, guard, request.ids)
    return pb.DeleteCardsResponse(revision=revision)


@serves("RecordAccess")
async def record_access(call: Call, request: pb.RecordAccessRequest) -> Any:
    name, guard, at = request.collection, await bulk_guard_of(call, request), given(request, "at")
    revision = await cards.record_access(call, name, guard, request.ids, request.dwell, at)
    return pb.RecordAccessResponse(revision=revision)


async def _rank(call: Call, request: Any, limit: int | None) -> cards.Ranked:
    now, below = given(request, "now"), given(request, "below")
    return await cards.rank(
        call, request.collection, now, limit, below, await _where(call, request)
    )


def _ranking_part(ranked: cards.Ranked, start: int, stop: int) -> bytes:
    """Both RPCs' replies have these fields."""
    ids, scores = ranked.part(start, stop)
    named = pb.RankCollectionResponse(ids=ids, revision=ranked.revision)
    return write_reply(scores) + named.SerializeToString()


@serves("RankCollection")
async def rank_collection(call: Call, request: pb.RankCollectionRequest) -> bytes:
    limit = request.limit if request.HasField("limit") else _DEFAULT_RANKED
    check_limit("limit", limit, RANKED_AT_ONCE, "cards", "use StreamCollectionRanking")
    ranked = await _rank(call, request, checks.whole("limit", limit) + 1)
    rest = pb.RankCollectionResponse(truncated=len(ranked.ranking) > limit)
    return _ranking_part(ranked, 0, limit) + rest.SerializeToString()


@serves("StreamCollectionRanking")
async def stream_ranking(call: Call, request: Any) -> AsyncIterator[bytes]:
    ranked = await _rank(call, request, given(request, "limit"))
    for start in range(0, max(1, len(ranked.ranking)), RANKED_AT_ONCE):
        yield _ranking_part(ranked, start, start + RANKED_AT_ONCE)


@serves("SearchCards")
async def search_cards(call: Call, request: pb.SearchCardsRequest) -> Any:
    limit, where = given(request, "limit"), await _where(call, request)
    found = await cards.search(call, request.collection, request.query, limit, where)

    def encoded() -> pb.SearchCardsResponse:
        reply = pb.SearchCardsResponse(revision=found.revision, warnings=found.warnings)
        for hit in found.hits:
            added = reply.hits.add(relevance=hit.relevance, exposure_bonus=hit.exposure_bonus)
            write_card(hit.card, added.card)
        return reply

    nbytes = _text_size(hit.card for hit in found.hits)
    return await call.encode(len(found.hits), nbytes, encoded)


async def _trimmed(call: Call, request: Any, operation: Any) -> pb.TrimResult:
    bounds = {name: given(request.trim, name) for name in ("below", "target_tokens", "limit")}
    where = await _where(call, request.trim)
    trim = Trim(**bounds, dry_run=request.trim.dry_run, where=where, ids=request.trim.ids)
    done = await operation(call, request.collection, await bulk_guard_of(call, request), trim)
    return pb.TrimResult(revision=done.revision, **done.result)


@serves("CompactCards", may_only_read=True)
async def compact_cards(call: Call, request: pb.CompactCardsRequest) -> Any:
    return pb.CompactCardsResponse(result=await _trimmed(call, request, cards.compact))


@serves("EvictCards", may_only_read=True)
async def evict_cards(call: Call, request: pb.EvictCardsRequest) -> Any:
    return pb.EvictCardsResponse(result=await _trimmed(call, request, cards.evict))


@serves("LearnCards", may_only_read=True)
async def learn_cards(call: Call, request: pb.LearnCardsRequest) -> Any:
    def decoded() -> tuple[History | str, Metadata]:
        text = request.metadata_json
        metadata = parsed_metadata("metadata", text) if text else {}
        if not request.HasField("session"):
            return History(*transcript_of(call, request)), metadata
        if request.format:
            raise invalid("session", "has its own format; leave that field unset")
        return request.session, metadata

    def encoded() -> pb.LearnCardsResponse:
        reply = pb.LearnCardsResponse(
            revision=learned.revision, known=learned.known, warnings=learned.warnings
        )
        for card in learned.added:
            write_card(card, reply.added.add())
        for card in learned.replaced:
            write_card(card, reply.replaced.add())
        return reply

    guard, (history, metadata) = await bulk_guard_of(call, request), await call.convert(decoded)
    learned = await learning.learn(
        call, request.collection, guard, history, metadata, request.dry_run
    )
    return await call.run(True, encoded)
