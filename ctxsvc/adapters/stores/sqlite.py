"""The embedded store. Several processes may share the file."""

import asyncio
import queue
import sqlite3
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import orjson

from ctxsvc.adapters.stores.sqlite_file import connect, is_busy, open_for_writing, worded
from ctxsvc.adapters.stores.sqlite_writer import Writer
from ctxsvc.state.store import Change, Head, Item, Key, Receipt, Snapshot, Stale, Version, Write

T = TypeVar("T")

_HEAD = ", ".join(Head._fields)
_NAMED = "things WHERE tenant = ? AND kind = ? AND name = ?"
_VERSION = f"SELECT id, revision FROM {_NAMED}"
_OF_THING = f"thing = (SELECT id FROM {_NAMED})"
_PRUNED_AT_ONCE = 5000


class SqliteStore:
    def __init__(self, path: Path, database: sqlite3.Connection) -> None:
        self._path = path
        self._writer = Writer(database)
        # In WAL mode a reader does not wait, so the revision check runs on the event loop.
        self._inline = connect(path, timeout=0)
        self._readers: queue.SimpleQueue[sqlite3.Connection] = queue.SimpleQueue()

    @classmethod
    async def open(cls, path: Path) -> "SqliteStore":
        try:
            return cls(path, await asyncio.to_thread(open_for_writing, path))
        except sqlite3.Error as error:
            raise worded(error) from None

    async def _query(self, query: Callable[[sqlite3.Connection], T]) -> T:
        """Runs off the loop, in one transaction."""

        def run() -> T:
            try:
                database = self._readers.get_nowait()
            except queue.Empty:
                database = connect(self._path)
            try:
                database.execute("BEGIN")
                return query(database)
            finally:
                database.rollback()
                self._readers.put(database)

        try:
            return await asyncio.to_thread(run)
        except sqlite3.Error as error:
            raise worded(error) from None

    async def version(self, key: Key) -> Version | None:
        try:
            rows = self._inline.execute(_VERSION, key).fetchall()
        except sqlite3.Error as error:
            if not is_busy(error):
                raise worded(error) from None
            rows = await self._query(lambda database: database.execute(_VERSION, key).fetchall())
        return Version(*rows[0]) if rows else None

    async def read(self, key: Key, since: Version | None) -> Snapshot | None:
        return await self._query(partial(_read, key, since))

    async def commit(self, write: Write) -> int:
        return await self._writer.submit(partial(_apply, write))

    async def receipt(self, key: Key, request_id: str) -> Receipt | None:
        sql = f"SELECT revision, digest, result FROM changes WHERE {_OF_THING} AND request_id = ?"
        row = await self._query(
            lambda database: database.execute(sql, (*key, request_id)).fetchone()
        )
        return Receipt(*row) if row else None

    async def changes(self, key: Key, after: int, limit: int) -> list[Change]:
        sql = (
            f"SELECT revision, event, keys FROM changes WHERE {_OF_THING} AND revision > ?"
            " ORDER BY revision LIMIT ?"
        )

        def query(database: sqlite3.Connection) -> list[Change]:
            rows = database.execute(sql, (*key, after, limit))
            return [Change(revision, event, orjson.loads(keys)) for revision, event, keys in rows]

        return await self._query(query)

    async def heads(
        self, tenant: str, kind: str, after: str, limit: int, now: float
    ) -> list[tuple[str, Head]]:
        sql = (
            f"SELECT name, {_HEAD} FROM things WHERE tenant = ? AND kind = ? AND name > ?"
            " AND first_revision > 0 AND (expires_at IS NULL OR expires_at > ?)"
            " ORDER BY name LIMIT ?"
        )
        values = tenant, kind, after, now, limit
        rows = await self._query(lambda database: database.execute(sql, values).fetchall())
        return [(name, Head(*head)) for name, *head in rows]

    async def expired(self, now: float, limit: int) -> list[Key]:
        sql = "SELECT tenant, kind, name FROM things WHERE expires_at <= ? LIMIT ?"
        rows = await self._query(lambda database: database.execute(sql, (now, limit)).fetchall())
        return [Key(*row) for row in rows]

    async def prune(self, before: float) -> None:
        # The search runs on a reader and the deletes are small, so writers are not held up.
        sql = "SELECT thing, revision FROM changes WHERE (thing, revision) > (?, ?) AND at < ?"
        last = 0, 0
        while old := await self._query(partial(_page, sql, (*last, before))):
            await self._writer.submit(partial(_forget, old))
            last = old[-1]

    def listen(self, changed: Callable[[Key], None]) -> None:
        """SQLite cannot announce writes, so other processes' are found by polling."""

    async def check(self) -> None:
        await self.version(Key("", "", ""))

    async def close(self) -> None:
        self._inline.close()
        while not self._readers.empty():
            self._readers.get().close()
        await self._writer.close()


def _page(
    sql: str, values: tuple[float, ...], database: sqlite3.Connection
) -> list[tuple[int, int]]:
    return database.execute(f"{sql} ORDER BY 1, 2 LIMIT {_PRUNED_AT_ONCE}", values).fetchall()


def _forget(changes: list[tuple[int, int]], database: sqlite3.Connection) -> None:
    newest = dict(changes).items()
    database.executemany("DELETE FROM changes WHERE thing = ? AND revision <= ?", newest)
    database.executemany(
        "DELETE FROM things WHERE id = ? AND revision = ? AND first_revision = 0", newest
    )


def _read(key: Key, since: Version | None, database: sqlite3.Connection) -> Snapshot | None:
    row = database.execute(f"SELECT {_HEAD} FROM {_NAMED}", key).fetchone()
    if row is None:
        return None
    head = Head(*row)
    items = "SELECT key, position, body FROM items WHERE thing = ?"
    if since and head.continues(since):
        sql = "SELECT keys FROM changes WHERE thing = ? AND revision > ?"
        logged = database.execute(sql, since).fetchall()
        if len(logged) == head.revision - since.revision:
            touched = {key for (keys,) in logged for key in orjson.loads(keys)}
            sql = f"{items} AND key IN (SELECT value FROM json_each(?))"
            found = _items(database.execute(sql, (head.id, orjson.dumps([*touched]).decode())))
            removed = touched.difference(item.key for item in found)
            return Snapshot(head, found, list(removed), whole=False)
    return Snapshot(head, _items(database.execute(items, (head.id,))), [], whole=True)


def _items(rows: sqlite3.Cursor) -> list[Item]:
    return sorted(map(Item._make, rows), key=lambda item: item.position)


def _apply(write: Write, database: sqlite3.Connection) -> int:
    head, execute = write.head, database.execute
    if head.id:
        changed = execute(
            "UPDATE things SET revision = ?2, first_revision = ?3, size = ?4, created_at = ?5,"
            " updated_at = ?6, expires_at = ?7, meta = ?8 WHERE id = ?1 AND revision = ?2 - 1"
            " AND NOT EXISTS (SELECT 1 FROM changes WHERE thing = ?1 AND request_id = ?9)",
            (*head, write.request_id),
        )
    else:
        changed = execute(
            f"INSERT INTO things (tenant, kind, name, {_HEAD})"
            " VALUES (?, ?, ?, NULL, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            (*write.key, *head[1:]),
        )
    if not changed.rowcount:
        raise Stale
    thing = head.id or changed.lastrowid or 0
    if not head.first_revision:
        execute("DELETE FROM items WHERE thing = ?", (thing,))
    if write.removes:
        removed = [(thing, key) for key in write.removes]
        database.executemany("DELETE FROM items WHERE thing = ? AND key = ?", removed)
    if write.puts:
        database.executemany(
            "INSERT INTO items VALUES (?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET position = excluded.position, body = excluded.body",
            [(thing, *item) for item in write.puts],
        )
    logged = head.revision, head.updated_at, write.event, orjson.dumps(write.keys)
    execute(
        "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (thing, *logged, write.request_id, write.digest, write.result),
    )
    return thing
