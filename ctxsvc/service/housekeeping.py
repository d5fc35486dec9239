"""What the service does on a timer: following the store, learning, expiring and pruning."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from ctxsvc.errors import Error, StoreUnusable
from ctxsvc.service import session_learning
from ctxsvc.service.tenants import Service
from ctxsvc.state.sessions.session import Session
from ctxsvc.state.store import Key

log = logging.getLogger("ctxsvc")

_CHECK_SECONDS = 1.0
_CHECK_TIMEOUT = 5.0
_EXPIRE_SECONDS = 5.0
_PRUNE_SECONDS = 600.0
_RESUMED_AT_ONCE = 256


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


async def resume_learning(service: Service) -> None:
    """Takes up each backlog that is due: after a failure, a restart, or another process's crash."""
    backlogs = service.residents.store.backlogs
    while True:
        with suppress(Error):  # `follow_store` reports it
            for key in await backlogs.due(_RESUMED_AT_ONCE) if service.chat else ():
                session_learning.start(service.tenant(key.tenant), key.name)
            service.backlog = await backlogs.total()
        await asyncio.sleep(_CHECK_SECONDS)


async def scrub(service: Service) -> None:
    """An erased resource is gone at once. This is what removes its stray bytes."""
    while True:
        try:
            await service.residents.store.scrub()
        except Error as error:
            log.warning("the store's file was not rewritten", extra={"reason": error.reason})
        await asyncio.sleep(_CHECK_SECONDS)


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
