"""Reads a thing in one statement, or from a cursor if it is large."""

import asyncio
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import asyncpg

from ctxsvc.adapters.stores import postgres_pool
from ctxsvc.adapters.stores.tables import HEAD
from ctxsvc.state.store import Head, Item, Key, Snapshot, StoredVectors, Version

NAMED = "things WHERE tenant = $1 AND kind = $2 AND name = $3"

VERSIONS = """
    SELECT (
        SELECT ROW(id, revision) FROM things
        WHERE tenant = asked.tenant AND kind = asked.kind AND name = asked.name
    ) FROM unnest($1::text[], $2::text[], $3::text[]) WITH ORDINALITY AS asked (tenant, kind, name)
    ORDER BY ordinality
"""

_ROWS_AT_ONCE = 4096

# One row holds the head. The others hold items, or only the key of one that was removed.
_READ = f"""
    WITH head AS MATERIALIZED (
        SELECT *, NOT (
            id = $4 AND first_revision BETWEEN 1 AND $5::int8 AND revision - $5 = (
                SELECT count(*) FROM changes WHERE thing = things.id AND revision > $5
            )
        ) AS whole FROM {NAMED}
    )
    SELECT ROW({HEAD}, whole), NULL AS key, NULL::int8 AS position, NULL::bytea AS body FROM head
    UNION ALL
    SELECT NULL, key, position, body FROM items WHERE thing = (SELECT id FROM head WHERE whole)
    UNION ALL
    SELECT NULL, key, position, body FROM (
        SELECT DISTINCT thing, unnest(keys) AS key FROM changes
        WHERE thing = (SELECT id FROM head WHERE NOT whole) AND revision > $5
    ) AS touched LEFT JOIN LATERAL (
        SELECT position, body FROM items WHERE thing = touched.thing AND key = touched.key LIMIT 1
    ) AS item ON true
"""
_READ_SOME = f"{_READ} LIMIT {_ROWS_AT_ONCE}"


async def read(key: Key, since: Version | None, connection: asyncpg.Connection) -> Snapshot | None:
    arguments, seconds = (*key, *(since or (0, 0))), postgres_pool.BULK_SECONDS
    rows = await connection.fetch(_READ_SOME, *arguments, timeout=seconds)
    if len(rows) < _ROWS_AT_ONCE:
        return _snapshot(rows)
    rows = []
    async with asyncio.timeout(seconds) as limit:
        transaction = connection.transaction()
        await transaction.start()
        cursor = await connection.cursor(_READ, *arguments)
        while some := await cursor.fetch(_ROWS_AT_ONCE):
            rows += some
            limit.reschedule(asyncio.get_running_loop().time() + seconds)
        await transaction.commit()
    return await asyncio.to_thread(_snapshot, rows)


def packed_vectors(keys: Sequence[str], rows: Sequence[Sequence[Any]]) -> StoredVectors:
    """Each row has one of those keys, a checksum and a body."""
    places = {key: place for place, key in enumerate(keys)}
    bodies = [body for _, _, body in rows]
    return StoredVectors(
        [places[key] for key, _, _ in rows],
        [checksum for _, checksum, _ in rows],
        list(map(len, bodies)),
        b"".join(bodies),
    )


def _snapshot(rows: list[asyncpg.Record]) -> Snapshot | None:
    if not rows:
        return None
    *head, whole = next(row[0] for row in rows if row[0])
    items = [Item(key, position, body) for _, key, position, body in rows if body is not None]
    removed = [key for _, key, _, body in rows if body is None and key is not None]
    return Snapshot(Head(*head), sorted(items, key=attrgetter("position")), sorted(removed), whole)
