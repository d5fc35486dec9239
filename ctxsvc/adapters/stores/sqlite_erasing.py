"""Removes things from the SQLite file so that no byte of them stays.

SQLite overwrites a row that is deleted, but not the copies that it left behind when it moved the
row between pages. Only rewriting the file removes those, and that holds up every writer. So an
erasure is noted in the file, and one rewriting soon afterwards serves all that were noted.
"""

import sqlite3
import time

import orjson

from ctxsvc.adapters.stores.tables import digest_of, digests_over, prefix_range
from ctxsvc.base import prefixes
from ctxsvc.state.store import KINDS, Key

_NAMED = """
    SELECT id, tenant, kind, name FROM things WHERE tenant = ?1 AND name >= ?2 AND name < ?3
    AND kind IN (SELECT value FROM json_each(?4)) ORDER BY kind, name
"""
_ERASED = """
    SELECT json_group_array(json_array(digest, CAST(at * 1e6 AS INTEGER)))
    FROM json_each(?) CROSS JOIN erased_prefixes ON digest = value
"""
_LONGEST_PAUSE = 40.0  # seconds, which leaves the next rewriting time to end within a minute
_PAUSE_PER_SECOND = 20  # of rewriting, so that a run of erasures leaves the writers their turn


def named(tenant: str, start: str, database: sqlite3.Connection) -> dict[int, Key]:
    rows = database.execute(_NAMED, (tenant, *prefix_range(start), orjson.dumps(KINDS).decode()))
    return {thing: Key(*key) for thing, *key in rows}


def erase(tenant: str, prefix: str, database: sqlite3.Connection) -> list[Key]:
    found = named(tenant, prefix, database).items()
    keys = {thing: key for thing, key in found if prefixes.covers(prefix, key.name)}
    among, ids = "IN (SELECT value FROM json_each(?))", [orjson.dumps(list(keys)).decode()]
    for table in ("vectors", "items", "changes", "backlogs"):
        database.execute(f"DELETE FROM {table} WHERE thing {among}", ids)
    database.execute(f"DELETE FROM things WHERE id {among}", ids)
    erased = digest_of(tenant, prefix), time.time()
    database.execute("REPLACE INTO erased_prefixes VALUES (?, ?)", erased)
    # Even with nothing found, rows that were pruned long ago may have left copies.
    owe_rewriting(database)
    return list(keys.values())


def owe_rewriting(database: sqlite3.Connection) -> None:
    database.execute("INSERT INTO erasures DEFAULT VALUES")


def erased_since(since: dict[Key, float], database: sqlite3.Connection) -> set[Key]:
    """Those of the things that were erased after a reading of `time.monotonic`, one for each."""
    if not since:
        return set()
    digests = {key: digests_over(key) for key in since}
    wanted = orjson.dumps([digest for each in digests.values() for digest in each]).decode()
    [(found,)] = database.execute(_ERASED, (wanted,))
    epoch = time.time() - time.monotonic()
    erased_at = {digest: ticks / 1e6 - epoch for digest, ticks in orjson.loads(found)}
    return {
        key
        for key, began in since.items()
        if any(erased_at[digest] >= began for digest in erased_at.keys() & digests[key])
    }


class Scrubber:
    """Works on the writer's connection and thread."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._rewritten = 0  # the number of the last erasure that the file has been rewritten for
        self._not_before = 0.0

    def scrub_if_due(self) -> None:
        if time.monotonic() >= self._not_before:
            self.scrub()

    def scrub(self) -> None:
        database, started = self._database, time.monotonic()
        [(newest,)] = database.execute("SELECT max(number) FROM erasures")
        if newest is None:
            return
        try:
            if newest > self._rewritten:
                self._rewrite()
                self._rewritten = newest
            # The log still has the old pages, and cannot be emptied while a backup reads them.
            [(is_busy, _, _)] = database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            if not is_busy:
                database.execute("DELETE FROM erasures WHERE number <= ?", (newest,))
        finally:
            ended = time.monotonic()
            self._not_before = ended + min(_LONGEST_PAUSE, _PAUSE_PER_SECOND * (ended - started))

    def _rewrite(self) -> None:
        self._database.execute("PRAGMA temp_store = FILE")  # it works on a copy of the whole store
        try:
            self._database.execute("VACUUM")
        finally:
            self._database.execute("PRAGMA temp_store = MEMORY")
