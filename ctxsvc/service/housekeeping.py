"""What the service does on a timer: following the store's health, expiring and pruning."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from ctxsvc.errors import Error, StoreUnusable
from ctxsvc.service.tenants import Service
from ctxsvc.state.sessions.session import Session
from ctxsvc.state.store import Key

log = logging.getLogger("ctxsvc")

_CHECK_SECONDS = 1.0
_CHECK_TIMEOUT = 5.0
_EXPIRE_SECONDS = 5.0
_PRUNE_SECONDS = 600.0


async def follow_store(service: Service, report: Callable[[bool], Awaitable[None]]) -> None:
    was_up = True
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        try:
            async with asyncio.timeout(_CHECK_TIMEOUT):
                await service.residents.store.check()
            is_up = True
        except (Error, TimeoutError):
            is_up = False
        if is_up != was_up:
            log.warning("the store is back" if is_up else "the store is not answering")
            await report(was_up := is_up)


async def _expire(service: Service, key: Key) -> None:
    """One damaged session must not keep the text of all that expire after it."""
    try:
        await service.residents.expire(service.tenant(key.tenant).scope, Session, key.name)
    except StoreUnusable as error:
        log.warning("a session cannot expire", extra={"tenant": key.tenant, "reason": error.reason})


async def sweep(service: Service, retention: float) -> None:
    """An expired session is invisible at once. This is what removes its text."""
    store, next_prune = service.residents.store, 0.0
    while True:
        await asyncio.sleep(min(_EXPIRE_SECONDS, retention))
        try:
            for key in await store.expired(service.clock(), 5000):
                await _expire(service, key)
            if time.monotonic() >= next_prune:
                await store.prune(service.clock() - retention)
                next_prune = time.monotonic() + min(_PRUNE_SECONDS, retention)
        except Error as error:
            log.warning("the sweep will be tried again", extra={"reason": error.reason})
