"""`ctxsvc cards`: collections of memory cards on a server."""

from typing import Annotated, cast

import typer

from ctxsvc.adapters.files.dates import DateOrder
from ctxsvc.adapters.files.numbers import DecimalMark
from ctxsvc.adapters.files.spelling import Spelling
from ctxsvc.adapters.files.text import file_error, file_name
from ctxsvc.base.addresses import DEFAULT_ADDRESS
from ctxsvc.batch.input_file import PARQUET_ENDINGS
from ctxsvc.batch.parts import require_arrow
from ctxsvc.cli.commands.card_settings import configure
from ctxsvc.cli.commands.learn import learn
from ctxsvc.cli.commands.ranked_cards import OneCollection, RankingFile, trim_ranked
from ctxsvc.cli.common import (
    JsonFlag,
    StoreServer,
    connect,
    counted,
    json_form,
    print_json,
    print_listing,
    report,
    warn,
)
from ctxsvc.cli.options import (
    DryRun,
    Encoding,
    ExportFile,
    Prefix,
    Where,
    argument,
    option,
    read_moment,
    read_where,
)
from ctxsvc.cli.transfer.cards import as_csv, as_export, as_parquet, read_collection, restore
from ctxsvc.cli.transfer.exports import at_one_revision, save_export
from ctxsvc.cli.transfer.rankings import read_ranking
from ctxsvc.cli.views import cards as view
from ctxsvc.errors import invalid
from ctxsvc.memory.exposure import LOW_EXPOSURE

app = typer.Typer(help="Collections of memory cards on a server.")

Name = Annotated[str, argument("NAME", "The collection.")]
Ids = Annotated[list[str], argument("ID", "The cards.")]
Below = Annotated[float | None, option("--below", "X", "Only scores under X.")]
Limit = Annotated[int | None, option("--limit", "K", "Only the K least exposed.")]
Target = Annotated[int | None, option("--target-tokens", "N", "Stop when the cards cost N.")]


@app.command("list")
def list_collections(
    prefix: Prefix = "", as_json: JsonFlag = False, server: StoreServer = DEFAULT_ADDRESS
) -> None:
    """List the collections."""
    with connect(server) as client:
        print_listing(
            client.list_collections(prefix=prefix), "Collection", "Cards", "card_count", as_json
        )


@app.command()
def show(
    name: Name,
    card: Annotated[str | None, argument("ID", "One card, in full.")] = None,
    where: Where = None,
    as_json: JsonFlag = False,
    server: StoreServer = DEFAULT_ADDRESS,
) -> None:
    """Show a collection or one card. This is not an access."""
    with connect(server) as client:
        collection = client.cards(name)
        if card is not None:
            (print_json if as_json else view.print_card)(collection.get(card))
        elif as_json:
            print_json(
                json_form(collection.info()) | {"cards": collection.list(where=read_where(where))}
            )
        else:
            view.print_collection(collection.info(), collection.list(where=read_where(where)))


@app.command("import")
def import_cards(
    name: Name,
    file: Annotated[str, argument("FILE", "An export, CSV, JSON, JSON Lines, Parquet, or -.")],
    date_order: Annotated[
        str | None, option("--date-order", "dmy|mdy", "How to read a date such as 01/02/2024.")
    ] = None,
    decimal: Annotated[
        str | None, option("--decimal", ".|,", "The decimal mark in a number such as 1,250.")
    ] = None,
    encoding: Encoding = None,
    as_json: JsonFlag = False,
    server: StoreServer = DEFAULT_ADDRESS,
) -> None:
    """Add or replace cards from a file."""
    spelling = Spelling(date_order=cast(DateOrder, date_order), decimal=cast(DecimalMark, decimal))
    copy = read_collection(file, spelling, encoding)
    with connect(server) as client:
        revision = restore(client.cards(name), copy)
    result = {"name": name, "revision": revision, "imported": len(copy.cards)}
    report(as_json, result, f"Imported {counted(len(copy.cards), 'card')} into {name}")


@app.command()
def export(name: Name, file: ExportFile = "-", server: StoreServer = DEFAULT_ADDRESS) -> None:
    """Write a collection as JSON, or its cards if FILE ends in .csv or .parquet."""
    if file.lower().endswith((".jsonl", ".ndjson", ".tsv", ".xlsx")):
        problem = "names another format; end it with .json, .csv or .parquet"
        raise file_error(file_name(file), problem)
    is_csv, is_parquet = file.lower().endswith(".csv"), file.lower().endswith(PARQUET_ENDINGS)
    if is_parquet:
        require_arrow(file_name(file))
    with connect(server) as client:
        collection = client.cards(name)
        info, cards = at_one_revision(collection.info, collection.list)
    content = (
        as_csv(cards) if is_csv else as_parquet(cards) if is_parquet else as_export(info, cards)
    )
    save_export(file, content, counted(len(cards), "card"))
    if is_csv:
        warn(["CSV is for spreadsheets, and has no levels or weights; for a copy, export JSON"])


@app.command()
def rank(
    name: Name,
    limit: Limit = None,
    below: Below = None,
    low: Annotated[bool, option("--low", None, "Only scores under 1.0.")] = False,
    now: Annotated[str | None, option("--now", "TIME", "Score as of this time.")] = None,
    where: Where = None,
    as_json: JsonFlag = False,
    server: StoreServer = DEFAULT_ADDRESS,
) -> None:
    """Rank the cards, least exposed first."""
    if low and below is not None:
        raise invalid("--low", "cannot be used with --below; give one of them")
    with connect(server) as client:
        ranking = client.cards(name).rank(
            limit=limit,
            below=LOW_EXPOSURE if low else below,
            now=read_moment("--now", now),
            where=read_where(where),
        )
    (print_json if as_json else view.print_ranking)(ranking)


@app.command()
def search(
    name: Name,
    query: Annotated[list[str], argument("QUERY", "What to look for.")],
    limit: Annotated[int, option("--limit", "K", "The most cards.")] = 10,
    where: Where = None,
    as_json: JsonFlag = False,
    server: StoreServer = DEFAULT_ADDRESS,
) -> None:
    """Find the cards that best answer a query. This is not an access."""
    with connect(server) as client:
        hits = client.cards(name).search(" ".join(query), limit=limit, where=read_where(where))
    (print_json if as_json else view.print_hits)(hits)


@app.command()
def access(
    name: Name,
    ids: Ids,
    dwell: Annotated[float, option("--dwell", "X", "Added to each card's dwell.")] = 0.0,
    at: Annotated[str | None, option("--at", "TIME", "When it was, if not now.")] = None,
    as_json: JsonFlag = False,
    server: StoreServer = DEFAULT_ADDRESS,
) -> None:
    """Record an access. A compacted card comes back whole."""
    with connect(server) as client:
        revision = client.cards(name).record_access(ids, dwell=dwell, at=read_moment("--at", at))
    sentence = f"Recorded an access to {counted(len(set(ids)), 'card')}"
    report(as_json, {"revision": revision}, sentence)


def _add_trimming(command: str, summary: str) -> None:
    @app.command(command, help=f"{summary}\n\nPinned, always and new cards are spared.")
    def trim(
        name: Name,
        below: Below = None,
        target_tokens: Target = None,
        limit: Limit = None,
        where: Where = None,
        ranking: RankingFile = None,
        one_collection: OneCollection = False,
        encoding: Encoding = None,
        dry_run: DryRun = False,
        as_json: JsonFlag = False,
        server: StoreServer = DEFAULT_ADDRESS,
    ) -> None:
        if ranking is not None:
            if (target_tokens, limit) != (None, None):
                problem = "cannot be used with --limit or --target-tokens; bound the ranking itself"
                raise invalid("--from", problem)
            named = read_ranking(ranking, name, encoding, one_collection)
            options = {"below": below, "where": read_where(where), "dry_run": dry_run}
            trim_ranked(command, named, options, server, as_json)
            return
        if command == "evict" and (below, target_tokens, limit) == (None, None, None):
            raise invalid(
                "evict", "needs a bound; give --below, --target-tokens, --limit or --from"
            )
        with connect(server) as client:
            call = getattr(client.cards(name), command)
            trimmed = call(
                below=below,
                target_tokens=target_tokens,
                limit=limit,
                where=read_where(where),
                dry_run=dry_run,
            )
        if as_json:
            print_json(trimmed)
        else:
            view.print_trimmed(trimmed, command, dry_run)


_add_trimming("compact", "Step the least exposed cards down to a summary, then a title.")
_add_trimming("evict", "Delete replaced cards, then the least exposed, for good, up to a bound.")


app.command()(learn)
app.command()(configure)


@app.command()
def remove(
    name: Name,
    ids: Annotated[list[str] | None, argument("ID", "The cards.")] = None,
    ranking: RankingFile = None,
    one_collection: OneCollection = False,
    encoding: Encoding = None,
    dry_run: DryRun = False,
    as_json: JsonFlag = False,
    server: StoreServer = DEFAULT_ADDRESS,
) -> None:
    """Delete some cards for good.

    Of those in a ranking, pinned, always and new cards are spared.
    """
    if ranking is not None:
        if ids:
            raise invalid("--from", "cannot be used with ids; give one of them")
        named = read_ranking(ranking, name, encoding, one_collection)
        trim_ranked("remove", named, {"dry_run": dry_run}, server, as_json)
        return
    if not ids:
        raise invalid("remove", "needs cards; give their ids, or a ranking with --from")
    if dry_run:
        raise invalid("--dry-run", "is for a ranking; give one with --from")
    with connect(server) as client:
        revision = client.cards(name).remove(ids)
    report(as_json, {"revision": revision}, f"Removed {counted(len(set(ids)), 'card')}")


@app.command()
def delete(name: Name, as_json: JsonFlag = False, server: StoreServer = DEFAULT_ADDRESS) -> None:
    """Delete a whole collection for good."""
    with connect(server) as client:
        report(as_json, {"revision": client.cards(name).delete()}, f"Deleted {name}")
