"""The resources that one write reads or changes beside its own, all in one transaction.

Which they are may show only while the write is drafted. Leases are taken in one order, so that no
two calls wait for each other. So a draft that meets one that is not open is unwound, and begun
again with all of them open.
"""

from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TypeVar

from ctxsvc.state.leases import Lease, Leases, key_of
from ctxsvc.state.resident import Draft, Resident
from ctxsvc.state.scope import Scope
from ctxsvc.state.store import Key

R = TypeVar("R", bound=Resident)


class NotOpen(BaseException):
    """Unwinds the draft. Not an `Exception`, so that no fallback mistakes it for a failure."""


class Others:
    """The write applies only if each resource that was opened here is still as it was read."""

    def __init__(self, leases: Leases, scope: Scope) -> None:
        self._leases, self._scope = leases, scope
        self.leases: dict[Key, Lease[Any]] = {}
        self.drafts: dict[Key, Draft] = {}

    def open(self, kind: type[R], names: Iterable[str]) -> list[R]:
        """One that does not exist comes as an empty one. None may be the write's own resource."""
        keys = [key_of(self._scope, kind, name) for name in names]
        if closed := [key for key in keys if key not in self.leases]:
            for key in closed:
                self.leases[key] = self._leases.open(self._scope, kind, key.name, required=False)
            raise NotOpen
        return [self.leases[key].resource for key in keys]

    def change(self, resource: Resident, draft: Draft) -> None:
        self.drafts[key_of(self._scope, type(resource), resource.name)] = draft

    @asynccontextmanager
    async def beside(self, own: Lease[Any]) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for lease in sorted([own, *self.leases.values()], key=_sessions_first):
                await stack.enter_async_context(lease)
            yield


def _sessions_first(lease: Lease[Any]) -> tuple[bool, Key]:
    """As Assemble takes them."""
    return lease.key.kind != "session", lease.key
