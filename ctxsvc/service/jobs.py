"""Work that follows a write, and that its caller does not wait for."""

import asyncio
import contextvars
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable
from weakref import WeakValueDictionary

from ctxsvc.errors import Error

log = logging.getLogger("ctxsvc")

Subject = tuple[str, str]  # a tenant, and the name of a stored resource
# A job holds it for one step at a time, so that a long job keeps no other waiting.
Turn = asyncio.Semaphore
Work = Callable[[Turn], Awaitable[None]]

_AT_ONCE = 4  # of each kind, so that one slow model does not hold up the other's work


class Jobs:
    def __init__(self) -> None:
        self._running: dict[tuple[str, Subject], asyncio.Task[None]] = {}
        self._turns: dict[str, Turn] = defaultdict(lambda: Turn(_AT_ONCE))
        self._locks = WeakValueDictionary[Hashable, asyncio.Lock]()

    @property
    def count(self) -> int:
        return len(self._running)

    def start(self, kind: str, subject: Subject, work: Work) -> None:
        """Does nothing while a job of that kind is under way for the subject.

        So before `work` ends, it must look for what was written in the meantime.
        """
        if (kind, subject) not in self._running:
            # It outlives the call that starts it, so it takes none of that call's context.
            job = self._run(kind, subject, work)
            self._running[kind, subject] = asyncio.create_task(job, context=contextvars.Context())

    def alone(self, matter: Hashable) -> asyncio.Lock:
        """A lock for the jobs that must not work on one matter at once."""
        return self._locks.setdefault(matter, asyncio.Lock())

    async def _run(self, kind: str, subject: Subject, work: Work) -> None:
        try:
            await work(self._turns[kind])
        except Error as error:
            log.warning("background %s stopped", kind, extra={"reason": error.reason})
        finally:
            del self._running[kind, subject]

    async def stop(self, is_unwanted: Callable[[Subject], bool]) -> None:
        jobs = {key: job for key, job in self._running.items() if is_unwanted(key[1])}
        for job in jobs.values():
            job.cancel()
        await asyncio.gather(*jobs.values(), return_exceptions=True)
        for key, job in jobs.items():
            if self._running.get(key) is job:  # it was cancelled before it began
                del self._running[key]

    async def close(self) -> None:
        await self.stop(lambda _: True)
