"""Searches all the sessions under a prefix, such as all that are one user's."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import NamedTuple

from ctxsvc.base import checks, prefixes
from ctxsvc.base.limits import REPLY_BYTES
from ctxsvc.errors import check_limit, invalid
from ctxsvc.history.excerpts import shortened
from ctxsvc.history.quoting import voices
from ctxsvc.service.call import Call
from ctxsvc.sources.past import SessionHit
from ctxsvc.state.sessions.archive import Archive, PastMessage
from ctxsvc.state.sessions.session import Session
from ctxsvc.state.store import Head, Key

_DEFAULT_HITS, _MOST_HITS = 10, 1000
_MOST_SESSIONS = 20_000
_HIT_BYTES = 1024  # more than all of a hit but its text


class Searched(NamedTuple):
    hits: list[SessionHit]
    warnings: list[str]


async def search(call: Call, query: str, prefix: str, limit: int | None) -> Searched:
    most = _DEFAULT_HITS if limit is None else checks.whole("limit", limit, most=_MOST_HITS)
    if not prefix:
        raise invalid("prefix", "is empty, which would search every user; give one such as user-7/")

    def work() -> list[SessionHit]:
        found = archive.search(query, call.tenant.clock(), most)
        room = REPLY_BYTES // max(1, len(found)) - _HIT_BYTES
        return [_hit(message, score, query, room) for score, message in found]

    async with opened(call, "prefix", prefix) as (archive, warnings):
        return Searched(await call.run(True, work), warnings)


def _hit(message: PastMessage, score: float, query: str, most_bytes: int) -> SessionHit:
    text = message.entry.text.encode(errors="replace").decode()  # JSON can hold half a character
    speaker = " and ".join([who for who, _ in voices(message.entry)])
    return SessionHit(
        session=message.session,
        id=message.id,
        text=shortened(text, query, most_bytes, lambda each: len(each.encode())),
        time=message.time.seconds if message.time.is_known else None,
        score=score,
        speaker=speaker.encode(errors="replace").decode(),
        utc_offset=message.time.utc_offset,
    )


@asynccontextmanager
async def opened(
    call: Call, field: str, prefix: str, but: str = ""
) -> AsyncIterator[tuple[Archive, list[str]]]:
    """Sole use of the sessions under the prefix as they are now, `but` one, and any warnings.

    It reads the store and takes no lease, since its caller may hold a session while another
    session's caller waits here.
    """
    cache, key = call.tenant.cache, ("archive", call.tenant.name, checks.name(field, prefix))
    if (held := cache.get(key)) is None:
        held = asyncio.Lock(), Archive(call.tenant.scope)
        cache.put(key, held, held[1].nbytes)
    lock, archive = held
    async with lock:
        heads = await _heads(call, field, prefix)
        heads.pop(but, None)
        warnings: list[str] = []
        try:
            await _catch_up(call, archive, _newest(heads, call.tenant.limits.messages, warnings))
        finally:
            # One that is larger than the cache takes all of it, rather than load on every call.
            cache.put(key, held, min(archive.nbytes, cache.capacity))
        if archive.unreadable:
            first, count = min(archive.unreadable), len(archive.unreadable)
            warnings.append(f"sessions that cannot be read were left out: {count}, as {first!r}")
        yield archive, warnings


async def _heads(call: Call, field: str, prefix: str) -> dict[str, Head]:
    tenant, folders = call.tenant, prefixes.folders_of(prefix)
    listed = partial(tenant.residents.store.heads, tenant.name, Session.kind, "")
    heads: dict[str, Head] = {}
    if prefix not in folders:  # a session of that very name is listed first
        heads.update(each for each in await listed(1, tenant.clock(), prefix) if each[0] == prefix)
    for folder in folders:
        heads.update(await listed(_MOST_SESSIONS + 1, tenant.clock(), folder))
    check_limit(field, len(heads), _MOST_SESSIONS, "sessions", "give a longer prefix")
    return heads


def _newest(heads: dict[str, Head], room: int, warnings: list[str]) -> dict[str, Head]:
    """Those written last that hold no more than `room` messages."""
    if sum([head.size for head in heads.values()]) <= room:
        return heads
    kept = {}
    for name in sorted(heads, key=lambda each: heads[each].updated_at, reverse=True):
        if heads[name].size <= room:
            kept[name] = heads[name]
            room -= heads[name].size
    warnings.append(
        f"the {len(heads):,} sessions hold more messages than the server's limit for one; "
        f"the newest {len(kept):,} were searched"
    )
    return kept


async def _catch_up(call: Call, archive: Archive, heads: dict[str, Head]) -> None:
    """No step is stopped halfway, and a call that runs out of time leaves its work to the next."""
    tenant = call.tenant
    whole_step = partial(tenant.workers.run, True, stoppable=False)
    for name in [name for name in archive.names if name not in heads]:
        archive.remove(name)
    for name, head in heads.items():
        if (known := archive.head_of(name)) != head:
            since = None if name in archive.unreadable else known.version
            snapshot = await tenant.residents.store.read(
                Key(tenant.name, Session.kind, name), since
            )
            if snapshot is None:
                archive.remove(name)
            else:
                await whole_step(partial(archive.take_in, name, snapshot))
    if not archive.is_indexed:
        await whole_step(archive.update_index)
