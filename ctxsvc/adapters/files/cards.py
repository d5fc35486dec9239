"""Cards from CSV, TSV, JSON and JSON Lines.

A job too large for memory calls `parse_card_table` on each of `read_card_chunks`. If that raises
`Ambiguous`, it passes all the chunks to `settle_spelling` and goes on with the result.
"""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctxsvc.adapters.files.card_chunks import CardChunk, read_card_chunks
from ctxsvc.adapters.files.card_fields import (
    EXPOSURE_FIELDS,
    TIME_FIELDS,
    check_misspelling,
    find_column,
)
from ctxsvc.adapters.files.columns import ABSENT, Ambiguous, Column, is_blank
from ctxsvc.adapters.files.dates import DateOrder, parse_times
from ctxsvc.adapters.files.numbers import DecimalMark, is_missing, parse_counts, parse_weights
from ctxsvc.adapters.files.spelling import Spelling, settle_spelling
from ctxsvc.adapters.files.text import StrPath, file_error, quoted
from ctxsvc.base import checks, jsontext
from ctxsvc.errors import InvalidArgument
from ctxsvc.memory.card import LEVELS, CardSource
from ctxsvc.memory.metadata import parsed_metadata

OTHER_FIELDS = ("always", "level", "replaced_by", "metadata", "stated_at", "sources")
_NO_SUCCESSOR = ("0", "0.0", "false")
_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "x", "1", "1.0", "1,0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0", "0,0"), False),
}


@dataclass(frozen=True, slots=True, eq=False)
class CardTable:
    """Cards as parallel columns. One that the file lacks is all 0, or never accessed."""

    ids: list[str]
    access_count: NDArray[np.int64]
    last_accessed: NDArray[np.float64]
    dwell: NDArray[np.float64]


def read_card_records(
    path: StrPath,
    *,
    date_order: DateOrder | None = None,
    decimal: DecimalMark | None = None,
    encoding: str | None = None,
) -> list[dict[str, Any]]:
    """Each card's typed fields. Those it lacks are left out, but a blank time is None.

    Columns that hold no field become metadata.
    """
    given = Spelling(date_order=date_order, decimal=decimal)
    return card_records(list(read_card_chunks(path, encoding=encoding)), given)


def card_records(chunks: Sequence[CardChunk], given: Spelling) -> list[dict[str, Any]]:
    """As `read_card_records`, from all the chunks of a file."""
    try:
        return [record for chunk in chunks for record in _parse_records(chunk, given)]
    except Ambiguous:
        settled = settle_spelling(chunks, given)
    return [record for chunk in chunks for record in _parse_records(chunk, settled)]


def parse_card_table(chunk: CardChunk, spelling: Spelling) -> CardTable:
    """One chunk's columns. Raises Ambiguous for a cell that `spelling` leaves open."""
    columns, size = chunk.columns, chunk.size
    ids, counts, times, dwell = (columns.get(field) for field in ("id", *EXPOSURE_FIELDS))
    return CardTable(
        parse_ids(ids) if ids else [str(chunk.start + row) for row in range(1, size + 1)],
        parse_counts(counts, spelling.decimal) if counts else np.zeros(size, np.int64),
        spelled_times(times, spelling) if times else np.full(size, np.nan),
        parse_weights(dwell, spelling.weight_decimal) if dwell else np.zeros(size),
    )


def parse_ids(column: Column) -> list[str]:
    return column.parse(lambda cell: _required_text(cell).strip())


def parse_flags(field: str, column: Column) -> list[bool | None]:
    """Of `pinned` or `always`. An `always` that is no flag is metadata, and so is not refused."""
    return column.parse(_flag if field == "pinned" else _flag_or_none)


def successor(cell: object) -> str:
    """The id in a `replaced_by` cell. Empty where a program or a person has written "none"."""
    if type(cell) not in (str, int, float) or is_missing(cell):
        return ""
    text = cell if isinstance(cell, str) else _text(cell)
    return "" if text.strip().lower() in _NO_SUCCESSOR else text


def absent_fields(
    fields: Collection[str], others: Sequence[str], file: str, cards: int
) -> tuple[str, ...]:
    """The exposure fields that a file lacks, if it can be ranked without them."""
    absent = tuple(field for field in EXPOSURE_FIELDS if field not in fields)
    check_misspelling(fields, others, file)
    # With unknown columns about, a missing one may be among them under another name.
    if cards and (others or absent == EXPOSURE_FIELDS):
        _require([field for field in absent if field != "dwell"], others, file)
    return absent


def _require(missing: Sequence[str], others: Sequence[str], file: str) -> None:
    if missing:
        names = ", ".join(map(quoted, others[:8]))
        mend = f"add one, or give that name to one of {names}" if names else "add one"
        raise file_error(file, f"has no {missing[0]} column; {mend}")


def _parse_records(chunk: CardChunk, spelling: Spelling) -> list[dict[str, Any]]:
    if chunk.size:
        _require([f for f in ("id", "text") if f not in chunk.columns], chunk.others, chunk.file)
    check_misspelling(chunk.columns, chunk.others, chunk.file)
    records: list[dict[str, Any]] = [{} for _ in range(chunk.size)]
    for field, column in chunk.columns.items():
        values = _field_values(column, spelling)
        for record, cell, value in zip(records, column.cells, values, strict=True):
            if value is not None or (field in TIME_FIELDS and cell is not ABSENT):
                record[field] = value
    for record, rest in zip(records, chunk.rest(), strict=True):
        record |= _other_fields(rest)
    return records


@lru_cache(maxsize=16)
def _names_of_other_fields(names: tuple[str, ...]) -> dict[str, str]:
    found = {field: find_column(field, names) for field in OTHER_FIELDS}
    return {field: name for field, name in found.items() if name}


def _other_fields(rest: dict[str, Any]) -> dict[str, Any]:
    """A cell that is named as a card's field is that, if it can be. The others are metadata."""
    names = _names_of_other_fields(tuple(rest))
    cells = {field: rest[name] for field, name in names.items()}
    fields: dict[str, Any] = {}
    if (always := _flag_or_none(cells.get("always"))) is not None:
        fields["always"] = always
    if cells.get("level") in LEVELS:
        fields["level"] = cells["level"]
    if type(cells.get("replaced_by")) in (str, int, float):
        fields["replaced_by"] = successor(cells["replaced_by"])
    given = cells.get("metadata")
    if isinstance(given, str):
        with suppress(InvalidArgument):
            given = parsed_metadata("metadata", given)
    if isinstance(given, dict):
        fields["metadata"] = given
    with suppress(InvalidArgument):
        fields["stated_at"] = checks.unix_time("stated_at", cells.get("stated_at"))
    with suppress(ValueError, TypeError):
        listed = cells.get("sources")
        listed = jsontext.loads(listed.encode()) if isinstance(listed, str) else listed
        if listed and all(each.keys() == set(CardSource.__slots__) for each in map(dict, listed)):
            fields["sources"] = [CardSource(**each) for each in listed]
    taken = {names[field] for field in fields}
    others = {key: cell for key, cell in rest.items() if key not in taken and cell is not None}
    if not others:
        return fields
    # Where a name is in both places, the whole of `metadata` stays under its own.
    inner = fields.get("metadata", {})
    return fields | {"metadata": others | ({"metadata": inner} if others.keys() & inner else inner)}


def _field_values(column: Column, spelling: Spelling) -> list[Any]:
    """A column as Python values, with None where a cell is blank."""
    match column.field:
        case "id":
            return parse_ids(column)
        case "text":
            return column.parse(_required_text)
        case "title" | "summary":
            return column.parse(lambda cell: _text(cell).strip() or None)
        case "pinned":
            return parse_flags("pinned", column)
        case "access_count":
            numbers = parse_counts(column, spelling.decimal).tolist()
        case "dwell":
            numbers = parse_weights(column, spelling.weight_decimal).tolist()
        case _:
            return [None if math.isnan(t) else t for t in spelled_times(column, spelling).tolist()]
    return [None if is_missing(c) else n for c, n in zip(column.cells, numbers, strict=True)]


def spelled_times(column: Column, spelling: Spelling) -> NDArray[np.float64]:
    return parse_times(column, spelling.date_order, spelling.serial_days)


def _text(cell: object) -> str:
    if isinstance(cell, str):
        try:
            cell.encode()
        except UnicodeEncodeError:
            raise InvalidArgument("has half of a surrogate pair; remove it") from None
        return cell
    if type(cell) in (int, float):
        return str(cell).removesuffix(".0")
    if cell is None:
        return ""
    raise InvalidArgument("is not text; give a string")


def _required_text(cell: object) -> str:
    if not (text := _text(cell)) or text.isspace():
        raise InvalidArgument("is empty; fill it in, or remove the card")
    return text


def _flag(cell: object) -> bool | None:
    if is_blank(cell):
        return None
    if (flag := _flag_or_none(cell)) is None:
        raise InvalidArgument("is neither true nor false; give one of them")
    return flag


def _flag_or_none(cell: object) -> bool | None:
    return _FLAGS.get(str(cell).strip().lower())
