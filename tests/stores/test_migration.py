"""An old format becomes the newest wholly or not at all, wherever the process dies."""

import asyncio
import multiprocessing
import os
import signal
import sqlite3
import struct
from contextlib import closing
from itertools import count
from pathlib import Path

import asyncpg
import pytest

from ctxsvc.adapters.stores import open_store, postgres_schema, sqlite_file
from ctxsvc.adapters.stores.transfer import backup, copy
from ctxsvc.errors import Unavailable
from ctxsvc.testing import Server
from tests.stores.things import eventually

TABLES = "things", "items", "changes"


@pytest.fixture(params=[1, 2])
def old(request):
    return request.param


@pytest.fixture
def old_file(path, old):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(Path(__file__).with_name(f"format_{old}.sql").read_text())
    return path


def contents(file):
    """The format, whether it has the new table, and every row of the old ones."""
    with closing(sqlite3.connect(file)) as database:
        [(version,)] = database.execute("PRAGMA user_version")
        is_new = bool(database.execute("PRAGMA table_info(backlogs)").fetchall())
        return version, is_new, [set(database.execute(f"SELECT * FROM {t}")) for t in TABLES]


def _open_until_killed(file, fatal_statement):
    connect, statements = sqlite_file.connect, count()

    def watch(sql):
        if sql.startswith("BEGIN") or began:
            began.append(sql)
            if next(statements) == fatal_statement:
                os.kill(os.getpid(), signal.SIGKILL)

    def traced(*arguments, **options):
        database = connect(*arguments, **options)
        database.execute("PRAGMA cache_size = 1")  # so that pages reach the disk before the commit
        database.set_trace_callback(watch)
        return database

    began, sqlite_file.connect = [], traced
    sqlite_file.open_for_writing(file).close()


def test_sqlite_is_whole_after_a_kill_at_each_statement(old_file, old):
    rows = contents(old_file)[2]
    for statement in count():
        child = multiprocessing.get_context("fork").Process(
            target=_open_until_killed, args=(old_file, statement)
        )
        child.start()
        child.join()
        if child.exitcode == 0:
            break
        assert (child.exitcode, contents(old_file)) == (-signal.SIGKILL, (old, False, rows))
    assert statement > 5 and contents(old_file) == (3, True, rows)


async def test_postgres_is_whole_after_its_migration_is_killed(
    old, old_file, postgres_url, monkeypatch
):
    with monkeypatch.context() as released:
        released.setattr(postgres_schema, "MIGRATIONS", postgres_schema.MIGRATIONS[:old])
        await copy(f"sqlite:///{old_file}", postgres_url)
    blocker, admin = await asyncpg.connect(postgres_url), await asyncpg.connect(postgres_url)
    # The new table is made, and then the step that records the format has to wait.
    await blocker.execute("BEGIN; SELECT FROM ctxsvc.store_format FOR UPDATE")
    opening = asyncio.create_task(open_store(postgres_url))
    waiting = (
        "FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
    )
    await eventually(lambda: admin.fetchval(f"SELECT pg_terminate_backend(pid) {waiting}"))
    with pytest.raises(Unavailable):
        await opening
    await blocker.close()
    state = "SELECT version, to_regclass('ctxsvc.backlogs') IS NOT NULL FROM ctxsvc.store_format"
    assert tuple(await admin.fetchrow(state)) == (old, False)
    await backup(postgres_url, old_file.with_name("before.db"))
    await (await open_store(postgres_url)).close()
    assert tuple(await admin.fetchrow(state)) == (3, True)
    await admin.close()
    await backup(postgres_url, old_file.with_name("after.db"))
    copies = [contents(old_file.with_name(name))[2] for name in ("before.db", "after.db")]
    assert copies == [contents(old_file)[2]] * 2


@pytest.mark.parametrize("old", [1])
def test_a_card_that_format_1_took_in_milliseconds_is_still_served(old_file):
    late = 1_800_000_000_000
    with closing(sqlite3.connect(old_file)) as database, database:
        [(body,)] = database.execute("SELECT body FROM items WHERE key = 'meal'")
        body = body[:8] + struct.pack("<d", late) + body[16:]
        database.execute("UPDATE items SET body = ? WHERE key = 'meal'", (body,))
    with Server(store=f"sqlite:///{old_file}") as server, server.client() as client:
        cards = client.cards("cards")
        assert (cards.get("meal").last_accessed, len(cards.rank())) == (late, 2)
        assert cards.search("fish")[0].card.id == "meal"
