"""Parquet files as parts: runs of row groups, which a worker opens and reads by itself."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ctxsvc.adapters.files.card_chunks import CHUNK_ROWS, CardChunk
from ctxsvc.adapters.files.card_fields import EXPOSURE_FIELDS, map_fields, other_names
from ctxsvc.adapters.files.card_ids import choose_id, id_candidates, id_warning
from ctxsvc.adapters.files.cards import absent_fields
from ctxsvc.adapters.files.spelling import Spelling, settle_spelling
from ctxsvc.adapters.files.text import StrPath, file_error, file_name, open_bytes, quoted
from ctxsvc.batch.arrow_columns import (
    Place,
    can_hold,
    card_columns,
    card_ids,
    cells_at,
    check_type,
    is_text,
    parsed_ids,
)
from ctxsvc.batch.parquet_pages import wanted_first
from ctxsvc.batch.parts import LoadedPart, Part, row_numbers
from ctxsvc.memory.columns import Columns, Integers

BLOCK_ROWS = 131_072
ID_BLOCK_ROWS = 4_096
PART_ROWS = 262_144
# A part with more rows than this is cut into blocks when all its ids are wanted.
MOST_HELD_ROWS = 1_100_000

_Arrays = dict[str, pa.Array]


@dataclass(frozen=True, slots=True)
class RowGroups:
    """`sizes` has the rows of each group from `first_group`, and `names` each field's column."""

    path: str
    place: Place
    start: int
    first_group: int
    sizes: tuple[int, ...]
    names: dict[str, str]

    @property
    def size(self) -> int:
        return sum(self.sizes)

    def blocks(self) -> Iterator[Columns]:
        for arrays, size, place in self.read(EXPOSURE_FIELDS):
            yield card_columns(arrays, size, place)

    def loaded(self) -> Iterator[LoadedPart]:
        for arrays, size, place in self.read(("id", *EXPOSURE_FIELDS)):
            ids = partial(card_ids, arrays["id"], place) if "id" in arrays else None
            start = self.start + place.start - self.place.start
            yield LoadedPart(start, card_columns(arrays, size, place), ids)

    def ids(self, rows: Integers) -> list[str]:
        """Reads only the pages that hold one of `rows`."""
        if "id" not in self.names or not len(rows):
            return row_numbers(self.start + rows)
        cells: list[Any] = []
        with _opened(self.path, self.place.file) as stream:
            footer, stop = pq.read_metadata(stream), 0
            for group, size in enumerate(self.sizes, self.first_group):
                start, stop = stop, stop + size
                if len(wanted := rows[len(cells) : rows.searchsorted(stop)] - start):
                    cells += _cells(stream, footer, group, self.names["id"], wanted)
        return parsed_ids(cells, self.place, rows)

    def read(self, fields: Sequence[str]) -> Iterator[tuple[_Arrays, int, Place]]:
        names = {field: self.names[field] for field in fields if field in self.names}
        groups, at = range(self.first_group, self.first_group + len(self.sizes)), 0
        with _opened(self.path, self.place.file) as stream:
            file = _reader(stream)
            for batch in file.iter_batches(BLOCK_ROWS, groups, list(names.values()), False):
                arrays = {field: batch.column(name) for field, name in names.items()}
                yield arrays, len(batch), self._place_at(at)
                at += len(batch)
        if at != self.size:
            raise file_error(self.place.file, "has changed or is damaged; write it again")

    def _place_at(self, row: int) -> Place:
        return Place(self.place.file, self.place.start + row, self.place.spelling)


class ParquetSource:
    def __init__(self, paths: Sequence[StrPath], spelling: Spelling) -> None:
        self.absent: tuple[str, ...] = ()
        self.id_warning: str | None = None
        self.expected_cards = 0
        self._id_name = choose_id(_first_candidate_cells(paths))
        self._parts: list[RowGroups] = []
        in_text: list[tuple[RowGroups, list[str]]] = []
        for path in paths:
            parts, text_fields = self._add(path, spelling)
            in_text += [(part, text_fields) for part in parts if text_fields]
        if in_text:
            settled = settle_spelling(_text_chunks(in_text), spelling)
            self._parts = [
                replace(part, place=replace(part.place, spelling=settled)) for part in self._parts
            ]

    def parts(self, *, every_id: bool) -> Iterator[Part]:
        for part in self._parts:
            if every_id and part.size > MOST_HELD_ROWS:
                yield from part.loaded()
            else:
                yield part

    def _add(self, path: StrPath, spelling: Spelling) -> tuple[list[RowGroups], list[str]]:
        """A file's parts, and the fields whose numbers or times it holds as text."""
        name, whole_path = file_name(path), os.path.abspath(path)
        with _opened(whole_path, name) as stream:
            file = _reader(stream)
            schema, footer = file.schema_arrow, file.metadata
            sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
        fields = map_fields(schema.names, name)
        others = [other for other in other_names(schema.names) if other != self._id_name]
        absent = absent_fields(fields, others, name, sum(sizes))
        if not sum(sizes):
            return [], []
        if "id" not in fields:
            self._stand_in_for_id(fields, schema.names)
        self.absent = tuple(f for f in EXPOSURE_FIELDS if f in absent or f in self.absent)
        columns = {f: schema.field(fields[f]) for f in ("id", *EXPOSURE_FIELDS) if f in fields}
        for field, column in columns.items():
            check_type(field, column, name)
        names = {field: column.name for field, column in columns.items()}
        parts, row = [], 0
        for first, run in _runs(sizes):
            place = Place(name, row, spelling)
            parts.append(RowGroups(whole_path, place, self.expected_cards + row, first, run, names))
            row += sum(run)
        self._parts += parts
        self.expected_cards += row
        return parts, [f for f in EXPOSURE_FIELDS if f in columns and is_text(columns[f].type)]

    def _stand_in_for_id(self, fields: dict[str, int], names: list[str]) -> None:
        if self._id_name is not None and self._id_name in names:
            fields["id"] = names.index(self._id_name)
            self.id_warning = self.id_warning or id_warning(self._id_name, ())
        else:
            read = {fields.get(field) for field in EXPOSURE_FIELDS}
            unread = [name for at, name in enumerate(names) if at not in read]
            self.id_warning = id_warning(None, unread) or self.id_warning


def _first_candidate_cells(paths: Sequence[StrPath]) -> dict[str, list[Any]]:
    """As many cells as a table's first chunk has, of each column that might serve as the id."""
    cells: dict[str, list[Any]] = {}
    rows = 0
    for path in paths:
        with _opened(os.path.abspath(path), file_name(path)) as stream:
            file = _reader(stream)
            schema = file.schema_arrow
            names = [n for n in id_candidates(schema.names) if can_hold("id", schema.field(n).type)]
            if file.metadata.num_rows and not names:
                break
            for batch in file.iter_batches(CHUNK_ROWS, columns=names, use_threads=False):
                for name in names:
                    column = Place("").cells("id", batch.column(name)[: CHUNK_ROWS - rows])
                    cells.setdefault(name, []).extend(column.cells)
                if (rows := rows + len(batch)) >= CHUNK_ROWS:
                    return cells
    return cells


def _runs(sizes: list[int]) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Joins small row groups, since each part pays for reading the file's footer."""
    first, rows = 0, 0
    for group, size in enumerate(sizes):
        if rows and rows + size > PART_ROWS:
            yield first, tuple(sizes[first:group])
            first, rows = group, 0
        rows += size
    if rows:
        yield first, tuple(sizes[first:])


def _text_chunks(parts: list[tuple[RowGroups, list[str]]]) -> Iterator[CardChunk]:
    for part, fields in parts:
        for arrays, size, place in part.read(fields):
            columns = {field: place.cells(field, array) for field, array in arrays.items()}
            yield CardChunk(place.file, place.start, size, columns, (), None)


def _cells(
    stream: pa.NativeFile, footer: pq.FileMetaData, group: int, name: str, rows: Integers
) -> list[Any]:
    """One column's values at ascending `rows` of a row group."""
    paths = [footer.schema.column(at).path for at in range(footer.num_columns)]
    view, rows = wanted_first(stream, footer.row_group(group).column(paths.index(name)), rows)
    batches = _reader(view, footer).iter_batches(ID_BLOCK_ROWS, [group], [name], False)
    cells: list[Any] = []
    stop = 0
    while len(cells) < len(rows):
        array = next(batches).column(0)
        start, stop = stop, stop + len(array)
        if rows[len(cells)] < stop:
            cells += cells_at(array, rows[len(cells) : rows.searchsorted(stop)] - start)
    return cells


def _reader(stream: Any, footer: pq.FileMetaData | None = None) -> pq.ParquetFile:
    # With a buffer and no reading ahead, memory does not grow with the size of a row group.
    return pq.ParquetFile(
        stream,
        metadata=footer,
        pre_buffer=False,
        buffer_size=2**16,
        coerce_int96_timestamp_unit="us",
    )


@contextmanager
def _opened(path: str, name: str) -> Iterator[pa.NativeFile]:
    try:
        # Opened here because pyarrow would take a path such as s3://x for an address.
        with pa.OSFile(os.fsencode(path)) as stream:
            yield stream
    except (pa.ArrowException, OSError, StopIteration, UnicodeError) as error:
        # A missing or forbidden file has a better message of its own.
        with open_bytes(path):
            pass
        raise file_error(
            name, f"cannot be read as Parquet ({quoted(str(error))}); write or copy it again"
        ) from None
