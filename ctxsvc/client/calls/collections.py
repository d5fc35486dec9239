"""Calls on a stored collection of cards."""

import hashlib
import warnings
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from typing import Any

import numpy as np

from ctxsvc.base import checks
from ctxsvc.base.limits import RANKED_AT_ONCE
from ctxsvc.client.calls.columns import Moment, bounds
from ctxsvc.client.exchange import Exchange, Handle, Send, guard, names, pages, unary
from ctxsvc.client.results import CardRanking, CollectionInfo, Trimmed, from_reply
from ctxsvc.errors import invalid
from ctxsvc.memory.card import Card, CardHit, check_distinct
from ctxsvc.memory.exposure import Exposure
from ctxsvc.memory.metadata import metadata_json
from ctxsvc.v1 import memory_pb2 as pb
from ctxsvc.wire.cards import exposure_fields, read_card, read_exposure, write_card

_CHUNK_CARDS = 10_000
_CHUNK_CHARACTERS = 4 * 2**20

Where = Mapping[str, Any] | None


def where_json(where: Where) -> str | None:
    return None if where is None else metadata_json("where", where)


def _info(collection: pb.Collection) -> CollectionInfo:
    info: CollectionInfo = from_reply(
        CollectionInfo, collection, exposure=read_exposure(collection)
    )
    return info


def list_collections(self: Handle, *, prefix: str = "") -> Exchange[list[CollectionInfo]]:
    request = pb.ListCollectionsRequest(prefix=checks.text("prefix", prefix))
    found = yield from pages("ListCollections", request, "collections")
    return list(map(_info, found))


def info(self: Handle) -> Exchange[CollectionInfo]:
    request = pb.GetCollectionRequest(collection=self.name)
    return _info((yield from unary("GetCollection", request)).collection)


def configure(
    self: Handle,
    *,
    exposure: Exposure | None = None,
    grace_period: float | timedelta | None = None,
    request_id: str | None = None,
    expected_revision: int | None = None,
) -> Exchange[int]:
    """Sets the weights, or how long a new card is spared. Makes the collection if need be."""
    request = pb.ConfigureCollectionRequest(
        collection=self.name,
        guard=guard(request_id, expected_revision),
        exposure=exposure_fields(exposure),
    )
    if grace_period is not None:
        request.grace_period = checks.seconds("grace_period", grace_period, least=0)
    return int((yield from unary("ConfigureCollection", request)).revision)


def delete(
    self: Handle, *, request_id: str | None = None, expected_revision: int | None = None
) -> Exchange[int]:
    """Deletes the whole collection."""
    request = pb.DeleteCollectionRequest(
        collection=self.name, guard=guard(request_id, expected_revision)
    )
    return int((yield from unary("DeleteCollection", request)).revision)


def _chunks(cards: list[Card]) -> Iterator[list[Card]]:
    start = size = 0
    for row, card in enumerate(cards):
        if row - start == _CHUNK_CARDS or size > _CHUNK_CHARACTERS:
            yield cards[start:row]
            start, size = row, 0
        size += len(card.text) + len(card.summary) + len(card.title)
        size += len(metadata_json("metadata", card.metadata)) if card.metadata else 0
    yield cards[start:]


class _Puts:
    """Encodes each chunk while the server stores the last, and can be read again for a retry."""

    def __init__(self, name: str, cards: list[Card], first_guard: dict[str, Any]) -> None:
        self.chunks = list(_chunks(cards))
        self._name = name
        self._first_guard = first_guard

    def __iter__(self) -> Iterator[bytes]:
        # The caller's own id may leave no room for a chunk's number.
        stem = hashlib.sha256(self._first_guard["request_id"].encode()).hexdigest()
        for number, chunk in enumerate(self.chunks):
            held_to = {"request_id": f"{stem}/{number}"} if number else self._first_guard
            request = pb.PutCardsRequest(collection=self._name, guard=held_to)
            add = request.cards.add
            for card in chunk:
                write_card(card, add())
            yield request.SerializeToString()


def put(
    self: Handle,
    cards: Iterable[Card],
    *,
    request_id: str | None = None,
    expected_revision: int | None = None,
) -> Exchange[int]:
    """Adds or replaces cards, and gives the revision. Makes the collection if need be.

    Up to 10,000 cards and about 4 MiB are one write. More are streamed, each chunk a write.
    """
    given = checks.listed("cards", cards)
    for row, card in enumerate(given):
        if not isinstance(card, Card):
            raise invalid("cards", f"is {checks.kind_of(card)}; give a ctxsvc.Card", row=row)
    check_distinct([card.id for card in given])
    puts = _Puts(self.name, given, guard(request_id, expected_revision))
    # The streamed request and reply have the same fields.
    if len(puts.chunks) == 1:
        reply = yield Send("PutCards", next(iter(puts)))
    else:
        reply = (yield Send("StreamCards", puts, patience=len(puts.chunks)))[-1]
    return pb.PutCardsResponse.FromString(reply).revision


def get(self: Handle, id: str) -> Exchange[Card]:
    """Reading a card does not count as an access."""
    request = pb.GetCardRequest(collection=self.name, id=checks.name("id", id))
    return read_card((yield from unary("GetCard", request)).card)


def list_cards(self: Handle, *, where: Where = None) -> Exchange[list[Card]]:
    """Every card, in the order in which they were first put.

    With `where`, here and in other calls, only the cards whose metadata has, for each key, that
    value or one of that list.
    """
    request = pb.ListCardsRequest(collection=self.name, where_json=where_json(where))
    found = yield from pages("ListCards", request, "cards")
    return list(map(read_card, found))


def remove(
    self: Handle,
    ids: str | Iterable[str],
    *,
    request_id: str | None = None,
    expected_revision: int | None = None,
) -> Exchange[int]:
    request = pb.DeleteCardsRequest(
        collection=self.name, guard=guard(request_id, expected_revision), ids=names("ids", ids)
    )
    return int((yield from unary("DeleteCards", request)).revision)


def record_access(
    self: Handle,
    ids: str | Iterable[str],
    *,
    dwell: float = 0.0,
    at: Moment = None,
    request_id: str | None = None,
    expected_revision: int | None = None,
) -> Exchange[int]:
    """Counts one access for each card and adds to its dwell. A compacted card comes back whole."""
    request = pb.RecordAccessRequest(
        collection=self.name,
        guard=guard(request_id, expected_revision),
        ids=names("ids", ids),
        dwell=checks.real("dwell", dwell),
        at=None if at is None else checks.moment("at", at),
    )
    return int((yield from unary("RecordAccess", request)).revision)


def rank(
    self: Handle,
    *,
    limit: int | None = None,
    below: float | None = None,
    now: Moment = None,
    where: Where = None,
) -> Exchange[CardRanking]:
    """Cards from the least exposed up. For the low-exposure set, `below` is `LOW_EXPOSURE`."""
    request = pb.RankCollectionRequest(
        collection=self.name, where_json=where_json(where), **bounds(now, limit, below)
    )
    # The streamed request and replies have the same fields, and replies join by concatenation.
    if limit is not None and limit <= RANKED_AT_ONCE:
        chunks = [(yield Send("RankCollection", request.SerializeToString()))]
    else:
        chunks = yield Send("StreamCollectionRanking", request.SerializeToString())
    reply = pb.RankCollectionResponse.FromString(b"".join(chunks))
    return CardRanking(ids=reply.ids[:], scores=np.array(reply.scores[:], np.float64))


def search(
    self: Handle, query: str, *, limit: int = 10, where: Where = None
) -> Exchange[list[CardHit]]:
    """The best matches, best first. A RuntimeWarning says if only keywords could be used."""
    request = pb.SearchCardsRequest(
        collection=self.name,
        query=checks.text("query", query),
        limit=checks.whole("limit", limit),
        where_json=where_json(where),
    )
    reply = yield from unary("SearchCards", request)
    for warning in reply.warnings:
        warnings.warn(warning, RuntimeWarning, stacklevel=2)
    return [CardHit(read_card(hit.card), hit.relevance, hit.exposure_bonus) for hit in reply.hits]


def _trim(
    rpc: str,
    request: Any,
    below: float | None,
    target: int | None,
    limit: int | None,
    ids: str | Iterable[str] | None,
) -> Exchange[Trimmed]:
    request.trim.MergeFrom(
        pb.Trim(
            below=None if below is None else checks.real("below", below),
            target_tokens=None
            if target is None
            else checks.whole("target_tokens", target, most=2**62),
            limit=None if limit is None else checks.whole("limit", limit),
            ids=None if ids is None else names("ids", ids),
        )
    )
    if ids is not None and not request.trim.ids:
        request.trim.limit = 0  # on the wire, no ids means any card
    trimmed: Trimmed = from_reply(Trimmed, (yield from unary(rpc, request)).result)
    return trimmed


def compact(
    self: Handle,
    *,
    below: float | None = None,
    target_tokens: int | None = None,
    limit: int | None = None,
    ids: str | Iterable[str] | None = None,
    where: Where = None,
    dry_run: bool = False,
    request_id: str | None = None,
    expected_revision: int | None = None,
) -> Exchange[Trimmed]:
    """Steps cards from full text to a summary to a title, least exposed first.

    It stops at the first bound that it meets; with none, `below` is 1.0. Without `target_tokens`
    each card takes one step. Pinned, always and new cards are spared, and the originals stay.
    `ids` bounds it to those cards, of which any that have gone are passed over.
    """
    request = pb.CompactCardsRequest(
        collection=self.name,
        guard=guard(request_id, expected_revision),
        trim={"dry_run": bool(dry_run), "where_json": where_json(where)},
    )
    return (yield from _trim("CompactCards", request, below, target_tokens, limit, ids))


def evict(
    self: Handle,
    *,
    below: float | None = None,
    target_tokens: int | None = None,
    limit: int | None = None,
    ids: str | Iterable[str] | None = None,
    where: Where = None,
    dry_run: bool = False,
    request_id: str | None = None,
    expected_revision: int | None = None,
) -> Exchange[Trimmed]:
    """Deletes cards for good, replaced and then least exposed first, until it meets a bound.

    At least one bound must be given, and `ids` is one, as in `compact`. Pinned and always cards
    are spared, and so are new ones that have not been replaced.
    """
    request = pb.EvictCardsRequest(
        collection=self.name,
        guard=guard(request_id, expected_revision),
        trim={"dry_run": bool(dry_run), "where_json": where_json(where)},
    )
    return (yield from _trim("EvictCards", request, below, target_tokens, limit, ids))
