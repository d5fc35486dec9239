"""The asyncio client and its handles."""

from collections.abc import AsyncIterator
from datetime import timedelta
from typing import Self

import grpc

from ctxsvc.base import checks
from ctxsvc.base.addresses import DEFAULT_ADDRESS
from ctxsvc.client.async_select_stream import AsyncSelectTransport
from ctxsvc.client.async_transport import AsyncStreamTransport, AsyncTransport
from ctxsvc.client.calls import (
    collections,
    columns,
    context,
    fitting,
    history,
    learning,
    live,
    prompts,
    session_messages,
    sessions,
)
from ctxsvc.client.connection import Connection, Tls
from ctxsvc.client.exchange import Handle, awaitable
from ctxsvc.client.results import SessionEvent


class AsyncSessionStream(live.Live):
    """Appends and selections on one open stream, which reconnects by itself."""

    _runner: AsyncStreamTransport

    append = awaitable(live.append)
    select = awaitable(live.select)

    async def close(self) -> None:
        self._runner.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncSelectStream(Handle):
    """The client's `select` on one open stream, which reconnects by itself.

    Share it between tasks: selections that are asked for together travel together.
    """

    _runner: AsyncSelectTransport

    select = awaitable(history.select)

    async def close(self) -> None:
        await self._runner.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncSession(Handle):
    """One conversation on the server. The first append makes it."""

    _runner: AsyncTransport

    create = awaitable(sessions.create)
    fork = awaitable(sessions.fork)
    info = awaitable(sessions.info)
    update = awaitable(sessions.update)
    delete = awaitable(sessions.delete)
    append = awaitable(session_messages.append)
    messages = awaitable(session_messages.messages)
    records = awaitable(session_messages.records)
    pin = awaitable(session_messages.pin)
    edit = awaitable(session_messages.edit)
    remove = awaitable(session_messages.remove)
    rewind = awaitable(session_messages.rewind)
    select = awaitable(sessions.select)
    fetch = awaitable(sessions.fetch)
    should_compress = awaitable(sessions.should_compress)
    compress = awaitable(sessions.compress)
    report_usage = awaitable(sessions.report_usage)

    def stream(self) -> AsyncSessionStream:
        """Use it in an `async with` block. It is faster than separate calls."""
        return AsyncSessionStream(AsyncStreamTransport(self._runner.connection), self.name)

    def watch(self, *, after_revision: int = 0) -> AsyncIterator[SessionEvent]:
        """Every change after a revision, once and in order, until the session is deleted.

        It resumes by itself, and gives up only when the server is away for the client's timeout.
        """
        return self._runner.watch(live.Watching(self.name, after_revision))


class AsyncCollection(Handle):
    """A collection of memory cards on the server. The first put makes it."""

    configure = awaitable(collections.configure)
    info = awaitable(collections.info)
    delete = awaitable(collections.delete)
    put = awaitable(collections.put)
    get = awaitable(collections.get)
    list = awaitable(collections.list_cards)
    remove = awaitable(collections.remove)
    record_access = awaitable(collections.record_access)
    rank = awaitable(collections.rank)
    search = awaitable(collections.search)
    learn = awaitable(learning.learn)
    compact = awaitable(collections.compact)
    evict = awaitable(collections.evict)


class AsyncLibrary(Handle):
    """A library of prompts on the server. The first put or sync makes it."""

    info = awaitable(prompts.info)
    delete = awaitable(prompts.delete)
    put = awaitable(prompts.put)
    sync = awaitable(prompts.sync)
    get = awaitable(prompts.get)
    list = awaitable(prompts.list_prompts)
    remove = awaitable(prompts.remove)
    match = awaitable(prompts.match)


class AsyncClient(Handle):
    """`Client` for asyncio, with the same calls. Use it on one event loop at a time."""

    _runner: AsyncTransport

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        token: str | None = None,
        tls: Tls | None = None,
        timeout: float | timedelta = 30.0,
    ) -> None:
        super().__init__(
            AsyncTransport(Connection(grpc.aio, address, token, tls, timeout)), address
        )

    select = awaitable(history.select)
    fit = awaitable(fitting.fit)
    search_tools = awaitable(fitting.search_tools)
    select_batch = awaitable(history.select_batch)
    should_compress = awaitable(history.should_compress)
    count_tokens = awaitable(history.count_tokens)
    fetch = awaitable(history.fetch)
    fetch_tool = awaitable(history.fetch_tool)
    assemble = awaitable(context.assemble)
    erase = awaitable(context.erase)
    score_cards = awaitable(columns.score_cards)
    rank_cards = awaitable(columns.rank_cards)
    rank_chunks = awaitable(columns.rank_chunks)
    match_prompts = awaitable(prompts.match_prompts)
    list_sessions = awaitable(sessions.list_sessions)
    search_sessions = awaitable(sessions.search_sessions)
    list_collections = awaitable(collections.list_collections)
    list_libraries = awaitable(prompts.list_libraries)

    def select_stream(self) -> AsyncSelectStream:
        """Use it in an `async with` block. It costs the server less than separate calls."""
        return AsyncSelectStream(AsyncSelectTransport(self._runner.connection), self.name)

    def session(self, name: str) -> AsyncSession:
        return AsyncSession(self._runner, checks.name("session", name))

    def cards(self, name: str) -> AsyncCollection:
        return AsyncCollection(self._runner, checks.name("collection", name))

    def library(self, name: str) -> AsyncLibrary:
        return AsyncLibrary(self._runner, checks.name("library", name))

    async def close(self) -> None:
        if closing := self._runner.connection.close():
            await closing

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
