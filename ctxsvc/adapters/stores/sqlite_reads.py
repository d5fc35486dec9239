"""Reads items and vectors in a few large rows, since a thread gives up the GIL at each one."""

import sqlite3
from binascii import unhexlify
from collections.abc import Sequence
from functools import partial
from io import BytesIO
from operator import attrgetter

import orjson

from ctxsvc.adapters.stores.tables import HEAD
from ctxsvc.state.store import Head, Item, Key, Snapshot, Vector, Version

NAMED = "things WHERE tenant = ? AND kind = ? AND name = ?"
VERSION = f"SELECT id, revision FROM {NAMED}"

_ITEMS_AT_ONCE = 2048
_LARGEST_PACKED = 16 * 1024  # a larger body is given as @ and its row id, and fetched alone

_PACKED = f"""
    SELECT max(key), json_group_array(key), json_group_array(position), group_concat(body) FROM (
        SELECT key, position,
            CASE WHEN length(body) > {_LARGEST_PACKED} THEN '@' || rowid ELSE hex(body) END AS body
        FROM items WHERE thing = ? AND {{which}} ORDER BY key LIMIT {_ITEMS_AT_ONCE}
    )
"""
_FROM_KEY = _PACKED.format(which="key >= ?")
_AFTER_KEY = _PACKED.format(which="key > ?")
_BY_KEYS = _PACKED.format(which="key IN (SELECT value FROM json_each(?))")
# The bodies stay out of the JSON, which would read each byte twice more.
_VECTORS = """
    SELECT json_group_array(vectors.key), json_group_array(checksum),
        json_group_array(length(body)), CAST(group_concat(hex(body), '') AS BLOB)
    FROM json_each(?3) AS wanted CROSS JOIN vectors
    ON thing = ?1 AND vectors.key = wanted.value AND model = ?2
"""
_LOGGED = "SELECT count(*), group_concat(keys) FROM changes WHERE thing = ? AND revision > ?"

# As their `_make`, with no call into Python.
_item, _vector = partial(tuple.__new__, Item), partial(tuple.__new__, Vector)


def read(key: Key, since: Version | None, database: sqlite3.Connection) -> Snapshot | None:
    row = database.execute(f"SELECT {HEAD} FROM {NAMED}", key).fetchone()
    if row is None:
        return None
    head = Head(*row)
    touched = _touched(database, head, since) if since and head.continues(since) else None
    items: list[Item] = []
    if touched is None:
        sql, last = _FROM_KEY, ""
        while True:
            last, some = _unpack(database, sql, head.id, last)
            items += some
            if len(some) < _ITEMS_AT_ONCE:
                break
            sql = _AFTER_KEY
    else:
        keys = list(touched)
        for start in range(0, len(keys), _ITEMS_AT_ONCE):
            wanted = orjson.dumps(keys[start : start + _ITEMS_AT_ONCE]).decode()
            items += _unpack(database, _BY_KEYS, head.id, wanted)[1]
    items.sort(key=attrgetter("position"))
    removed = sorted(touched.difference(item.key for item in items)) if touched else []
    return Snapshot(head, items, removed, whole=touched is None)


def vectors(
    thing: int, model: str, keys: Sequence[str], database: sqlite3.Connection
) -> list[Vector]:
    [(*columns, packed)] = database.execute(_VECTORS, (thing, model, orjson.dumps(keys).decode()))
    found, checksums, sizes = map(orjson.loads, columns)
    bodies = map(BytesIO(unhexlify(packed or b"")).read, sizes)
    return list(map(_vector, zip(found, checksums, bodies, strict=True)))


def _touched(database: sqlite3.Connection, head: Head, since: Version) -> set[str] | None:
    count, lists = database.execute(_LOGGED, since).fetchone()
    if count != head.revision - since.revision:
        return None
    return {key for keys in orjson.loads(f"[{lists or ''}]") for key in keys}


def _unpack(
    database: sqlite3.Connection, sql: str, thing: int, which: str
) -> tuple[str, list[Item]]:
    """The greatest key, and the items."""
    last, keys, positions, packed = database.execute(sql, (thing, which)).fetchone()
    if last is None:
        return "", []
    packed = packed or ""  # which one empty body may leave as NULL
    bodies = map(partial(_body, database) if "@" in packed else unhexlify, packed.split(","))
    rows = zip(orjson.loads(keys), orjson.loads(positions), bodies, strict=True)
    return last, list(map(_item, rows))


def _body(database: sqlite3.Connection, packed: str) -> bytes:
    if not packed.startswith("@"):
        return unhexlify(packed)
    row = database.execute("SELECT body FROM items WHERE rowid = ?", (int(packed[1:]),)).fetchone()
    body: bytes = row[0]
    return body
