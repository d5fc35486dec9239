"""The tables that both databases have, and what a write does to them.

A resource's head is a row of `things`, and the other tables name it in their column `thing`.
"""

import hashlib
import sys
from collections.abc import AsyncIterator, Collection, Sequence
from typing import Any, Protocol

from ctxsvc.base import prefixes
from ctxsvc.base.checks import LONGEST_NAME
from ctxsvc.errors import AlreadyExists, StoreUnusable
from ctxsvc.state.store import Head, Item, Key, Stale, Vector, Write

HEAD = ", ".join(Head._fields)
COLUMNS = {
    "things": ("tenant", "kind", "name", *Head._fields),
    "items": ("thing", *Item._fields),
    "changes": ("thing", "revision", "at", "event", "request_id", "digest", "result", "keys"),
    "vectors": ("thing", "model", *Vector._fields),
    "backlogs": ("thing", "unread", "set_aside", "due_at", "trouble"),
}
_FIRST_FORMAT = {"vectors": 2, "backlogs": 3}  # of the tables that format 1 does not have
PRUNED_AT_ONCE = 2000
ERASURE_SECONDS = 7 * 86_400  # for which a call that was under way at an erasure is recognised

_ROW_BYTES = 256  # what handling a row costs, in bytes of body that would cost the same

Rows = list[Sequence[Any]]


def has_table(format: int, table: str) -> bool:
    return format >= _FIRST_FORMAT.get(table, 1)


def prefix_range(prefix: str) -> tuple[str, str]:
    """The least name that starts with the prefix, and a text past the greatest."""
    return prefix, prefix + chr(sys.maxunicode) * LONGEST_NAME


def digest_of(tenant: str, prefix: str) -> int:
    """Stands for an erased prefix, whose own text must not stay."""
    digest = hashlib.blake2b(f"{tenant}\0{prefix}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def digests_over(key: Key) -> list[int]:
    """Of every prefix whose erasure would take the thing."""
    return [digest_of(key.tenant, prefix) for prefix in prefixes.covering(key.name)]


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


def all_applied(outcomes: Sequence[int | Stale]) -> list[int]:
    """The things' ids. Raises `Stale` if any write was."""
    ids = [outcome for outcome in outcomes if isinstance(outcome, int)]
    if len(ids) < len(outcomes):
        raise Stale
    return ids


class CopySource(Protocol):
    """One consistent view of a whole store. A row has `COLUMNS`, with `keys` as a list."""

    async def format(self) -> int: ...

    def batches(self, table: str) -> AsyncIterator[Rows]: ...

    async def last_id(self) -> int: ...


class CopyTarget(Protocol):
    """An empty store, inside one transaction."""

    async def format(self) -> int: ...

    async def add(self, table: str, rows: Rows) -> None: ...

    async def find_backlogs(self) -> None:
        """For rows from a format that had no table of them."""
        ...

    async def commit(self, last_id: int) -> None: ...


def newer_format(place: str, found: int, known: int) -> StoreUnusable:
    return StoreUnusable(
        f"store: {place} has format {found}, and this release has format {known}; upgrade ctxsvc"
    )


def not_empty(place: str) -> AlreadyExists:
    return AlreadyExists(f"target: {place} already holds data; give an empty one", field="target")
