"""One caller's use of the service."""

import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from ctxsvc.base import checks
from ctxsvc.base.inline import INLINE_BYTES, is_bulky
from ctxsvc.errors import PermissionDenied
from ctxsvc.history.plan import Plan
from ctxsvc.service.tenants import Tenant
from ctxsvc.state.leases import Lease, key_of
from ctxsvc.state.model_answers import ModelAnswers, ModelNeeded, answers
from ctxsvc.state.others import Others
from ctxsvc.state.resident import Done, Draft, Guard, Resident
from ctxsvc.state.store import Head

T = TypeVar("T")
R = TypeVar("R", bound=Resident)


@dataclass(slots=True)
class Call:
    """`size` is that of the request in hand, in bytes."""

    tenant: Tenant
    can_write: bool
    size: int = 0
    has_bulky_reply: bool = False
    on_plan: Callable[[Plan], None] | None = None  # for a transport that counts tokens
    on_items: Callable[[int], None] | None = None  # admits those of a large request, or raises
    began: float = field(default_factory=time.monotonic)  # a later erasure stops its writes

    @property
    def is_large(self) -> bool:
        return self.size > INLINE_BYTES

    def require_write(self) -> None:
        if not self.can_write:
            raise PermissionDenied("this token may only read; use one with write access")

    def planned(self, plan: Plan) -> None:
        """For each selection that the caller will be given."""
        if self.on_plan is not None:
            self.on_plan(plan)

    def admit_items(self, count: int) -> None:
        """Call it on the loop, before so many values are parsed."""
        if self.on_items is not None:
            self.on_items(count)

    def moment(self, field: str, given: float | None) -> float:
        """A time that the caller may leave to the service's clock."""
        return self.tenant.clock() if given is None else checks.unix_time(field, given)

    def run(self, is_slow: bool, work: Callable[[], T]) -> Awaitable[T]:
        """Slow work goes to a thread. The rest costs less than the hop, and runs on the loop."""
        return self.tenant.workers.run(is_slow, work)

    def convert(self, work: Callable[[], T]) -> Awaitable[T]:
        """For decoding, and other work that grows with the request."""
        return self.tenant.workers.run(self.size > INLINE_BYTES, work)

    def encode(self, items: int, nbytes: int, work: Callable[[], T]) -> Awaitable[T]:
        """For writing a reply of that many items, with about that much text in them."""
        is_slow = is_bulky(items, nbytes)
        self.has_bulky_reply |= is_slow
        return self.tenant.workers.run(is_slow, work)

    def with_models(self, attempt: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        """For work that opens a resource and may use a model, which is asked between attempts.

        So an attempt must change nothing before its last use of a model.
        """
        scope = self.tenant.scope
        return self._between_attempts(attempt) if scope.embedder or scope.summarizer else attempt()

    async def _between_attempts(self, attempt: Callable[[], Awaitable[T]]) -> T:
        known = ModelAnswers()
        while True:
            before = answers.set(known)
            try:
                return await attempt()
            except ModelNeeded as needed:
                questions = needed.questions
            finally:
                answers.reset(before)
            await self.run(True, partial(known.ask, questions))

    def open(
        self, kind: type[R], name: str, *, required: bool = True, since: float = math.inf
    ) -> Lease[R]:
        """Sole use of a stored resource, within an `async with`. Unless it is `required`, one that
        does not exist comes as an empty one. It has every write from before `since`, or now."""
        return self.tenant.residents.open(
            self.tenant.scope, kind, name, required=required, since=since
        )

    async def has_moved(self, kind: type[R], name: str, seen: Head) -> bool:
        """Whether a resource has been written or erased since it had that head."""
        latest = await self.tenant.residents.store.version(key_of(self.tenant.scope, kind, name))
        return latest != seen.version

    def reweigh(self, kind: type[R], name: str) -> None:
        self.tenant.residents.reweigh(key_of(self.tenant.scope, kind, name))

    async def write(
        self,
        kind: type[R],
        name: str,
        guard: Guard,
        draft: Callable[[R], Draft | Done],
        *,
        others: Others | None = None,
        creates: bool = False,
        is_slow: bool = False,
        then: Callable[[R], None] | None = None,
    ) -> Done:
        """`then` sees the resource once the write is committed, before any other call does."""
        self.require_write()
        return await self.tenant.residents.write(
            self.tenant.scope,
            kind,
            name,
            guard,
            draft,
            began=min(self.began, time.monotonic() - guard.age),
            others=others,
            creates=creates,
            is_large=is_slow or self.is_large,
            then=then,
        )

    def others(self) -> Others:
        """For one `write`, whose draft opens and changes other resources through it."""
        return Others(self.tenant.residents, self.tenant.scope)

    async def delete(self, kind: type[R], name: str, guard: Guard) -> int:
        self.require_write()
        return (await self.tenant.residents.delete(self.tenant.scope, kind, name, guard)).revision
