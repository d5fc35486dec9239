"""The embedded store. Several processes may share the file."""

import asyncio
import logging
import os
import sqlite3
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import orjson

from ctxsvc.adapters.stores import (
    sqlite_erasing,
    sqlite_file,
    sqlite_reads,
    sqlite_writes,
)
from ctxsvc.adapters.stores.backlogs import SqlBacklogs
from ctxsvc.adapters.stores.groups import Groups, RolledBack, stopping
from ctxsvc.adapters.stores.sqlite_file import code_of, connect, is_busy, worded, wording
from ctxsvc.adapters.stores.sqlite_reads import NAMED, VERSION
from ctxsvc.adapters.stores.tables import HEAD, Rows, prefix_range, weight_of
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

log = logging.getLogger("ctxsvc")

_READERS = 4
_NOW = "(julianday('now') - 2440587.5) * 86400"
_OF_THING = f"thing = (SELECT id FROM {NAMED})"
# After these nothing was written, and part of the group may still succeed.
_ROLLED_BACK = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_TOOBIG,
    sqlite3.SQLITE_CONSTRAINT,
    sqlite3.SQLITE_CORRUPT,
)


def _shared_statement(
    run: Callable[..., Awaitable[list[Any]]], sql: str, *values: object
) -> Awaitable[list[Any]]:
    """Runs one that is written for PostgreSQL too, whose $1 is SQLite's ?1."""
    return run(lambda database: database.execute(sql.replace("$", "?"), values).fetchall())


class SqliteStore:
    def __init__(self, path: Path, writer: sqlite3.Connection, inline: sqlite3.Connection) -> None:
        self._path = path
        self._identity = path.stat()
        self._writer = writer
        # In WAL mode a reader does not wait, so the revision check runs on the event loop.
        self._inline = inline
        self._idle_readers: list[sqlite3.Connection] = []
        self._writing = ThreadPoolExecutor(1, "ctxsvc-sqlite-write")
        self._reading = ThreadPoolExecutor(_READERS, "ctxsvc-sqlite-read")
        self._commits: Groups[Write, int] = Groups(self._commit_group, lanes=1)
        self._closing: asyncio.Task[None] | None = None
        self._scrubber = sqlite_erasing.Scrubber(writer)
        self.backlogs = SqlBacklogs(
            partial(_shared_statement, self._query),
            partial(_shared_statement, self._write_alone),
            _NOW,
        )

    @classmethod
    async def open(cls, path: Path) -> "SqliteStore":
        path = path.absolute()
        with wording(path), ExitStack() as on_failure:
            writer = await asyncio.to_thread(sqlite_file.open_for_writing, path)
            on_failure.enter_context(closing(writer))
            inline = on_failure.enter_context(closing(connect(path, waits=False)))
            store = cls(path, writer, inline)
            on_failure.pop_all()
        return store

    async def version(self, key: Key) -> Version | None:
        if self._closing:
            raise stopping()
        try:
            rows = self._inline.execute(VERSION, key).fetchall()
        except sqlite3.Error as error:
            if not is_busy(error):
                raise worded(error, self._path) from None
            rows = await self._fetch(VERSION, *key)
        return Version(*rows[0]) if rows else None

    async def read(self, key: Key, since: Version | None) -> Snapshot | None:
        return await self._query(partial(sqlite_reads.read, key, since))

    async def commit(self, write: Write) -> int:
        return await self._commits.submit(write, write.key, weight_of(write))

    async def commit_together(
        self, writes: Sequence[Write], unchanged: Mapping[Key, Version | None]
    ) -> list[int]:
        return await self._write_alone(partial(sqlite_writes.apply_together, writes, unchanged))

    async def receipt(self, key: Key, request_id: str) -> Receipt | None:
        sql = f"SELECT revision, digest, result FROM changes WHERE {_OF_THING} AND request_id = ?"
        rows = await self._fetch(sql, *key, request_id)
        return Receipt(*rows[0]) if rows else None

    async def changes(self, key: Key, after: int, limit: int) -> list[Change]:
        sql = (
            f"SELECT revision, event, keys FROM changes WHERE {_OF_THING} AND revision > ?"
            " ORDER BY revision LIMIT ?"
        )

        def query(database: sqlite3.Connection) -> list[Change]:
            rows = database.execute(sql, (*key, after, limit)).fetchall()
            return [Change(revision, event, orjson.loads(keys)) for revision, event, keys in rows]

        return await self._query(query)

    async def heads(
        self, tenant: str, kind: str, after: str, limit: int, now: float, prefix: str = ""
    ) -> list[tuple[str, Head]]:
        sql = (
            f"SELECT name, {HEAD} FROM things WHERE tenant = ? AND kind = ?"
            " AND name >= ? AND name < ? AND name <> ?"
            " AND first_revision > 0 AND (expires_at IS NULL OR expires_at > ?)"
            " ORDER BY name LIMIT ?"
        )
        least, beyond = prefix_range(prefix)
        rows = await self._fetch(sql, tenant, kind, max(least, after), beyond, after, now, limit)
        return [(name, Head(*head)) for name, *head in rows]

    async def vectors(self, thing: int, model: str, keys: Sequence[str]) -> StoredVectors:
        return await self._query(partial(sqlite_reads.vectors, thing, model, keys))

    async def put_vectors(self, thing: int, model: str, vectors: Sequence[Vector]) -> None:
        rows: Rows = [(thing, model, *vector) for vector in vectors]
        await self._write_alone(lambda database: sqlite_writes.put(database, "vectors", rows))

    async def mentioning(
        self, tenant: str, kind: str, item: str | None, texts: Sequence[bytes]
    ) -> list[str]:
        sql = (
            "WITH wanted AS MATERIALIZED (SELECT CAST(value AS BLOB) AS text FROM json_each(?))"
            " SELECT name FROM things WHERE tenant = ? AND kind = ? AND EXISTS ("
            f"SELECT 1 FROM items WHERE thing = id AND key {'IS NOT' if item is None else '='} ?"
            " AND EXISTS (SELECT 1 FROM wanted WHERE instr(body, text)))"
        )
        wanted = orjson.dumps([text.decode() for text in texts]).decode()
        return [name for (name,) in await self._fetch(sql, wanted, tenant, kind, item)]

    async def named(self, tenant: str, start: str) -> list[Key]:
        return list((await self._query(partial(sqlite_erasing.named, tenant, start))).values())

    async def erase(self, tenant: str, prefix: str) -> list[Key]:
        return await self._write_alone(partial(sqlite_erasing.erase, tenant, prefix))

    async def was_erased(self, key: Key, since: float) -> bool:
        return bool(await self._query(partial(sqlite_erasing.erased_since, {key: since})))

    async def scrub(self) -> None:
        self._check_in_place()
        with wording(self._path):
            await self._on(self._writing, self._scrubber.scrub_if_due)

    async def expired(self, now: float, limit: int) -> list[Key]:
        sql = (
            "SELECT tenant, kind, name FROM things WHERE expires_at <= ? AND first_revision > 0"
            " ORDER BY expires_at LIMIT ?"
        )
        return [Key(*row) for row in await self._fetch(sql, now, limit)]

    async def prune(self, before: float) -> None:
        # In small transactions, between which other writes get their turn.
        while await self._write_alone(partial(sqlite_writes.forget_some, before)):
            pass

    async def _write_alone(self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            return await self._on(self._writing, self._transact, work)
        except RolledBack as failure:
            raise failure.error from None

    def listen(self, changed: Callable[[Key], None]) -> None:
        """SQLite cannot announce writes, so other processes' are found by polling."""

    async def check(self) -> None:
        self._check_in_place()
        await self._query(partial(sqlite_file.schema_version, path=self._path))
        await self.version(Key("", "", ""))

    async def close(self) -> None:
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        await self._commits.close()

        def finish() -> None:
            self._reading.shutdown()
            self._writing.shutdown()
            for database in (self._inline, *self._idle_readers):
                database.close()
            try:
                self._scrubber.scrub()
            except sqlite3.Error as error:
                reason = worded(error, self._path).reason
                log.warning("the store's file was not rewritten", extra={"reason": reason})
            # The last to close folds the log into the file, and should do so durably.
            self._writer.close()

        await asyncio.to_thread(finish)

    def _on(
        self, threads: ThreadPoolExecutor, work: Callable[..., T], *arguments: object
    ) -> "asyncio.Future[T]":
        if self._closing:
            raise stopping()
        return asyncio.wrap_future(threads.submit(work, *arguments))

    async def _fetch(self, sql: str, *values: object) -> list[Any]:
        return await self._query(lambda database: database.execute(sql, values).fetchall())

    async def _query(self, query: Callable[[sqlite3.Connection], T]) -> T:
        """Runs off the loop, in one transaction."""

        def run() -> T:
            try:
                database = self._idle_readers.pop()
            except IndexError:
                self._check_in_place()
                database = connect(self._path)
            try:
                database.execute("BEGIN")
                return query(database)
            finally:
                database.rollback()
                self._idle_readers.append(database)

        with wording(self._path):
            return await self._on(self._reading, run)

    async def _commit_group(self, writes: list[Write]) -> list[int | Stale]:
        work = partial(sqlite_writes.apply, writes)
        return await asyncio.wrap_future(self._writing.submit(self._transact, work))

    def _transact(self, work: Callable[[sqlite3.Connection], T]) -> T:
        database = self._writer
        self._check_in_place()
        try:
            database.execute("BEGIN IMMEDIATE")
            outcome = work(database)
            database.execute("COMMIT")
            return outcome
        except sqlite3.Error as error:
            failure = worded(error, self._path)
            raise (RolledBack(failure) if code_of(error) in _ROLLED_BACK else failure) from None
        finally:
            if database.in_transaction:
                with suppress(sqlite3.Error):
                    database.rollback()

    def _check_in_place(self) -> None:
        """SQLite would go on writing to a file that has no name, and all of it would be lost."""
        with suppress(OSError):
            if os.path.samestat(self._identity, os.stat(self._path)):
                return
        raise StoreUnusable(f"store: {self._path} was removed or replaced; restart the server")
