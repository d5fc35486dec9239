"""What the service needs from a database.

A session, a collection and a library are each a *resource*: a head, and items under string keys.
Each write raises its revision by one and logs which keys it touched. The log holds no text. It
lets resident copies catch up, feeds watches, and remembers request ids.

An item may also have a vector for each embedding model. Vectors are made from items, so storing
them is no write: it raises no revision and is not logged.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

KINDS = "collection", "library", "session"


class Key(NamedTuple):
    tenant: str
    kind: str
    name: str


class Version(NamedTuple):
    id: int  # the store's own, and never reused
    revision: int


class Head(NamedTuple):
    """A deleted resource keeps its head for a time, so its revisions go on if it is made again."""

    id: int = 0
    revision: int = 0
    first_revision: int = 0  # at which it was last created, or 0 while it is deleted
    size: int = 0
    created_at: float = 0.0
    updated_at: float = 0.0
    expires_at: float | None = None
    meta: bytes = b"{}"

    @property
    def version(self) -> "Version | None":
        return Version(self.id, self.revision) if self.id else None

    def exists(self, now: float) -> bool:
        return self.first_revision > 0 and (self.expires_at is None or now < self.expires_at)

    def has_expired(self, now: float) -> bool:
        return self.expires_at is not None and (not self.first_revision or now >= self.expires_at)

    def deleted(self, now: float) -> "Head":
        """The head that a deletion leaves. An expired resource's says so, and is never pruned."""
        expired_at = self.expires_at if self.has_expired(now) else None
        return Head(self.id, self.revision + 1, updated_at=now, expires_at=expired_at)

    def continues(self, version: Version) -> bool:
        """Whether a copy at that version can reach this one by taking in changes."""
        return (
            self.id == version.id and 0 < self.first_revision <= version.revision <= self.revision
        )


class Item(NamedTuple):
    key: str
    position: int
    body: bytes


class Vector(NamedTuple):
    key: str  # of its item
    checksum: int  # 32 bits of the text that it was made from
    body: bytes


class StoredVectors(NamedTuple):
    """Many vectors, as columns."""

    places: list[int]  # of their items, among the keys that were asked for
    checksums: list[int]
    sizes: list[int]
    bodies: bytes  # end to end


class Snapshot(NamedTuple):
    """One consistent view. Unless it is `whole`, it holds only what changed since a version."""

    head: Head
    items: list[Item]  # by position
    removed: list[str]
    whole: bool


class Change(NamedTuple):
    revision: int
    event: str
    keys: list[str]


class Receipt(NamedTuple):
    revision: int
    digest: int  # 32 bits of the request, to tell a retry from a reused id
    result: bytes


class Backlog(NamedTuple):
    """How many of a session's messages wait to be learned, and how many were given up on."""

    unread: int = 0
    set_aside: int = 0
    starts_afresh: bool = False  # it is due at once, and its failures are forgotten


class Write(NamedTuple):
    """Applies only if the stored head has this id and the revision before this one.

    An id of 0 makes a new resource. A head whose `first_revision` is 0 removes every item.
    The vectors of items that are removed or `reworded` go too.
    With `began`, a reading of `time.monotonic`, it does not apply if its name was erased since.
    """

    key: Key
    head: Head
    event: str
    puts: Sequence[Item] = ()
    removes: Sequence[str] = ()
    request_id: str | None = None
    digest: int = 0
    result: bytes = b""
    reworded: Sequence[str] = ()
    began: float | None = None
    backlog: Backlog | None = None  # None leaves it as it is
    is_erasure: bool = False  # no byte of what it removes or overwrites may stay

    @property
    def keys(self) -> list[str]:
        return [*(item.key for item in self.puts), *self.removes]


class Stale(Exception):
    """The write was not applied: another came first, or its request id is already logged."""


class Backlogs(Protocol):
    """The sessions that have something to learn. Nothing here raises a revision.

    One process at a time works on each, by claiming it for some seconds of the store's own clock.
    `trouble` is that process's record of its failures.
    """

    async def due(self, limit: int) -> list[Key]:
        """Those that are neither claimed nor waiting to be tried again, the longest due first."""
        ...

    async def claim(self, key: Key, seconds: float) -> bytes | None:
        """Gives its trouble, or None if it is not due."""
        ...

    async def postpone(self, key: Key, seconds: float, trouble: bytes) -> None: ...

    async def dismiss(self, key: Key) -> None:
        """For one that was claimed and had nothing to learn."""
        ...

    async def trouble(self, key: Key) -> bytes: ...

    async def total(self) -> Backlog: ...


class Store(Protocol):
    """Failures are raised as `Unavailable`, `StoreFull` or `StoreUnusable`."""

    @property
    def backlogs(self) -> Backlogs: ...

    async def version(self, key: Key) -> Version | None:
        """Sees every acknowledged write. It is asked on every call, so it must be cheap."""
        ...

    async def read(self, key: Key, since: Version | None) -> Snapshot | None:
        """Whole if the log does not reach back to `since`, or the resource was deleted after it."""
        ...

    async def commit(self, write: Write) -> int:
        """Returns the resource's id once the write is durable. Raises `Stale`."""
        ...

    async def commit_together(
        self, writes: Sequence[Write], unchanged: Mapping[Key, Version | None]
    ) -> list[int]:
        """All of the writes or none, and only while the other resources are at those versions."""
        ...

    async def receipt(self, key: Key, request_id: str) -> Receipt | None: ...

    async def changes(self, key: Key, after: int, limit: int) -> list[Change]:
        """The oldest that are still logged after a revision."""
        ...

    async def heads(
        self, tenant: str, kind: str, after: str, limit: int, now: float, prefix: str = ""
    ) -> list[tuple[str, Head]]:
        """Resources that exist, in order of their names' UTF-8 bytes."""
        ...

    async def vectors(self, resource: int, model: str, keys: Sequence[str]) -> StoredVectors:
        """Those that are stored for these items, in any order."""
        ...

    async def put_vectors(self, resource: int, model: str, vectors: Sequence[Vector]) -> None:
        """Leaves out those whose items have gone."""
        ...

    async def mentioning(
        self, tenant: str, kind: str, item: str | None, texts: Sequence[bytes]
    ) -> list[str]:
        """The names of those whose item of that key, or with None any item, holds any text."""
        ...

    async def named(self, tenant: str, start: str) -> list[Key]:
        """The resources whose names start so, deleted ones included, by kind and then by name."""
        ...

    async def erase(self, tenant: str, prefix: str) -> list[Key]:
        """Removes all at once the resources that the prefix covers, deleted ones included.

        A hash of the prefix stays for a time, to stop the writes that were under way.
        """
        ...

    async def was_erased(self, key: Key, since: float) -> bool:
        """`since` is a reading of `time.monotonic`."""
        ...

    async def scrub(self) -> None:
        """Removes the stray bytes of what was erased, where the database leaves that to us."""
        ...

    async def expired(self, now: float, limit: int) -> list[Key]:
        """Resources past their time that have not been deleted yet."""
        ...

    async def prune(self, before: float) -> None:
        """Forgets older log entries, and the heads of resources that were deleted before then."""
        ...

    def listen(self, changed: Callable[[Key], None]) -> None:
        """Reports other processes' writes, if it can. Reports may be lost, so watches poll too."""
        ...

    async def check(self) -> None:
        """Raises if the store cannot serve."""
        ...

    async def close(self) -> None:
        """Finishes the commits that it has accepted."""
        ...
