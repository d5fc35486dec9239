"""Databases behind the store protocol."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_data_path

from ctxsvc.adapters.stores.sqlite import SqliteStore
from ctxsvc.errors import invalid
from ctxsvc.state.store import Store


def default_store_url() -> str:
    return f"sqlite:///{user_data_path('ctxsvc') / 'ctxsvc.db'}"


def is_postgres(url: str) -> bool:
    return url.startswith(("postgresql://", "postgres://"))


def sqlite_path(url: str) -> Path:
    """`sqlite:///name` is relative to the working folder, and `sqlite:////name` is absolute."""
    file = url.removeprefix("sqlite:///")
    if file in (url, "", ":memory:"):
        raise invalid(
            "store", "is not a store's URL; give sqlite:///FILE or postgresql://HOST/NAME"
        )
    return Path(os.path.expanduser(file))


@contextmanager
def needs_asyncpg() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError:
        raise invalid("store", "needs asyncpg; install the postgres extra") from None


async def open_store(url: str) -> Store:
    """Makes or migrates the schema if need be."""
    if not is_postgres(url):
        return await SqliteStore.open(sqlite_path(url))
    with needs_asyncpg():
        from ctxsvc.adapters.stores.postgres import PostgresStore
    return await PostgresStore.open(url)
