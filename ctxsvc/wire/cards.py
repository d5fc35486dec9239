"""Cards and exposure options on the wire."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from ctxsvc.base import checks
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.errors import InvalidArgument, invalid
from ctxsvc.memory.card import LEVELS, Card
from ctxsvc.memory.exposure import Exposure
from ctxsvc.v1 import card_pb2
from ctxsvc.wire.rpcs import set_fields


def exposure_fields(exposure: Exposure | None) -> dict[str, Any] | None:
    return None if exposure is None else asdict(checks.instance("exposure", exposure, Exposure))


def read_exposure(holder: Any) -> Exposure | None:
    return Exposure(**set_fields(holder.exposure)) if holder.HasField("exposure") else None


def card_fields(card: Card) -> dict[str, Any]:
    fields = {name: getattr(card, name) for name in Card.__slots__}
    return fields | {"level": LEVELS.index(card.level) + 1}


def read_card(card: card_pb2.Card) -> Card:
    if not 0 <= card.level <= len(LEVELS):
        raise invalid("level", f"{card.level} is unknown; use a value of the CardLevel enum")
    fields: dict[str, Any] = set_fields(card) | {"id": card.id, "text": card.text}
    fields["level"] = LEVELS[max(0, card.level - 1)]
    return Card(**fields)


def read_cards(cards: Iterable[card_pb2.Card]) -> list[Card]:
    read = []
    for row, card in enumerate(cards):
        checkpoint()
        try:
            read.append(read_card(card))
        except InvalidArgument as error:
            raise error.at("cards", row) from None
    return read
