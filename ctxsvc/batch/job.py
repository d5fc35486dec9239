"""Hands a source's parts to the workers, and keeps count of the cards that are done."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from ctxsvc.batch.parts import CardReader, FilePart
from ctxsvc.batch.work import Kernels
from ctxsvc.batch.workers import Workers
from ctxsvc.memory.columns import Integers

T = TypeVar("T")

# A part that comes back whole takes about 150 bytes a card, so few are kept waiting.
_WHOLE_PARTS_AHEAD = 4


@dataclass(slots=True)
class Job:
    source: CardReader
    kernels: Kernels
    workers: Workers
    progress: Callable[[int, int], object] | None
    cards_read: int = 0

    def each(
        self, tasks: Iterable[tuple[FilePart, Callable[[], T]]], *, whole: bool
    ) -> Iterator[T]:
        """The result of each task, in order. `whole` says that it may hold every card.

        A task comes after the last part that it reads.
        """
        ends: list[int] = []

        def noted() -> Iterator[Callable[[], T]]:
            for part, task in tasks:
                ends.append(part.start + part.size)
                yield task

        threads, self.cards_read = self.workers.threads, 0
        ahead = min(threads, _WHOLE_PARTS_AHEAD) if whole else 2 * threads
        for done, result in enumerate(self.workers.results(noted(), ahead)):
            self.cards_read = ends[done]
            if self.progress:
                self.progress(self.cards_read, max(self.cards_read, self.source.expected_cards))
            yield result

    def fetch(
        self, read: Callable[[FilePart, Integers], T], parts: Iterable[FilePart], indexes: Integers
    ) -> Iterator[tuple[slice, T]]:
        """What `read` gives for each stretch of the ascending `indexes` that is in one part."""
        stretches, tasks = [], []
        for part in parts:
            first, stop = indexes.searchsorted([part.start, part.start + part.size])
            if first < stop:
                stretches.append(slice(first, stop))
                tasks.append(partial(read, part, indexes[first:stop] - part.start))
        return zip(stretches, self.workers.results(tasks, 4 * self.workers.threads), strict=True)
