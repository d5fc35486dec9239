"""A run of a Parquet file's row groups, which a worker opens and reads by itself."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ctxsvc.adapters.files.card_fields import EXPOSURE_FIELDS
from ctxsvc.adapters.files.text import file_error, open_bytes, quoted
from ctxsvc.batch.arrow_columns import Place, card_columns, card_ids, id_array, rule_array, taken
from ctxsvc.batch.arrow_values import table_of, texts
from ctxsvc.batch.extras import Extras
from ctxsvc.batch.input_file import InputFile, store_errors
from ctxsvc.batch.parquet_pages import wanted_first
from ctxsvc.batch.parts import Block, LoadedPart, row_numbers
from ctxsvc.memory.columns import Integers

BLOCK_ROWS = 131_072
ID_BLOCK_ROWS = 4_096
# Pages hold hundreds of rows at least, so where one row in this many is wanted, every page is.
_DENSE = 256


@dataclass(frozen=True, slots=True)
class RowGroups:
    """`sizes` has the rows of each group from `first_group`, and `names` each field's column."""

    file: InputFile
    place: Place
    start: int
    first_group: int
    sizes: tuple[int, ...]
    names: dict[str, str]
    extras: Extras

    @property
    def size(self) -> int:
        return sum(self.sizes)

    def blocks(self) -> Iterator[Block]:
        for batch, place in self.read(self._block_columns()):
            yield self._block(batch, place)

    def loaded(self) -> Iterator[LoadedPart]:
        columns = [*self._block_columns(), *self.names.values(), *self.extras.own.values()]
        for batch, place in self.read(columns):
            has_ids = "id" in self.names
            yield LoadedPart(
                self.start + place.start - self.place.start,
                self._block(batch, place),
                partial(card_ids, batch.column(self.names["id"]), place) if has_ids else None,
                self.extras.kept(len(batch), batch.column),
            )

    def ids(self, rows: Integers) -> list[str]:
        ids: list[str] = self._ids(rows).to_pylist()
        return ids

    def table(self, rows: Integers) -> pa.Table:
        if not len(rows):
            wanted = self.extras.wanted
            return table_of(texts([]), [pa.nulls(0, wanted.types[name]) for name in wanted.keep])
        return table_of(self._ids(rows), self.extras.kept(len(rows), partial(self._at, rows)))

    def read(self, columns: Iterable[str]) -> Iterator[tuple[pa.RecordBatch, Place]]:
        groups, at = range(self.first_group, self.first_group + len(self.sizes)), 0
        with opened(self.file) as stream:
            file = reader(stream, is_remote=self.file.store is not None)
            for batch in file.iter_batches(BLOCK_ROWS, groups, [*dict.fromkeys(columns)], False):
                yield batch, Place(self.place.file, self.place.start + at, self.place.spelling)
                at += len(batch)
        if at != self.size:
            raise file_error(self.place.file, "has changed or is damaged; write it again")

    def _block_columns(self) -> list[str]:
        extras = self.extras
        keys = [column for name, column in extras.own.items() if name == extras.wanted.group_by]
        scored = [self.names[field] for field in EXPOSURE_FIELDS if field in self.names]
        return [*scored, *extras.rule_columns.values(), *keys]

    def _block(self, batch: pa.RecordBatch, place: Place) -> Block:
        arrays = {f: batch.column(self.names[f]) for f in EXPOSURE_FIELDS if f in self.names}
        return self.extras.block(
            card_columns(arrays, len(batch), place),
            lambda field, column: rule_array(field, batch.column(column), place),
            batch.column,
        )

    def _ids(self, rows: Integers) -> pa.Array:
        if "id" not in self.names or not len(rows):
            return texts(row_numbers(self.start + rows))
        return id_array(self._at(rows, self.names["id"]), self.place, rows)

    def _at(self, rows: Integers, column: str) -> pa.Array:
        """One column's values at ascending `rows`."""
        pieces: list[pa.Array] = []
        with opened(self.file) as stream:
            footer, stop = pq.read_metadata(stream), 0
            for group, size in enumerate(self.sizes, self.first_group):
                start, stop = stop, stop + size
                if len(wanted := rows[slice(*rows.searchsorted([start, stop]))] - start):
                    pieces += self._in_group(stream, footer, group, column, wanted)
            values = pa.concat_arrays(pieces)
            values.validate(full=True)  # the reader does not check that text is UTF-8
        return values

    def _in_group(
        self, stream: Any, footer: pq.FileMetaData, group: int, column: str, rows: Integers
    ) -> Iterator[pa.Array]:
        """Decodes only the pages that hold one of `rows`, where that saves work."""
        paths = [footer.schema.column(at).path for at in range(footer.num_columns)]
        is_remote = self.file.store is not None
        is_dense = len(rows) * _DENSE > footer.row_group(group).num_rows > 4 * ID_BLOCK_ROWS
        # In a store each page's header would cost a request, and a nested column has no one path.
        if not is_dense and not is_remote and column in paths:
            chunk = footer.row_group(group).column(paths.index(column))
            stream, rows = wanted_first(stream, chunk, rows)
        size = 4 * ID_BLOCK_ROWS if is_dense else ID_BLOCK_ROWS
        file = reader(stream, footer, is_remote=is_remote)
        done = stop = 0
        for batch in file.iter_batches(size, [group], [column], False):
            start, stop = stop, stop + len(batch)
            if rows[done] < stop:
                first, done = done, int(rows.searchsorted(stop))
                yield taken(batch.column(column), rows[first:done] - start)
            if done == len(rows):
                return
        raise file_error(self.place.file, "has changed or is damaged; write it again")


def reader(
    stream: Any, footer: pq.FileMetaData | None = None, *, is_remote: bool = False
) -> pq.ParquetFile:
    # With a buffer and no reading ahead, memory does not grow with the size of a row group.
    return pq.ParquetFile(
        stream,
        metadata=footer,
        pre_buffer=False,
        buffer_size=2**23 if is_remote else 2**16,
        coerce_int96_timestamp_unit="us",
    )


@contextmanager
def opened(file: InputFile) -> Iterator[pa.NativeFile]:
    try:
        with file.open() as stream:
            yield stream
    except (pa.ArrowException, OSError, UnicodeError) as error:
        # A missing or forbidden file has a better message of its own.
        if file.store is None:
            with open_bytes(file.path):
                pass
        else:
            with store_errors(file.name):
                file.open().close()
        raise file_error(
            file.name, f"cannot be read as Parquet ({quoted(str(error))}); write or copy it again"
        ) from None
