"""Keeps resources in memory, and lends each to one call at a time, at its latest revision."""

import asyncio
import math
import struct
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import orjson

from ctxsvc.base import checks, tallies
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.inline import INLINE_BYTES
from ctxsvc.base.records import WrittenByNewer
from ctxsvc.base.workers import Workers
from ctxsvc.errors import NotFound, StoreUnusable
from ctxsvc.state.resident import Resident
from ctxsvc.state.scope import Scope
from ctxsvc.state.store import Head, Key, Snapshot, Store, Version

R = TypeVar("R", bound=Resident)

_INLINE_ITEMS = 64


class _Slot:
    __slots__ = ("is_shared", "lock", "resource", "users", "written_at")

    def __init__(self, resource: Any) -> None:
        self.lock = asyncio.Lock()
        self.resource = resource
        self.users = 0
        self.written_at = -math.inf  # when this process began its last commit of it
        self.is_shared = False  # the last check found that another process had written it


class Leases:
    """One call at a time uses a resource, and first checks its revision in the store."""

    def __init__(
        self, store: Store, workers: Workers, clock: Callable[[], float], cache_bytes: int
    ) -> None:
        self.store = store
        self.workers = workers
        self.clock = clock
        self.idle: ByteCache[Key, _Slot] = ByteCache(cache_bytes)
        self._busy: dict[Key, _Slot] = {}

    def open(
        self,
        scope: Scope,
        kind: type[R],
        name: str,
        *,
        required: bool = True,
        since: float = math.inf,
    ) -> "Lease[R]":
        """Use it with `async with`. Unless `required`, an absent resource comes as an empty one.

        A commit of ours `since` that time, on the monotonic clock, stands in for the check.
        """
        return Lease(self, scope, kind, key_of(scope, kind, name), required, since)

    def reweigh(self, key: Key) -> None:
        """For a resource that has grown since its lease ended."""
        if (slot := self.idle.get(key)) is not None:
            self._rest(key, slot)

    def _enter(self, key: Key, empty: Callable[[], Resident]) -> _Slot:
        slot = self._busy.get(key)
        if slot is None:
            slot = self._busy[key] = self.idle.pop(key) or _Slot(empty())
        slot.users += 1
        return slot

    def _leave(self, key: Key, slot: _Slot) -> None:
        slot.users -= 1
        if not slot.users:
            del self._busy[key]
            if slot.resource.head.first_revision:
                self._rest(key, slot)

    def _rest(self, key: Key, slot: _Slot) -> None:
        # One resource larger than the cache takes all of it, rather than load on every call.
        self.idle.put(key, slot, min(slot.resource.nbytes, self.idle.capacity))


class Lease(Generic[R]):
    """Sole use of a resource, at its latest revision."""

    __slots__ = ("_kind", "_leases", "_required", "_scope", "_slot", "is_checked", "key", "since")

    def __init__(
        self, leases: Leases, scope: Scope, kind: type[R], key: Key, required: bool, since: float
    ) -> None:
        self._leases = leases
        self._scope = scope
        self._kind = kind
        self._required = required
        self.key, self.since, self.is_checked = key, since, False

    @property
    def resource(self) -> R:
        resource: R = self._slot.resource
        return resource

    @property
    def version(self) -> Version | None:
        return self.resource.head.version

    def _empty(self) -> R:
        return self._kind(self._scope, self.key.name)

    async def __aenter__(self) -> R:
        self._slot = slot = self._leases._enter(self.key, self._empty)
        try:
            await slot.lock.acquire()
        except BaseException:
            self._leases._leave(self.key, slot)
            raise
        try:
            self.is_checked = False
            if slot.written_at <= self.since or slot.is_shared or not self.version:
                await self.catch_up()
            else:
                tallies.hits["residents"] += 1
            if self._required and not self.resource.head.exists(self._leases.clock()):
                raise absent(self.resource, self._leases.clock())
        except BaseException:
            await self.__aexit__()
            raise
        return self.resource

    async def __aexit__(self, *_: object) -> None:
        self._slot.lock.release()
        self._leases._leave(self.key, self._slot)

    async def catch_up(self) -> None:
        store, known = self._leases.store, self.version
        latest = await store.version(self.key)
        if latest is not None:
            (tallies.hits if known else tallies.misses)["residents"] += 1
        self.is_checked, self._slot.is_shared = True, known not in (None, latest)
        if latest != known:
            snapshot = await store.read(self.key, known)
            snapshot = snapshot or Snapshot(Head(), [], [], whole=True)
            # With no draft to show how much work the items are, even small ones could be a lot.
            await self.take_in(snapshot, is_large=bool(snapshot.items))

    def note_commit(self, began: float) -> None:
        self._slot.written_at = began

    async def take_in(self, snapshot: Snapshot, is_large: bool) -> None:
        """It cannot start over, so where it runs is settled before it begins."""
        _, items, removed, whole = snapshot
        resource = self._empty() if whole else self.resource

        def apply() -> None:
            try:
                apply_snapshot(resource, snapshot)
                self._slot.resource = resource
            except BaseException:
                self._slot.resource = self._empty()  # so the next call reloads it
                raise

        is_large = (
            is_large
            or len(items) + len(removed) > _INLINE_ITEMS
            or sum(len(item.body) for item in items) > INLINE_BYTES
            or resource.is_slow_to_apply(items, removed)
        )
        await self._leases.workers.run(is_large, apply, stoppable=False)


def apply_snapshot(resource: Resident, snapshot: Snapshot) -> None:
    """If it fails, the resource is left half changed."""
    head, items, removed, _ = snapshot
    try:
        if head.meta != resource.head.meta:
            resource.meta = orjson.loads(head.meta)
        resource.head = head
        resource.apply(items, removed)
    except WrittenByNewer as error:
        raise newer(resource.kind, resource.name, error) from None
    except (ValueError, LookupError, struct.error) as error:
        raise StoreUnusable(
            f"{resource.kind} {resource.name!r} is damaged in the store; "
            "restore a backup, or delete it"
        ) from error


def key_of(scope: Scope, kind: type[Resident], name: str) -> Key:
    return Key(scope.tenant, kind.kind, checks.name(kind.kind, name))


def newer(kind: str, name: str, unknown: WrittenByNewer) -> StoreUnusable:
    return StoreUnusable(
        f"{kind} {name!r} was written by a newer release, and uses {str(unknown)[:80]!r}, "
        "which this one does not know; upgrade this server"
    )


def absent(resource: Resident, now: float) -> NotFound:
    problem = "does not exist; check the name, or write to it first"
    if resource.head.has_expired(now):
        problem = "has expired, and its messages are gone; create it again"
    return NotFound(f"{resource.kind}: {resource.name!r} {problem}", field=resource.kind)


def erased(key: Key) -> NotFound:
    problem = "was erased while this call or stream was under way, so nothing was written"
    return NotFound(f"{key.kind}: {key.name!r} {problem}", field=key.kind)
