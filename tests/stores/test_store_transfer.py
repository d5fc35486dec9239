"""Backups, and copies between every pair of stores."""

import asyncio
import random
import sqlite3
import tracemalloc
from contextlib import closing

import pytest

from ctxsvc.adapters.stores import is_postgres
from ctxsvc.adapters.stores.transfer import backup, copy
from ctxsvc.errors import AlreadyExists, NotFound, StoreUnusable, Unavailable
from ctxsvc.state.store import Stale, Version
from tests.stores.things import Thing, eventually, item, together


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "copies").mkdir()
    return tmp_path / "copies"


@pytest.fixture(params=["to a new file", "to an empty file", "to postgres"])
async def target(request, folder, opened):
    if request.param == "to postgres":
        return request.getfixturevalue("postgres").start().new_database()
    if request.param == "to an empty file":
        await (await opened(folder / "copy.db")).close()
    return f"sqlite:///{folder}/copy.db"


async def fill(store):
    chat, cards, deleted, pruned = Thing(), Thing("é'\n", "b", "cards"), Thing("x"), Thing("y")
    await chat.write(store, item("", 0, b""), item("NULL", 1), at=1)
    await chat.write(store, item('"\\', 2, bytes(range(256)) * 99), request_id="r", digest=2**31)
    await chat.write(store, removes=["NULL"], expires_at=500.5, result=b"\0")
    await cards.write(store, *(item(str(number), number) for number in range(5000)))
    await (await deleted.write(store, item("a"))).delete(store, request_id="r")
    await (await pruned.write(store, at=1)).delete(store, at=2)
    await store.prune(10)
    return chat, cards, deleted, pruned


async def view(store, things):
    return [
        (
            await store.read(thing.key, None),
            await store.read(thing.key, Version(thing.head.id, 1)),
            await store.changes(thing.key, 0, 100),
            await store.receipt(thing.key, "r"),
            await store.expired(1000, 10),
        )
        for thing in things
    ]


async def test_a_copy_keeps_everything_and_can_be_written_to(store, url, target, opened):
    things = chat, _, _, pruned = await fill(store)
    assert await copy(url, target) == {"things": 3, "items": 5002, "changes": 5}
    copied = await opened(target)
    assert await view(copied, things) == await view(store, things)
    with pytest.raises(Stale):
        await chat.write(copied, request_id="r")
    await chat.write(copied)
    assert (await Thing("new").write(copied)).head.id > pruned.head.id


async def test_an_empty_store_can_be_copied(store, url, target, opened):
    assert await copy(url, target) == {"things": 0, "items": 0, "changes": 0}
    assert (await Thing().write(await opened(target))).head.id == 1


async def test_a_target_that_holds_data_is_refused(store, url, target, opened):
    await Thing("source").write(store)
    held = await opened(target)
    thing = await Thing("target").write(held)
    for taken in (target, url):
        with pytest.raises(AlreadyExists, match="already holds data"):
            await copy(url, taken)
    assert await held.heads("acme", "session", "", 9, 0) == [("target", thing.head)]


async def test_a_copy_that_fails_late_leaves_nothing(path, target, folder, opened):
    await fill(await opened(path))
    with closing(sqlite3.connect(path)) as database:
        database.executescript("UPDATE changes SET keys = '[' WHERE revision = 3")
    before = set(folder.iterdir())
    with pytest.raises(StoreUnusable, match=r"store\.db is damaged"):
        await copy(f"sqlite:///{path}", target)
    assert set(folder.iterdir()) == before
    assert await (await opened(target)).version(Thing().key) is None


async def test_a_missing_source_is_not_created(url, tmp_path, folder):
    for _ in range(2):
        with pytest.raises(NotFound, match="source"):
            await backup(url, folder / "backup.db")
    assert list(tmp_path.rglob("*")) == [folder]
    if is_postgres(url):
        with pytest.raises(Unavailable, match="no database"):
            await copy(f"{url}_absent", f"sqlite:///{folder}/copy.db")


async def test_memory_does_not_grow_with_the_store(store, url, target):
    thing, chance = Thing(), random.Random(0)
    for turn in range(40):
        await thing.write(store, item(str(turn), turn, chance.randbytes(2**20)))
    tracemalloc.start()
    try:
        assert (await copy(url, target))["items"] == 40
        assert tracemalloc.get_traced_memory()[1] < 20 * 2**20
    finally:
        tracemalloc.stop()


async def test_a_backup_is_one_private_file_that_can_be_served(store, url, folder, opened):
    things = await fill(store)
    await backup(url, folder / "backup.db")
    assert {file.name: file.stat().st_mode & 0o777 for file in folder.iterdir()} == {
        "backup.db": 0o600
    }
    assert await view(await opened(folder / "backup.db"), things) == await view(store, things)


async def test_a_backup_is_of_one_moment_while_writes_go_on(store, url, folder, opened):
    await fill(store)
    thing = await Thing("busy").write(store, item("0"))
    running = asyncio.create_task(backup(url, folder / "backup.db"))
    while not running.done():
        await thing.write(store, item(str(thing.head.revision)))
    await running
    restored = await opened(folder / "backup.db")
    head, items, _, _ = await restored.read(thing.key, None)
    assert head.revision == len(items) == len(await thing.logged(restored)) < thing.head.revision


@pytest.mark.parametrize("name", ["backup.db", "backup.db-wal"])
async def test_a_backup_never_overwrites(store, url, folder, name):
    (folder / name).write_bytes(b"")
    with pytest.raises(AlreadyExists, match=name):
        await backup(url, folder / "backup.db")
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == {name: b""}


async def test_of_two_backups_to_one_name_one_is_refused(store, url, folder):
    outcomes = await together(*(backup(url, folder / "backup.db") for _ in range(2)))
    assert {type(outcome) for outcome in outcomes} == {type(None), AlreadyExists}
    assert [file.name for file in folder.iterdir()] == ["backup.db"]


async def test_a_cancelled_backup_leaves_no_file(store, url, folder):
    await Thing().write(store, *(item(str(number)) for number in range(30_000)))
    running = asyncio.create_task(backup(url, folder / "backup.db"))
    await eventually(lambda: asyncio.sleep(0, list(folder.iterdir())))
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert list(folder.iterdir()) == []
