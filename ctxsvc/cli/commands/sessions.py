"""`ctxsvc session`: conversations on a server."""

from functools import partial
from typing import Annotated, Any

import typer

from ctxsvc.adapters.files.text import rereadable
from ctxsvc.adapters.providers import format_of_messages
from ctxsvc.base import checks
from ctxsvc.base.addresses import DEFAULT_ADDRESS
from ctxsvc.cli import options as shared
from ctxsvc.cli.commands.select import show_selection
from ctxsvc.cli.common import (
    MOST_ROWS,
    JsonFlag,
    StoreServer,
    connect,
    console,
    counted,
    excerpt,
    json_form,
    print_facts,
    print_json,
    print_listing,
    print_original,
    print_table,
    report,
    say,
    when,
)
from ctxsvc.cli.conversations import one_conversation, with_file_defaults, without_unset
from ctxsvc.cli.options import argument, option, read_span, span_text
from ctxsvc.cli.saving import check_target
from ctxsvc.cli.transfer.exports import (
    at_one_revision,
    export_text,
    faults_of,
    read_export,
    save_export,
)
from ctxsvc.cli.transfer.sessions import SessionCopy, exported, from_export, restore
from ctxsvc.cli.views.explanation import explained
from ctxsvc.cli.views.shown import shown_messages
from ctxsvc.client.results import SessionInfo, StoredMessage
from ctxsvc.history.excerpts import shortened
from ctxsvc.history.selection import Selection
from ctxsvc.history.settings import checked_settings
from ctxsvc.sources.past import SessionHit

_SHOWN_CHARACTERS = 700  # of a hit

app = typer.Typer(help="Conversations on a server.")

Name = Annotated[str, argument("NAME", "The session.")]


@app.command("list")
def list_sessions(
    prefix: shared.Prefix = "", as_json: JsonFlag = False, server: StoreServer = DEFAULT_ADDRESS
) -> None:
    """List the sessions."""
    with connect(server) as client:
        print_listing(
            client.list_sessions(prefix=prefix), "Session", "Messages", "message_count", as_json
        )


@app.command()
def search(
    query: Annotated[list[str], argument("QUERY", "What to look for.")],
    prefix: Annotated[str, option("--prefix", "PREFIX", "Whose sessions, as in user-7/.")],
    limit: Annotated[int, option("--limit", "K", "The most messages.")] = 10,
    as_json: JsonFlag = False,
    server: StoreServer = DEFAULT_ADDRESS,
) -> None:
    """Find the messages that best answer a query, in all the sessions under a prefix."""
    with connect(server) as client:
        hits = client.search_sessions(" ".join(query), prefix=prefix, limit=limit)

    def cells(hit: SessionHit) -> list[Any]:
        text = shortened(hit.text, " ".join(query), _SHOWN_CHARACTERS, len)
        time = "" if hit.time is None else when(hit.time)
        return [hit.session, time, excerpt(f"{hit.speaker}: {text}", 2 * _SHOWN_CHARACTERS)]

    if as_json:
        print_json(hits)
    elif hits:
        print_table(("Session", "Time (UTC)", "Text~"), hits, cells)
    else:
        say("No message matches.", "dim")


@app.command()
def show(name: Name, as_json: JsonFlag = False, server: StoreServer = DEFAULT_ADDRESS) -> None:
    """Show a session's settings and messages."""
    with connect(server) as client:
        session = client.session(name)
        info, records = at_one_revision(session.info, session.records)
    if as_json:
        print_json(json_form(info) | {"records": records})
    else:
        _print_session(info, records)


def _print_session(info: SessionInfo, records: list[StoredMessage]) -> None:
    settings, summary = info.settings, info.summary
    print_facts(
        {
            "Session": info.name,
            "Messages": f"{info.message_count:,}",
            "Format": info.format,
            "Revision": info.revision,
            "Updated": f"{when(info.updated_at)} UTC",
            "Time to live": span_text(info.ttl),
            "Learns into": info.learn_into,
            "Yet to learn": counted(info.backlog, "message") if info.backlog else None,
            "Last failure": info.learning_failure,
            "Set aside": counted(info.set_aside, "message") if info.set_aside else None,
            "Max tokens": settings.get("max_tokens"),
            "Reply reserve": settings.get("reserve_tokens"),
            "Strategy": settings.get("strategy"),
            "Save": settings.get("save"),
            "Model": settings.get("model"),
            "System": excerpt(str(settings["system"])) if "system" in settings else None,
            "Tools": len(settings["tools"]) if "tools" in settings else None,
            "Summary": summary and excerpt(f"(of {summary.covers:,} messages) {summary.text}"),
        }
    )
    shown = shown_messages([record.message for record in records[:MOST_ROWS]], info.format)

    def cells(row: int) -> list[Any]:
        record, message = records[row], shown[row]
        role = f"{message.role}, pinned" if record.pinned else message.role
        return [str(row), record.id, role, excerpt(message.text)]

    console.print()
    print_table(("#>", "Id", "Role", "Text~"), range(len(records)), cells)


@app.command()
def select(
    name: Name,
    until: Annotated[
        str | None, option("--until", "ID", "Select as when this was the newest message.")
    ] = None,
    max_tokens: shared.MaxTokens = None,
    query: shared.Query = None,
    strategy: shared.StrategyName = None,
    explain: shared.Explain = False,
    html: shared.ExplainPage = None,
    as_json: JsonFlag = False,
    server: StoreServer = DEFAULT_ADDRESS,
) -> None:
    """Show what a model is sent of a session, or was at an earlier message."""
    if html is not None:
        check_target(html, inputs=[])
    given = without_unset({"max_tokens": max_tokens, "strategy": strategy})
    with connect(server) as client:
        session = client.session(name)

        def read() -> tuple[list[StoredMessage], Selection]:
            in_full = explain or bool(html)
            selection = session.select(query=query, explain=in_full, until=until, **given)
            return session.records()[: len(selection.decisions)], selection

        info, found = at_one_revision(session.info, read)
        records, selection = found
        messages, arguments = [each.message for each in records], {**info.settings, **given}
        explanation = partial(explained, messages, selection, arguments, client.count_tokens)
        origin = {"Session": name}
        if until is not None:
            origin["Until"] = f"{until}, message {len(records):,} of {info.message_count:,}"
        show_selection(
            selection, explanation, origin, query, explain=explain, html=html, as_json=as_json
        )


@app.command()
def fetch(
    name: Name,
    handle: shared.CutHandle,
    page: shared.FetchPage = None,
    as_json: JsonFlag = False,
    server: StoreServer = DEFAULT_ADDRESS,
) -> None:
    """Print the original text behind a handle that the agent strategy left."""
    with connect(server) as client:
        print_original(client.session(name).fetch(handle, page), as_json)


@app.command()
def fork(
    name: Name,
    target: Annotated[str, argument("NEW", "The new session, which must not exist yet.")],
    at: Annotated[str | None, option("--at", "ID", "The last message to copy.")] = None,
    as_json: JsonFlag = False,
    server: StoreServer = DEFAULT_ADDRESS,
) -> None:
    """Branch a session. What was learned from it is not learned again."""
    with connect(server) as client:
        client.session(name).fork(target, at=at)
    report(as_json, {"name": target}, f"Forked {name} as {target}")


@app.command("import")
def import_session(
    name: Annotated[str, argument("NAME", "The session, which must not exist yet.")],
    file: Annotated[str, argument("FILE", "An export, any conversation file, or -.")],
    ttl: Annotated[
        str | None, option("--ttl", "SPAN", "Delete it this long after its last write, as in 30d.")
    ] = None,
    max_tokens: shared.MaxTokens = None,
    reserve_tokens: shared.ReserveTokens = None,
    strategy: shared.StrategyName = None,
    options: shared.StrategyOptions = None,
    model: shared.Model = None,
    format: shared.FormatName = None,
    system: shared.System = None,
    tools: shared.ToolsFile = None,
    level: shared.SaveLevel = None,
    which: shared.Which = None,
    encoding: shared.Encoding = None,
    as_json: JsonFlag = False,
    server: StoreServer = DEFAULT_ADDRESS,
) -> None:
    """Make a session from a file. The options set its default selection."""
    settings = without_unset(
        {
            "max_tokens": max_tokens,
            "reserve_tokens": reserve_tokens,
            "strategy": strategy,
            "options": shared.strategy_options(options),
            "model": model,
            "system": system,
            "tools": shared.read_tools(tools, encoding),
            "save": level,
        }
    )
    checked_settings(**settings)
    life = None if ttl is None else checks.seconds("--ttl", read_span("--ttl", ttl), least=0)
    with connect(server) as client:
        session = client.session(name)
        with rereadable(file) as path, faults_of(path):
            if (fields := read_export(path, "session", encoding)) is not None:
                taught = checks.optional_text("learn_into", fields.get("learn_into"))
                found = taught and client.list_collections(prefix=taught)
                has_cards = any(each.name == taught for each in found or ())
                copy = from_export(fields, has_cards and fields.get("name") == name)
            else:
                conversation = one_conversation(path, which, encoding)
                own = with_file_defaults(conversation)
                shape = own.pop("format", None) or format_of_messages(conversation.messages)
                copy = SessionCopy(messages=conversation.messages, settings=own, format=shape)
            copy.settings |= settings
            copy.format = format or copy.format
            copy.ttl = copy.ttl if life is None else life
            revision = restore(session, copy)
    count = len(copy.messages)
    result = {"name": name, "revision": revision, "imported": count}
    report(as_json, result, f"Imported {counted(count, 'message')} into {name}")


@app.command()
def export(
    name: Name, file: shared.ExportFile = "-", server: StoreServer = DEFAULT_ADDRESS
) -> None:
    """Write a session as JSON, with its ids, times, pins, settings and summary."""
    with connect(server) as client:
        fields = exported(client.session(name))
    save_export(file, export_text("session", fields), counted(len(fields["ids"]), "message"))


@app.command()
def delete(name: Name, as_json: JsonFlag = False, server: StoreServer = DEFAULT_ADDRESS) -> None:
    """Delete a session for good."""
    with connect(server) as client:
        report(as_json, {"revision": client.session(name).delete()}, f"Deleted {name}")
