"""Gets a few rows of a Parquet column without decompressing the pages between them.

pyarrow reads a column from its start and cannot skip. But the pages of a flat column stand alone,
so it is shown a view of the file in which the wanted pages come first, and is stopped after them.
Only page headers are read here: all decoding is still pyarrow's.
"""

import io
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ctxsvc.memory.columns import Integers

_HEADER_BYTES = 1024
# Field numbers in PageHeader, and the types of Thrift's compact protocol that it uses.
_SIZE, _DATA_PAGE, _DATA_PAGE_V2, _VALUES = 3, 5, 8, 1
_TRUE, _FALSE, _I32, _I64, _BINARY, _STRUCT = 1, 2, 5, 6, 8, 12


class _Page(NamedTuple):
    offset: int
    size: int
    rows: int


def wanted_first(
    file: pa.NativeFile, chunk: pq.ColumnChunkMetaData, rows: Integers
) -> tuple[Any, Integers]:
    """A file to read `chunk` from, and where in it the ascending `rows` now are."""
    pages = _pages(file, chunk)
    if not pages:
        return file, rows
    counts = np.array([page.rows for page in pages])
    is_late = counts > 0  # the dictionary has no rows, and stays first
    homes = counts.cumsum().searchsorted(rows, "right")
    is_late[homes] = False
    if not is_late[: homes[-1]].any():
        return file, rows
    order = is_late.argsort(kind="stable").tolist()
    view = _Reordered(file, pages[0].offset, [pages[at] for at in order])
    return view, rows - (counts * is_late).cumsum()[homes]


def _pages(file: pa.NativeFile, chunk: pq.ColumnChunkMetaData) -> list[_Page]:
    """Empty unless the pages add up to the chunk exactly, in both bytes and rows."""
    offset = chunk.data_page_offset
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < offset:
        offset = chunk.dictionary_page_offset
    end, pages = offset + chunk.total_compressed_size, []
    while offset < end:
        try:
            header, header_size = _struct(file.read_at(_HEADER_BYTES, offset), 0)
            data = header.get(_DATA_PAGE) or header.get(_DATA_PAGE_V2)
            page = _Page(offset, header_size + header[_SIZE], data[_VALUES] if data else 0)
            if page.size < header_size or page.rows < 0:
                return []
        except (LookupError, TypeError, ValueError, RecursionError):
            return []
        pages.append(page)
        offset += page.size
    return pages if offset == end and sum(page.rows for page in pages) == chunk.num_values else []


def _struct(data: bytes, at: int) -> tuple[dict[int, Any], int]:
    """The integers and nested structs by field number, and where the struct ends."""
    fields: dict[int, Any] = {}
    number = 0
    while data[at]:
        step, kind = divmod(data[at], 16)
        number, at = number + step, at + 1
        if not step or kind not in (_TRUE, _FALSE, _I32, _I64, _BINARY, _STRUCT):
            raise ValueError("not a known page header")
        if kind == _STRUCT:
            fields[number], at = _struct(data, at)
        elif kind == _BINARY:
            length, at = _varint(data, at)
            at += length
        elif kind in (_I32, _I64):
            zigzag, at = _varint(data, at)
            fields[number] = (zigzag >> 1) ^ -(zigzag & 1)
    return fields, at + 1


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] > 127:
        value |= (data[at] & 127) << shift
        shift, at = shift + 7, at + 1
    return value | data[at] << shift, at + 1


class _Reordered(io.RawIOBase):
    """`file`, with `pages` laid end to end from `start` in place of what is there."""

    def __init__(self, file: pa.NativeFile, start: int, pages: Sequence[_Page]) -> None:
        self._file = file
        self._position = 0
        self._edges = [0, *accumulate((page.size for page in pages), initial=start), file.size()]
        self._offsets = [0, *(page.offset for page in pages), self._edges[-2]]

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._edges[-1])[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        end = self._edges[-1] if size < 0 else min(self._position + size, self._edges[-1])
        pieces = []
        while self._position < end:
            at = bisect_right(self._edges, self._position) - 1
            stop = min(end, self._edges[at + 1])
            offset = self._offsets[at] + self._position - self._edges[at]
            pieces.append(self._file.read_at(stop - self._position, offset))
            self._position = stop
        return b"".join(pieces)
