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


def across_cores(rows: int, work: Callable[[int, int], T]) -> list[T]:
    """Calls `work(start, stop)` on ranges that cover the rows, and gives the results in order."""
    parts = rows // ROWS_PER_THREAD
    if parts < 2 or (parts := min(parts, core_count())) < 2:
        return [work(0, rows)] if rows else []
    edges = [rows * part // parts for part in range(parts + 1)]
    others = [_pool().submit(work, edges[part], edges[part + 1]) for part in range(1, parts)]
    return [work(0, edges[1]), *(other.result() for other in others)]
