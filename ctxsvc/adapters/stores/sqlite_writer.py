"""Group commit: one thread takes every write that is waiting and syncs the disk once for them."""

import asyncio
import queue
import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from ctxsvc.adapters.stores.sqlite_file import is_busy, worded
from ctxsvc.errors import Unavailable
from ctxsvc.state.store import Stale

T = TypeVar("T")
_Job = tuple[Callable[[sqlite3.Connection], Any], "asyncio.Future[Any]"]

_LARGEST_GROUP = 256


class Writer:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._loop = asyncio.get_running_loop()
        self._waiting: list[_Job] = []
        self._groups: queue.SimpleQueue[list[_Job] | None] = queue.SimpleQueue()
        self._is_committing = self._is_closed = False
        self._thread = threading.Thread(target=self._serve, name="ctxsvc-sqlite", daemon=True)
        self._thread.start()

    def submit(self, job: Callable[[sqlite3.Connection], T]) -> "asyncio.Future[T]":
        """A job that raises `Stale` must do so before it has changed anything."""
        if self._is_closed:
            raise Unavailable("store: the server is stopping; retry")
        done: asyncio.Future[T] = self._loop.create_future()
        self._waiting.append((job, done))
        if not self._is_committing:
            self._is_committing = True
            self._loop.call_soon(self._hand_over)  # so that this turn's other writes come along
        return done

    def _hand_over(self) -> None:
        group, self._waiting = self._waiting[:_LARGEST_GROUP], self._waiting[_LARGEST_GROUP:]
        self._is_committing = bool(group)
        if group:
            self._groups.put(group)

    def _serve(self) -> None:
        while (group := self._groups.get()) is not None:
            outcomes = self._commit([job for job, _ in group])
            self._loop.call_soon_threadsafe(self._answer, group, outcomes)
        self._database.close()

    def _commit(self, jobs: list[Callable[[sqlite3.Connection], Any]]) -> list[Any]:
        database, outcomes = self._database, []
        try:
            database.execute("BEGIN IMMEDIATE")
            for job in jobs:
                try:
                    outcomes.append(job(database))
                except Stale as stale:
                    outcomes.append(stale)
            database.execute("COMMIT")
            return outcomes
        except Exception as error:
            with suppress(sqlite3.Error):
                database.execute("ROLLBACK")
            if isinstance(error, sqlite3.Error) and (len(jobs) == 1 or is_busy(error)):
                return [worded(error) for _ in jobs]
            # One write that cannot be made must not fail the others.
            return [error] if len(jobs) == 1 else [self._commit([job])[0] for job in jobs]

    def _answer(self, group: list[_Job], outcomes: list[Any]) -> None:
        for (_, done), outcome in zip(group, outcomes, strict=True):
            if done.cancelled():
                continue
            if isinstance(outcome, Exception):
                done.set_exception(outcome)
            else:
                done.set_result(outcome)
        self._loop.call_soon(self._hand_over)

    async def close(self) -> None:
        self._is_closed = True
        while self._is_committing:
            await asyncio.sleep(0.001)
        self._groups.put(None)
        await asyncio.to_thread(self._thread.join)
