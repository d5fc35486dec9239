"""Forgets everything under a prefix, such as all that is one user's."""

from collections.abc import Collection as Among
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ctxsvc.base import jsontext, prefixes
from ctxsvc.errors import NotFound, StoreUnusable
from ctxsvc.service.call import Call
from ctxsvc.state.cards import provenance
from ctxsvc.state.cards.collection import Collection
from ctxsvc.state.cards.lineage import Lineage
from ctxsvc.state.resident import NO_GUARD, Done, Draft
from ctxsvc.state.sessions import writes
from ctxsvc.state.sessions.notes import NOTES_KEY
from ctxsvc.state.sessions.session import Session
from ctxsvc.state.store import Key


class Erasure(NamedTuple):
    resources: list[Key]  # with the deleted ones whose names were still in the log
    cards: dict[str, list[str]]  # the ids of those that were learned into each other collection


async def erase(call: Call, prefix: str, *, exact: bool, dry_run: bool) -> Erasure:
    """Each step can be repeated, so a call that fails is finished by the next."""
    prefix, tenant, store = prefixes.checked(prefix), call.tenant, call.tenant.residents.store
    if not dry_run:
        call.require_write()
    named = await store.named(tenant.name, prefix)
    if not exact:
        prefixes.check_unambiguous(prefix, (key.name for key in named))
    if dry_run:
        resources = [key for key in named if prefixes.covers(prefix, key.name)]
        return Erasure(resources, await _learned_elsewhere(call, prefix))
    # First, or a session of another name could learn into a collection as soon as it has gone.
    with suppress(StoreUnusable):  # it is raised below, once all else is erased
        await _clear_sessions(call, prefix, ())
    resources = await store.erase(tenant.name, prefix)
    for key in resources:
        tenant.residents.forget(key)
    await tenant.jobs.stop(lambda job: job[0] == tenant.name and prefixes.covers(prefix, job[1]))
    cards = await _learned_elsewhere(call, prefix)
    if ids := {key for each in cards.values() for key in each}:
        await _clear_sessions(call, prefix, ids)  # while a second try could still find the ids
    for name in cards:
        with suppress(NotFound):
            await call.write(Collection, name, NO_GUARD, partial(_retracted, prefix), is_slow=True)
    while await _clear_sessions(call, prefix, ids):  # one may have been forked meanwhile
        pass
    return Erasure(resources, cards)


async def _learned_elsewhere(call: Call, prefix: str) -> dict[str, list[str]]:
    store, erased, found = call.tenant.residents.store, provenance.under(prefix), {}
    for name in await store.mentioning(call.tenant.name, Collection.kind, None, erased.needles):
        if not prefixes.covers(prefix, name):
            async with call.open(Collection, name, required=False) as collection:
                if ids := await call.run(True, partial(provenance.cards_from, collection, erased)):
                    found[name] = ids
    return found


def _retracted(prefix: str, collection: Collection) -> Draft | Done:
    provenance.retract(lineage := Lineage(collection), provenance.under(prefix))
    if not lineage.has_changes:
        return Done(collection.head.revision, {})
    draft = lineage.draft()
    draft.is_erasure = True
    return draft


async def _clear_sessions(call: Call, prefix: str, cards: Among[str]) -> bool:
    """Another session may hold a block of the cards, or learn into them. Says if any did."""

    def draft(session: Session) -> Draft | Done:
        drafted = writes.forget(session, prefix, cards)
        changed.append(isinstance(drafted, Draft))
        return drafted

    store, changed = call.tenant.residents.store, list[bool]()
    needles = [jsontext.dumps(text)[1:-1] for text in (prefix, *cards)]
    for name in await store.mentioning(call.tenant.name, Session.kind, NOTES_KEY, needles):
        if not prefixes.covers(prefix, name):
            with suppress(NotFound):
                await call.write(Session, name, NO_GUARD, draft, is_slow=True)
    return any(changed)
