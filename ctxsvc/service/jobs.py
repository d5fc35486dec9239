"""Work that follows a write, and that its caller does not wait for."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable

from ctxsvc.errors import Error

log = logging.getLogger("ctxsvc")

_AT_ONCE = 4


class Jobs:
    def __init__(self) -> None:
        self._running: dict[tuple[str, Hashable], asyncio.Task[None]] = {}
        self._turn = asyncio.Semaphore(_AT_ONCE)

    def start(self, kind: str, subject: Hashable, work: Callable[[], Awaitable[None]]) -> None:
        """Does nothing while a job of that kind is under way for the subject.

        So before `work` ends, it must look for what was written in the meantime.
        """
        if (kind, subject) not in self._running:
            self._running[kind, subject] = asyncio.create_task(self._run(kind, subject, work))

    async def _run(self, kind: str, subject: Hashable, work: Callable[[], Awaitable[None]]) -> None:
        try:
            async with self._turn:
                await work()
        except Error as error:
            log.warning("background %s stopped", kind, extra={"reason": error.reason})
        finally:
            del self._running[kind, subject]

    async def close(self) -> None:
        jobs = list(self._running.values())
        for job in jobs:
            job.cancel()
        await asyncio.gather(*jobs, return_exceptions=True)
