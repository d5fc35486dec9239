"""A collection of cards in memory, as columns. A deleted card keeps its row until a repack."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import starmap
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from ctxsvc._core.keys import KeyTable
from ctxsvc.base import jsontext
from ctxsvc.base.inline import INLINE_BYTES, is_bulky, spend, spend_copying
from ctxsvc.base.records import check_known, from_record
from ctxsvc.memory.card import UNDATED, Card, attribution, shown_text
from ctxsvc.memory.columns import Columns
from ctxsvc.memory.exposure import DEFAULT_EXPOSURE, Exposure
from ctxsvc.memory.metadata import Filter, Metadata
from ctxsvc.memory.ranking import floors_of
from ctxsvc.search.bm25 import TextIndex
from ctxsvc.sources.cards import WrittenCard
from ctxsvc.state.cards.metadata_index import MetadataIndex
from ctxsvc.state.cards.stored import (
    RECORD,
    STATS,
    TEXTS,
    Stats,
    Texts,
    card_of,
    findable_fields,
    meaning_of,
    searchable_of,
    sources_of,
    stated_at,
)
from ctxsvc.state.scope import Scope
from ctxsvc.state.store import Item
from ctxsvc.state.vectors import Embedded

_DAY = 86_400.0
_ROW_COST = 256  # what indexing any card costs, as bytes of text
_WRITTEN_BYTES = 2**18
_FEW = 32  # changes that are cheaper to make in the search index than building it again


_COLUMNS: dict[str, np.dtype[Any]] = {name: RECORD[name] for name in Stats._fields} | {
    "position": np.dtype(np.int64),
    "deleted": np.dtype(np.uint8),
    "floor": np.dtype(np.float32),
    "stated_at": np.dtype(np.float64),  # 0 until it has been read, and NaN for the card's creation
}


def exposure_of(meta: dict[str, Any]) -> Exposure:
    return from_record(Exposure, meta["exposure"]) if "exposure" in meta else DEFAULT_EXPOSURE


class Collection(Embedded):
    """`meta` holds `exposure` and `grace_period` once they are set."""

    kind = "collection"

    def __init__(self, scope: Scope, name: str) -> None:
        super().__init__(scope, name)
        self.ids = KeyTable()
        self.texts: list[bytes] = []
        self.deleted_rows = 0
        self._columns: dict[str, NDArray[Any]] = {n: np.empty(0, t) for n, t in _COLUMNS.items()}
        self._text_bytes = 0
        self._floors_for: Exposure | None = None
        self._index: TextIndex | None = None
        self._by_metadata: MetadataIndex | None = None
        self._forget_written()

    @property
    def count(self) -> Callable[[str], int]:
        """Counts the tokens of a card's text."""
        return self.scope.reader.format("message", None).count

    def column(self, name: str) -> NDArray[Any]:
        return self._columns[name][: len(self.texts)]

    def columns(self) -> Columns:
        return Columns(*map(self.column, Columns._fields))

    def floors(self) -> NDArray[np.float32]:
        """Worked out at the first ranking under these weights, and then kept up to date."""
        if self._floors_for != (exposure := exposure_of(self.meta)):
            self.column("floor")[:] = floors_of(self.columns(), exposure)
            self._floors_for = exposure
        return self.column("floor")

    def stated_times(self) -> NDArray[np.float64]:
        """When each card's fact was last stated, which may be long before it was learned."""
        stated, created = self.column("stated_at"), self.column("created_at")
        unread = np.flatnonzero(stated == 0).tolist()
        for row, texts in zip(unread, starmap(Texts, self._findable(unread)), strict=True):
            stated[row] = stated_at(created.item(row), texts, sources_of("", texts)) or np.nan
        return np.where(np.isnan(stated), created, stated)

    def row_of(self, key: str) -> int:
        """-1 if there is no such card."""
        row = self.ids.find(key)
        return -1 if row < 0 or self._columns["deleted"][row] else row

    def find(self, keys: Iterable[str]) -> list[int]:
        """`row_of` for each."""
        return list(map(self.row_of if self.deleted_rows else self.ids.find, keys))

    def rows_of(self, field: str, ids: Sequence[str]) -> dict[str, int]:
        rows = {key: self.row_of(key) for key in ids}
        for place, key in enumerate(ids):
            if rows[key] < 0:
                raise self.missing(field, "card", key, place)
        return rows

    def stats(self, row: int) -> Stats:
        return Stats(*[self._columns[name].item(row) for name in Stats._fields])

    def records(self, rows: Sequence[int], absent: Stats) -> NDArray[np.void]:
        """A copy of each row's `Stats`, or of `absent` for a row of -1."""
        records, wanted = np.array([absent[:]], RECORD).repeat(len(rows)), np.array(rows)
        if len(places := np.flatnonzero(wanted >= 0)):
            for name in Stats._fields:
                records[name][places] = self._columns[name][wanted[places]]
        return records

    def position(self, row: int) -> int:
        return int(self._columns["position"][row])

    def read(self, row: int) -> Texts:
        spend_copying(len(self.texts[row]))
        return Texts(*orjson.loads(self.texts[row]))

    def written(self, key: str, row: int, now: float) -> WrittenCard:
        """With its text at its level. A card that was put within the last day needs no date."""
        level, created_at = self._columns["level"].item(row), self._columns["created_at"].item(row)
        form = row, level, created_at, (is_new := 0 <= now - created_at < _DAY)
        if (written := self._written.get(form)) is not None:
            return written
        texts = self.read(row)
        text, sources = shown_text(level, *texts[:3]), sources_of(key, texts)
        if (time := stated_at(created_at, texts, sources)) is None:
            time = UNDATED if not sources and is_new else created_at
        session = sources[0].session if sources else ""
        written = WrittenCard(key, text, text is texts.text, *attribution(time, sources), session)
        if self._written_bytes > _WRITTEN_BYTES:
            self._forget_written()
        self._written[form] = written
        self._written_bytes += written.nbytes
        return written

    def _forget_written(self) -> None:
        self._written: dict[tuple[int, int, float, bool], WrittenCard] = {}
        self._written_bytes = 0

    def card(self, key: str, row: int) -> Card:
        return card_of(key, self.stats(row), self.read(row))

    def rows_holding(self, texts: Sequence[bytes]) -> list[int]:
        """The cards whose stored JSON holds any of those bytes. It is a pass over all of them."""
        spend(_ROW_COST * len(self.texts))
        found = {row for text in texts for row, body in enumerate(self.texts) if text in body}
        return sorted(found)

    def _findable(self, rows: Sequence[int]) -> Iterator[Sequence[Any]]:
        stored = [self.texts[row] for row in rows]
        spend(_ROW_COST * len(stored) + sum(map(len, stored)))
        return findable_fields(stored)

    @property
    def row_count(self) -> int:
        return len(self.texts)

    def keys_of(self, rows: NDArray[np.int64]) -> list[str]:
        return self.ids.keys(rows)

    def texts_to_embed(self, rows: Sequence[int]) -> Iterator[str]:
        return starmap(meaning_of, self._findable(rows))

    def flagged(self, flags: int) -> NDArray[np.bool_]:
        """Which rows are cards that have any of those flags."""
        return np.asarray((self.column("flags") & flags != 0) & (self.column("deleted") == 0))

    def left_out(self, where: Filter) -> NDArray[np.uint8]:
        """Non-zero for each row that is deleted or does not pass the filter."""
        if not where:
            return self.column("deleted")
        if self._by_metadata is None:
            self._by_metadata = MetadataIndex()
        passing = self._by_metadata.passing(where, len(self.texts), self._metadata)
        return np.asarray(self.column("deleted") | ~passing, np.uint8)

    def _metadata(self, row: int) -> Metadata:
        spend(_ROW_COST)
        text = self.read(row).metadata if self.texts[row] else ""
        return jsontext.loads(text.encode()) if text else {}

    def apply(self, puts: Sequence[Item], removes: Sequence[str]) -> None:
        check_known(self.meta.get("exposure", ()), Exposure.__slots__)
        if len(removes) > _FEW:
            self._index = None
        for key in removes:
            if (row := self.row_of(key)) >= 0:
                self._delete(row)
        self._reserve(len(self.texts) + len(puts))
        rows, rewritten, added = self.find([item.key for item in puts]), 0, []
        for place, (key, position, body) in enumerate(puts):
            row, texts = rows[place], body[TEXTS]
            if row >= 0 and self._columns["position"][row] != position:
                self._delete(row)  # it was deleted and put again
                row = -1
            if row < 0:
                rows[place] = self.ids.append(key)
                added.append(texts)
            elif texts != self.texts[row]:
                rewritten += 1
                self._index = None if rewritten > _FEW else self._index
                self._rewrite(row, texts)
        self.texts += added
        self._text_bytes += sum(map(len, added))
        places = np.array(rows, np.int64)
        records = np.frombuffer(b"".join([item.body[STATS] for item in puts]), RECORD)
        for name in Stats._fields:
            self._columns[name][places] = records[name]
        self._columns["position"][places] = [item.position for item in puts]
        if self._floors_for is not None:
            usage = Columns._make(np.ascontiguousarray(records[name]) for name in Columns._fields)
            self._columns["floor"][places] = floors_of(usage, self._floors_for)
        if self.deleted_rows > max(_FEW, len(self.texts) // 8):
            self._repack()

    def is_slow_to_apply(self, puts: Sequence[Item], removes: Sequence[str]) -> bool:
        vector_bytes = 0 if self.vectors is None else self.vectors.nbytes
        if removes and (len(self.texts) > 10_000 or is_bulky(0, vector_bytes)):
            return True  # it may be repacked
        if self._index is None and self._by_metadata is None and self.vectors is None:
            return False
        # The words of a text that goes or is replaced have to be taken out of the indexes.
        rows = map(self.row_of, (*removes, *(item.key for item in puts)))
        return sum([len(self.texts[row]) for row in rows if row >= 0]) > INLINE_BYTES

    def _reserve(self, rows: int) -> None:
        if rows > len(self._columns["deleted"]):
            for name, column in self._columns.items():
                self._columns[name] = np.zeros(rows + rows // 8, column.dtype)
                self._columns[name][: len(column)] = column

    def _rewrite(self, row: int, texts: bytes) -> None:
        self._forget_written()
        index = self._index if self._index is not None and row < len(self._index) else None
        if index is not None:
            index.clear(row, self._searchable(row))
        if self._by_metadata is not None:
            self._by_metadata.remove(row, self._metadata(row))
        meant = None if self.vectors is None else next(self.texts_to_embed([row]))
        self._text_bytes += len(texts) - len(self.texts[row])
        self.texts[row], self._columns["stated_at"][row] = texts, 0
        if self.vectors is not None and meant != next(self.texts_to_embed([row])):
            self.vectors.forget(row)
        if self._by_metadata is not None:
            self._by_metadata.add(row, self._metadata(row))
        if index is not None and texts:
            index.write(row, self._searchable(row))

    def _searchable(self, row: int) -> str:
        return searchable_of(*next(self._findable([row])))

    def _delete(self, row: int) -> None:
        self._rewrite(row, b"")
        self._columns["deleted"][row] = 1
        self.deleted_rows += 1

    def _repack(self) -> None:
        self._forget_written()
        live = np.flatnonzero(self.column("deleted") == 0)
        old, self.ids = self.ids, KeyTable()
        for key in old.keys(live):
            self.ids.append(key)
        self._columns = {name: column[live] for name, column in self._columns.items()}
        self.texts = [texts for texts in self.texts if texts]
        self.deleted_rows, self._index, self._by_metadata = 0, None, None
        if self.vectors is not None:
            self.vectors.keep(live)

    def index(self) -> TextIndex:
        """Built at the first search, since many collections are only ever ranked."""
        if self._index is None:
            self._index = TextIndex()
        rows = range(len(self._index), len(self.texts))
        for row, text in zip(rows, starmap(searchable_of, self._findable(rows)), strict=True):
            self._index.write(row, text)
            if not self.texts[row]:
                self._index.clear(row, "")
        return self._index

    @property
    def nbytes(self) -> int:
        size = (
            2048 + self.ids.nbytes + self._text_bytes + self._written_bytes + 50 * len(self.texts)
        )
        size += (RECORD.itemsize + 21) * len(self._columns["deleted"])
        held = self._index, self._by_metadata, self.vectors
        return size + sum([each.nbytes for each in held if each is not None])
