"""Spreads a large batch over the cores. The kernels release the GIL, so threads are enough."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

T = TypeVar("T")

# Below this many rows a thread costs more to wake than it saves.
ROWS_PER_THREAD = 131_072


def core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="ctxsvc-kernel")


os.register_at_fork(after_in_child=_pool.cache_clear)


def parts_for(rows: int) -> int:
    """How many threads that many rows are worth."""
    parts = rows // ROWS_PER_THREAD
    return 1 if parts < 2 else min(parts, core_count())


def in_parallel(parts: int, work: Callable[[int], T]) -> list[T]:
    """Calls `work(part)` for each part, and gives the results in order."""
    others = [_pool().submit(work, part) for part in range(1, parts)]
    return [work(0), *(other.result() for other in others)]


def across_cores(rows: int, work: Callable[[int, int], T]) -> list[T]:
    """Calls `work(start, stop)` on ranges that cover the rows, and gives the results in order."""
    if (parts := parts_for(rows)) == 1:
        return [work(0, rows)] if rows else []
    return in_parallel(parts, lambda part: work(rows * part // parts, rows * (part + 1) // parts))
