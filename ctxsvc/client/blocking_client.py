"""The blocking client and its handles."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Self

import grpc

from ctxsvc.base import checks
from ctxsvc.base.addresses import DEFAULT_ADDRESS
from ctxsvc.client.blocking_select_stream import SelectTransport
from ctxsvc.client.blocking_transport import StreamTransport, Transport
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
from ctxsvc.client.exchange import Handle, blocking
from ctxsvc.client.results import SessionEvent


class SessionStream(live.Live):
    """Appends and selections on one open stream, which reconnects by itself."""

    _runner: StreamTransport

    append = blocking(live.append)
    select = blocking(live.select)

    def close(self) -> None:
        self._runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class SelectStream(Handle):
    """The client's `select` on one open stream, which reconnects by itself.

    Share it between threads: selections that are asked for together travel together.
    """

    _runner: SelectTransport

    select = blocking(history.select)

    def close(self) -> None:
        self._runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Session(Handle):
    """One conversation on the server. The first append makes it."""

    _runner: Transport

    create = blocking(sessions.create)
    fork = blocking(sessions.fork)
    info = blocking(sessions.info)
    update = blocking(sessions.update)
    delete = blocking(sessions.delete)
    append = blocking(session_messages.append)
    messages = blocking(session_messages.messages)
    records = blocking(session_messages.records)
    pin = blocking(session_messages.pin)
    edit = blocking(session_messages.edit)
    remove = blocking(session_messages.remove)
    rewind = blocking(session_messages.rewind)
    select = blocking(sessions.select)
    fetch = blocking(sessions.fetch)
    should_compress = blocking(sessions.should_compress)
    compress = blocking(sessions.compress)
    report_usage = blocking(sessions.report_usage)

    def stream(self) -> SessionStream:
        """Use it in a `with` block. It is faster than separate calls."""
        return SessionStream(StreamTransport(self._runner.connection), self.name)

    def watch(self, *, after_revision: int = 0) -> Iterator[SessionEvent]:
        """Every change after a revision, once and in order, until the session is deleted.

        It resumes by itself, and gives up only when the server is away for the client's timeout.
        """
        return self._runner.watch(live.Watching(self.name, after_revision))


class Collection(Handle):
    """A collection of memory cards on the server. The first put makes it."""

    configure = blocking(collections.configure)
    info = blocking(collections.info)
    delete = blocking(collections.delete)
    put = blocking(collections.put)
    get = blocking(collections.get)
    list = blocking(collections.list_cards)
    remove = blocking(collections.remove)
    record_access = blocking(collections.record_access)
    rank = blocking(collections.rank)
    search = blocking(collections.search)
    learn = blocking(learning.learn)
    compact = blocking(collections.compact)
    evict = blocking(collections.evict)


class Library(Handle):
    """A library of prompts on the server. The first put or sync makes it."""

    info = blocking(prompts.info)
    delete = blocking(prompts.delete)
    put = blocking(prompts.put)
    sync = blocking(prompts.sync)
    get = blocking(prompts.get)
    list = blocking(prompts.list_prompts)
    remove = blocking(prompts.remove)
    match = blocking(prompts.match)


class Client(Handle):
    """The plain functions over gRPC, and the stored resources. Threads may share a client.

    Args:
        address: HOST:PORT, unix:PATH, or any other gRPC target.
        token: A bearer token, for a server that requires one.
        tls: Turns on TLS.
        timeout: Seconds for each call. Within it, a call that finds the server away or overloaded
            is tried again, and a write applies once.
    """

    _runner: Transport

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        token: str | None = None,
        tls: Tls | None = None,
        timeout: float | timedelta = 30.0,
    ) -> None:
        super().__init__(Transport(Connection(grpc, address, token, tls, timeout)), address)

    select = blocking(history.select)
    fit = blocking(fitting.fit)
    search_tools = blocking(fitting.search_tools)
    select_batch = blocking(history.select_batch)
    should_compress = blocking(history.should_compress)
    count_tokens = blocking(history.count_tokens)
    fetch = blocking(history.fetch)
    fetch_tool = blocking(history.fetch_tool)
    assemble = blocking(context.assemble)
    erase = blocking(context.erase)
    score_cards = blocking(columns.score_cards)
    rank_cards = blocking(columns.rank_cards)
    rank_chunks = blocking(columns.rank_chunks)
    match_prompts = blocking(prompts.match_prompts)
    list_sessions = blocking(sessions.list_sessions)
    search_sessions = blocking(sessions.search_sessions)
    list_collections = blocking(collections.list_collections)
    list_libraries = blocking(prompts.list_libraries)

    def select_stream(self) -> SelectStream:
        """Use it in a `with` block. It costs the server less than separate calls."""
        return SelectStream(SelectTransport(self._runner.connection), self.name)

    def session(self, name: str) -> Session:
        return Session(self._runner, checks.name("session", name))

    def cards(self, name: str) -> Collection:
        return Collection(self._runner, checks.name("collection", name))

    def library(self, name: str) -> Library:
        return Library(self._runner, checks.name("library", name))

    def close(self) -> None:
        self._runner.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
