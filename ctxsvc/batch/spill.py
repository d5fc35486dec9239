"""Sorts more cards than memory holds: sorted runs go to a temporary file, and are merged."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from ctxsvc.adapters.files.text import file_error
from ctxsvc.batch.scored import ScoredCards, by_score, joined

RUN_ROWS = 524_288
PAGE_ROWS = 2_048


def in_rank_order(batches: Iterable[ScoredCards]) -> Iterator[ScoredCards]:
    """`batches` come in input order. The merge holds up to two pages of each run."""
    held: list[ScoredCards] = []
    runs: list[_Run] = []
    size, file = 0, None
    with ExitStack() as stack:
        for cards in filter(None, batches):
            held.append(cards)
            size += len(cards)
            if size >= RUN_ROWS:
                with temporary_space():
                    file = file or stack.enter_context(tempfile.TemporaryFile(buffering=0))
                    runs.append(_Run(by_score(held), file))
                held, size = [], 0
        if file is None:
            yield by_score(held)
            return
        with temporary_space():
            runs.append(_Run(by_score(held), file))
        held.clear()
        yield from _merged(runs)


@contextmanager
def temporary_space() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise file_error(
            "the temporary folder", f"cannot be written ({error.strerror}); set TMPDIR to another"
        ) from None


class _Run:
    """Sorted cards on disk. `head` holds the lowest of those that are not yet taken."""

    def __init__(self, cards: ScoredCards, file: BinaryIO) -> None:
        self.head = joined([])
        self._file = file
        self._offsets: list[int] = []
        for start in reversed(range(0, len(cards), PAGE_ROWS)):
            self._offsets.append(file.tell())
            page = memoryview(pickle.dumps(cards[start : start + PAGE_ROWS]))
            while page:
                page = page[file.write(page) :]

    def refill(self) -> bool:
        """Whether any cards are left."""
        if len(self.head) < PAGE_ROWS and self._offsets:
            self._file.seek(self._offsets.pop())
            self.head = joined([self.head, pickle.load(self._file)])
        return bool(self.head)

    def take(self, score: float, *, ties: bool) -> list[ScoredCards]:
        count = int(self.head.scores.searchsorted(score, "right" if ties else "left"))
        if not count:
            return []
        taken, self.head = self.head[:count], self.head[count:]
        return [taken]


def _merged(runs: list[_Run]) -> Iterator[ScoredCards]:
    while runs := [run for run in runs if run.refill()]:
        # Nothing on disk precedes the head that ends soonest. Earlier runs win ties.
        score, soonest = min((run.head.scores[-1], at) for at, run in enumerate(runs))
        yield by_score(
            [cards for at, run in enumerate(runs) for cards in run.take(score, ties=at <= soonest)]
        )
