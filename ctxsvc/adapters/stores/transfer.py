"""Copies a whole store, as it was at one moment, while it goes on serving."""

import os
from collections import Counter
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path

from ctxsvc.adapters.stores import is_postgres, needs_asyncpg, sqlite_path, sqlite_transfer
from ctxsvc.adapters.stores.tables import COLUMNS, CopySource, CopyTarget, has_table


async def backup(url: str, target: Path) -> None:
    """Makes a new SQLite file that only its owner can read. It can be served as it is."""
    await _transfer(_source(url), sqlite_transfer.new_file(target))


async def copy(source_url: str, target_url: str) -> dict[str, int]:
    """Fills an empty store, wholly or not at all. Counts the `things`, `items` and `changes`, and
    the `vectors` and `backlogs` if there are any.

    Writes that the source takes after the copy begins are left out.
    """
    return await _transfer(_source(source_url), _target(target_url))


async def _transfer(
    reading: AbstractAsyncContextManager[CopySource],
    writing: AbstractAsyncContextManager[CopyTarget],
) -> dict[str, int]:
    counts = Counter(things=0, items=0, changes=0)
    async with reading as source, writing as target:
        old, new = await source.format(), await target.format()
        for table in filter(partial(has_table, old), COLUMNS):
            async for rows in source.batches(table):
                await target.add(table, rows)
                counts[table] += len(rows)
        if has_table(new, "backlogs") and not has_table(old, "backlogs"):
            await target.find_backlogs()
        await target.commit(await source.last_id())
    return dict(counts)


def _source(url: str) -> AbstractAsyncContextManager[CopySource]:
    if not is_postgres(url):
        return sqlite_transfer.source(sqlite_path(url))
    with needs_asyncpg():
        from ctxsvc.adapters.stores import postgres_transfer
    return postgres_transfer.source(url)


def _target(url: str) -> AbstractAsyncContextManager[CopyTarget]:
    if not is_postgres(url):
        path = sqlite_path(url)
        return (sqlite_transfer.old_file if os.path.exists(path) else sqlite_transfer.new_file)(
            path
        )
    with needs_asyncpg():
        from ctxsvc.adapters.stores import postgres_transfer
    return postgres_transfer.target(url)
