"""A SQLite file as either end of a copy."""

import asyncio
import os
import sqlite3
import tempfile
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

import orjson

from ctxsvc.adapters.stores import sqlite_file, sqlite_writes
from ctxsvc.adapters.stores.sqlite_file import wording
from ctxsvc.adapters.stores.tables import COLUMNS, CopySource, CopyTarget, Rows, not_empty
from ctxsvc.errors import AlreadyExists, NotFound

T = TypeVar("T")

_BATCH_ROWS = 4096
_BATCH_BYTES = 4 * 2**20


class _File:
    """All of its work is on one thread, so closing waits for a step that was cancelled."""

    def __init__(self, path: Path, database: sqlite3.Connection, thread: ThreadPoolExecutor):
        self._path = path
        self._thread = thread
        self.database = database

    async def run(self, work: Callable[..., T], *arguments: object) -> T:
        with wording(self._path):
            return await asyncio.wrap_future(self._thread.submit(work, *arguments))

    async def format(self) -> int:
        return await self.run(self._value, "PRAGMA user_version")

    async def batches(self, table: str) -> AsyncIterator[Rows]:
        sql = f"SELECT {', '.join(COLUMNS[table])} FROM {table}"
        cursor = await self.run(self.database.execute, sql)
        while rows := await self.run(_batch, table, cursor):
            yield rows

    async def last_id(self) -> int:
        return int(await self.run(self._value, sqlite_writes.LAST_ID))

    async def is_empty(self) -> bool:
        return not await self.run(self._value, "SELECT EXISTS (SELECT 1 FROM things)")

    async def add(self, table: str, rows: Rows) -> None:
        if table == "changes":
            rows = [(*row, orjson.dumps(keys).decode()) for *row, keys in rows]
        await self.run(sqlite_writes.put, self.database, table, rows)

    async def find_backlogs(self) -> None:
        await self.run(self.database.execute, sqlite_file.FIND_BACKLOGS)

    async def commit(self, last_id: int) -> None:
        last_id = max(last_id, await self.last_id())
        for sql in (
            "DELETE FROM sqlite_sequence WHERE name = 'things'",
            f"INSERT INTO sqlite_sequence VALUES ('things', {last_id})",
            "COMMIT",
        ):
            await self.run(self.database.execute, sql)

    def _value(self, sql: str) -> int:
        return int(self.database.execute(sql).fetchall()[0][0])


def _batch(table: str, cursor: sqlite3.Cursor) -> Rows:
    rows: Rows = []
    size = 0
    for row in cursor:
        size += len(row[-1])  # each table's bulk is in its last column
        rows.append((*row[:-1], orjson.loads(row[-1])) if table == "changes" else row)
        if size >= _BATCH_BYTES or len(rows) == _BATCH_ROWS:
            break
    return rows


@asynccontextmanager
async def _opened(path: Path, connect: Callable[[], sqlite3.Connection]) -> AsyncIterator[_File]:
    with ThreadPoolExecutor(1, "ctxsvc-sqlite-copy") as thread:
        with wording(path):
            database = await asyncio.wrap_future(thread.submit(connect))
        try:
            yield _File(path, database, thread)
        finally:
            await asyncio.shield(asyncio.wrap_future(thread.submit(database.close)))


@asynccontextmanager
async def source(path: Path) -> AsyncIterator[CopySource]:
    missing = NotFound(f"source: there is no store at {path}; check the name", field="source")
    if not os.path.isfile(path):
        raise missing
    async with _opened(path, lambda: sqlite_file.connect_to_look(path)) as file:
        await file.run(file.database.execute, "BEGIN")
        if not await file.run(sqlite_file.schema_version, file.database, path):
            raise missing
        yield file


@asynccontextmanager
async def old_file(path: Path) -> AsyncIterator[CopyTarget]:
    async with _opened(path, lambda: sqlite_file.open_for_writing(path)) as file:
        await file.run(file.database.execute, "BEGIN IMMEDIATE")
        if not await file.is_empty():
            raise not_empty(str(path))
        yield file


@asynccontextmanager
async def new_file(path: Path) -> AsyncIterator[CopyTarget]:
    """Built under another name, and given its own only when it is whole and on the disk."""
    # SQLite would take a journal that an earlier file left behind for this one's.
    for taken in (path, f"{path}-wal", f"{path}-journal"):
        if os.path.lexists(taken):
            raise _exists(taken)
    with wording(path):
        sqlite_file.make_folder(path.parent)
        handle, name = tempfile.mkstemp(".partial", ".ctxsvc-", path.parent)
        os.close(handle)
    draft = Path(name)
    try:
        async with _opened(path, lambda: sqlite_file.connect(draft)) as file:
            await file.run(_begin, file.database, draft)
            yield file
        with wording(path):
            _publish(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _begin(database: sqlite3.Connection, path: Path) -> None:
    database.execute("PRAGMA journal_mode = MEMORY").fetchall()  # a failed draft is thrown away
    sqlite_file.make_durable(database)
    database.execute("BEGIN")
    sqlite_file.migrate(database, path)


def _publish(draft: Path, path: Path) -> None:
    try:
        sqlite_file.create_private(path)  # claims the name, since a rename would overwrite
    except FileExistsError:
        raise _exists(path) from None
    try:
        draft.replace(path)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError:
        path.unlink()
        raise


def _exists(path: Path | str) -> AlreadyExists:
    return AlreadyExists(f"target: {path} exists; choose a new name, or move it", field="target")
