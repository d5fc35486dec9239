"""Removes things from PostgreSQL, and stops the writes to them that were under way."""

import time

import asyncpg

from ctxsvc.adapters.stores.postgres_schema import ERASING_LOCK
from ctxsvc.adapters.stores.tables import digest_of, digests_over, prefix_range
from ctxsvc.base import prefixes
from ctxsvc.state.store import KINDS, Key

_NAMED = """
    SELECT id, tenant, kind, name FROM things
    WHERE tenant = $1 AND kind = ANY ($2) AND name >= $3 AND name < $4 ORDER BY kind, name
"""
# In the order in which writes take their locks.
_LOCK = "SELECT FROM things WHERE id = ANY ($1) ORDER BY kind, name FOR UPDATE"
_RECORD = """
    INSERT INTO erased_prefixes VALUES ($1, date_part('epoch', clock_timestamp()))
    ON CONFLICT (digest) DO UPDATE SET at = excluded.at
"""


async def named(tenant: str, start: str, connection: asyncpg.Connection) -> dict[int, Key]:
    rows = await connection.fetch(_NAMED, tenant, KINDS, *prefix_range(start))
    return {thing: Key(*key) for thing, *key in rows}


async def erase(tenant: str, prefix: str, connection: asyncpg.Connection) -> list[Key]:
    """The prefix is locked against new things, and then the things against other writes. So the
    later statements see all that was written."""
    digest = digest_of(tenant, prefix)
    await connection.execute("BEGIN")
    await connection.execute(
        f"SELECT pg_advisory_xact_lock({ERASING_LOCK}) FROM (SELECT $1::int8 AS digest) AS erased",
        digest,
    )
    found = (await named(tenant, prefix, connection)).items()
    keys = {thing: key for thing, key in found if prefixes.covers(prefix, key.name)}
    await connection.execute(_LOCK, list(keys))
    for table in ("items", "changes", "backlogs"):
        await connection.execute(f"DELETE FROM {table} WHERE thing = ANY ($1)", list(keys))
    await connection.execute("DELETE FROM things WHERE id = ANY ($1)", list(keys))
    await connection.execute(_RECORD, digest)
    await connection.execute("COMMIT")
    return list(keys.values())


async def was_erased(key: Key, since: float, connection: asyncpg.Connection) -> bool:
    """Within a transaction, it also keeps the name from being erased until that ends."""
    age = time.monotonic() - since
    return bool(await connection.fetchval("SELECT was_erased($1, $2)", digests_over(key), age))
