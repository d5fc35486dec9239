"""Cards and exposure options on the wire."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctxsvc._core.fields import read_columns
from ctxsvc.base import checks
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.errors import InvalidArgument, invalid
from ctxsvc.memory.card import LEVELS, Card, CardBatch, CardSource, Level, Provenance
from ctxsvc.memory.exposure import Exposure
from ctxsvc.memory.metadata import metadata_json, parsed_metadata
from ctxsvc.v1 import card_pb2
from ctxsvc.wire.rpcs import set_fields

_BATCH_CARDS = 2048
# A card's fields, in the order of their numbers: four of text, these, two more of text, and two
# that few cards have.
_TEXT_FIELDS = 4, 2
_NUMBERS = {
    "access_count": "i8",
    "last_accessed": "f8",
    "dwell": "f8",
    "created_at": "f8",
    "pinned": "i8",
    "level": "i8",
    "always": "i8",
}
_TIMES = "last_accessed", "created_at"
_WIRE_LEVELS = {name: getattr(card_pb2, f"CARD_LEVEL_{name.upper()}") for name in LEVELS}


def exposure_fields(exposure: Exposure | None) -> dict[str, Any] | None:
    return None if exposure is None else asdict(checks.instance("exposure", exposure, Exposure))


def read_exposure(holder: Any) -> Exposure | None:
    return Exposure(**set_fields(holder.exposure)) if holder.HasField("exposure") else None


def write_card(card: Card, into: card_pb2.Card) -> None:
    """Setting fields takes a third of the time that protobuf's constructor does."""
    into.id, into.text = card.id, card.text
    if card.title:
        into.title = card.title
    if card.summary:
        into.summary = card.summary
    if card.access_count is not None:
        into.access_count = card.access_count
    if card.dwell is not None:
        into.dwell = card.dwell
    # A card turns its times into seconds when it is made.
    if isinstance(card.last_accessed, float):
        into.last_accessed = card.last_accessed
    if isinstance(card.created_at, float):
        into.created_at = card.created_at
    if card.pinned is not None:
        into.pinned = card.pinned
    if card.always is not None:
        into.always = card.always
    if card.metadata is not None:
        into.metadata_json = metadata_json("metadata", card.metadata)
    if card.replaced_by:
        into.replaced_by = card.replaced_by
    if isinstance(card.stated_at, float):
        into.stated_at = card.stated_at
    for source in card.sources:
        into.sources.add(**asdict(source))
    into.level = _WIRE_LEVELS[card.level]


def _level(number: int) -> Level:
    if not 0 <= number <= len(LEVELS):
        raise invalid("level", f"{number} is unknown; use a value of the CardLevel enum")
    return LEVELS[max(0, number - 1)]


def read_card(card: card_pb2.Card) -> Card:
    fields: dict[str, Any] = set_fields(card) | {"id": card.id, "text": card.text}
    fields["level"] = _level(card.level)
    if text := fields.pop("metadata_json", ""):
        fields["metadata"] = {} if text == "{}" else parsed_metadata("metadata", text)
    if "sources" in fields:
        fields["sources"] = _sources(card)
    return Card(**fields)


def _sources(card: card_pb2.Card) -> list[CardSource]:
    try:
        return [CardSource(**set_fields(source)) for source in card.sources]
    except InvalidArgument as error:
        raise error.at("sources") from None


def _provenance(card: card_pb2.Card) -> Provenance:
    is_stated = card.HasField("stated_at") and not math.isnan(card.stated_at)
    stated_at = checks.unix_time("stated_at", card.stated_at) if is_stated else None
    return Provenance(stated_at, _sources(card))


def read_batches(request: Any) -> list[CardBatch]:
    """A request's `cards`. It drops the request's unknown fields."""
    request.DiscardUnknownFields()
    data, field = request.SerializeToString(), request.DESCRIPTOR.fields_by_name["cards"].number
    batches, at, size = [], 0, len(request.cards)
    for start in range(0, size, _BATCH_CARDS):
        checkpoint()
        shape = len(_NUMBERS), min(_BATCH_CARDS, size - start)
        numbers, is_set = np.zeros(shape, np.int64), np.zeros(shape, np.uint8)
        texts, longer, at = read_columns(data, at, field, *_TEXT_FIELDS, numbers, is_set)
        try:
            provenance = {row: _provenance(request.cards[start + row]) for row in longer}
            batches.append(_checked_batch(texts, numbers, is_set)._replace(provenance=provenance))
        except InvalidArgument:
            _name_fault(request.cards, start)
            raise
    return batches


def _checked_batch(
    texts: list[list[str]], numbers: NDArray[np.int64], is_set: NDArray[np.uint8]
) -> CardBatch:
    """`Card` holds each number to a range, so it need only see the least and the greatest."""
    ids, bodies, titles, summaries, metadata, replaced_by = texts
    for key in (*ids, *filter(None, replaced_by)):
        checks.name("id", key)
    for text in set(metadata) - {""}:
        parsed_metadata("metadata", text)
    given, least, greatest = {}, {}, {}
    for row, (name, kind) in enumerate(_NUMBERS.items()):
        values, mask = numbers[row].view(kind), is_set[row].view(bool)
        if name == "level":
            levels = values
            continue
        if name in _TIMES:
            mask = mask & ~np.isnan(values)
        if len(present := values[mask]):
            given[name] = values, mask
            if name not in ("pinned", "always"):
                least[name], greatest[name] = present.min().item(), present.max().item()
    Card(ids[0], "", level=_level(levels.min()), **least)
    Card(ids[0], "", level=_level(levels.max()), **greatest)
    places = np.maximum(levels - 1, 0).tolist()
    return CardBatch(ids, bodies, titles, summaries, places, metadata, replaced_by, given)


def _name_fault(cards: Sequence[card_pb2.Card], start: int) -> None:
    for row in range(start, len(cards)):
        try:
            read_card(cards[row])
        except InvalidArgument as error:
            raise error.at("cards", row) from None
