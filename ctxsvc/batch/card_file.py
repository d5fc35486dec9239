"""A file of cards, opened for a batch job."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Self

from ctxsvc.adapters.files.dates import DateOrder
from ctxsvc.adapters.files.numbers import DecimalMark
from ctxsvc.adapters.files.spelling import Spelling
from ctxsvc.adapters.files.text import StrPath, quoted, rereadable
from ctxsvc.base import checks
from ctxsvc.batch.extras import PIN_FIELDS, RULE_FIELDS, Sparing, Wanted
from ctxsvc.batch.job import Job
from ctxsvc.batch.listing import is_address, is_glob, list_files
from ctxsvc.batch.output import WRITERS, write_file
from ctxsvc.batch.parts import FilePart, LoadedPart
from ctxsvc.batch.scored import ScoredCards, Shortlist
from ctxsvc.batch.sources import Sources
from ctxsvc.batch.spill import in_rank_order
from ctxsvc.batch.work import Kernels, Server, rank_part, score_part
from ctxsvc.batch.workers import dask_workers, local_workers
from ctxsvc.errors import invalid
from ctxsvc.memory.columns import Integers
from ctxsvc.memory.exposure import Exposure
from ctxsvc.memory.ranking import UNLIMITED, cutoffs

if TYPE_CHECKING:
    import pyarrow as pa

    from ctxsvc.batch.tables import Tables

# Past this `limit`, the answer is sorted on disk.
MOST_SHORTLISTED = 500_000

_TAKEN_AS = {"access_count": "0", "last_accessed": "never accessed", "dwell": "0"}


class CardFile:
    """Files of Parquet, CSV, JSON or JSON Lines. Use it in a `with` block.

    `scores` and `rank` give arrays, and need no pyarrow. `score_tables` and `rank_tables` give
    Arrow tables, and only they heed `group_by` and `keep`. The properties are of the latest job.

    Args:
        path: "-" is standard input.
        client: A `ctxsvc.Client` whose server is to do the scoring.
        progress: Is called with the number of cards done and the number expected.

    The other arguments are those of `rank_file`.
    """

    def __init__(
        self,
        path: StrPath | Sequence[StrPath],
        *,
        group_by: str | None = None,
        keep: str | Sequence[str] = (),
        include_spared: bool = False,
        spare_pinned: bool = False,
        grace_period: float | timedelta | None = None,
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
        paths = _paths(path)
        self._wanted = _wanted(group_by, keep)
        self._include_spared = checks.flag("include_spared", include_spared)
        moment = time.time() if now is None else checks.moment("now", now)
        self._sparing = Sparing(
            PIN_FIELDS if checks.flag("spare_pinned", spare_pinned) else (),
            moment,
            None if grace_period is None else checks.seconds("grace_period", grace_period, least=0),
        )
        spelling = Spelling(date_order=date_order, decimal=decimal)
        with ExitStack() as stack:
            files, self._passed_over = list_files(
                [
                    each
                    if is_address(each) or is_glob(each)
                    else stack.enter_context(rereadable(each))
                    for each in paths
                ]
            )
            self._inputs = [*paths, *(file.path for file in files if file.store is None)]
            self._sources = partial(Sources, files, spelling=spelling, encoding=encoding)
            workers = local_workers() if dask is None else dask_workers(checks.name("dask", dask))
            kernels = Kernels(moment, exposure, client)
            self._new_job = partial(
                Job, kernels=kernels, workers=stack.enter_context(workers), progress=progress
            )
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def cards_read(self) -> int:
        """How many cards the latest job has been through."""
        return self._job.cards_read

    @property
    def absent(self) -> tuple[str, ...]:
        """The columns that the job found missing, and took as 0 or never."""
        return self._source.absent

    @property
    def id_warning(self) -> str | None:
        """Where the job took ids from, if the file has other columns but none called id."""
        return self._source.id_warning

    def warnings(self) -> list[str]:
        """What to say after a job."""
        said = [f"no {name} column, so it is taken as {_TAKEN_AS[name]}" for name in self.absent]
        if self.id_warning:
            said.append(self.id_warning)
        if passed := self._passed_over:
            more = f" and {len(passed) - 1:,} more" if len(passed) > 1 else ""
            said.append(f"a folder is read for one kind of file; not read: {passed[0].name}{more}")
        return said

    def scores(self) -> Iterator[ScoredCards]:
        """Every card in input order, a batch at a time."""
        self._begin()
        parts, kernels = self._source.parts(every_id=True), self._job.kernels
        tasks = ((part, partial(score_part, part, kernels)) for part in parts)
        return self._job.each(tasks, whole=True)

    def rank(
        self, *, limit: int | None = None, below: float | None = None
    ) -> Iterator[ScoredCards]:
        """From the least exposed up, a batch at a time, with ties in input order.

        At most `limit` cards, and only those that score under `below`. With either bound, they are
        the cards that `evict` would take, in its order.
        """
        limit, below = self._begin(limit, below)
        rank = self._lowest if limit <= MOST_SHORTLISTED else self._many
        return (cards.with_scores() for cards in rank(limit, below))

    def write(self, output: StrPath, batches: Iterable[ScoredCards]) -> int:
        """Saves a job's cards as `output`'s extension says, all or nothing. Returns how many."""
        return write_file(output, batches, WRITERS, self._inputs)

    def score_tables(self) -> Iterator["pa.Table"]:
        self._begin()
        return self._tables().scores()

    def rank_tables(
        self, *, limit: int | None = None, below: float | None = None
    ) -> Iterator["pa.Table"]:
        """As `rank` for each group. Groups come in the order of their first cards."""
        bounds = self._begin(limit, below)
        return self._tables().rank(*bounds)

    def write_tables(self, output: StrPath, tables: Iterable["pa.Table"]) -> int:
        from ctxsvc.batch import table_output

        return write_file(output, tables, table_output.WRITERS, self._inputs)

    def _begin(self, limit: int | None = None, below: float | None = None) -> tuple[int, float]:
        """Opens the files for a job, whose bounds decide which columns it reads. Gives those."""
        bounds, sparing = cutoffs(limit, below), self._sparing
        if bounds != (UNLIMITED, math.inf) and not self._include_spared:
            sparing = replace(sparing, fields=RULE_FIELDS)
        self._source = self._sources(replace(self._wanted, sparing=sparing))
        self._job = self._new_job(self._source)
        return bounds

    def _tables(self) -> "Tables":
        from ctxsvc.batch.tables import Tables

        return Tables(self._job, self._source.wanted)

    def _lowest(self, limit: int, below: float) -> Iterator[ScoredCards]:
        shortlist = Shortlist(limit, below)
        unnamed: list[FilePart] = []

        def task(part: FilePart) -> tuple[FilePart, Callable[[], ScoredCards]]:
            if not (loaded := isinstance(part, LoadedPart)):
                unnamed.append(part)
            return part, partial(rank_part, part, self._job.kernels, limit, shortlist.bar, loaded)

        for cards in self._job.each(map(task, self._source.parts(every_id=False)), whole=False):
            shortlist.add(cards)
        winners = shortlist.cards()
        in_order = winners.indexes.argsort()
        for stretch, ids in self._job.fetch(_ids_of, unnamed, winners.indexes[in_order]):
            winners.ids[in_order[stretch]] = ids
        yield winners

    def _many(self, limit: int, below: float) -> Iterator[ScoredCards]:
        tasks = (
            (part, partial(rank_part, part, self._job.kernels, limit, below, True))
            for part in self._source.parts(every_id=True)
        )
        wanted = limit
        for cards in in_rank_order(self._job.each(tasks, whole=True)):
            yield cards[:wanted]
            if (wanted := wanted - len(cards)) <= 0:
                break


def _ids_of(part: FilePart, rows: Integers) -> list[str]:
    return part.ids(rows)


def _paths(path: StrPath | Sequence[StrPath]) -> list[StrPath]:
    paths = list(path) if isinstance(path, Iterable) and not isinstance(path, str) else [path]
    if not paths or not all(isinstance(each, str | os.PathLike) for each in paths):
        raise invalid("path", f"is {quoted(path)}; give a path, or a list of one or more")
    return paths


def _wanted(group_by: str | None, keep: str | Sequence[str]) -> Wanted:
    names = [keep] if isinstance(keep, str) else checks.listed("keep", keep)
    kept = dict.fromkeys(checks.name("keep", name) for name in names if name != group_by)
    group = None if group_by is None else checks.name("group_by", group_by)
    return Wanted(group, tuple(kept))
