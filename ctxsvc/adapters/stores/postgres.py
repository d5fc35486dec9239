"""The store that replicas share."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import asyncpg

from ctxsvc.adapters.stores import (
    postgres_erasing,
    postgres_listener,
    postgres_pool,
    postgres_reads,
    postgres_schema,
    postgres_writes,
)
from ctxsvc.adapters.stores.backlogs import SqlBacklogs
from ctxsvc.adapters.stores.groups import Groups, RolledBack, stopping
from ctxsvc.adapters.stores.postgres_pool import FAILURES, is_lost, is_refusal, worded, wording
from ctxsvc.adapters.stores.postgres_reads import NAMED, VERSIONS
from ctxsvc.adapters.stores.postgres_url import Url
from ctxsvc.adapters.stores.tables import HEAD, prefix_range, weight_of
from ctxsvc.errors import StoreUnusable
from ctxsvc.state.store import (
    Change,
    Head,
    Key,
    Receipt,
    Snapshot,
    Stale,
    StoredVectors,
    Vector,
    Version,
    Write,
)

T = TypeVar("T")

_LIGHT_GROUP_BYTES = 2**20
_NOW = "date_part('epoch', now())"
_OF_THING = f"thing = (SELECT id FROM {NAMED})"


class PostgresStore:
    """Uses up to eight connections, and one more to listen. A pooler must be in session mode."""

    def __init__(self, url: str, pool: asyncpg.Pool) -> None:
        self._url = url
        self._origin = secrets.token_hex(6)
        self._loop = asyncio.get_running_loop()
        self._pool = pool
        # Acquiring a connection may mean making one, for which the URL can allow longer.
        self._acquire_seconds = max(postgres_pool.PATIENCE_SECONDS, Url(url).connect_seconds or 0)
        self._versions: Groups[Key, Version | None] = Groups(self._version_group, lanes=2)
        # More than one lane, so that a large write does not hold up the small ones.
        self._commits: Groups[Write, int] = Groups(self._commit_group, lanes=3)
        self._listeners: list[asyncio.Task[None]] = []
        self._closing: asyncio.Task[None] | None = None
        self.backlogs = SqlBacklogs(self._fetch, self._fetch, _NOW)

    @classmethod
    async def open(cls, url: str) -> "PostgresStore":
        async def migrate(connection: asyncpg.Connection) -> None:
            await connection.execute("BEGIN")
            await postgres_schema.migrate(connection)
            await connection.execute("COMMIT")

        store = cls(url, await postgres_pool.open_pool(url))
        with wording():
            await store._use(migrate, postgres_pool.BULK_SECONDS, repeatable=False)
        return store

    async def version(self, key: Key) -> Version | None:
        return await self._versions.submit(key)

    async def read(self, key: Key, since: Version | None) -> Snapshot | None:
        with wording():
            return await self._use(partial(postgres_reads.read, key, since), None)

    async def commit(self, write: Write) -> int:
        return await self._commits.submit(write, write.key, weight_of(write))

    async def commit_together(
        self, writes: Sequence[Write], unchanged: Mapping[Key, Version | None]
    ) -> list[int]:
        apply = partial(postgres_writes.apply_together, writes, unchanged, self._origin)
        with wording():
            outcome = await self._use(apply, postgres_pool.BULK_SECONDS, repeatable=False)
        if isinstance(outcome, Stale):
            raise outcome
        return outcome

    async def receipt(self, key: Key, request_id: str) -> Receipt | None:
        sql = f"SELECT revision, digest, result FROM changes WHERE {_OF_THING} AND request_id = $4"
        rows = await self._fetch(sql, *key, request_id)
        return Receipt(*rows[0]) if rows else None

    async def changes(self, key: Key, after: int, limit: int) -> list[Change]:
        sql = (
            f"SELECT revision, event, keys FROM changes WHERE {_OF_THING} AND revision > $4"
            " ORDER BY revision LIMIT $5"
        )
        return [Change(*row) for row in await self._fetch(sql, *key, after, limit)]

    async def heads(
        self, tenant: str, kind: str, after: str, limit: int, now: float, prefix: str = ""
    ) -> list[tuple[str, Head]]:
        sql = (
            f"SELECT name, {HEAD} FROM things WHERE tenant = $1 AND kind = $2 AND name > $3"
            " AND name >= $6 AND name < $7"
            " AND first_revision > 0 AND (expires_at IS NULL OR expires_at > $4)"
            " ORDER BY name LIMIT $5"
        )
        after = after.partition("\0")[0]  # PostgreSQL refuses a NUL, and no name holds one
        rows = await self._fetch(sql, tenant, kind, after, now, limit, *prefix_range(prefix))
        return [(name, Head(*head)) for name, *head in rows]

    async def vectors(self, thing: int, model: str, keys: Sequence[str]) -> StoredVectors:
        sql = (
            "SELECT key, checksum, body FROM vectors"
            " WHERE thing = $1 AND model = $2 AND key = ANY ($3)"
        )
        return postgres_reads.packed_vectors(keys, await self._fetch(sql, thing, model, keys))

    async def put_vectors(self, thing: int, model: str, vectors: Sequence[Vector]) -> None:
        await self._run(partial(postgres_writes.put_vectors, thing, model, vectors))

    async def mentioning(
        self, tenant: str, kind: str, item: str | None, texts: Sequence[bytes]
    ) -> list[str]:
        sql = (
            "SELECT name FROM things WHERE tenant = $1 AND kind = $2 AND ("
            "SELECT true FROM items, unnest($3::bytea[]) AS wanted"
            " WHERE thing = id AND position(wanted IN body) > 0"
            f" AND {'$4::text IS NULL' if item is None else 'key = $4'} LIMIT 1)"
        )
        rows = await self._fetch(sql, tenant, kind, texts, item, seconds=postgres_pool.BULK_SECONDS)
        return [name for (name,) in rows]

    async def named(self, tenant: str, start: str) -> list[Key]:
        return list((await self._run(partial(postgres_erasing.named, tenant, start))).values())

    async def erase(self, tenant: str, prefix: str) -> list[Key]:
        return await self._run(partial(postgres_erasing.erase, tenant, prefix))

    async def was_erased(self, key: Key, since: float) -> bool:
        return await self._run(partial(postgres_erasing.was_erased, key, since))

    async def scrub(self) -> None:
        """PostgreSQL recycles its dead rows by itself."""

    async def expired(self, now: float, limit: int) -> list[Key]:
        sql = (
            "SELECT tenant, kind, name FROM things WHERE expires_at <= $1 AND first_revision > 0"
            " ORDER BY expires_at LIMIT $2"
        )
        return [Key(*row) for row in await self._fetch(sql, now, limit)]

    async def prune(self, before: float) -> None:
        while await self._run(partial(postgres_writes.forget_some, before)):
            pass

    def listen(self, changed: Callable[[Key], None]) -> None:
        listening = postgres_listener.listen(self._url, self._origin, changed)
        self._listeners.append(self._loop.create_task(listening))

    async def check(self) -> None:
        with wording():
            version = await self._use(
                postgres_schema.schema_version, postgres_pool.PATIENCE_SECONDS
            )
        if not version:
            raise StoreUnusable("store: the schema ctxsvc is gone; restore a backup")

    async def close(self) -> None:
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        for listener in self._listeners:
            listener.cancel()
        await asyncio.gather(self._commits.close(), self._versions.close())
        await asyncio.gather(*self._listeners, return_exceptions=True)
        await postgres_pool.close_pool(self._pool)

    async def _use(
        self,
        work: Callable[[asyncpg.Connection], Awaitable[T]],
        seconds: float | None,
        *,
        repeatable: bool = True,
    ) -> T:
        """Raises `FAILURES`. With no `seconds`, the work must bound its own waits.

        Repeatable work is tried once more if its connection turns out to have died.
        """
        if self._pool.is_closing():
            raise stopping()
        async with self._pool.acquire(timeout=self._acquire_seconds) as connection:
            try:
                async with asyncio.timeout(seconds):
                    return await work(connection)
            except BaseException as error:
                # It may be in the middle of a statement, so it is never used again.
                with suppress(asyncpg.InterfaceError):  # the pool has taken back one that closed
                    connection.terminate()
                if isinstance(error, TimeoutError) or is_lost(error):
                    await self._pool.expire_connections()  # the rest have probably ended too
                if not (repeatable and is_lost(error)):
                    raise
        return await self._use(work, seconds, repeatable=False)

    async def _run(self, work: Callable[[asyncpg.Connection], Awaitable[T]]) -> T:
        with wording():
            return await self._use(work, postgres_pool.BULK_SECONDS)

    async def _fetch(self, sql: str, *values: object, seconds: float = 0) -> list[Any]:
        with wording():
            rows: list[Any] = await self._use(
                lambda connection: connection.fetch(sql, *values),
                seconds or postgres_pool.PATIENCE_SECONDS,
            )
        return rows

    async def _version_group(self, keys: list[Key]) -> list[Version | None]:
        if len(keys) == 1:  # the plain statement is quicker
            rows = await self._fetch(f"SELECT id, revision FROM {NAMED}", *keys[0])
            return [Version(*rows[0]) if rows else None]
        rows = await self._fetch(VERSIONS, *map(list, zip(*keys, strict=True)))
        return [Version(*found) if found else None for (found,) in rows]

    async def _commit_group(self, writes: list[Write]) -> list[int | Stale]:
        """Never sent twice: had the first try committed, the second would report `Stale`."""
        is_light = sum(map(weight_of, writes)) < _LIGHT_GROUP_BYTES and all(
            write.head.first_revision for write in writes
        )
        seconds = postgres_pool.PATIENCE_SECONDS if is_light else postgres_pool.BULK_SECONDS
        apply = partial(postgres_writes.apply, writes, self._origin)
        try:
            return await self._use(apply, seconds, repeatable=False)
        except FAILURES as error:
            raise (RolledBack(worded(error)) if is_refusal(error) else worded(error)) from None
