"""A whole collection of cards, out of a server and into one."""

import csv
import io
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from ctxsvc.adapters.files.cards import read_card_records
from ctxsvc.adapters.files.spelling import Spelling
from ctxsvc.adapters.files.spreadsheet import spreadsheet_text
from ctxsvc.adapters.files.text import NamedCopy, rereadable
from ctxsvc.base import checks
from ctxsvc.batch.input_file import InputFile
from ctxsvc.batch.listing import addressed, is_address
from ctxsvc.batch.parts import require_arrow
from ctxsvc.cli.transfer.exports import built, each_built, export_text, faults_of, read_export
from ctxsvc.client.blocking_client import Collection
from ctxsvc.client.results import CollectionInfo
from ctxsvc.errors import Error, RevisionConflict
from ctxsvc.memory.card import Card, sources_json
from ctxsvc.memory.exposure import Exposure
from ctxsvc.memory.metadata import metadata_json

_CSV_HEADER = "id,text,title,summary,access_count,last_accessed,dwell,created_at,pinned"
_CSV_EXTRAS = ",always,replaced_by,metadata"  # only where a card has one of them
_CSV_PROVENANCE = ",stated_at,sources"  # likewise


@dataclass(frozen=True, slots=True)
class CollectionCopy:
    cards: list[Card]
    exposure: Exposure | None = None
    grace_period: float | None = None


def as_export(info: CollectionInfo, cards: list[Card]) -> bytes:
    return export_text("collection", export_fields(info, cards))


def export_fields(info: CollectionInfo, cards: list[Card]) -> dict[str, Any]:
    return {"exposure": info.exposure, "grace_period": info.grace_period, "cards": cards}


def as_csv(cards: list[Card]) -> bytes:
    """Text is quoted, and the byte-order mark tells a spreadsheet that it is UTF-8."""
    text = io.StringIO()
    has_extras = any(card.always or card.replaced_by or card.metadata for card in cards)
    has_provenance = any(card.stated_at is not None or card.sources for card in cards)
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(
        [
            *map(spreadsheet_text, (card.id, card.text, card.title, card.summary)),
            card.access_count,
            _iso(card.last_accessed),
            card.dwell,
            _iso(card.created_at),
            str(card.pinned).lower(),
            *(_extras(card) if has_extras else ()),
            *((_iso(card.stated_at), sources_json(card)) if has_provenance else ()),
        ]
        for card in cards
    )
    header = _CSV_HEADER + _CSV_EXTRAS * has_extras + _CSV_PROVENANCE * has_provenance
    return f"{header}\n{text.getvalue()}".encode("utf-8-sig")


def as_parquet(cards: list[Card]) -> bytes:
    from ctxsvc.batch import parquet_cards

    return parquet_cards.as_parquet(cards)


def _extras(card: Card) -> list[str]:
    metadata = metadata_json("metadata", card.metadata or {})
    return [str(bool(card.always)).lower(), spreadsheet_text(card.replaced_by), metadata]


def _iso(seconds: Any) -> Any:
    try:
        return "" if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat()
    except (ValueError, OverflowError, OSError):
        return seconds


def read_collection(file: str, spelling: Spelling, encoding: str | None) -> CollectionCopy:
    """Every card is checked here, before any is sent."""
    with ExitStack() as stack:
        given = (
            addressed(file)
            if is_address(file)
            else InputFile(stack.enter_context(rereadable(file)))
        )
        stack.enter_context(faults_of(NamedCopy("", given.name)))
        return from_export(_fields(given, spelling, encoding))


def from_export(fields: dict[str, Any]) -> CollectionCopy:
    cards = each_built("cards", Card, fields.get("cards"))
    checks.distinct_names("cards", (card.id for card in cards))
    exposure, grace = fields.get("exposure"), fields.get("grace_period")
    return CollectionCopy(
        cards,
        None if exposure is None else built("exposure", Exposure, exposure),
        None if grace is None else checks.seconds("grace_period", grace, least=0),
    )


def _fields(file: InputFile, spelling: Spelling, encoding: str | None) -> dict[str, Any]:
    if file.is_parquet:
        require_arrow(file.name)
        from ctxsvc.batch.parquet_cards import read_parquet_records

        return {"cards": read_parquet_records(file, spelling)}
    with file.as_text() as path:
        return read_export(path, "collection", encoding) or {
            "cards": read_card_records(
                path, date_order=spelling.date_order, decimal=spelling.decimal, encoding=encoding
            )
        }


def restore(collection: Collection, copy: CollectionCopy) -> int:
    """Adds or replaces cards. A collection that this makes is deleted if it cannot be filled."""
    try:
        collection.configure(expected_revision=0)
        is_new = True
    except RevisionConflict:
        is_new = False
    try:
        revision = collection.put(copy.cards)
        if copy.exposure is None and copy.grace_period is None:
            return revision
        return collection.configure(exposure=copy.exposure, grace_period=copy.grace_period)
    except BaseException:
        if is_new:
            with suppress(Error):
                collection.delete()
        raise
