"""A card as it is stored: numbers of a fixed size, and then JSON."""

import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from operator import add, attrgetter
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from ctxsvc.base import jsontext
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.errors import InvalidArgument
from ctxsvc.memory.card import LEVELS, NO_SESSION, Card, CardSource
from ctxsvc.state.store import Item

# The bits of `Stats.flags`. Format 1 has only the first.
PINNED, ALWAYS, REPLACED = 1, 2, 4


class Stats(NamedTuple):
    access_count: int
    last_accessed: float
    dwell: float
    created_at: float
    tokens: int  # of the text at its level
    level: int
    flags: int


class Texts(NamedTuple):
    """Stored as a JSON array, without the later members while they are empty."""

    text: str
    title: str
    summary: str
    made: Sequence[str] = ()  # the fields that compaction wrote
    metadata: str = ""  # a JSON object
    replaced_by: str = ""
    stated_at: float | None = None  # by a put, which may be later than any of its sources
    sources: Sequence[Sequence[Any]] = ()  # each as the fields of a `CardSource`


def meaning_of(text: str, title: str, summary: str, made: Sequence[str] = (), *_others: Any) -> str:
    """What a vector is made from, given the fields of `Texts`. Compaction does not change it."""
    if made:
        title, summary = "" if "title" in made else title, "" if "summary" in made else summary
    return searchable_of(text, title, summary)


def searchable_of(text: str, title: str, summary: str, *_others: Any) -> str:
    """The original text, so that compaction does not hide a card, and any other words."""
    if not (title or summary):
        return text
    known, words = set(text.split()), f"{title} {summary}".replace("…", "").split()
    return " ".join([*(word for word in words if word not in known), text])


_REPLACED_BY = Texts._fields.index("replaced_by")


def findable_fields(stored: Iterable[bytes]) -> Iterator[Sequence[Any]]:
    """The fields of each card's `Texts`, or blank ones if it is deleted or replaced."""
    for each in stored:
        checkpoint()
        fields = orjson.loads(each) if each else ()
        is_hidden = not fields or (len(fields) > _REPLACED_BY and fields[_REPLACED_BY])
        yield ("", "", "") if is_hidden else fields


def texts_json(
    text: str,
    title: str,
    summary: str,
    made: Sequence[str],
    metadata: str,
    replaced_by: str,
    stated_at: float | None = None,
    sources: Sequence[Sequence[Any]] = (),
) -> bytes:
    if sources or stated_at is not None:
        return orjson.dumps((text, title, summary, made, metadata, replaced_by, stated_at, sources))
    if made or metadata or replaced_by:
        return orjson.dumps((text, title, summary, made, metadata, replaced_by))
    return orjson.dumps((text, title, summary))


_PACKED = struct.Struct("<qdddiBB")
STATS, TEXTS = slice(_PACKED.size), slice(_PACKED.size, None)
RECORD = np.dtype(list(zip(Stats._fields, ["<i8", *["<f8"] * 3, "<i4", "u1", "u1"], strict=True)))


def card_item(key: str, position: int, stats: Stats, texts: bytes) -> Item:
    return Item(key, position, _PACKED.pack(*stats) + texts)


def card_items(
    keys: Iterable[str], positions: Iterable[int], stats: NDArray[np.void], texts: Iterable[bytes]
) -> Iterator[Item]:
    """Many at once, with `stats` from `Collection.records`."""
    packed = stats.view(f"V{RECORD.itemsize}").tolist()
    return map(Item, keys, positions, map(add, packed, texts))


LEARNED_ID = "fact-"  # how the id of a learned card starts
_source_fields = attrgetter(*CardSource.__slots__)


def sources_of(key: str, texts: Texts) -> list[CardSource]:
    if texts.sources or not (texts.metadata and key.startswith(LEARNED_ID)):
        return [CardSource(*fields) for fields in texts.sources]
    # Format 2 named the one source of a learned card in its metadata.
    metadata = jsontext.loads(texts.metadata.encode())
    session, message = metadata.get("source"), metadata.get("source_message")
    try:
        return [CardSource("" if session == NO_SESSION else session, message)]
    except InvalidArgument:
        return []


def with_sources(texts: Texts, sources: Iterable[CardSource]) -> Texts:
    return texts._replace(sources=list(dict.fromkeys(map(_source_fields, sources))))


def stated_at(created_at: float, texts: Texts, sources: Sequence[CardSource]) -> float | None:
    """The newest statement of a card's fact, or None if that is the card's creation."""
    times = [time for time in (texts.stated_at, *(s.time for s in sources)) if time is not None]
    is_from_creation = texts.stated_at is None and any(each.time is None for each in sources)
    return None if not times or (is_from_creation and created_at > max(times)) else max(times)


def card_of(key: str, stats: Stats, texts: Texts) -> Card:
    sources = sources_of(key, texts)
    return Card(
        key,
        texts.text,
        title=texts.title,
        summary=texts.summary,
        access_count=stats.access_count,
        last_accessed=None if math.isnan(stats.last_accessed) else stats.last_accessed,
        dwell=stats.dwell,
        created_at=stats.created_at,
        pinned=bool(stats.flags & PINNED),
        level=LEVELS[stats.level],
        metadata=jsontext.loads(texts.metadata.encode()) if texts.metadata else {},
        always=bool(stats.flags & ALWAYS),
        replaced_by=texts.replaced_by,
        stated_at=stated_at(stats.created_at, texts, sources),
        sources=sources,
    )
