"""Parquet files as parts, from their footers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ctxsvc.adapters.files.card_chunks import CHUNK_ROWS, CardChunk
from ctxsvc.adapters.files.card_fields import EXPOSURE_FIELDS, find_column, map_fields, other_names
from ctxsvc.adapters.files.card_ids import choose_id, id_candidates, id_warning
from ctxsvc.adapters.files.spelling import Spelling, settle_spelling
from ctxsvc.batch.arrow_columns import Place, can_hold, check_type, is_text
from ctxsvc.batch.extras import Extras, Wanted
from ctxsvc.batch.input_file import InputFile
from ctxsvc.batch.parts import FilePart
from ctxsvc.batch.row_groups import RowGroups, opened, reader

PART_ROWS = 262_144
# A part with more rows than this is cut into blocks when all its ids are wanted.
MOST_HELD_ROWS = 1_100_000


def column_types(file: InputFile, names: Sequence[str]) -> dict[str, pa.DataType] | None:
    """Of those `names` that the file has. None if it has no rows, and so no say in their types."""
    with opened(file) as stream:
        parquet = reader(stream)
        kinds = {field.name: field.type for field in parquet.schema_arrow}
        if not parquet.metadata.num_rows:
            return None
    return {name: kinds[own] for name in names if (own := find_column(name, kinds)) is not None}


class ParquetSource:
    def __init__(self, files: Sequence[InputFile], wanted: Wanted, spelling: Spelling) -> None:
        self.absent: tuple[str, ...] = ()
        self.id_warning: str | None = None
        self.expected_cards = 0
        self._wanted = wanted
        self._id_name = choose_id(wanted.without_group(_first_candidate_cells(files)))
        self._parts: list[RowGroups] = []
        in_text: list[tuple[RowGroups, list[str]]] = []
        for file in files:
            parts, text_fields = self._add(file, spelling)
            in_text += [(part, text_fields) for part in parts if text_fields]
        if in_text:
            settled = settle_spelling(_text_chunks(in_text), spelling)
            self._parts = [
                replace(part, place=replace(part.place, spelling=settled)) for part in self._parts
            ]

    def parts(self, *, every_id: bool) -> Iterator[FilePart]:
        for part in self._parts:
            if every_id and part.size > MOST_HELD_ROWS:
                yield from part.loaded()
            else:
                yield part

    def _add(self, file: InputFile, spelling: Spelling) -> tuple[list[RowGroups], list[str]]:
        """A file's parts, and the fields whose numbers or times it holds as text."""
        name = file.name
        with opened(file) as stream:
            parquet = reader(stream)
            schema, footer = parquet.schema_arrow, parquet.metadata
            sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
        fields = map_fields(schema.names, name)
        others = [other for other in other_names(schema.names) if other != self._id_name]
        if not sum(sizes):
            return [], []
        extras = Extras(file, schema.names, self._wanted, spelling)
        absent = extras.absent(fields, others, sum(sizes))
        if "id" not in fields:
            self._stand_in_for_id(fields, schema.names)
        self.absent = tuple(f for f in EXPOSURE_FIELDS if f in absent or f in self.absent)
        parsed = [*EXPOSURE_FIELDS, *extras.rule_columns.keys() & {"created_at"}]
        columns = {f: schema.field(fields[f]) for f in ("id", *parsed) if f in fields}
        for field, column in columns.items():
            check_type(field, column, name)
        names = {field: column.name for field, column in columns.items()}
        parts, row = [], 0
        for first, run in _runs(sizes):
            place, start = Place(name, row, spelling), self.expected_cards + row
            parts.append(RowGroups(file.absolute(), place, start, first, run, names, extras))
            row += sum(run)
        self._parts += parts
        self.expected_cards += row
        return parts, [f for f in parsed if f in columns and is_text(columns[f].type)]

    def _stand_in_for_id(self, fields: dict[str, int], names: list[str]) -> None:
        if self._id_name is not None and self._id_name in names:
            fields["id"] = names.index(self._id_name)
            self.id_warning = self.id_warning or id_warning(self._id_name, ())
        else:
            read = {fields.get(field) for field in EXPOSURE_FIELDS}
            unread = [name for at, name in enumerate(names) if at not in read]
            self.id_warning = id_warning(None, unread) or self.id_warning


def _first_candidate_cells(files: Sequence[InputFile]) -> dict[str, list[Any]]:
    """As many cells as a table's first chunk has, of each column that might serve as the id."""
    cells: dict[str, list[Any]] = {}
    rows = 0
    for given in files:
        with opened(given) as stream:
            file = reader(stream)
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
        for batch, place in part.read(part.names[field] for field in fields):
            columns = {f: place.cells(f, batch.column(part.names[f])) for f in fields}
            yield CardChunk(place.file, place.start, len(batch), columns, (), None)
