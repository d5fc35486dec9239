"""A file of cards, opened for a batch job."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from typing import Self

from ctxsvc.adapters.files.dates import DateOrder
from ctxsvc.adapters.files.numbers import DecimalMark
from ctxsvc.adapters.files.spelling import Spelling
from ctxsvc.adapters.files.text import StrPath, file_name, rereadable
from ctxsvc.base import checks
from ctxsvc.batch.output import write_file
from ctxsvc.batch.parquet_files import parquet_files
from ctxsvc.batch.parts import LoadedPart, Part, Source, require_arrow
from ctxsvc.batch.scored import ScoredCards, Shortlist
from ctxsvc.batch.spill import in_rank_order
from ctxsvc.batch.text_source import TextSource
from ctxsvc.batch.work import Kernels, Server, rank_part, score_part
from ctxsvc.batch.workers import dask_workers, local_workers
from ctxsvc.errors import invalid
from ctxsvc.memory.exposure import Exposure
from ctxsvc.memory.ranking import cutoffs

# Past this `limit`, the answer is sorted on disk.
MOST_SHORTLISTED = 500_000
# A part that comes back whole takes about 150 bytes a card, so few are kept waiting.
_WHOLE_PARTS_AHEAD = 4


class CardFile:
    """Parquet (a file or a folder), CSV, JSON or JSON Lines. Use it in a `with` block.

    Args:
        path: "-" is standard input.
        now: The time at which every card is scored. The default is the time of this call.
        date_order: For dates such as 01/02/2024 that the rest of the file does not settle.
        decimal: For numbers such as 1,250 that the rest of the file does not settle.
        encoding: Of a text file, such as "cp1251". The default is to detect it.
        dask: The address of a Dask scheduler whose workers are to do the job.
        client: A `ctxsvc.Client` whose server is to do the scoring.
        progress: Is called with the number of cards done and the number expected.

    Attributes:
        cards_read: How many cards the latest job has been through.
    """

    def __init__(
        self,
        path: StrPath,
        *,
        now: float | datetime | None = None,
        exposure: Exposure | None = None,
        date_order: DateOrder | None = None,
        decimal: DecimalMark | None = None,
        encoding: str | None = None,
        dask: str | None = None,
        client: Server | None = None,
        progress: Callable[[int, int], object] | None = None,
    ) -> None:
        if dask is not None and client is not None:
            raise invalid("dask", "cannot be used with a server; give one of them")
        self.cards_read = 0
        self._path = path
        self._progress = progress
        moment = time.time() if now is None else checks.moment("now", now)
        self._kernels = Kernels(moment, exposure, client)
        spelling = Spelling(date_order=date_order, decimal=decimal)
        with ExitStack() as stack:
            self._source = _source(stack.enter_context(rereadable(path)), spelling, encoding)
            workers = local_workers() if dask is None else dask_workers(checks.name("dask", dask))
            self._workers = stack.enter_context(workers)
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def absent(self) -> tuple[str, ...]:
        """The columns that the job found missing, and took as 0 or never."""
        return self._source.absent

    @property
    def id_warning(self) -> str | None:
        """Where the job took ids from, if the file has other columns but none called id."""
        return self._source.id_warning

    def scores(self) -> Iterator[ScoredCards]:
        """Every card in input order, a batch at a time."""
        parts = self._source.parts(every_id=True)
        return self._each(parts, lambda part: partial(score_part, part, self._kernels), whole=True)

    def rank(
        self, *, limit: int | None = None, below: float | None = None
    ) -> Iterator[ScoredCards]:
        """From the least exposed up, a batch at a time, with ties in input order.

        At most `limit` cards, and only those that score under `below`.
        """
        limit, below = cutoffs(limit, below)
        return self._lowest(limit, below) if limit <= MOST_SHORTLISTED else self._many(limit, below)

    def write(self, output: StrPath, batches: Iterable[ScoredCards]) -> int:
        """Saves a job's cards as `output`'s extension says, all or nothing. Returns how many."""
        return write_file(output, batches, source=self._path)

    def _lowest(self, limit: int, below: float) -> Iterator[ScoredCards]:
        shortlist = Shortlist(limit, below)
        unnamed: list[Part] = []

        def task(part: Part) -> Callable[[], ScoredCards]:
            if not (loaded := isinstance(part, LoadedPart)):
                unnamed.append(part)
            return partial(rank_part, part, self._kernels, limit, shortlist.bar, loaded)

        for cards in self._each(self._source.parts(every_id=False), task, whole=False):
            shortlist.add(cards)
        winners = shortlist.cards()
        self._name(winners, unnamed)
        yield winners

    def _name(self, winners: ScoredCards, parts: list[Part]) -> None:
        """Fills in the ids of the winners that are in `parts`."""
        in_order = winners.indexes.argsort()
        indexes, places, tasks = winners.indexes[in_order], [], []
        for part in parts:
            first, stop = indexes.searchsorted([part.start, part.start + part.size])
            if first < stop:
                places.append(in_order[first:stop])
                tasks.append(partial(part.ids, indexes[first:stop] - part.start))
        found = self._workers.results(tasks, 4 * self._workers.threads)
        for ids, place in zip(found, places, strict=True):
            winners.ids[place] = ids

    def _many(self, limit: int, below: float) -> Iterator[ScoredCards]:
        def task(part: Part) -> Callable[[], ScoredCards]:
            return partial(rank_part, part, self._kernels, limit, below, True)

        wanted = limit
        for cards in in_rank_order(self._each(self._source.parts(every_id=True), task, whole=True)):
            yield cards[:wanted]
            if (wanted := wanted - len(cards)) <= 0:
                break

    def _each(
        self,
        parts: Iterable[Part],
        task: Callable[[Part], Callable[[], ScoredCards]],
        *,
        whole: bool,
    ) -> Iterator[ScoredCards]:
        """The result of each part's task, in order. `whole` says that it may hold every card."""
        ends: list[int] = []

        def tasks() -> Iterator[Callable[[], ScoredCards]]:
            for part in parts:
                ends.append(part.start + part.size)
                yield task(part)

        threads, self.cards_read = self._workers.threads, 0
        ahead = min(threads, _WHOLE_PARTS_AHEAD) if whole else 2 * threads
        for done, cards in enumerate(self._workers.results(tasks(), ahead)):
            self.cards_read = ends[done]
            if self._progress:
                self._progress(self.cards_read, max(self.cards_read, self._source.expected_cards))
            yield cards


def _source(path: StrPath, spelling: Spelling, encoding: str | None) -> Source:
    if files := parquet_files(path):
        require_arrow(file_name(path))
        from ctxsvc.batch.parquet_source import ParquetSource

        return ParquetSource(files, spelling)
    return TextSource(path, spelling, encoding)
