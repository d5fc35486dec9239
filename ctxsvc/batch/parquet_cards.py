"""Whole cards from Parquet and to it, for import and export."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ctxsvc.adapters.files.card_chunks import CardChunk, object_chunk
from ctxsvc.adapters.files.card_fields import map_fields
from ctxsvc.adapters.files.cards import card_records
from ctxsvc.adapters.files.spelling import Spelling
from ctxsvc.adapters.files.text import file_error, quoted
from ctxsvc.batch.arrow_columns import Place
from ctxsvc.batch.arrow_values import json_cells
from ctxsvc.batch.input_file import InputFile
from ctxsvc.batch.row_groups import opened, reader
from ctxsvc.memory.card import Card, sources_json
from ctxsvc.memory.metadata import metadata_json

_YEAR_1, _YEAR_10000 = -62_135_596_800, 253_402_300_800


def read_parquet_records(file: InputFile, spelling: Spelling) -> list[dict[str, Any]]:
    """As `read_card_records`."""
    return card_records([parquet_chunk(file)], spelling)


def parquet_chunk(file: InputFile) -> CardChunk:
    """A row is read as a JSON object with the same values would be."""
    with opened(file) as stream:
        table = reader(stream, is_remote=file.store is not None).read()
        names = table.column_names
        if twice := [name for name in names if names.count(name) > 1]:
            raise file_error(file.name, f"has two columns {quoted(twice[0])}; rename one")
        id_at = map_fields(names, file.name).get("id")
        columns = [
            Place(file.name).cells("id", column).cells if at == id_at else json_cells(column)
            for at, column in enumerate(table.columns)
        ]
    cards = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    return object_chunk(cards, file.name, range(1, len(cards) + 1), "row")


def as_parquet(cards: Sequence[Card]) -> bytes:
    """`metadata` is JSON text, since each card's may have its own keys. So is `sources`."""

    def column(field: str, kind: pa.DataType) -> pa.Array:
        return pa.array([getattr(card, field) for card in cards], kind)

    columns = {
        **{field: column(field, pa.string()) for field in ("id", "text", "title", "summary")},
        "access_count": column("access_count", pa.int64()),
        "last_accessed": _times([card.last_accessed for card in cards]),
        "dwell": column("dwell", pa.float64()),
        "created_at": _times([card.created_at for card in cards]),
        "pinned": column("pinned", pa.bool_()),
        "always": pa.array([bool(card.always) for card in cards], pa.bool_()),
        **{field: column(field, pa.string()) for field in ("level", "replaced_by")},
        "metadata": pa.array(
            [metadata_json("metadata", card.metadata or {}) for card in cards], pa.string()
        ),
        "stated_at": _times([card.stated_at for card in cards]),
        "sources": pa.array([sources_json(card) or None for card in cards], pa.string()),
    }
    content = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), content)
    return bytes(content.getvalue())


def _times(seconds: list[Any]) -> pa.Array:
    """Timestamps, unless one is no date: an older release stored times in any unit."""
    if not all(time is None or _YEAR_1 <= time < _YEAR_10000 for time in seconds):
        return pa.array(seconds, pa.float64())
    ticks = [None if time is None else round(time * 1e6) for time in seconds]
    return pa.array(ticks, pa.timestamp("us", "UTC"))
