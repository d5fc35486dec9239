"""A table or JSON as parts. Text can only be split by reading it, so its parts come loaded."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from ctxsvc.adapters.files.card_chunks import (
    CHUNK_ROWS,
    CardChunk,
    read_card_chunks,
    table_chunks,
    table_layout,
)
from ctxsvc.adapters.files.card_fields import EXPOSURE_FIELDS, field_of
from ctxsvc.adapters.files.card_ids import choose_id, id_warning
from ctxsvc.adapters.files.card_lines import keys_of_lines, line_chunks
from ctxsvc.adapters.files.cards import CardTable, parse_card_table
from ctxsvc.adapters.files.columns import Ambiguous
from ctxsvc.adapters.files.spelling import Spelling, settle_spelling
from ctxsvc.adapters.files.tables import HEADER_LINES
from ctxsvc.adapters.files.text import (
    BLOCK_BYTES,
    StrPath,
    encoding_of,
    file_name,
    open_bytes,
    read_lines,
)
from ctxsvc.batch.export_settings import settings_of
from ctxsvc.batch.extras import Extras, Wanted, rule_values
from ctxsvc.batch.input_file import InputFile
from ctxsvc.batch.parts import Block, LoadedPart, has_arrow
from ctxsvc.memory.columns import Columns, Integers

if TYPE_CHECKING:
    import pyarrow as pa

    from ctxsvc.batch.plain_csv import PlainChunk

# A smaller table is read in less time than it takes to import pyarrow.
ARROW_BYTES = 262_144


class TextSource:
    """`file`, whose text is at `path`. `id_name` stood in for the id in the files before it."""

    def __init__(
        self,
        file: InputFile,
        path: StrPath,
        wanted: Wanted,
        spelling: Spelling,
        encoding: str | None,
        id_name: str | None,
    ) -> None:
        self.absent: tuple[str, ...] = ()
        self.id_warning: str | None = None
        self.id_name: str | None = None
        self._earlier_id_name = id_name
        self._file = file
        self._wanted = wanted
        self._path = path
        self._encoding = encoding_of(path, encoding)
        self._spelling = spelling
        self._settled = False
        self._layout = table_layout(
            path, list(islice(read_lines(path, self._encoding), HEADER_LINES))
        )
        self._keys_of_lines = (
            None if self._layout else keys_of_lines(path, self._encoding, CHUNK_ROWS)
        )
        with open_bytes(path) as stream:
            top, self._bytes = stream.read(BLOCK_BYTES), stream.seek(0, os.SEEK_END)
        self.expected_cards = max(top.count(b"\n"), top.count(b"\r")) * self._bytes // len(top)

    def parts(self, *, every_id: bool) -> Iterator[LoadedPart]:
        for part in self._parts():
            # A table may pad its cells, and "7 " is the same user as "7".
            if self._layout and part.block.keys is not None:
                from ctxsvc.batch.arrow_values import trimmed

                part = replace(part, block=part.block._replace(keys=trimmed(part.block.keys)))
            yield part

    def _parts(self) -> Iterator[LoadedPart]:
        if self._layout and "id" not in map(field_of, self._layout.header):
            self._find_ids(next(self._chunks(0)))
        start = 0
        for plain in self._plain_chunks():
            if self._spelling.weight_decimal is None and plain.needs_decimal_mark():
                self._settle()
                if self._spelling.weight_decimal != ".":
                    break
            self.absent, start = plain.absent, start + plain.part.size
            yield plain.part
        for found in self._chunks(start):
            if self._layout is None and "id" not in found.columns and not found.start:
                self._find_ids(found)
            if found.size or found.names:
                yield from self._parts_of(found.with_id(self.id_name))

    def _parts_of(self, chunk: CardChunk) -> Iterator[LoadedPart]:
        extras = self._extras(chunk.names)
        self.absent = extras.absent(chunk.columns, chunk.others, chunk.size)
        try:
            table, block = self._parsed(chunk, extras)
        except Ambiguous:
            self._settle()
            table, block = self._parsed(chunk, extras)
        kept = extras.kept(chunk.size, partial(_text_array, chunk))
        for first in range(0, chunk.size, CHUNK_ROWS):
            rows = slice(first, first + CHUNK_ROWS)
            yield LoadedPart(
                chunk.start + first,
                block.rows(rows),
                partial(_chosen, table.ids[rows]) if "id" in chunk.columns else None,
                tuple(column[rows] for column in kept),
            )

    def _parsed(self, chunk: CardChunk, extras: Extras) -> tuple[CardTable, Block]:
        spelling = self._spelling
        table = parse_card_table(chunk, spelling)
        exposure, grace_period = settings_of(chunk)
        block = extras.block(
            Columns(table.access_count, table.last_accessed, table.dwell),
            # A field's own column has its cells under every spelling that JSON gives it.
            lambda f, name: rule_values(f, chunk.columns.get(f) or chunk.column(name), spelling),
            partial(_text_array, chunk),
            grace_period,
        )
        return table, block._replace(exposure=exposure)

    def _extras(self, names: Sequence[str]) -> Extras:
        return Extras(self._file, names, self._wanted, self._spelling)

    def _find_ids(self, first: CardChunk) -> None:
        candidates = self._wanted.without_group(first.candidates or {})
        cells = {name: column.cells for name, column in candidates.items()}
        labels = [""] if any(cells.get("", ())) else []
        fields = [field for field in first.columns if field not in EXPOSURE_FIELDS]
        self.id_name = self._earlier_id_name if self._earlier_id_name in cells else choose_id(cells)
        if first.size:
            self.id_warning = id_warning(self.id_name, [*labels, *first.others, *fields])

    def _plain_chunks(self) -> Iterator["PlainChunk"]:
        wanted = self._bytes >= ARROW_BYTES and self._spelling.decimal != ","
        if self._layout and wanted and has_arrow():
            from ctxsvc.batch.plain_csv import plain_chunks

            extras = self._extras(self._layout.header)
            yield from plain_chunks(
                self._path, self._encoding, self._layout, CHUNK_ROWS, self.id_name, extras
            )

    def _chunks(self, start: int) -> Iterator[CardChunk]:
        if self._keys_of_lines:
            return line_chunks(self._path, self._encoding, CHUNK_ROWS, self._keys_of_lines)
        if self._layout is None:
            return read_card_chunks(self._path, encoding=self._encoding)
        lines, name = read_lines(self._path, self._encoding), file_name(self._path)
        return table_chunks(lines, self._layout, name, rows=CHUNK_ROWS, start=start)

    def _settle(self) -> None:
        if not self._settled:
            self._spelling, self._settled = settle_spelling(self._evidence(), self._spelling), True

    def _evidence(self) -> Iterator[CardChunk]:
        start = 0
        for plain in self._plain_chunks():
            start += plain.part.size
            yield plain.evidence()
        yield from self._chunks(start)


def _text_array(chunk: CardChunk, name: str) -> "pa.Array":
    from ctxsvc.batch.arrow_values import cells_as_text

    return cells_as_text(chunk.column(name).cells)


def _chosen(ids: list[str], rows: Integers) -> list[str]:
    return [ids[row] for row in rows.tolist()]
