"""The SQLite file: who can read it, which files are refused, and how its failures are told."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from ctxsvc.adapters.stores import open_store, sqlite_file, sqlite_path
from ctxsvc.errors import Error, InvalidArgument, StoreFull, StoreUnusable, Unavailable
from tests.stores.things import Thing, item, together


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def value_of(path, query):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(query).fetchone()[0]


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.name[-4:] != "-shm"}


@pytest.mark.parametrize("beforehand", ["nothing", "an empty file", "a link"])
async def test_only_the_owner_can_read_the_file_and_its_log(tmp_path, opened, beforehand):
    path = given = tmp_path / "new ?#%41 é" / "store.db"
    mask = os.umask(0)
    try:
        if beforehand != "nothing":
            path.parent.mkdir(0o700)
        if beforehand == "an empty file":
            path.touch()
        if beforehand == "a link":
            (given := tmp_path / "link.db").symlink_to(path)
        await Thing().write(await opened(given))
    finally:
        os.umask(mask)
    modes = {file.name: file.stat().st_mode & 0o777 for file in path.parent.iterdir()}
    assert modes == {"store.db": 0o600, "store.db-wal": 0o600, "store.db-shm": 0o600}
    assert path.parent.stat().st_mode & 0o777 == 0o700


async def test_commits_go_to_a_log_that_is_synced_in_full(path, opened):
    store = await opened(path)
    assert value_of(path, "PRAGMA journal_mode") == "wal"
    assert store._writer.execute("PRAGMA synchronous").fetchone() == (2,)


async def test_removed_text_is_not_left_in_the_file(path, opened):
    store = await opened(path)
    thing = await Thing().write(store, item("a", 0, b"secret" * 3000), item("b", 1, b"secret"))
    await thing.write(store, item("b", 1, b"other"), removes=["a"])
    await store.close()
    assert b"secret" not in b"".join(contents(path.parent).values())


OURS = f"PRAGMA application_id = {sqlite_file.APPLICATION_ID};"


@pytest.mark.parametrize("journal", ["delete", "wal", "wal left by a crash"])
@pytest.mark.parametrize(
    ("script", "words"),
    [
        (f"{OURS} PRAGMA user_version = 99", "format 99.*upgrade"),
        ("", "another program"),
        ("PRAGMA user_version = 99", "another program"),
        ("PRAGMA application_id = 7; DROP TABLE notes", "another program"),
    ],
)
async def test_a_newer_or_foreign_file_is_refused_untouched(tmp_path, journal, script, words):
    (folder := tmp_path / "made").mkdir()
    with closing(sqlite3.connect(folder / "x.db")) as database:
        mode = journal.split()[0]
        database.executescript(f"PRAGMA journal_mode = {mode}; CREATE TABLE notes (a); {script}")
        if "crash" in journal:
            folder = shutil.copytree(folder, tmp_path / "crashed")
    before, permissions = contents(folder), (folder / "x.db").stat().st_mode
    with pytest.raises(StoreUnusable, match=words):
        await open_store(f"sqlite:///{folder}/x.db")
    assert contents(folder) == before
    assert (folder / "x.db").stat().st_mode == permissions


async def test_a_path_that_cannot_be_a_store_is_named(path):
    path.write_text("Some notes of mine.\n" * 50)
    for place, kind in ((path, StoreUnusable), (path.parent, StoreUnusable), (path / "x", Error)):
        with pytest.raises(kind) as caught:
            await open_store(f"sqlite:///{place}")
        assert str(place) in str(caught.value)
    assert contents(path.parent) == {"store.db": b"Some notes of mine.\n" * 50}


@pytest.mark.parametrize("url", ["", "x.db", "sqlite://x", "sqlite:///:memory:", "mysql://u:p@h"])
def test_other_urls_are_refused(url):
    with pytest.raises(InvalidArgument, match="sqlite:///FILE"):
        sqlite_path(url)


async def test_migrations_run_once_and_wholly_or_not_at_all(path, opened, monkeypatch):
    older = await opened(path)
    thing = await Thing().write(older, item("a"))
    first, good = sqlite_file.MIGRATIONS, "CREATE TABLE extra (a); INSERT INTO extra VALUES ('a;b')"
    monkeypatch.setattr(sqlite_file, "MIGRATIONS", [*first, good, "DROP TABLE absent"])
    with pytest.raises(StoreUnusable):
        await opened(path)
    assert value_of(path, "PRAGMA user_version") == len(first)

    monkeypatch.setattr(sqlite_file, "MIGRATIONS", [*first, good])
    for store in await together(*(opened(path) for _ in range(4))):
        assert await thing.keys(store) == ["a"]
    assert value_of(path, "SELECT group_concat(a) FROM extra") == "a;b"

    monkeypatch.undo()
    with pytest.raises(StoreUnusable, match="upgrade"):
        await older.check()


async def test_a_locked_file_refuses_writes_serves_reads_and_recovers(path, opened, monkeypatch):
    monkeypatch.setattr(sqlite_file, "BUSY_SECONDS", 0.05)
    store = await opened(path)
    thing = await Thing().write(store, item("a"))
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        for outcome in await together(thing.write(store, item("b")), Thing("x").write(store)):
            assert isinstance(outcome, Unavailable) and "locked" in str(outcome)
        assert await store.version(thing.key) == thing.version
        assert await thing.keys(store) == ["a"]
    await thing.write(store, item("c", 1))
    assert await thing.keys(store) == ["a", "c"]


async def test_a_write_that_does_not_fit_fails_alone(path, opened):
    store = await opened(path)
    store._writer.execute("PRAGMA max_page_count = 100").fetchall()
    things = [Thing(str(size)) for size in (1, 2, 10**6, 3, 4)]
    outcomes = await together(
        *(each.write(store, item("a", 0, bytes(int(each.key.name)))) for each in things)
    )
    assert [type(outcome) for outcome in outcomes] == [Thing, Thing, StoreFull, Thing, Thing]
    assert [name for name, _ in await store.heads("acme", "session", "", 9, 0)] == list("1234")


def test_a_full_disk_acknowledges_only_what_it_holds_and_recovers(tmp_path):
    script = 'mount -t tmpfs -o size=3m tmpfs "$0" && exec "$@"'
    on_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    if not shutil.which("unshare") or subprocess.run([*on_small_disk, "true"]).returncode:
        pytest.skip("this system does not let a process mount a small disk of its own")
    command = [*on_small_disk, sys.executable, "-m", "tests.stores.full_disk", tmp_path]
    root = Path(__file__).parents[2]
    report = json.loads(subprocess.check_output(command, cwd=root, timeout=120))
    assert report["failures"] == ["StoreFull"]
    assert report["stored"] == report["acknowledged"]
    assert 1 < min(report["stored"]) < 40
    assert {name.partition("-")[0] for name in report["files"]} == {"store.db"}


@pytest.mark.parametrize("damage", ["header", "pages", "cut short"])
async def test_a_damaged_file_is_never_written_to_as_if_it_were_sound(path, opened, damage):
    store = await opened(path)
    thing = await Thing().write(store, *(item(str(row), row, bytes(500)) for row in range(500)))
    await store.close()
    data = path.read_bytes()
    damaged = {
        "header": b"\xa5" * 100 + data[100:],
        "pages": data[:8192] + b"\xa5" * (len(data) - 8192),
        "cut short": data[: len(data) // 2],
    }
    path.write_bytes(damaged[damage])
    for use in (thing.write, thing.keys):
        with pytest.raises(StoreUnusable, match="restore a backup"):
            await use(await opened(path))


@pytest.mark.parametrize("keys", ["'secret'", "CAST(x'736563726574ff' AS TEXT)"])
async def test_a_damaged_row_is_not_quoted(path, opened, keys):
    store = await opened(path)
    thing = await Thing().write(store)
    since = thing.version
    await thing.write(store)
    run_sql(path, f"UPDATE changes SET keys = {keys}")
    for outcome in await together(store.read(thing.key, since), thing.logged(store)):
        assert isinstance(outcome, StoreUnusable) and "secret" not in str(outcome)


async def test_nothing_is_acknowledged_into_a_file_that_was_removed(path, opened):
    store = await opened(path)
    thing = await Thing().write(store)
    path.unlink()
    for outcome in await together(thing.write(store), store.check()):
        assert isinstance(outcome, StoreUnusable) and "removed" in str(outcome)


async def test_the_work_of_pruning_and_of_a_commit_does_not_grow_with_the_store(path, opened):
    store, thing, steps = await opened(path), Thing(), []
    store._writer.set_progress_handler(lambda: steps.append(1), 1)

    async def work():
        steps.clear()
        await thing.write(store, item("a"), removes=["b"], at=1, request_id="r")
        await store.prune(50)
        return len(steps)

    await work()
    when_small = await work()
    await together(*(Thing(str(number)).write(store, item("a")) for number in range(2000)))
    await thing.write(store, *(item(str(number)) for number in range(2000)))
    assert await work() < 2 * when_small
