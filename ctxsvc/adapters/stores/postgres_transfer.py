"""A PostgreSQL database as either end of a copy."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from typing import TypeVar

import asyncpg

from ctxsvc.adapters.stores import postgres_pool
from ctxsvc.adapters.stores.postgres_schema import FIND_BACKLOGS, migrate, schema_version
from ctxsvc.adapters.stores.tables import COLUMNS, CopySource, CopyTarget, Rows, not_empty
from ctxsvc.errors import NotFound

T = TypeVar("T")

_BATCH_ROWS = 512
_LARGEST_BATCHED = 16 * 1024  # larger rows come one at a time
_BYTES = {
    "things": "octet_length(meta)",
    "items": "octet_length(body)",
    "changes": "octet_length(result) + octet_length(array_to_string(keys, ''))",
    "vectors": "octet_length(body)",
    "backlogs": "octet_length(trouble)",
}
_LAST_ID = "SELECT CASE WHEN is_called THEN last_value ELSE 0 END FROM thing_ids"


async def _step(work: Awaitable[T]) -> T:
    with postgres_pool.wording():
        async with asyncio.timeout(postgres_pool.BULK_SECONDS):
            return await work


class _Database:
    def __init__(self, connection: asyncpg.Connection) -> None:
        self._connection = connection

    async def format(self) -> int:
        return await _step(schema_version(self._connection))

    async def batches(self, table: str) -> AsyncIterator[Rows]:
        sql = f"SELECT {', '.join(COLUMNS[table])} FROM {table} WHERE {_BYTES[table]}"
        for comparison, count in (("<=", _BATCH_ROWS), (">", 1)):
            cursor = await _step(self._connection.cursor(f"{sql} {comparison} {_LARGEST_BATCHED}"))
            while rows := await _step(cursor.fetch(count)):
                yield rows

    async def last_id(self) -> int:
        return int(await _step(self._connection.fetchval(_LAST_ID)))

    async def add(self, table: str, rows: Rows) -> None:
        copy = self._connection.copy_records_to_table
        await _step(copy(table, records=rows, columns=COLUMNS[table]))

    async def find_backlogs(self) -> None:
        await _step(self._connection.execute(FIND_BACKLOGS))

    async def commit(self, last_id: int) -> None:
        if last_id > await self.last_id():
            await _step(self._connection.execute("SELECT setval('thing_ids', $1)", last_id))
        await _step(self._connection.execute("COMMIT"))


@asynccontextmanager
async def _transaction(url: str, isolation: str) -> AsyncIterator[asyncpg.Connection]:
    """Rolled back unless it was committed."""
    connection = await _step(postgres_pool.connect(url))
    try:
        await _step(connection.transaction(isolation=isolation).start())
        # Each end is idle while the other works.
        await _step(connection.execute("SET idle_in_transaction_session_timeout = '1h'"))
        yield connection
    finally:
        await postgres_pool.disconnect(connection)


@asynccontextmanager
async def source(url: str) -> AsyncIterator[CopySource]:
    async with _transaction(url, "repeatable_read") as connection:
        if not await _step(schema_version(connection)):
            raise NotFound("source: the database holds no store; check the URL", field="source")
        yield _Database(connection)


@asynccontextmanager
async def target(url: str) -> AsyncIterator[CopyTarget]:
    async with _transaction(url, "read_committed") as connection:
        await _step(migrate(connection))
        # Looking before the lock too spares the writers of a live store that was named by mistake.
        for _ in range(2):
            if await _step(connection.fetchval("SELECT EXISTS (SELECT FROM things)")):
                raise not_empty("the database")
            await _step(connection.execute("LOCK things IN EXCLUSIVE MODE"))
        yield _Database(connection)
