"""Jobs whose answer is Arrow tables: id, index and score, then the group and the kept columns."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from ctxsvc._core.groups import GroupLowest
from ctxsvc.batch.arrow_values import TEXT
from ctxsvc.batch.extras import Wanted
from ctxsvc.batch.groups import (
    Groups,
    GroupWinners,
    Rows,
    lowest_of_groups,
    lowest_with_ids,
    rows_of,
)
from ctxsvc.batch.job import Job
from ctxsvc.batch.parts import FilePart, LoadedPart
from ctxsvc.batch.spill import in_rank_order
from ctxsvc.memory.columns import Integers
from ctxsvc.memory.ranking import UNLIMITED
from ctxsvc.memory.retirement import key_bound, scores_of

# Bars fall as a task goes on, so a long one is cheaper for each row. But it reports no progress.
MOST_TASK_ROWS = 32_000_000
# Ids of cards that have been beaten are dropped when there are this many, or as many as are left.
LEAST_DROPPED = 65_536


class Tables:
    """Each job gives at least one table, so that an empty answer still has its columns."""

    def __init__(self, job: Job, wanted: Wanted) -> None:
        self._job = job
        fields = {"id": TEXT, "index": pa.int64(), "score": pa.float64()}
        for name in wanted.carried:
            shown = name
            while shown in fields or (shown != name and shown in wanted.carried):
                shown = f"input_{shown}"
            fields[shown] = wanted.types[name]
        self.schema = pa.schema(fields)

    def scores(self) -> Iterator[pa.Table]:
        groups = Groups()
        return self._tables(self._all_under(np.inf, groups), groups)

    def rank(self, limit: int, below: float) -> Iterator[pa.Table]:
        groups = Groups()
        if limit == UNLIMITED:
            return self._tables(in_rank_order(self._all_under(below, groups)), groups)
        return self._tables(self._lowest(limit, below, groups), groups)

    def _tables(self, batches: Iterable[Rows], groups: Groups) -> Iterator[pa.Table]:
        is_empty = True
        for rows in filter(None, batches):
            assert rows.table is not None
            ids, *kept = rows.table.columns
            keys = [] if (known := groups.keys()) is None else [known.take(rows.groups)]
            scores = scores_of(rows.scores)
            yield pa.table([ids, rows.indexes, scores, *keys, *kept], schema=self.schema)
            is_empty = False
        if is_empty:
            yield self.schema.empty_table()

    def _all_under(self, below: float, groups: Groups) -> Iterator[Rows]:
        """In input order."""
        tasks = (
            (part, partial(lowest_with_ids, part, self._job.kernels, UNLIMITED, below))
            for part in self._job.source.parts(every_id=True)
        )
        return (found.renumbered(groups) for found in self._job.each(tasks, whole=True))

    def _lowest(self, limit: int, below: float, groups: Groups) -> Iterator[Rows]:
        """Parquet is read again for the winners' ids. Text brings its ids along as it is read."""
        lowest = GroupLowest(limit, key_bound(below))
        unnamed: list[FilePart] = []
        named: list[Rows] = []
        held = 0
        for found in self._job.each(self._tasks(limit, below, unnamed), whole=False):
            rows = found.renumbered(groups)
            lowest.add(rows.groups, rows.scores, rows.indexes, len(groups))
            if rows and rows.table is not None:
                named.append(rows)
                if (held := held + len(rows)) > len(lowest) + max(len(lowest), LEAST_DROPPED):
                    named = _among(named, rows_of(lowest, ranked=False).indexes)
                    held = sum(map(len, named))
        winners = rows_of(lowest, ranked=True)
        del lowest
        if winners:
            yield replace(winners, table=self._table(winners.indexes, named, unnamed))

    def _tasks(
        self, limit: int, below: float, unnamed: list[FilePart]
    ) -> Iterator[tuple[FilePart, Callable[[], GroupWinners]]]:
        job = self._job
        for run in _runs(job.source.parts(every_id=False), self._task_rows):
            if isinstance(run[0], LoadedPart):
                yield run[0], partial(lowest_with_ids, run[0], job.kernels, limit, below)
            else:
                unnamed += run
                yield run[-1], partial(lowest_of_groups, run, job.kernels, limit, below)

    def _task_rows(self) -> int:
        """The same number of tasks for each thread, and as few as can be."""
        share = self._job.source.expected_cards // self._job.workers.threads + 1
        return share // (share // MOST_TASK_ROWS + 1) + 1

    def _table(self, indexes: Integers, named: list[Rows], unnamed: list[FilePart]) -> pa.Table:
        """The ids and kept columns of the cards at `indexes`, in that order."""
        in_order = indexes.argsort()
        ascending = indexes[in_order]
        places, tables = [], []
        for rows in _among(named, indexes):
            places.append(in_order[ascending.searchsorted(rows.indexes)])
            tables.append(rows.table)
        for stretch, table in self._job.fetch(_table_of, unnamed, ascending):
            places.append(in_order[stretch])
            tables.append(table)
        sources = np.empty(len(indexes), np.int64)
        sources[np.concatenate(places)] = np.arange(len(indexes))
        return pa.concat_tables(tables).take(sources)


def _table_of(part: FilePart, rows: Integers) -> pa.Table:
    return part.table(rows)


def _among(batches: list[Rows], indexes: Integers) -> list[Rows]:
    if not batches:
        return []
    rows = Rows.joined(batches)
    return [rows[np.flatnonzero(np.isin(rows.indexes, indexes))]]


def _runs(parts: Iterable[FilePart], rows: Callable[[], int]) -> Iterator[list[FilePart]]:
    """Consecutive parts with about `rows()` in all. One that is loaded stays by itself."""
    run: list[FilePart] = []
    for part in parts:
        if run and isinstance(part, LoadedPart):
            yield run
            run = []
        run.append(part)
        if isinstance(part, LoadedPart) or part.start + part.size - run[0].start >= rows():
            yield run
            run = []
    if run:
        yield run
