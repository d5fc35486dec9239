"""Gathers the jobs that are waiting, so that they share one round trip or one sync of the disk."""

import asyncio
import copy
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Generic, NamedTuple, TypeVar

from ctxsvc.errors import Error, Unavailable

J = TypeVar("J")
R = TypeVar("R")

LARGEST_GROUP = 256
LONGEST_QUEUE_SECONDS = 30.0
_HEAVIEST_GROUP = 4 * 2**20


class RolledBack(Exception):
    """None of a group was applied, perhaps because of one job. So they are tried apart."""

    def __init__(self, error: Error) -> None:
        self.error = error


def stopping() -> Unavailable:
    return Unavailable("store: the server is stopping; retry")


class _Waiting(NamedTuple, Generic[J, R]):
    job: J
    subject: Hashable
    weight: int
    since: float
    done: "asyncio.Future[R]"


class Groups(Generic[J, R]):
    """`run` gives an outcome for each job, and at most `lanes` calls of it are under way at once.

    A job that is cancelled while it waits is dropped. Once its group has begun, the group goes on.
    """

    def __init__(
        self, run: Callable[[list[J]], Awaitable[Sequence[R | Exception]]], lanes: int
    ) -> None:
        self._run = run
        self._most_lanes = lanes
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[_Waiting[J, R]] = deque()
        self._lanes: set[asyncio.Task[None]] = set()
        self._is_gathering = self._is_closed = False

    def submit(self, job: J, subject: Hashable = None, weight: int = 0) -> "asyncio.Future[R]":
        """Jobs with the same subject go in different groups. The weight is in bytes."""
        if self._is_closed:
            raise stopping()
        done: asyncio.Future[R] = self._loop.create_future()
        self._waiting.append(_Waiting(job, subject, weight, self._loop.time(), done))
        self._open_lane()
        return done

    async def close(self) -> None:
        """Finishes what was submitted."""
        self._is_closed = True
        while lanes := [lane for lane in self._lanes if not lane.done()]:
            await asyncio.wait(lanes)

    def _open_lane(self) -> None:
        if self._waiting and not self._is_gathering and len(self._lanes) < self._most_lanes:
            self._is_gathering = True
            self._lanes.add(self._loop.create_task(self._serve()))

    async def _serve(self) -> None:
        """A task starts on the loop's next turn, so this turn's other jobs come along."""
        group = self._take()
        self._is_gathering = False
        self._open_lane()
        try:
            outcomes = await self._outcomes([each.job for each in group]) if group else ()
            for each, outcome in zip(group, outcomes, strict=True):
                if each.done.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    each.done.set_exception(outcome)
                else:
                    each.done.set_result(outcome)
        finally:
            self._lanes -= {asyncio.current_task()}
        self._open_lane()

    def _take(self) -> list[_Waiting[J, R]]:
        group: list[_Waiting[J, R]] = []
        later, subjects, weight = [], set(), 0
        too_old = self._loop.time() - LONGEST_QUEUE_SECONDS
        while self._waiting and len(group) < LARGEST_GROUP:
            each = self._waiting.popleft()
            if each.done.cancelled():
                continue
            if each.since < too_old:
                each.done.set_exception(Unavailable("store: is too far behind; retry"))
            elif each.subject in subjects or (group and weight + each.weight > _HEAVIEST_GROUP):
                later.append(each)
            else:
                group.append(each)
                weight += each.weight
                if each.subject is not None:
                    subjects.add(each.subject)
        self._waiting.extendleft(reversed(later))
        return group

    async def _outcomes(self, jobs: list[J]) -> Sequence[R | Exception]:
        try:
            return await self._run(jobs)
        except RolledBack as failure:
            if len(jobs) == 1:
                return [failure.error]
        except Exception as error:
            return [error, *(copy.copy(error) for _ in jobs[1:])]
        # Halving finds one bad job among many in a few tries.
        half = len(jobs) // 2
        return [*await self._outcomes(jobs[:half]), *await self._outcomes(jobs[half:])]
