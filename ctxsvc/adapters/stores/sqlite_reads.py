"""Reads items and vectors in a few large rows, since a thread gives up the GIL at each one."""

import sqlite3
from binascii import unhexlify
from collections.abc import Iterable, Sequence
from functools import partial
from io import BytesIO
from operator import attrgetter
from typing import Any

import orjson

from ctxsvc.adapters.stores.tables import HEAD
from ctxsvc.state.store import Head, Item, Key, Snapshot, StoredVectors, Version

NAMED = "things WHERE tenant = ? AND kind = ? AND name = ?"
VERSION = f"SELECT id, revision FROM {NAMED}"

_ITEMS_AT_ONCE = 2048
_LARGEST_PACKED = 16 * 1024  # a larger body is fetched alone

# Before 3.37, SQLite ends what it has joined at the first zero byte.
_NEEDS_HEX = sqlite3.sqlite_version_info < (3, 37)

_ROWIDS = "SELECT json_group_array(rowid) FROM items WHERE thing = ?"
_ROWIDS_OF_KEYS = f"{_ROWIDS} AND key IN (SELECT value FROM json_each(?))"
# The bodies stay out of the JSON, which would read each byte twice more.
_ITEMS = f"""
    SELECT json_group_array(key), json_group_array(position), json_group_array(size),
        json_group_array(number) FILTER (WHERE size > {_LARGEST_PACKED}),
        CAST(group_concat({{body}}, '') FILTER (WHERE size <= {_LARGEST_PACKED}) AS BLOB)
    FROM (
        SELECT items.rowid AS number, items.key, position, length(body) AS size, body
        FROM json_each(?) AS wanted CROSS JOIN items ON items.rowid = wanted.value
    )
"""
_VECTORS = """
    SELECT json_group_array(wanted.key), json_group_array(checksum),
        json_group_array(length(body)), CAST(group_concat({body}, '') AS BLOB)
    FROM json_each(?3) AS wanted CROSS JOIN vectors
    ON thing = ?1 AND vectors.key = wanted.value AND model = ?2
"""
_LOGGED = "SELECT count(*), group_concat(keys) FROM changes WHERE thing = ? AND revision > ?"

_item = partial(tuple.__new__, Item)  # as its `_make`, with no call into Python


def read(key: Key, since: Version | None, database: sqlite3.Connection) -> Snapshot | None:
    row = database.execute(f"SELECT {HEAD} FROM {NAMED}", key).fetchone()
    if row is None:
        return None
    head = Head(*row)
    touched = _touched(database, head, since) if since and head.continues(since) else None
    if touched is None:
        found = database.execute(_ROWIDS, (head.id,))
    else:
        found = database.execute(_ROWIDS_OF_KEYS, (head.id, _json(list(touched))))
    # In the order of the file, so that each page is read once.
    rowids = sorted(orjson.loads(found.fetchone()[0]))
    items: list[Item] = []
    for start in range(0, len(rowids), _ITEMS_AT_ONCE):
        items += _items(database, rowids[start : start + _ITEMS_AT_ONCE])
    items.sort(key=attrgetter("position"))
    removed = sorted(touched.difference(item.key for item in items)) if touched else []
    return Snapshot(head, items, removed, whole=touched is None)


def vectors(
    thing: int, model: str, keys: Sequence[str], database: sqlite3.Connection
) -> StoredVectors:
    (places, checksums, sizes), bodies = _packed(database, _VECTORS, thing, model, _json(keys))
    return StoredVectors(places, checksums, sizes, bodies)


def _touched(database: sqlite3.Connection, head: Head, since: Version) -> set[str] | None:
    count, lists = database.execute(_LOGGED, since).fetchone()
    if count != head.revision - since.revision:
        return None
    return {key for keys in orjson.loads(f"[{lists or ''}]") for key in keys}


def _items(database: sqlite3.Connection, rowids: list[int]) -> Iterable[Item]:
    (keys, positions, sizes, large), packed = _packed(database, _ITEMS, _json(rowids))
    take, alone = BytesIO(packed).read, map(partial(_body, database), large)
    bodies = [take(size) if size <= _LARGEST_PACKED else next(alone) for size in sizes]
    return map(_item, zip(keys, positions, bodies, strict=True))


def _body(database: sqlite3.Connection, rowid: int) -> bytes:
    body: bytes = database.execute("SELECT body FROM items WHERE rowid = ?", (rowid,)).fetchone()[0]
    return body


def _packed(
    database: sqlite3.Connection, sql: str, *arguments: int | str
) -> tuple[list[Any], bytes]:
    """The lists that a query gives as JSON, and its bodies end to end."""
    sql = sql.format(body="hex(body)" if _NEEDS_HEX else "body")
    [(*lists, joined)] = database.execute(sql, arguments)
    bodies = joined or b""
    return list(map(orjson.loads, lists)), unhexlify(bodies) if _NEEDS_HEX else bodies


def _json(values: Sequence[int | str]) -> str:
    return orjson.dumps(values).decode()
