"""Applies a group of writes in a few statements, however many writes there are.

A thread gives up the GIL at each statement, and a busy process may keep it for 5 ms each time.
"""

import sqlite3
import time
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any

import orjson

from ctxsvc.adapters.stores import sqlite_erasing
from ctxsvc.adapters.stores.sqlite_reads import VERSION
from ctxsvc.adapters.stores.tables import (
    ERASURE_SECONDS,
    PRUNED_AT_ONCE,
    Rows,
    all_applied,
    final_puts,
)
from ctxsvc.state.store import Key, Stale, Version, Write

_ROWS_AT_ONCE = 1024

LAST_ID = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'things'"

_HEAVY_BYTES = 2**20
_STORED = f"""
    SELECT ({LAST_ID}), json_group_array(json_array(column1, id, revision, EXISTS (
        SELECT 1 FROM changes WHERE thing = things.id AND request_id = column5
    )))
    FROM {{rows}} CROSS JOIN things ON tenant = column2 AND kind = column3 AND name = column4
"""
_PUT = {
    "things": """
        INSERT INTO things SELECT * FROM {rows} WHERE true
        ON CONFLICT (id) DO UPDATE SET
            revision = excluded.revision, first_revision = excluded.first_revision,
            size = excluded.size, created_at = excluded.created_at,
            updated_at = excluded.updated_at, expires_at = excluded.expires_at, meta = excluded.meta
    """,
    "items": """
        INSERT INTO items SELECT * FROM {rows} WHERE true
        ON CONFLICT (thing, key) DO UPDATE SET position = excluded.position, body = excluded.body
    """,
    "changes": "INSERT OR ROLLBACK INTO changes SELECT * FROM {rows}",
    "vectors": """
        INSERT INTO vectors SELECT * FROM {rows}
        WHERE EXISTS (SELECT 1 FROM items WHERE thing = column1 AND key = column3)
        ON CONFLICT (thing, key, model) DO UPDATE SET
            checksum = excluded.checksum, body = excluded.body
    """,
    "backlogs": """
        INSERT INTO backlogs SELECT * FROM {rows} WHERE true
        ON CONFLICT (thing) DO UPDATE SET unread = excluded.unread, set_aside = excluded.set_aside
    """,
}
_EMPTY = {
    table: f"DELETE FROM {table} WHERE thing IN (SELECT * FROM {{rows}})"
    for table in ("items", "vectors", "backlogs")
}
_REMOVE = {
    table: f"""
        DELETE FROM {table} WHERE rowid IN (
            SELECT held.rowid FROM {{rows}} CROSS JOIN {table} AS held
            ON thing = column1 AND key = column2
        )
    """
    for table in ("items", "vectors")
}
# Clocks differ, so this takes all that precedes an old entry too. The log never has a gap.
_FORGET_CHANGES = f"""
    DELETE FROM changes WHERE rowid IN (
        SELECT changes.rowid FROM (
            SELECT thing AS id, max(revision) AS newest FROM (
                SELECT thing, revision FROM changes WHERE at < ? ORDER BY at LIMIT {PRUNED_AT_ONCE}
            ) GROUP BY thing
        ) CROSS JOIN changes ON thing = id AND revision <= newest
    )
"""
_FORGET_HEADS = f"""
    DELETE FROM things WHERE id IN (
        SELECT id FROM things WHERE first_revision = 0 AND expires_at IS NULL AND updated_at < ?
        AND NOT EXISTS (SELECT 1 FROM changes WHERE thing = things.id) LIMIT {PRUNED_AT_ONCE}
    )
"""


def apply(writes: Sequence[Write], database: sqlite3.Connection) -> list[int | Stale]:
    """Each write is to a different thing."""
    asked: Rows = [(row, *write.key, write.request_id) for row, write in enumerate(writes)]
    [(last_id, found)] = _execute(database, _STORED, asked)
    stored = {row: state for row, *state in orjson.loads(found)}
    since = {write.key: write.began for write in writes if write.began is not None}
    erased = sqlite_erasing.erased_since(since, database)
    outcomes: list[int | Stale] = []
    things: Rows = []
    emptied: Rows = []
    removed: Rows = []
    reworded: Rows = []
    items: Rows = []
    changes: Rows = []
    cleared: Rows = []
    backlogs: Rows = []
    for row, write in enumerate(writes):
        head = write.head
        expected = [head.id, head.revision - 1, False] if head.id else None
        if stored.get(row) != expected or write.key in erased:
            outcomes.append(Stale())
            continue
        thing = head.id or (last_id := last_id + 1)
        outcomes.append(thing)
        things.append((*write.key, thing, *head[1:]))
        if not head.first_revision:
            emptied.append((thing,))
        for key in write.removes:
            removed.append((thing, key))
        for key in write.reworded:
            reworded.append((thing, key))
        for item in final_puts(write):
            items.append((thing, *item))
        if write.backlog is not None:
            unread, set_aside, starts_afresh = write.backlog
            if starts_afresh or not (unread or set_aside):
                cleared.append((thing,))
            if unread or set_aside:
                backlogs.append((thing, unread, set_aside, 0.0, b""))
        if write.is_erasure:
            sqlite_erasing.owe_rewriting(database)
        request = write.request_id, write.digest, write.result
        keys = orjson.dumps(write.keys).decode()
        changes.append((thing, head.revision, head.updated_at, write.event, *request, keys))
    _execute(database, _EMPTY["items"], emptied)
    _execute(database, _EMPTY["vectors"], emptied)
    _execute(database, _EMPTY["backlogs"], emptied + cleared)
    _execute(database, _REMOVE["items"], removed)
    _execute(database, _REMOVE["vectors"], removed + reworded)
    put(database, "things", things)
    put(database, "items", items)
    put(database, "changes", changes)
    put(database, "backlogs", backlogs)
    return outcomes


def apply_together(
    writes: Sequence[Write], unchanged: Mapping[Key, Version | None], database: sqlite3.Connection
) -> list[int]:
    """Raises `Stale`, after which the transaction must be rolled back."""
    if any(database.execute(VERSION, key).fetchone() != seen for key, seen in unchanged.items()):
        raise Stale
    return all_applied(apply(writes, database))


def put(database: sqlite3.Connection, table: str, rows: Rows) -> None:
    _execute(database, _PUT[table], rows)


def forget_some(before: float, database: sqlite3.Connection) -> bool:
    """Whether there was anything to forget."""
    database.execute("DELETE FROM erased_prefixes WHERE at < ?", (time.time() - ERASURE_SECONDS,))
    return any(
        database.execute(sql, (before,)).rowcount for sql in (_FORGET_CHANGES, _FORGET_HEADS)
    )


def _execute(database: sqlite3.Connection, sql: str, rows: Rows) -> list[Sequence[Any]]:
    """Rows are padded to a power of two, so that a few prepared statements serve every size."""
    found = []
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE]
        width, height = len(some[0]), 1 << (len(some) - 1).bit_length()
        values = [*chain.from_iterable(some), *[0] * (width * (height - len(some))), len(some)]
        found += database.execute(_with_rows(sql, width, height), values).fetchall()
        if sum([len(row[-1]) for row in some if type(row[-1]) is bytes]) > _HEAVY_BYTES:
            # A prepared statement keeps a copy of its values until it is given others.
            database.execute(_with_rows(sql, width, height), [0] * len(values))
    return found


@cache
def _with_rows(sql: str, width: int, height: int) -> str:
    row = f"({','.join('?' * width)})"
    return sql.format(rows=f"(SELECT * FROM (VALUES {','.join([row] * height)}) LIMIT ?)")
