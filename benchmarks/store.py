"""Durable appends from 64 writers, beside the same appends committed one at a time.

The databases are made in CTXSVC_BENCHMARK_DISK, or /var/tmp, which has to be on a real disk.
"""

import asyncio
import os
import secrets
import statistics
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import uvloop

from benchmarks.report import Report, Skip
from benchmarks.served import DISK
from ctxsvc.adapters.stores import is_postgres, open_store, sqlite_file, sqlite_path, sqlite_writes
from ctxsvc.state.store import Head, Item, Key, Store, Write
from tests.postgres_server import PostgresServer, why_missing

WRITERS = 64
MESSAGE_BYTES = 300
EARLIER_APPENDS = 200  # to each session, so that no two of them share a page of an index
ROUNDS = 7

Commit = Callable[[Write], Awaitable[int]]


def run(report: Report) -> None:
    kind = subprocess.run(["stat", "-f", "-c", "%T", DISK], capture_output=True, text=True).stdout
    if not DISK.is_dir() or kind.strip() in ("tmpfs", "ramfs"):
        raise Skip(f"{DISK} is not a folder on a disk; set CTXSVC_BENCHMARK_DISK to one")
    title = f"appends of {MESSAGE_BYTES} bytes with request ids, to {WRITERS} sessions"
    with report.table(f"SQLite, {title}"), tempfile.TemporaryDirectory(dir=DISK) as folder:
        uvloop.run(_compare(report, f"sqlite:///{folder}/store.db", at_least=5))
    with report.table(f"PostgreSQL on loopback, {title}"):
        if reason := why_missing():
            raise Skip(reason)
        with PostgresServer(DISK) as server:
            uvloop.run(_compare(report, server.new_database()))


class _Session:
    def __init__(self, number: int) -> None:
        self.key = Key("tenant", "session", f"chat-{number}")
        self.head = Head()

    async def append(self, commit: Commit, times: int) -> None:
        for _ in range(times):
            revision, now = self.head.revision + 1, time.time()
            head = Head(self.head.id, revision, 1, revision, now, now)
            item = Item(f"{revision:06x}5eed00-0", revision << 24, os.urandom(MESSAGE_BYTES))
            result = b'{"ids":["%s"]}' % item.key.encode()
            request = secrets.token_hex(16), revision, result
            number = await commit(Write(self.key, head, "appended", [item], (), *request))
            self.head = head if head.id else head._replace(id=number)


async def _together(sessions: list[_Session], commit: Commit, times: int = 24) -> int:
    await asyncio.gather(*(session.append(commit, times) for session in sessions))
    return len(sessions) * times


async def _in_turn(sessions: list[_Session], commit: Commit, times: int = 4) -> int:
    for session in sessions * times:
        await session.append(commit, 1)
    return len(sessions) * times


async def _without_a_thread(sessions: list[_Session], path: Path) -> int:
    """The store's statements straight on SQLite, which spares the peer the hop to the writer."""

    async def commit(write: Write) -> int:
        database.execute("BEGIN IMMEDIATE")
        [number] = sqlite_writes.apply([write], database)
        database.execute("COMMIT")
        return int(number)

    with closing(sqlite_file.open_for_writing(path)) as database:
        return await _in_turn(sessions, commit)


async def _check_versions(sessions: list[_Session], store: Store) -> int:
    for session in sessions * 4:
        assert await store.version(session.key) == session.head[:2]
    return len(sessions) * 4


async def _compare(report: Report, url: str, at_least: float | None = None) -> None:
    store, sessions = await open_store(url), [_Session(number) for number in range(WRITERS)]
    rivals = {
        "together": partial(_together, sessions, store.commit),
        "one writer": partial(_in_turn, sessions, store.commit),
        "version": partial(_check_versions, sessions, store),
    }
    if not is_postgres(url):
        rivals["bare SQLite"] = partial(_without_a_thread, sessions, sqlite_path(url))
    times: dict[str, list[float]] = {name: [] for name in rivals}
    try:
        await _together(sessions, store.commit, EARLIER_APPENDS)
        for _ in range(ROUNDS):
            for name, rival in rivals.items():
                start = time.perf_counter()
                count = await rival()
                times[name].append((time.perf_counter() - start) / count)
        for session in sessions:
            assert len((await store.read(session.key, None)).items) == session.head.revision
    finally:
        await store.close()
    took = {name: statistics.median(taken) for name, taken in times.items()}
    ours, version = took.pop("together"), took.pop("version")
    for peer, theirs in took.items():
        target = at_least if peer == "one writer" else None
        report.faster(f"An append, with {WRITERS} writers", ours, peer, theirs, target)
    report.add(f"Appends, with {WRITERS} writers", 1 / ours, " a second")
    report.add("A revision check", version * 1e6, " µs")
