"""Runs small work on the event loop and large work off it."""

import asyncio
import contextvars
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from ctxsvc.base.cancellation import abandoned
from ctxsvc.base.inline import ALLOWANCE, TooLargeForLoop, meter

T = TypeVar("T")


class Pacer:
    """Lets other calls run during a long series of small steps on the event loop."""

    def __init__(self) -> None:
        self._since = time.perf_counter()

    async def step(self) -> None:
        if time.perf_counter() - self._since > 0.002:
            await asyncio.sleep(0)
            self._since = time.perf_counter()


class Workers:
    def __init__(self, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="ctxsvc-work")
        self._last_small_work = -math.inf

    @property
    def has_small_work(self) -> bool:
        """Whether any has run in the last tenth of a second, so that more is likely."""
        return time.perf_counter() - self._last_small_work < 0.1

    async def run(
        self,
        is_large: bool,
        work: Callable[[], T],
        *,
        stoppable: bool = True,
        is_bulk: bool = False,
    ) -> T:
        """If the caller is cancelled, asks the work to stop and waits until it has.

        The wait keeps the caller's locks and admission held for as long as they are needed.
        Stoppable work that proves to be large as it goes is begun again on a thread.
        `is_bulk` is for a quick step of a large call, which is no sign of small calls.
        """
        if not is_large:
            if not is_bulk:
                self._last_small_work = time.perf_counter()
            meter.left = ALLOWANCE if stoppable else None
            try:
                return work()
            except TooLargeForLoop:
                pass
            finally:
                meter.left = None
        context, stop = contextvars.copy_context(), threading.Event()
        context.run(abandoned.set, stop if stoppable else None)
        job = self._pool.submit(context.run, work)
        running = asyncio.wrap_future(job)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            stop.set()
            if stoppable:
                job.cancel()
            while not running.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([running])
            if not running.cancelled():
                running.exception()  # nobody is left to hear it
            raise
        finally:
            # An error refers to this frame. In a cycle, it would keep the request in memory.
            del job, running

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
