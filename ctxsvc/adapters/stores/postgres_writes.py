"""Applies a group of writes in one statement, so no lock is held while the server waits for us."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import asyncpg

from ctxsvc.adapters.stores.postgres_erasing import was_erased
from ctxsvc.adapters.stores.postgres_listener import CHANNEL
from ctxsvc.adapters.stores.postgres_reads import VERSIONS
from ctxsvc.adapters.stores.postgres_schema import PRUNING_LOCK
from ctxsvc.adapters.stores.tables import (
    ERASURE_SECONDS,
    HEAD,
    PRUNED_AT_ONCE,
    Rows,
    all_applied,
    digests_over,
    final_puts,
)
from ctxsvc.state.store import Backlog, Key, Stale, Vector, Version, Write

# A write is checked twice. In the statement's snapshot, which then holds all of the thing's items
# and request ids; and again on the locked row, without which the upsert would make again a row that
# is being erased. Locks are taken in three rounds, so groups cannot deadlock: those on erasures,
# then old things in order of their keys, and then new things in that order.
_COMMIT = f"""
    WITH asked AS (
        SELECT * FROM unnest(
            $1::text[], $2::text[], $3::text[], $4::int8[], $5::int8[], $6::int8[], $7::int8[],
            $8::float8[], $9::float8[], $10::float8[], $11::bytea[],
            $12::text[], $13::text[], $14::int8[], $15::bytea[], $16::int4[], $17::int4[],
            $18::int4[], $19::int4[], $34::float8[]
        ) WITH ORDINALITY AS asked (
            tenant, kind, name, {HEAD},
            event, request_id, digest, result, first_key, last_key,
            first_digest, last_digest, age, place
        )
    ), unerased AS MATERIALIZED (
        SELECT * FROM asked
        WHERE age IS NULL OR NOT was_erased(($21::int8[])[first_digest:last_digest], age)
        ORDER BY tenant COLLATE "C", kind COLLATE "C", name COLLATE "C"
    ), written AS (
        INSERT INTO things AS old (tenant, kind, name, {HEAD})
        SELECT tenant, kind, name, coalesce(nullif(id, 0), nextval('thing_ids')), revision,
            first_revision, size, created_at, updated_at, expires_at, meta
        FROM unerased AS asked
        WHERE id = 0 OR (
            SELECT true FROM things
            WHERE tenant = asked.tenant AND kind = asked.kind AND name = asked.name
            AND id = asked.id AND revision = asked.revision - 1 FOR NO KEY UPDATE
        ) AND (
            SELECT true FROM changes WHERE thing = asked.id AND request_id = asked.request_id
        ) IS NULL
        ORDER BY tenant COLLATE "C", kind COLLATE "C", name COLLATE "C"
        ON CONFLICT (tenant, kind, name) DO UPDATE SET
            revision = excluded.revision, first_revision = excluded.first_revision,
            size = excluded.size, created_at = excluded.created_at,
            updated_at = excluded.updated_at, expires_at = excluded.expires_at, meta = excluded.meta
        WHERE old.id = excluded.id AND old.revision = excluded.revision - 1
        RETURNING tenant, kind, name, id AS thing
    ), outcomes AS (
        -- A full join is always hashed or merged, whatever size the planner expects.
        SELECT * FROM asked FULL JOIN written USING (tenant, kind, name)
    ), ids AS MATERIALIZED (
        SELECT array_agg(coalesce(thing, 0) ORDER BY place) AS by_place FROM outcomes
    ), emptied AS (
        DELETE FROM items
        WHERE thing = ANY (ARRAY(SELECT thing FROM outcomes WHERE first_revision = 0))
    ), removed AS (
        DELETE FROM items WHERE ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM items WHERE thing = by_place[place] AND key = gone.key)
            FROM ids, unnest($22::int4[], $23::text[]) AS gone (place, key)
        ))
    ), reworded AS (
        DELETE FROM vectors WHERE ctid = ANY (ARRAY(
            SELECT unnest(ARRAY(
                SELECT ctid FROM vectors WHERE thing = by_place[place] AND key = changed.key
            )) FROM ids, unnest($28::int4[], $29::text[]) AS changed (place, key)
        ))
    ), put AS (
        INSERT INTO items (thing, key, position, body)
        SELECT by_place[place], key, position, body
        FROM ids, unnest($24::int4[], $25::text[], $26::int8[], $27::bytea[])
            AS put (place, key, position, body)
        WHERE by_place[place] <> 0
        ON CONFLICT (thing, key) DO UPDATE SET position = excluded.position, body = excluded.body
    ), counted AS MATERIALIZED (
        SELECT by_place[place] AS thing, unread, set_aside, starts_afresh
        FROM ids, unnest($30::int4[], $31::int8[], $32::int8[], $33::bool[])
            AS counted (place, unread, set_aside, starts_afresh)
        WHERE by_place[place] <> 0
    ), caught_up AS (
        DELETE FROM backlogs
        WHERE thing = ANY (ARRAY(SELECT thing FROM counted WHERE unread + set_aside = 0))
    ), behind AS (
        INSERT INTO backlogs AS old
        SELECT thing, unread, set_aside, 0, '' FROM counted WHERE unread + set_aside > 0
        ON CONFLICT (thing) DO UPDATE SET (unread, set_aside, due_at, trouble) = (
            SELECT unread, set_aside, CASE WHEN starts_afresh THEN 0 ELSE old.due_at END,
                CASE WHEN starts_afresh THEN '' ELSE old.trouble END
            FROM counted WHERE thing = old.thing
        )
    ), logged AS (
        INSERT INTO changes (thing, revision, at, event, request_id, digest, result, keys)
        SELECT thing, revision, updated_at, event, request_id, digest, result,
            ($20::text[])[first_key:last_key]
        FROM outcomes WHERE thing IS NOT NULL
    )
    SELECT by_place, (
        SELECT count(pg_notify('{CHANNEL}', json_build_array($35::text, tenant, kind, name)::text))
        FROM written
    ) FROM ids
"""

# Clocks differ, so this takes all that precedes an old entry too. The log never has a gap.
# It never waits for a row, and one replica does it at a time, so it cannot deadlock.
_FORGET = f"""
    WITH turn AS MATERIALIZED (
        SELECT pg_try_advisory_xact_lock({PRUNING_LOCK}) AS is_ours
    ), old AS (
        SELECT thing, max(revision) AS newest FROM (
            SELECT thing, revision FROM changes WHERE at < $1 AND (SELECT is_ours FROM turn)
            ORDER BY at LIMIT {PRUNED_AT_ONCE}
        ) AS oldest GROUP BY thing
    ), entries AS (
        DELETE FROM changes WHERE ctid = ANY (ARRAY(
            SELECT unnest(ARRAY(
                SELECT ctid FROM changes WHERE thing = old.thing AND revision <= newest
            )) FROM old
        )) RETURNING 1
    ), heads AS (
        DELETE FROM things WHERE id = ANY (ARRAY(
            SELECT id FROM things WHERE first_revision = 0 AND expires_at IS NULL
            AND updated_at < $1
            AND (SELECT true FROM changes WHERE thing = things.id LIMIT 1) IS NULL
            LIMIT {PRUNED_AT_ONCE} FOR UPDATE SKIP LOCKED
        )) RETURNING 1
    )
    SELECT EXISTS (SELECT FROM entries) OR EXISTS (SELECT FROM heads)
"""

# It never waits for an item, so it cannot deadlock with a write. One that is locked is going.
_PUT_VECTORS = """
    INSERT INTO vectors (thing, model, key, checksum, body)
    SELECT $1, $2, key, checksum, body
    FROM unnest($3::text[], $4::int8[], $5::bytea[]) AS put (key, checksum, body)
    WHERE key IN (
        SELECT key FROM items WHERE thing = $1 AND key = ANY ($3) FOR KEY SHARE SKIP LOCKED
    ) ORDER BY key COLLATE "C"
    ON CONFLICT (thing, key, model) DO UPDATE SET checksum = excluded.checksum, body = excluded.body
"""

# In the order in which `_COMMIT` takes its locks.
_LOCK = """
    SELECT FROM unnest($1::text[], $2::text[], $3::text[]) AS asked (tenant, kind, name)
    JOIN things USING (tenant, kind, name)
    ORDER BY things.tenant, things.kind, things.name FOR UPDATE OF things
"""
_FORGET_ERASURES = f"""
    DELETE FROM erased_prefixes WHERE digest = ANY (ARRAY(
        SELECT digest FROM erased_prefixes
        WHERE at < date_part('epoch', now()) - {ERASURE_SECONDS} FOR UPDATE SKIP LOCKED
    ))
"""


async def apply(
    writes: Sequence[Write], origin: str, connection: asyncpg.Connection
) -> list[int | Stale]:
    """Each write is to a different thing. `origin` goes out with the notifications."""
    asked: Rows = []
    keys: list[str] = []
    removed: Rows = []
    reworded: Rows = []
    items: Rows = []
    digests: list[int] = []
    began: list[float | None] = []
    backlogs: Rows = []
    for place, write in enumerate(writes, 1):
        first_key, first_digest = len(keys) + 1, len(digests) + 1
        keys += write.keys
        digests += () if write.began is None else digests_over(write.key)
        began.append(write.began)
        request = write.request_id, write.digest, write.result
        spans = first_key, len(keys), first_digest, len(digests)
        asked.append((*write.key, *write.head, write.event, *request, *spans))
        puts = final_puts(write)
        items += [(place, *item) for item in puts]
        reworded += [(place, key) for key in write.reworded]
        if write.removes:  # one statement cannot both delete a row and put it
            removed += [(place, key) for key in {*write.removes} - {item.key for item in puts}]
        if (backlog := write.backlog if write.head.first_revision else Backlog()) is not None:
            backlogs.append((place, *backlog))
    arrays = [*_columns(asked, 19), keys, digests, *_columns(removed, 2), *_columns(items, 4)]
    arrays += *_columns(reworded, 2), *_columns(backlogs, 4)
    now = time.monotonic()
    ages = [None if each is None else now - each for each in began]
    [(ids, _)] = await connection.fetch(_COMMIT, *arrays, ages, origin)
    return [thing or Stale() for thing in ids]


async def apply_together(
    writes: Sequence[Write],
    unchanged: Mapping[Key, Version | None],
    origin: str,
    connection: asyncpg.Connection,
) -> list[int] | Stale:
    await connection.execute("BEGIN")
    try:
        for write in writes:  # first, since an erasure takes its lock before any row's
            if write.began is not None and await was_erased(write.key, write.began, connection):
                raise Stale
        await connection.execute(_LOCK, *_columns([*unchanged, *(w.key for w in writes)], 3))
        versions = await connection.fetch(VERSIONS, *_columns([*unchanged], 3))
        if [version for (version,) in versions] != list(unchanged.values()):
            raise Stale
        ids = all_applied(await apply(writes, origin, connection))
    except Stale as stale:  # returned, since the store drops a connection that raises
        await connection.execute("ROLLBACK")
        return stale
    await connection.execute("COMMIT")
    return ids


async def put_vectors(
    thing: int, model: str, vectors: Sequence[Vector], connection: asyncpg.Connection
) -> None:
    await connection.execute(_PUT_VECTORS, thing, model, *_columns(list(vectors), 3))


async def forget_some(before: float, connection: asyncpg.Connection) -> bool:
    """Whether there was anything to forget."""
    await connection.execute(_FORGET_ERASURES)
    return bool(await connection.fetchval(_FORGET, before))


def _columns(rows: Rows, width: int) -> list[list[Any]]:
    return [[row[column] for row in rows] for column in range(width)]
