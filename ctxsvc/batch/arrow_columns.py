"""Card columns from Arrow arrays.

Ordinary values are converted a whole array at a time. Text, and any array with a doubtful value,
goes cell by cell through the parsers that read CSV, so both formats have one set of rules.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types

from ctxsvc.adapters.files.card_fields import TIME_FIELDS
from ctxsvc.adapters.files.cards import parse_ids
from ctxsvc.adapters.files.columns import CellError, Column
from ctxsvc.adapters.files.dates import parse_times
from ctxsvc.adapters.files.numbers import parse_counts, parse_weights
from ctxsvc.adapters.files.spelling import Spelling
from ctxsvc.adapters.files.text import file_error, quoted
from ctxsvc.batch.arrow_values import TEXT, texts
from ctxsvc.batch.extras import rule_values
from ctxsvc.memory.columns import Columns, Floats, Integers

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6}
# Sizes at which a number can only be a Unix time in one unit, and never a date such as 20240115.
_UNIX_SIZES = ((1e8, 1e11, 1.0), (1e12, 1e13, 1e3), (1e14, 1e17, 1e6), (1e17, 1e20, 1e9))
_WANTED = {"id": "text or integers", **dict.fromkeys(TIME_FIELDS, "timestamps or Unix times")}


@dataclass(frozen=True, slots=True)
class Place:
    """Where some arrays are from: a file with `start` rows before them, and its spelling."""

    file: str
    start: int = 0
    spelling: Spelling = field(default_factory=Spelling)

    def cells(self, name: str, array: pa.Array) -> Column:
        rows = range(self.start + 1, self.start + 1 + len(array))
        return Column(self.file, name, _values(array), rows, "row")


def is_text(kind: pa.DataType) -> bool:
    kind = _stored(kind)
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def can_hold(name: str, kind: pa.DataType) -> bool:
    kind = _stored(kind)
    is_time = types.is_timestamp(kind) or types.is_date(kind)
    is_number = types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)
    if is_number or is_text(kind) or types.is_null(kind):
        return True
    return bool((name in TIME_FIELDS and is_time) or (name == "id" and _is_bytes(kind)))


def check_type(name: str, column: pa.Field, file: str) -> None:
    if not can_hold(name, column.type):
        raise file_error(
            file,
            f"column {quoted(column.name)} holds {quoted(str(_stored(column.type)))}; "
            f"give {name} as {_WANTED.get(name, 'numbers')}",
        )


def card_columns(arrays: Mapping[str, pa.Array], size: int, place: Place) -> Columns:
    """`arrays` is by field. A null, like a missing column, is 0 or never."""
    counts, times, dwell = (_decoded(arrays.get(name)) for name in Columns._fields)
    return Columns(
        np.zeros(size, np.int64) if counts is None else _counts(counts, place),
        np.full(size, np.nan) if times is None else _times("last_accessed", times, place),
        np.zeros(size) if dwell is None else _weights(dwell, place),
    )


def rule_array(name: str, array: pa.Array, place: Place, unit: str = "row") -> NDArray[Any]:
    """As `rule_values`. `unit` is what an error counts in."""
    if name == "created_at":
        times = _decoded(array)
        return np.full(len(array), np.nan) if times is None else _times(name, times, place)
    if types.is_boolean(array.type) and name != "replaced_by":
        return np.asarray(array.fill_null(False).to_numpy(zero_copy_only=False))
    # These columns repeat a few values, so each is read once.
    with suppress(CellError, pa.ArrowException):
        encoded = array.cast(_stored(array.type)).dictionary_encode("encode")
        distinct = rule_values(name, place.cells(name, encoded.dictionary), place.spelling)
        return np.asarray(distinct[encoded.indices.to_numpy()])
    return rule_values(name, replace(place.cells(name, array), unit=unit), place.spelling)


def card_ids(array: pa.Array, place: Place, rows: Integers) -> list[str]:
    return _parsed_ids(_values(taken(array, rows)), place, rows)


def id_array(cells: pa.Array, place: Place, rows: Integers) -> pa.Array:
    """`cells` are the id column's at `rows`. Those that need no mending stay in Arrow."""
    if types.is_integer(cells.type) or is_text(cells.type):
        ids = cells.cast(TEXT)
        if not ids.null_count and _are_bare(ids):
            return ids
    return texts(_parsed_ids(_values(cells), place, rows))


def taken(array: pa.Array, rows: Integers) -> pa.Array:
    """`rows` ascend. A dictionary is left behind, since it may be far larger than they are."""
    if array.type in (pa.string_view(), pa.binary_view()):  # views have no take
        array = array.cast(TEXT if is_text(array.type) else pa.large_binary())
    array = array if len(rows) == len(array) else pc.take(array, rows)
    return array.dictionary_decode() if types.is_dictionary(array.type) else array


def _are_bare(ids: pa.Array) -> bool:
    """Whether each starts and ends with a visible ASCII character."""
    _, offsets, text = ids.buffers()
    edges = np.frombuffer(offsets, np.int64, len(ids) + 1, 8 * ids.offset)
    if not np.diff(edges).all():
        return False
    ends = np.frombuffer(text, np.int8)[np.concatenate([edges[:-1], edges[1:] - 1])]
    return bool(ends.min() > ord(" "))


def _parsed_ids(cells: list[Any], place: Place, rows: Integers) -> list[str]:
    kinds = set(map(type, cells))
    if kinds <= {int} or (kinds == {str} and all(cells := list(map(str.strip, cells)))):
        return list(map(str, cells))
    places = (place.start + 1 + rows).tolist()
    return parse_ids(Column(place.file, "id", cells, places, "row"))


def _stored(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if types.is_dictionary(kind) else getattr(kind, "storage_type", kind)


def _is_bytes(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary(16))


def _decoded(array: pa.Array | None) -> pa.Array | None:
    if array is None or types.is_null(array.type):
        return None
    if array.type != _stored(array.type):
        array = array.cast(_stored(array.type))
    # Arrow rounds a decimal correctly only by way of its digits.
    return array.cast(pa.string()).cast(pa.float64()) if types.is_decimal(array.type) else array


def _values(array: pa.Array) -> list[Any]:
    kind = _stored(array.type)
    array = array.cast(pa.string() if types.is_decimal(kind) else kind)
    if kind == pa.binary(16):
        return [cell and str(UUID(bytes=cell)) for cell in array.to_pylist()]
    cells: list[Any] = array.to_pylist()
    return list(map(_as_text, cells)) if _is_bytes(kind) else cells


def _as_text(cell: bytes | None) -> str | bytes | None:
    try:
        return cell and cell.decode()
    except UnicodeDecodeError:
        return cell


def _floats(array: pa.Array) -> Floats:
    """With NaN for null."""
    return np.asarray(array.to_numpy(zero_copy_only=False), np.float64)


def _counts(array: pa.Array, place: Place) -> Integers:
    if types.is_floating(array.type):
        real = _floats(array)
        array = pa.array(np.where(np.isnan(real), 0, real))
    if not is_text(array.type):
        try:
            whole = array.cast(pa.int64())
        except pa.ArrowException:
            pass
        else:
            counts: Integers = (whole.fill_null(0) if whole.null_count else whole).to_numpy()
            if counts.min() >= 0:
                return counts
    return parse_counts(place.cells("access_count", array), place.spelling.decimal)


def _weights(array: pa.Array, place: Place) -> Floats:
    if not is_text(array.type):
        real = array.cast(pa.float64(), safe=False)
        weights = _floats(real.fill_null(0) if real.null_count else real)
        if math.isnan(least := weights.min()):
            weights = np.where(np.isnan(weights), 0, weights)
            least = weights.min()
        if least >= 0 and weights.max() < math.inf:
            return weights
    return parse_weights(place.cells("dwell", array), place.spelling.weight_decimal)


def _seconds(timestamps: pa.Array) -> Floats:
    """Reads the buffers, because `to_numpy` is four times as slow where there are nulls."""
    validity, data = timestamps.buffers()
    start, stop = timestamps.offset, timestamps.offset + len(timestamps)
    ticks, unit = np.frombuffer(data, np.int64, stop)[start:], timestamps.type.unit
    # Whole microseconds convert exactly, and are all that is kept of a time in text.
    seconds: Floats = ticks // 1000 / 1e6 if unit == "ns" else ticks / _PER_SECOND[unit]
    if timestamps.null_count:
        nulls = np.unpackbits(~np.frombuffer(validity, np.uint8), count=stop, bitorder="little")
        seconds[nulls[start:].view(bool).nonzero()] = np.nan
    return seconds


def _times(name: str, array: pa.Array, place: Place) -> Floats:
    if types.is_date(array.type):
        array = array.cast(pa.timestamp("ms"))
    if types.is_timestamp(array.type):
        return _seconds(array)
    spelling = place.spelling
    if is_text(array.type):
        cells = place.cells(name, array)
        return parse_times(cells, spelling.date_order, spelling.serial_days)
    numbers = _floats(array)
    times, unread = numbers.copy(), np.abs(numbers) >= 1e7
    for least, most, per_second in _UNIX_SIZES:
        if unread.any():
            of_size = (numbers >= least) & (numbers < most)
            np.divide(numbers, per_second, out=times, where=of_size)
            unread &= ~of_size
    rows = np.flatnonzero(unread)
    places = (place.start + 1 + rows).tolist()
    times[rows] = parse_times(Column(place.file, name, numbers[rows].tolist(), places, "row"))
    return times
