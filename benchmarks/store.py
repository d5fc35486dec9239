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
from ctxsvc.state.store import Head, Item, Key, Write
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
    with report.table(f"an append of {MESSAGE_BYTES} bytes, {WRITERS} writers"):
        with tempfile.TemporaryDirectory(dir=DISK) as folder:
            uvloop.run(_compare(report, "SQLite", f"sqlite:///{folder}/store.db"))
        if reason := why_missing():
            raise Skip(reason)
        with PostgresServer(DISK) as server:
            uvloop.run(_compare(report, "PostgreSQL", server.new_database()))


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


async def _compare(report: Report, work: str, url: str) -> None:
    store, sessions = await open_store(url), [_Session(number) for number in range(WRITERS)]
    rivals = {
        "ours": partial(_together, sessions, store.commit),
        "one writer": partial(_in_turn, sessions, store.commit),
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
    report.beside_fastest(work, took)
