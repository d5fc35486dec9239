"""Times rivals in interleaved rounds, so that a busy moment falls on all of them alike."""

import os
import random
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from benchmarks.report import Skip

_SHORTEST_TURN = 0.005


class Fresh(NamedTuple):
    """Work that needs new input for each call. Making the input is not timed."""

    make: Callable[[], Any]
    use: Callable[[Any], object]


Work = Callable[[], object] | Fresh


def medians(rivals: Mapping[str, Work], *, rounds: int = 15) -> dict[str, float]:
    """The median seconds of a call to each. Every turn begins with a call that is not timed.

    Without that call, a rival's time would depend on what the one before it left in the caches.
    """
    times: dict[str, list[float]] = {name: [] for name in rivals}
    order = random.Random(0)
    for _ in range(rounds):
        for name in order.sample(list(rivals), len(rivals)):
            seconds_of(rivals[name])
            turn = [seconds_of(rivals[name])]
            while sum(turn) < _SHORTEST_TURN:
                turn.append(seconds_of(rivals[name]))
            times[name].append(statistics.median(turn))
    return {name: statistics.median(taken) for name, taken in times.items()}


def seconds_of(work: Work) -> float:
    call = partial(work.use, work.make()) if isinstance(work, Fresh) else work
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


@contextmanager
def one_core() -> Iterator[None]:
    """Pins the calling thread, and so keeps the kernels from starting others."""
    if not hasattr(os, "sched_setaffinity"):
        raise Skip("this system cannot pin a thread to one core")
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
