"""Keeps the vectors of cards and messages: reads those that are stored, and makes the rest."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ctxsvc.adapters.models.embedders import batches_of
from ctxsvc.base.outside_models import failure_text
from ctxsvc.errors import InvalidArgument, NotFound
from ctxsvc.history.settings import Ask
from ctxsvc.history.strategies import chosen
from ctxsvc.search.matrix import HELD, LACKING, UNSEEN, Rows
from ctxsvc.search.vectors import Matrix, at_unit_length
from ctxsvc.service.call import Call
from ctxsvc.service.jobs import Turn
from ctxsvc.service.tenants import Tenant
from ctxsvc.state.sessions.session import Session
from ctxsvc.state.vectors import FEW, Embedded

log = logging.getLogger("ctxsvc")

# A larger collection may be only for ranking, so its vectors wait until it is first searched.
_MOST_UNASKED = 200_000
_READ_AT_ONCE = 1024
_MADE_AT_ONCE = 256
_GATHER_SECONDS = 0.05  # so that writes in quick succession share a request to the model
_PAUSE_SECONDS = 2.0  # after a failure, before a call can set off another try


@dataclass(slots=True)
class _Made:
    texts: dict[str, str] = field(default_factory=dict)  # by key, in the order of the vectors
    batches: list[Matrix] = field(default_factory=list)
    failure: str = ""


def start_after_write(call: Call, resource: Embedded) -> None:
    is_wanted = resource.vectors is not None or resource.row_count <= _MOST_UNASKED
    if call.tenant.embedder is not None and is_wanted:
        _start(call, resource)


def start_if_searchable(call: Call, session: Session) -> None:
    """Not for a session whose own strategy would never use vectors."""
    if call.tenant.embedder is not None:
        with_query = Ask(session.notes.settings, "any query", False)
        if session.vectors is not None or _will_embed(session, with_query):
            _start(call, session)


async def prepare_selection(call: Call, session: Session, ask: Ask) -> None:
    if call.tenant.embedder is not None and _will_embed(session, ask):
        await prepare(call, session)


def _will_embed(session: Session, ask: Ask) -> bool:
    request = session.request(ask)
    return chosen(request, session.row_count).embeds(request)


async def prepare(call: Call, resource: Embedded) -> None:
    """For a resource that is open and about to be searched. It asks no model."""
    if call.tenant.embedder is not None:
        await _read_stored(call, resource, resource.rows_before(LACKING))
        start_if_lacking(call, resource)


def start_if_lacking(call: Call, resource: Embedded) -> None:
    """Also after a search, which may find that the model has changed and drop what was held."""
    if resource.vectors is not None and len(resource.rows_before(HELD)):
        _start(call, resource)


def _start(call: Call, resource: Embedded) -> None:
    job = partial(_keep_up, Call(call.tenant, can_write=True), type(resource), resource.name)
    call.tenant.jobs.start(f"embedding a {resource.kind}", (call.tenant.name, resource.name), job)


async def _read_stored(call: Call, resource: Embedded, rows: Rows) -> None:
    store, model = call.tenant.residents.store, call.tenant.embedder_name
    for start in range(0, len(rows), _READ_AT_ONCE):
        some = rows[start : start + _READ_AT_ONCE]
        stored = await store.vectors(resource.head.id, model, resource.keys_of(some))
        await call.run(True, partial(resource.take_stored, some, stored))


async def _keep_up(call: Call, kind: type[Embedded], name: str, turn: Turn) -> None:
    await asyncio.sleep(_GATHER_SECONDS)
    # The resource may have been deleted, or hold messages that cannot be read.
    with suppress(NotFound, InvalidArgument):
        while True:
            async with turn:
                if not (texts := await _next_lacking(call, kind, name)):
                    return
                # The resource is free while the model works, so it may change.
                made = await call.run(True, partial(_made, call.tenant, texts))
                await _take_in(call, kind, name, made)
            if made.failure:
                log.warning("vectors could not be made", extra={"reason": made.failure})
                await asyncio.sleep(_PAUSE_SECONDS)
                return


async def _next_lacking(call: Call, kind: type[Embedded], name: str) -> dict[str, str]:
    """Texts by their keys."""

    def texts(rows: Rows) -> dict[str, str]:
        return dict(
            zip(resource.keys_of(rows), resource.texts_to_embed(rows.tolist()), strict=True)
        )

    async with call.open(kind, name) as resource:
        # Another replica may have made the next ones since they were last looked for.
        resource.held_vectors().mark(resource.rows_before(HELD)[:_MADE_AT_ONCE], UNSEEN)
        await _read_stored(call, resource, resource.rows_before(LACKING))
        rows = resource.rows_before(HELD)[:_MADE_AT_ONCE]
        return await call.run(True, partial(texts, rows)) if len(rows) else {}


def _made(tenant: Tenant, texts: dict[str, str]) -> _Made:
    """What was finished before a failure is kept, so that even a slow model gets to the end."""
    # A search may have just embedded a few, and left them in the cache. Many would flood it.
    embedder = tenant.scope.embedder if len(texts) <= FEW else tenant.embedder
    assert embedder is not None
    keys, made = list(texts), _Made()
    try:
        for places, vectors in batches_of(embedder, list(texts.values())):
            made.texts |= {keys[place]: texts[keys[place]] for place in places}
            made.batches.append(at_unit_length(vectors))
    except Exception as error:
        made.failure = failure_text(error)
    return made


async def _take_in(call: Call, kind: type[Embedded], name: str, made: _Made) -> None:
    store, model = call.tenant.residents.store, call.tenant.embedder_name
    async with call.open(kind, name) as resource:
        resource.held_vectors().failure = made.failure
        if made.texts:
            stored = await call.run(
                True, lambda: resource.take_made(made.texts, np.concatenate(made.batches))
            )
            await store.put_vectors(resource.head.id, model, stored)
