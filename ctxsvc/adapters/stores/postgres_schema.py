"""The tables, which live in a schema named ctxsvc, and their migrations."""

import asyncpg

from ctxsvc.adapters.stores.tables import newer_format
from ctxsvc.errors import StoreUnusable

LOCKS = int.from_bytes(b"ctxs")  # the first half of our advisory locks' keys
MIGRATION_LOCK = f"{LOCKS}, 1"
PRUNING_LOCK = f"{LOCKS}, 2"
# For the column `digest`. An erasure holds it, and a write that must see every erasure shares it.
ERASING_LOCK = f"{LOCKS}, 256 + (digest & 255)::int4"

# Before format 3, only a session's own notes said that it might have something to learn.
FIND_BACKLOGS = """
    INSERT INTO backlogs SELECT id, 0, 0, 0, '' FROM things JOIN items ON thing = id AND key = ''
    WHERE kind = 'session' AND position('"learn_into":'::bytea IN body) > 0 ON CONFLICT DO NOTHING
"""

# The schema's version is the number of these that have run. Add to the list; never edit it.
# No index on things holds a column that every write changes, so most updates stay in their page.
MIGRATIONS = [
    """
    CREATE TABLE store_format (version integer NOT NULL);
    INSERT INTO store_format VALUES (0);
    CREATE TABLE things (
        id bigint PRIMARY KEY,
        revision bigint NOT NULL,
        first_revision bigint NOT NULL,
        size bigint NOT NULL,
        created_at float8 NOT NULL,
        updated_at float8 NOT NULL,
        expires_at float8,
        tenant text COLLATE "C" NOT NULL,
        kind text COLLATE "C" NOT NULL,
        name text COLLATE "C" NOT NULL,
        meta bytea NOT NULL,
        UNIQUE (tenant, kind, name)
    ) WITH (fillfactor = 70);
    CREATE SEQUENCE thing_ids OWNED BY things.id;
    CREATE INDEX things_by_expiry ON things (expires_at) WHERE expires_at IS NOT NULL;
    CREATE INDEX things_deleted ON things (id) WHERE first_revision = 0;
    CREATE TABLE items (
        thing bigint NOT NULL,
        position bigint NOT NULL,
        key text COLLATE "C" NOT NULL,
        body bytea NOT NULL,
        PRIMARY KEY (thing, key)
    );
    CREATE TABLE changes (
        thing bigint NOT NULL,
        revision bigint NOT NULL,
        at float8 NOT NULL,
        digest bigint NOT NULL,
        event text NOT NULL,
        request_id text COLLATE "C",
        result bytea NOT NULL,
        keys text[] COLLATE "C" NOT NULL,
        PRIMARY KEY (thing, revision)
    );
    CREATE UNIQUE INDEX changes_by_request ON changes (thing, request_id)
        WHERE request_id IS NOT NULL;
    CREATE INDEX changes_by_age ON changes (at);
    """,
    # The reference also removes a vector that one replica stores while another removes its item.
    """
    CREATE TABLE vectors (
        thing bigint NOT NULL,
        checksum bigint NOT NULL,
        key text COLLATE "C" NOT NULL,
        model text COLLATE "C" NOT NULL,
        body bytea NOT NULL,
        PRIMARY KEY (thing, key, model),
        FOREIGN KEY (thing, key) REFERENCES items ON DELETE CASCADE
    );
    """,
    # A volatile function's second statement sees an erasure that its first has waited for.
    f"""
    CREATE TABLE erased_prefixes (digest bigint PRIMARY KEY, at float8 NOT NULL);
    CREATE FUNCTION was_erased(digests bigint[], age float8) RETURNS boolean
    LANGUAGE sql VOLATILE AS $$
        SELECT pg_advisory_xact_lock_shared({ERASING_LOCK}) FROM unnest(digests) AS digest;
        SELECT EXISTS (
            SELECT FROM erased_prefixes WHERE digest = ANY (digests)
            AND at >= date_part('epoch', statement_timestamp()) - age
        )
    $$;
    CREATE TABLE backlogs (
        thing bigint PRIMARY KEY,
        unread bigint NOT NULL,
        set_aside bigint NOT NULL,
        due_at float8 NOT NULL,
        trouble bytea NOT NULL
    );
    CREATE INDEX backlogs_by_time ON backlogs (due_at);
    {FIND_BACKLOGS};
    DROP INDEX things_by_expiry, things_deleted;
    CREATE INDEX things_by_expiry ON things (expires_at)
        WHERE expires_at IS NOT NULL AND first_revision > 0;
    CREATE INDEX things_deleted ON things (id) WHERE first_revision = 0 AND expires_at IS NULL
    """,
]

_TABLES = """
    SELECT ARRAY(SELECT relname::text FROM pg_class WHERE relnamespace = pg_namespace.oid)
    FROM pg_namespace WHERE nspname = 'ctxsvc'
"""


async def schema_version(connection: asyncpg.Connection) -> int:
    """Refuses a schema that is not ours, or is newer than this release. An empty one is at 0."""
    tables = await connection.fetchval(_TABLES)
    if not tables:
        return 0
    if "store_format" not in tables:
        raise StoreUnusable(
            "store: the schema ctxsvc holds another program's tables; choose another database"
        )
    version = await connection.fetchval("SELECT version FROM ctxsvc.store_format")
    if not version:
        raise StoreUnusable("store: the database is damaged (no format); restore a backup")
    if version > len(MIGRATIONS):
        raise newer_format("the database", version, len(MIGRATIONS))
    return int(version)


async def migrate(connection: asyncpg.Connection) -> None:
    """Runs inside the caller's transaction. Replicas that start together wait for the first."""
    if await schema_version(connection) == len(MIGRATIONS):
        return
    await connection.execute(
        f"SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"
    )
    # Even with IF NOT EXISTS, this takes a right that the owner of a ready-made schema may lack.
    if await connection.fetchval(_TABLES) is None:
        await connection.execute("CREATE SCHEMA ctxsvc")
    for migration in MIGRATIONS[await schema_version(connection) :]:
        await connection.execute(f"{migration}; UPDATE store_format SET version = version + 1")
