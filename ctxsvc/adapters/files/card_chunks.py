"""The cells of a card file, by field and not yet parsed, whether it is a table or JSON."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any

from ctxsvc.adapters.files.card_fields import (
    TEXT_FIELDS,
    TIME_FIELDS,
    count_fields,
    field_of,
    map_fields,
    other_names,
)
from ctxsvc.adapters.files.card_ids import id_candidates
from ctxsvc.adapters.files.columns import ABSENT, Column
from ctxsvc.adapters.files.json_values import ROUNDING_DECODER, is_object_list, json_values
from ctxsvc.adapters.files.spreadsheet import original_texts
from ctxsvc.adapters.files.tables import HEADER_LINES, Layout, Row, read_rows, sniff_layout
from ctxsvc.adapters.files.text import StrPath, file_error, file_name, read_lines
from ctxsvc.base.checks import kind_of

CHUNK_ROWS = 32_768
EXPORT_KEY = "ctxsvc_export"

_JSON_START = re.compile(r"""\s*(?:\{\s*["'}]|\[\s*[\[\]{])""")
_JSON_ENDINGS = (".json", ".jsonl", ".ndjson")
_WRAPPER_KEYS = ("cards", "items", "data", "records", "rows", "results")
_TOTAL = re.compile(r"(?:Grand [Tt]|T)otals?:?|(?:GRAND )?TOTALS?:?")


def _no_column(name: str) -> Column:
    raise KeyError(name)


@dataclass(frozen=True, slots=True)
class CardChunk:
    """Consecutive cards of one file, which has `start` cards before them.

    `others` names the columns that hold no field. `delimiter` is None for JSON. Where there is no
    id column, `candidates` has those that might serve as one, by name. `rest` gives, for each
    card, the cells that hold no field, by name. `column` gives any one of `names`, which are all
    the columns as the file spells them. `export` is the whole document, if it is an export.
    """

    file: str
    start: int
    size: int
    columns: dict[str, Column]
    others: Sequence[str]
    delimiter: str | None
    candidates: Mapping[str, Column] | None = None
    rest: Callable[[], list[dict[str, Any]]] = list
    names: Sequence[str] = ()
    column: Callable[[str], Column] = _no_column
    export: Mapping[str, Any] | None = None

    def with_id(self, name: str | None) -> "CardChunk":
        """This chunk, with one of its candidates as the id column."""
        if name is None or not self.candidates:
            return self
        others = [other for other in self.others if other != name]
        return replace(self, columns={"id": self.candidates[name], **self.columns}, others=others)


def read_card_chunks(
    path: StrPath, *, rows: int = CHUNK_ROWS, encoding: str | None = None
) -> Iterator[CardChunk]:
    """At least one chunk. A table needs memory for `rows` rows; JSON comes as a single chunk."""
    name, lines = file_name(path), read_lines(path, encoding)
    top = list(islice(lines, HEADER_LINES))
    if layout := table_layout(path, top):
        yield from table_chunks(chain(top, lines), layout, name, rows=rows)
    else:
        yield _json_chunk("".join(chain(top, lines)), name)


def table_layout(path: StrPath, top: Sequence[str]) -> Layout | None:
    """The layout of the card file whose first lines are `top`, or None if it is JSON."""
    name, beginning = file_name(path), "".join(line[:200] for line in top)
    if not beginning.strip():
        raise file_error(name, "is empty; give a table with a header row, or JSON")
    layout = None if _JSON_START.match(beginning) else sniff_layout(top, count_fields)
    named_json = os.fspath(path).lower().endswith(_JSON_ENDINGS)
    if _JSON_START.match(beginning) or (named_json and (not layout or "{" in beginning)):
        return None
    if layout is None:
        raise file_error(
            name,
            "has no header row that names a card's fields; "
            "start it with a line such as id,access_count,last_accessed,dwell",
        )
    return layout


def table_chunks(
    lines: Iterable[str], layout: Layout, name: str, *, rows: int = CHUNK_ROWS, start: int = 0
) -> Iterator[CardChunk]:
    """A table's chunks, passing over `start` cards that are known to take one line each."""
    fields = map_fields(layout.header, f"{name}, line {layout.header_line}")
    others = other_names(layout.header)
    maybe_ids = {other: layout.header.index(other) for other in id_candidates(layout.header)}
    # The last line passed over stands in for the header.
    resumed = replace(layout, header_line=layout.header_line + start)
    body = _without_total(read_rows(lines, resumed, name), fields)
    while (batch := list(islice(body, rows))) or start == 0:
        column = partial(_column, name, layout, batch, [line for line, _ in batch])
        columns = {field: column(field, index) for field, index in fields.items()}
        candidates = {other: column("id", index) for other, index in maybe_ids.items()}
        rest = partial(_rest_of_rows, layout, batch, fields)
        yield CardChunk(
            name,
            start,
            len(batch),
            columns,
            others,
            layout.delimiter,
            candidates,
            rest,
            layout.header,
            partial(_named_column, name, layout, batch),
        )
        start += rows


def _column(
    file: str, layout: Layout, rows: list[Row], places: list[int], field: str, index: int
) -> Column:
    cells = [row[index] for _, row in rows]
    if field in TEXT_FIELDS:
        cells = original_texts(cells, layout.header)
    return Column(file, field, cells, places)


def _named_column(file: str, layout: Layout, rows: list[Row], name: str) -> Column:
    """An empty cell is None."""
    index = layout.header.index(name)
    cells = original_texts([row[index] for _, row in rows], layout.header)
    return Column(file, name, [cell or None for cell in cells], [line for line, _ in rows])


def _rest_of_rows(layout: Layout, rows: list[Row], fields: dict[str, int]) -> list[dict[str, Any]]:
    """Padding and empty cells are left out. A second column of one name gains its number."""
    rest: list[dict[str, Any]] = [{} for _ in rows]
    for index, name in enumerate(layout.header):
        if name and index not in fields.values():
            key = name if layout.header.index(name) == index else f"{name} {index + 1}"
            cells = original_texts([row[index] for _, row in rows], layout.header)
            for card, cell in zip(rest, cells, strict=True):
                if unpadded := cell.rstrip():
                    card[key] = unpadded
    return rest


def _rest_of_objects(
    cards: list[dict[str, Any]], keys_by_shape: dict[tuple[str, ...], dict[str, str]]
) -> list[dict[str, Any]]:
    taken = {shape: {"", *keys.values()} for shape, keys in keys_by_shape.items()}
    shapes = (taken[tuple(card)] for card in cards)
    return [
        {key: value for key, value in card.items() if key not in fields}
        for card, fields in zip(cards, shapes, strict=True)
    ]


def _without_total(rows: Iterator[Row], fields: dict[str, int]) -> Iterator[Row]:
    """Leaves out a spreadsheet's last row of sums: labelled Total, with no text and no time."""
    last = next(rows, None)
    if last is None:
        return
    for row in rows:
        yield last
        last = row
    cells = [cell.strip() for cell in last[1]]
    label = next(cell for cell in cells if cell)
    own = {cells[fields[f]] for f in ("text", *TIME_FIELDS) if f in fields}
    if not (_TOTAL.fullmatch(label) and own <= {"", label}):
        yield last


def _json_chunk(text: str, name: str) -> CardChunk:
    values = list(json_values(text, name, ROUNDING_DECODER))
    if len(values) > 1 and all(is_card(value) for _, value in values):
        unit, places, cards = "line", [line for line, _ in values], [card for _, card in values]
    else:
        cards = [
            card
            for line, value in values
            for card in _cards_in(value, name if len(values) == 1 else f"{name}, line {line}")
        ]
        unit, places = "card", list(range(1, len(cards) + 1))
    chunk = object_chunk(cards, name, places, unit)
    is_export = len(values) == 1 and isinstance(values[0][1], dict) and EXPORT_KEY in values[0][1]
    return replace(chunk, export=values[0][1]) if is_export else chunk


def object_chunk(
    cards: list[Any],
    name: str,
    places: Sequence[int],
    unit: str,
    *,
    start: int = 0,
    file_keys: Sequence[str] = (),
) -> CardChunk:
    """Cards that are dicts. `file_keys` are those of the whole file, if these are a part of it."""
    # Cards mostly share their keys, so each set of keys is mapped once.
    keys_by_shape: dict[tuple[str, ...], dict[str, str]] = {}
    cells: dict[str, list[Any]] = {
        field: [ABSENT] * len(cards) for field in map(field_of, file_keys) if field
    }
    for index, (place, card) in enumerate(zip(places, cards, strict=True)):
        if not isinstance(card, dict):
            raise file_error(
                f"{name}, {unit} {place}", f"is {kind_of(card)}; give each card as an object"
            )
        shape = tuple(card)
        if shape not in keys_by_shape:
            fields = map_fields(shape, f"{name}, {unit} {place}")
            keys_by_shape[shape] = {field: shape[at] for field, at in fields.items()}
            cells |= {field: [ABSENT] * len(cards) for field in fields if field not in cells}
        for field, key in keys_by_shape[shape].items():
            cells[field][index] = card[key]
    columns = {field: Column(name, field, cells[field], places, unit) for field in cells}
    keys = list(dict.fromkeys(chain(file_keys, *keys_by_shape)))

    def column(key: str) -> Column:
        return Column(name, key, [card.get(key) for card in cards], places, unit)

    candidates = {key: replace(column(key), field="id") for key in id_candidates(keys)}
    rest = partial(_rest_of_objects, cards, keys_by_shape)
    others = other_names(keys)
    return CardChunk(name, start, len(cards), columns, others, None, candidates, rest, keys, column)


def is_card(value: Any) -> bool:
    if not isinstance(value, dict) or isinstance(value.get("cards"), list | dict):
        return False
    own = {field_of(key) for key, cell in value.items() if not isinstance(cell, list | dict)}
    # A wrapper may have a "count", an "id" or a "title" too.
    if any(isinstance(value.get(key), list | dict) for key in _WRAPPER_KEYS):
        return not own.isdisjoint(("text", "last_accessed", "dwell"))
    return bool(own - {None})


def _cards_in(document: Any, place: str) -> list[Any]:
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        raise file_error(place, f"is {kind_of(document)}; give a list of cards")
    if document.keys() == {"ids", "scores"}:  # a stored collection's ranking
        document = {"id": document["ids"], "score": document["scores"]}
    for key in _WRAPPER_KEYS:
        if isinstance(document.get(key), list | dict) and not is_card(document):
            return _cards_in(document[key], place)
    lists = [value for value in document.values() if is_object_list(value)]
    lists = [value for value in lists if count_fields(list(value[0])) > 1]
    if len(lists) == 1:
        return list(lists[0])
    named = {key: value for key, value in document.items() if field_of(key)}
    if named and all(isinstance(value, list) for value in named.values()):
        return _from_columns({k: v for k, v in document.items() if isinstance(v, list)}, place)
    if is_card(document):
        return [document]
    if document and all(isinstance(value, dict) for value in document.values()):
        if all(map(is_card, document.values())):
            return [_with_id(card, key) for key, card in document.items()]
        # pandas writes each column as an object keyed by row.
        labels = dict.fromkeys(chain(*document.values()))
        return [
            {"": label} | {key: column.get(label) for key, column in document.items()}
            for label in labels
        ]
    raise file_error(place, 'holds no cards; give a list of objects, or one under "cards"')


def _with_id(card: dict[str, Any], key: str) -> dict[str, Any]:
    return card if "id" in map(field_of, card) else {"id": key, **card}


def _from_columns(columns: dict[str, list[Any]], place: str) -> list[dict[str, Any]]:
    sizes = {key: len(cells) for key, cells in columns.items() if field_of(key)}
    if len(set(sizes.values())) > 1:
        lengths = ", ".join(f"{key!r} has {size}" for key, size in sizes.items())
        raise file_error(place, f"has columns of unequal length ({lengths}); make them equal")
    even = {key: cells for key, cells in columns.items() if len(cells) in sizes.values()}
    rows: Iterable[tuple[Any, ...]] = zip(*even.values(), strict=True)
    return [dict(zip(even, row, strict=True)) for row in rows]
