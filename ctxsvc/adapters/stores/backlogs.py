"""The sessions that have something to learn, in SQL that both databases take."""

from collections.abc import Awaitable, Callable
from typing import Any

from ctxsvc.state.store import Backlog, Key

Run = Callable[..., Awaitable[list[Any]]]  # a statement with $1, $2… and then their values

_OF_THING = "thing = (SELECT id FROM things WHERE tenant = $1 AND kind = $2 AND name = $3)"
# A row with no counts is from an older store, and stands for a session that is yet to be looked at.
_HAS_WORK = "(unread > 0 OR set_aside = 0)"


class SqlBacklogs:
    """`now` is the database's expression for its clock, in Unix seconds."""

    def __init__(self, read: Run, write: Run, now: str) -> None:
        self._read, self._write, self._now = read, write, now

    async def due(self, limit: int) -> list[Key]:
        sql = (
            "SELECT tenant, kind, name FROM backlogs JOIN things ON id = thing"
            f" WHERE {_HAS_WORK} AND due_at <= {self._now} ORDER BY due_at LIMIT $1"
        )
        return [Key(*row) for row in await self._read(sql, limit)]

    async def claim(self, key: Key, seconds: float) -> bytes | None:
        sql = (
            f"UPDATE backlogs SET due_at = {self._now} + $4"
            f" WHERE {_OF_THING} AND {_HAS_WORK} AND due_at <= {self._now} RETURNING trouble"
        )
        rows = await self._write(sql, *key, seconds)
        return bytes(rows[0][0]) if rows else None

    async def postpone(self, key: Key, seconds: float, trouble: bytes) -> None:
        sql = f"UPDATE backlogs SET due_at = {self._now} + $4, trouble = $5 WHERE {_OF_THING}"
        await self._write(sql, *key, seconds, trouble)

    async def dismiss(self, key: Key) -> None:
        sql = f"DELETE FROM backlogs WHERE {_OF_THING} AND unread = 0 AND set_aside = 0"
        await self._write(sql, *key)

    async def trouble(self, key: Key) -> bytes:
        rows = await self._read(f"SELECT trouble FROM backlogs WHERE {_OF_THING}", *key)
        return bytes(rows[0][0]) if rows else b""

    async def total(self) -> Backlog:
        [(unread, set_aside)] = await self._read("SELECT sum(unread), sum(set_aside) FROM backlogs")
        return Backlog(int(unread or 0), int(set_aside or 0))
