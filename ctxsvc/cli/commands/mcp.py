"""`ctxsvc mcp`: prompts and memory as tools, on standard input and output."""

import asyncio
from contextlib import AsyncExitStack
from typing import Annotated

import ctxsvc
from ctxsvc.base import checks
from ctxsvc.cli import options as shared
from ctxsvc.cli.common import ServerOption, client_access
from ctxsvc.errors import Error, invalid
from ctxsvc.mcp.sources import Cards, Folder, Prompts, Sessions, StoredCards, StoredSessions
from ctxsvc.prompts.matcher import DEFAULT_BYTE_BUDGET
from ctxsvc.server.config import load_config


def mcp(
    folder: Annotated[
        str | None, shared.option("--prompts", "FOLDER", "A Markdown file, or a folder of them.")
    ] = None,
    library: Annotated[
        str | None, shared.option("--library", "NAME", "Prompts on the --server, not in a folder.")
    ] = None,
    collection: Annotated[
        str, shared.option("--cards", "NAME", "The collection that holds the memories.")
    ] = "memory",
    prefix: Annotated[
        str | None, shared.option("--sessions", "PREFIX", "Let it search the sessions under this.")
    ] = None,
    store: Annotated[
        str | None, shared.option("--store", "URL", "Such as sqlite:///FILE. Unset: as for serve.")
    ] = None,
    server: ServerOption = None,
    byte_budget: shared.ByteBudget = DEFAULT_BYTE_BUDGET,
    config: shared.ConfigFile = None,
    encoding: shared.Encoding = None,
) -> None:
    """Give a model prompts and a memory, as an MCP server on standard input and output."""
    if library is not None and folder is not None:
        raise invalid("--library", "cannot be used with --prompts; give one")
    if library is not None and server is None:
        raise invalid("--library", "is on a server; give --server too, or --prompts for a folder")
    if store is not None and server is not None:
        raise invalid("--store", "cannot be used with --server, which has its own; give one")
    checks.name("--cards", collection)
    if prefix is not None:
        checks.name("--sessions", prefix)
    checks.whole("--byte-budget", byte_budget)
    try:
        from ctxsvc.mcp.serving import mcp_server, own_service
        from ctxsvc.mcp.tools import SessionTools
    except ImportError as error:
        if (error.name or "").partition(".")[0] != "mcp":
            raise
        raise Error("ctxsvc mcp needs the mcp extra; run: pip install 'mcp>=2.4'") from None

    async def serve() -> None:
        prompts: Prompts | None = None
        cards: Cards
        sessions: Sessions
        async with AsyncExitStack() as stack:
            if server is None:
                settings = load_config({"store": store, "encoding": encoding}, config)
                call = await stack.enter_async_context(own_service(settings))
                cards, embedder = StoredCards(call, collection), call.tenant.embedder
                sessions = StoredSessions(call)
            else:
                client = ctxsvc.AsyncClient(server, **client_access())
                await stack.enter_async_context(client)
                cards, sessions, embedder = client.cards(collection), client, None
                prompts = None if library is None else client.library(library)
            if folder is not None:
                prompts = Folder(folder, encoding, embedder)
            past = None if prefix is None else SessionTools(sessions, prefix)
            await mcp_server(prompts, cards, byte_budget, past).run_stdio_async()

    asyncio.run(serve())
