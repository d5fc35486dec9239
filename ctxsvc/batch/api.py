"""`ctxsvc.rank_file`."""

import warnings
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from ctxsvc.adapters.files.dates import DateOrder
from ctxsvc.adapters.files.numbers import DecimalMark
from ctxsvc.adapters.files.text import StrPath
from ctxsvc.batch.card_file import CardFile
from ctxsvc.batch.parts import require_arrow
from ctxsvc.memory.exposure import Exposure


def rank_file(
    path: StrPath | Sequence[StrPath],
    *,
    limit: int | None = None,
    below: float | None = None,
    group_by: str | None = None,
    keep: str | Sequence[str] = (),
    include_spared: bool = False,
    spare_pinned: bool = False,
    grace_period: float | timedelta | None = None,
    output: StrPath | None = None,
    now: float | datetime | None = None,
    exposure: Exposure | None = None,
    date_order: DateOrder | None = None,
    decimal: DecimalMark | None = None,
    encoding: str | None = None,
    dask: str | None = None,
) -> Any:
    """Ranks the cards in files that may be larger than memory, as `ctxsvc rank` does.

    With `limit` or `below`, it lists the cards that `evict` would take, in that order.

    Args:
        path: A file, folder, glob or address such as s3://bucket/cards, or a list of them.
        limit: At most this many cards, or with `group_by`, this many of each group.
        below: Only cards that score under this, such as `LOW_EXPOSURE`.
        group_by: A column. The cards that share a value in it are ranked by themselves.
        keep: Columns to copy from the input to the answer.
        include_spared: Rank by exposure alone, so with the pinned, always and new cards.
        spare_pinned: Leave out `pinned` and `always` cards even from a ranking by exposure alone.
        grace_period: How long after its `created_at` a card is spared. The default is an
            export's own period, or else a day.
        output: A .csv, .parquet, .jsonl or .json file to write the answer to, a piece at a time.
        now: The time at which every card is scored. The default is the time of this call.
        exposure: The weights. The default is an export's own, or else the usual ones.
        date_order: For dates such as 01/02/2024 that the rest of the file does not settle.
        decimal: For numbers such as 1,250 that the rest of the file does not settle.
        encoding: Of text files, such as "cp1251". The default is to detect it.
        dask: The address of a Dask scheduler whose workers are to do the job.

    Returns:
        A `pyarrow.Table` of `id`, `index` and `score`, then the group and the kept columns.
        With `output`, the number of cards written.
    """
    require_arrow("rank_file", "its answer")
    import pyarrow as pa

    with CardFile(
        path,
        group_by=group_by,
        keep=keep,
        include_spared=include_spared,
        spare_pinned=spare_pinned,
        grace_period=grace_period,
        now=now,
        exposure=exposure,
        date_order=date_order,
        decimal=decimal,
        encoding=encoding,
        dask=dask,
    ) as cards:
        tables = cards.rank_tables(limit=limit, below=below)
        answer = pa.concat_tables(tables) if output is None else cards.write_tables(output, tables)
    for warning in cards.warnings():
        warnings.warn(warning, stacklevel=2)
    return answer
