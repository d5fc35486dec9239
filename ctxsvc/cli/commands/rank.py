"""`ctxsvc rank`: the least exposed cards in a file."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import IO, Annotated, Any, NamedTuple, cast

import typer
from rich.progress import Progress
from rich.table import Table

from ctxsvc.adapters.files.dates import DateOrder
from ctxsvc.adapters.files.numbers import DecimalMark
from ctxsvc.adapters.files.spelling import Spelling
from ctxsvc.adapters.files.text import file_name
from ctxsvc.batch import CardFile
from ctxsvc.batch.output import write_json
from ctxsvc.batch.scored import joined
from ctxsvc.batch.spill import temporary_space
from ctxsvc.cli.common import (
    MOST_ROWS,
    JsonFlag,
    ServerOption,
    connect,
    console,
    errors,
    plain,
    print_json,
    warn,
)
from ctxsvc.cli.options import Encoding, read_moment, read_span
from ctxsvc.cli.views import ranking as view
from ctxsvc.errors import invalid
from ctxsvc.memory.exposure import DEFAULT_EXPOSURE, LOW_EXPOSURE, Exposure

USUAL_ROWS = 50


def _option(panel: str, metavar: str | None, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel)


def rank(
    context: typer.Context,
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...",
            help="CSV, JSON, JSON Lines or Parquet: files, folders, globs, s3:// or gs://, or -.",
        ),
    ],
    limit: Annotated[int | None, _option("Cards", "K", "Only the K least exposed.")] = None,
    below: Annotated[float | None, _option("Cards", "X", "Only scores under X.")] = None,
    low: Annotated[bool, _option("Cards", None, "Only scores under 1.0.", "--low")] = False,
    scores: Annotated[
        bool, _option("Cards", None, "Every score, in input order.", "--scores")
    ] = False,
    group_by: Annotated[
        str | None, _option("Cards", "COLUMN", "Rank each value's cards by themselves.")
    ] = None,
    keep: Annotated[
        list[str] | None, _option("Cards", "COLUMN", "Copy this column to the output. Repeatable.")
    ] = None,
    include_spared: Annotated[
        bool, _option("Cards", None, "Rank by exposure alone, sparing none.", "--include-spared")
    ] = False,
    spare_pinned: Annotated[
        bool, _option("Cards", None, "Never list pinned or always cards.", "--spare-pinned")
    ] = False,
    grace_period: Annotated[
        str | None, _option("Cards", "SPAN", "Spare cards this new. Unset: an export's own, or 1d.")
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write .csv, .parquet, .jsonl or .json, or - for --json.",
        ),
    ] = None,
    as_json: JsonFlag = False,
    now: Annotated[
        str | None, _option("Formula", "TIME", "Score as of this date or Unix time.")
    ] = None,
    frequency_weight: Annotated[
        float, _option("Formula", "W", "The weight of ln(1 + access_count).")
    ] = DEFAULT_EXPOSURE.frequency_weight,
    recency_weight: Annotated[
        float, _option("Formula", "W", "The weight of recency.")
    ] = DEFAULT_EXPOSURE.recency_weight,
    dwell_weight: Annotated[
        float, _option("Formula", "W", "The weight of dwell.")
    ] = DEFAULT_EXPOSURE.dwell_weight,
    half_life: Annotated[
        str, _option("Formula", "SPAN", "Recency halves in this time: seconds, or 12h, 7d, 2w.")
    ] = "7d",
    frequency_half_life: Annotated[
        str | None, _option("Formula", "SPAN", "Let the count halve in this time too.")
    ] = None,
    date_order: Annotated[
        str | None, _option("Input", "dmy|mdy", "How to read a date such as 01/02/2024.")
    ] = None,
    decimal: Annotated[
        str | None, _option("Input", ".|,", "The decimal mark in a number such as 1,250.")
    ] = None,
    encoding: Encoding = None,
    dask: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    server: ServerOption = None,
) -> None:
    """Rank the cards in a file, least exposed first.

    With --limit, --low or --below, it lists the cards that `cards evict` would take.
    """
    _at_most_one(scores=scores, low=low, below=below is not None)
    _at_most_one(scores=scores, limit=limit is not None)
    _at_most_one(scores=scores, group_by=group_by is not None)
    _at_most_one(scores=scores, spare_pinned=spare_pinned)
    _at_most_one(dask=dask is not None, server=server is not None)
    if output == "-":
        output, as_json = None, True
    below = LOW_EXPOSURE if low else below
    spelling = Spelling(date_order=cast(DateOrder, date_order), decimal=cast(DecimalMark, decimal))
    exposure = Exposure(
        frequency_weight=frequency_weight,
        recency_weight=recency_weight,
        dwell_weight=dwell_weight,
        half_life=read_span("--half-life", half_life) or 0,
        frequency_half_life=read_span("--frequency-half-life", frequency_half_life),
    )
    sources = map(context.get_parameter_source, Exposure.__slots__)
    has_weights = any(source and source.name != "DEFAULT" for source in sources)
    # The table's length, below, is no bound of the user's.
    include_spared = include_spared or (limit is None and below is None)
    shown = USUAL_ROWS if limit is None else min(limit, MOST_ROWS)
    if group_by is not None:
        shown = max(shown, USUAL_ROWS)
    if output is None and not as_json:
        # One more than is shown tells whether any are left out.
        limit = shown + 1 if limit is None else min(limit, shown + 1)
    # JSON waits here until the job is done, so that a late fault prints none of it.
    with tempfile.SpooledTemporaryFile(2**24) as answer:
        with (
            nullcontext() if server is None else connect(server) as client,
            _progress_bar() as progress,
            CardFile(
                files,
                group_by=group_by,
                keep=keep or (),
                include_spared=include_spared,
                spare_pinned=spare_pinned,
                grace_period=read_span("--grace-period", grace_period),
                now=read_moment("--now", now, spelling.date_order),
                exposure=exposure if has_weights else None,
                date_order=spelling.date_order,
                decimal=spelling.decimal,
                encoding=encoding,
                dask=dask,
                client=client,
                progress=progress,
            ) as cards,
        ):
            form = _tables(cards) if group_by is not None or keep else _arrays(cards)
            batches = form.scores() if scores else form.rank(limit=limit, below=below)
            if output is not None:
                written = form.write(output, batches)
            elif as_json:
                with temporary_space():
                    form.write_json(answer, batches)
            else:
                first = form.first(batches, shown + 1)
        warn(cards.warnings())
        if output is not None:
            _report_saved(output, written, cards.cards_read, as_json)
        elif as_json:
            answer.seek(0)
            shutil.copyfileobj(answer, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        else:
            rows = form.view(first[:shown])
            view.print_rows(rows, cards.cards_read, is_cut=len(first) > shown)


class _Form(NamedTuple):
    """A job's steps, for one form of its batches."""

    scores: Callable[[], Iterable[Any]]
    rank: Callable[..., Iterable[Any]]
    write: Callable[[str, Iterable[Any]], int]
    write_json: Callable[[IO[bytes], Iterable[Any]], None]
    joined: Callable[[list[Any]], Any]
    view: Callable[[Any], Table]

    def first(self, batches: Iterable[Any], count: int) -> Any:
        """Goes through them all, so that a fault anywhere in the file is reported."""
        first: list[Any] = []
        for batch in batches:
            if count:
                first.append(batch[:count])
                count -= len(first[-1])
        return self.joined(first)


def _arrays(cards: CardFile) -> _Form:
    return _Form(cards.scores, cards.rank, cards.write, write_json, joined, view.scored_rows)


def _tables(cards: CardFile) -> _Form:
    import pyarrow as pa

    from ctxsvc.batch import table_output

    return _Form(
        cards.score_tables,
        cards.rank_tables,
        cards.write_tables,
        table_output.write_json,
        pa.concat_tables,
        view.table_rows,
    )


def _at_most_one(**options: bool) -> None:
    given = [f"--{name.replace('_', '-')}" for name, is_given in options.items() if is_given]
    if len(given) > 1:
        raise invalid(given[0], f"cannot be used with {given[1]}; give one of them")


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    with Progress(console=errors, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Scoring", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _report_saved(output: str, written: int, read: int, as_json: bool) -> None:
    if as_json:
        print_json({"output": file_name(output), "written": written, "read": read})
    else:
        message = f"Wrote {written:,} of {read:,} cards to {file_name(output)}"
        console.print(plain(message), soft_wrap=True)
