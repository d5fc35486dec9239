"""Writes to resources, and wakes their watchers: the one path from the service to a store."""

import asyncio
import math
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any, TypeVar

import orjson

from ctxsvc.base.inline import is_on_loop
from ctxsvc.base.workers import Workers
from ctxsvc.errors import Error, RevisionConflict, StoreUnusable, Unavailable, invalid
from ctxsvc.state.leases import Lease, Leases, absent, erased, key_of
from ctxsvc.state.others import NotOpen, Others
from ctxsvc.state.resident import Done, Draft, Guard, Resident
from ctxsvc.state.scope import Scope
from ctxsvc.state.store import Head, Key, Snapshot, Stale, Store, Write

R = TypeVar("R", bound=Resident)

DELETED = "deleted"


class Residents(Leases):
    """A write is drafted under a lease, committed to the store, and only then applied."""

    def __init__(
        self, store: Store, workers: Workers, clock: Callable[[], float], cache_bytes: int
    ) -> None:
        super().__init__(store, workers, clock, cache_bytes)
        self._watchers: dict[Key, set[asyncio.Event]] = {}
        store.listen(self._wake)

    async def write(
        self,
        scope: Scope,
        kind: type[R],
        name: str,
        guard: Guard,
        draft: Callable[[R], Draft | Done],
        *,
        began: float = math.inf,
        others: Others | None = None,
        creates: bool = False,
        is_large: bool = False,
        then: Callable[[R], None] | None = None,
    ) -> Done:
        """`draft` may run again if another process writes first. It must leave the resource alone.

        It is refused if a name that it writes was erased after `began`, on the monotonic clock.
        """
        # A commit checks the revision itself, so the first try is made on the copy as it is.
        lease = self.open(scope, kind, name, required=False, since=-math.inf)
        attempt = 0
        while True:
            async with lease if others is None else others.beside(lease):
                lease.since = math.inf
                try:
                    drafted, was_small = await self._drafted(
                        lease, guard, draft, others, creates, is_large
                    )
                except NotOpen:
                    continue
                except Error:
                    if not lease.is_checked:
                        continue
                    # A retry fails the checks because its first attempt succeeded.
                    if done := await self.earlier_answer(lease.key, guard):
                        return done
                    raise
                if isinstance(drafted, Done):
                    if not lease.is_checked:
                        continue
                    return await self.earlier_answer(lease.key, guard) or drafted
                try:
                    done = await self._commit(lease, guard, drafted, not was_small, began, others)
                    if then is not None:
                        then(lease.resource)
                    return done
                except Stale:
                    if done := await self.earlier_answer(lease.key, guard):
                        return done
                for key in (lease.key, *(others.drafts if others else ())):
                    await self.check_unerased(key, began)
                # Without a pause, the process that won would keep winning.
                await asyncio.sleep(random.random() * min(attempt, 10) / 1000)
                attempt += 1

    async def _drafted(
        self,
        lease: Lease[R],
        guard: Guard,
        draft: Callable[[R], Draft | Done],
        others: Others | None,
        creates: bool,
        is_large: bool,
    ) -> tuple[Draft | Done, bool]:
        """Also says whether the work proved small enough for the event loop."""
        await self._delete_if_expired(lease)
        self._check(lease.resource, guard, creates)
        if others is not None:
            others.drafts.clear()
        return await self.workers.run(is_large, lambda: (draft(lease.resource), is_on_loop()))

    async def check_unerased(self, key: Key, since: float) -> None:
        if since < math.inf and await self.store.was_erased(key, since):
            raise erased(key)

    async def amend(self, lease: Lease[R], draft: Draft) -> bool:
        """Commits what was worked out under the lease, unless another process wrote first."""
        try:
            await self._commit(lease, Guard(), draft)
        except Stale:
            return False
        return True

    def forget(self, key: Key) -> None:
        """For a resource that the store no longer has."""
        self.idle.pop(key)
        self._wake(key)

    async def delete(self, scope: Scope, kind: type[R], name: str, guard: Guard) -> Done:
        try:
            return await self.write(scope, kind, name, guard, lambda _: Draft(DELETED))
        except StoreUnusable:
            # What is too damaged to load can still go. A damaged store fails again here.
            key, unloaded = key_of(scope, kind, name), kind(scope, name)
            if (snapshot := await self.store.read(key, None)) is None:
                raise
            unloaded.head = snapshot.head
            self._check(unloaded, guard, creates=False)
            head = snapshot.head.deleted(self.clock())
            write = Write(key, head, DELETED, (), (), guard.request_id, guard.digest, b"{}")
        try:
            await self.store.commit(write)
        except Stale:
            raise Unavailable("another write came first; retry") from None
        self._wake(key)
        return Done(head.revision, {})

    async def expire(self, scope: Scope, kind: type[R], name: str) -> None:
        lease = self.open(scope, kind, name, required=False)
        async with lease:
            await self._delete_if_expired(lease)

    async def _delete_if_expired(self, lease: Lease[R]) -> None:
        while lease.resource.head.first_revision and not lease.resource.head.exists(self.clock()):
            try:
                await self._commit(lease, Guard(), Draft(DELETED))
            except Stale:
                await lease.catch_up()

    def _check(self, resource: Resident, guard: Guard, creates: bool) -> None:
        revision = resource.head.revision if resource.head.first_revision else 0
        if not revision and not creates:
            raise absent(resource, self.clock())
        if guard.expected_revision not in (None, revision):
            raise RevisionConflict(
                f"expected_revision: is {guard.expected_revision}, but {resource.kind} "
                f"{resource.name!r} is at {revision}; read it again, then retry",
                field="expected_revision",
                revision=revision,
            )

    async def earlier_answer(self, key: Key, guard: Guard) -> Done | None:
        receipt = await self.store.receipt(key, guard.request_id) if guard.request_id else None
        if receipt is None:
            return None
        if receipt.digest != guard.digest:
            problem = f"was used for another write, at revision {receipt.revision}; use a new id"
            raise invalid("request_id", problem)
        return Done(receipt.revision, orjson.loads(receipt.result))

    async def _commit(
        self,
        lease: Lease[R],
        guard: Guard,
        draft: Draft,
        is_large: bool = False,
        began: float = math.inf,
        others: Others | None = None,
    ) -> Done:
        own, started = self._write_of(lease, guard, draft, began), time.monotonic()
        if others is None or not others.leases:
            await self._take_in(lease, own, await self.store.commit(own), is_large)
            lease.note_commit(started)
            return Done(own.head.revision, draft.result)
        leases = [lease, *(others.leases[key] for key in others.drafts)]
        writes = [own]
        writes += [self._write_of(o, Guard(), others.drafts[o.key], began) for o in leases[1:]]
        unchanged = {k: o.version for k, o in others.leases.items() if k not in others.drafts}
        numbers = await self.store.commit_together(writes, unchanged)
        for each, write, number in zip(leases, writes, numbers, strict=True):
            await self._take_in(each, write, number, is_large)
        return Done(own.head.revision, draft.result)

    def _write_of(self, lease: Lease[Any], guard: Guard, draft: Draft, began: float) -> Write:
        resource, now = lease.resource, self.clock()
        old, revision = resource.head, resource.head.revision + 1
        if draft.event == DELETED:
            head = old.deleted(now)
        else:
            ttl = (resource.meta if draft.meta is None else draft.meta).get("ttl")
            head = Head(
                old.id,
                revision,
                old.first_revision or revision,
                old.size + draft.growth,
                old.created_at if old.first_revision else now,
                now,
                now + ttl if ttl else None,
                old.meta if draft.meta is None else orjson.dumps(draft.meta),
            )
        # An erasure would have taken the id with it, so the store seldom has to look for one.
        may_be_erased = began < (resource.unerased_since if old.id else math.inf)
        return Write(
            lease.key,
            head,
            draft.event,
            draft.puts,
            list(draft.removes),
            guard.request_id,
            guard.digest,
            orjson.dumps(draft.result),
            draft.reworded,
            began if may_be_erased else None,
            draft.backlog,
            draft.is_erasure,
        )

    async def _take_in(self, lease: Lease[Any], write: Write, number: int, is_large: bool) -> None:
        self._wake(lease.key)
        head = write.head if write.head.id else write.head._replace(id=number)
        by_position = sorted(write.puts, key=attrgetter("position"))
        snapshot = Snapshot(head, by_position, list(write.removes), write.event == DELETED)
        await lease.take_in(snapshot, is_large)
        if write.began is not None:
            lease.resource.unerased_since = write.began

    @contextmanager
    def watching(self, key: Key) -> Iterator[asyncio.Event]:
        """An event that is set when the resource may have changed."""
        changed = asyncio.Event()
        self._watchers.setdefault(key, set()).add(changed)
        try:
            yield changed
        finally:
            self._watchers[key].discard(changed)
            if not self._watchers[key]:
                del self._watchers[key]

    def _wake(self, key: Key) -> None:
        for changed in self._watchers.get(key, ()):
            changed.set()
