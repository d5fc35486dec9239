"""The three tables that both databases have, and what a write does to them."""

from collections.abc import AsyncIterator, Collection, Sequence
from typing import Any, Protocol

from ctxsvc.errors import AlreadyExists, StoreUnusable
from ctxsvc.state.store import Head, Item, Write

HEAD = ", ".join(Head._fields)
COLUMNS = {
    "things": ("tenant", "kind", "name", *Head._fields),
    "items": ("thing", *Item._fields),
    "changes": ("thing", "revision", "at", "event", "request_id", "digest", "result", "keys"),
}
PRUNED_AT_ONCE = 2000

_ROW_BYTES = 256  # what handling a row costs, in bytes of body that would cost the same

Rows = list[Sequence[Any]]


def weight_of(write: Write) -> int:
    weight = (len(write.puts) + len(write.removes)) * _ROW_BYTES
    for item in write.puts:
        weight += len(item.body)
    return weight


def final_puts(write: Write) -> Collection[Item]:
    """The last put of each key. Puts come after removes, and a deletion has none."""
    if not write.head.first_revision:
        return ()
    return {item.key: item for item in write.puts}.values() if write.puts[1:] else write.puts


class Source(Protocol):
    """One consistent view of a whole store. A row has `COLUMNS`, with `keys` as a list."""

    def batches(self, table: str) -> AsyncIterator[Rows]: ...

    async def last_id(self) -> int: ...


class Target(Protocol):
    """An empty store, inside one transaction."""

    async def add(self, table: str, rows: Rows) -> None: ...

    async def commit(self, last_id: int) -> None: ...


def other_format(place: str, found: int, known: int) -> StoreUnusable:
    mend = "upgrade ctxsvc" if found > known else "serve it once to migrate it"
    return StoreUnusable(
        f"store: {place} has format {found}, and this release has format {known}; {mend}"
    )


def not_empty(place: str) -> AlreadyExists:
    return AlreadyExists(f"target: {place} already holds data; give an empty one", field="target")
