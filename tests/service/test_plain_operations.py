"""The service works with no door in front of it, and keeps its own rules there."""

import asyncio
import json
import subprocess
import sys
import threading
from contextlib import nullcontext

import pytest

import ctxsvc
from ctxsvc.adapters.stores import open_store
from ctxsvc.history import handles
from ctxsvc.history.settings import Ask, checked_settings
from ctxsvc.memory.card import CardBatch
from ctxsvc.prompts.query import checked_query
from ctxsvc.server.config import Config
from ctxsvc.server.startup import build_service
from ctxsvc.service import assembly, cards, compression, erasing, prompts, sessions
from ctxsvc.service.additions import Additions
from ctxsvc.service.call import Call
from ctxsvc.state.cards.trimming import Trim
from ctxsvc.state.resident import NO_GUARD
from ctxsvc.state.sessions.session import Session
from tests.agent_runs import listing

CHAT = [
    json.dumps({"role": role, "content": f"Turn {turn} is about booking HB{turn}471."}).encode()
    for turn in range(20)
    for role in ("user", "assistant")
]


@pytest.fixture
async def writer(tmp_path):
    store = await open_store(f"sqlite:///{tmp_path}/store.db")
    service = build_service(Config.model_construct(), store, lambda: 1_800_000_000)
    yield Call(service.tenant("one"), can_write=True)
    await service.close()
    await store.close()


def additions(call, **more):
    return Additions(tags=checked_query([], False, False, [], call.tenant.limits), **more)


def test_importing_it_loads_neither_grpc_nor_protobuf():
    program = """
import importlib, pkgutil, sys
import ctxsvc.service
names = [module.name for module in pkgutil.iter_modules(ctxsvc.service.__path__)]
for name in names:
    importlib.import_module(f"ctxsvc.service.{name}")
loaded = [name for name in sys.modules if name.startswith(("grpc", "google.protobuf"))]
print(len(names) > 10, loaded)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "True []\n", done.stderr


async def test_a_context_is_assembled_and_its_cards_are_counted_as_used(writer):
    await sessions.append(writer, "chat", NO_GUARD, CHAT, False, ())
    seat = CardBatch(["seat"], ["The booking has a seat."], [""], [""], [0], [""], [""], {})
    await cards.put(writer, "notes", NO_GUARD, [seat])
    ask = Ask(checked_settings(max_tokens=300))
    context = await assembly.assemble(writer, "chat", ask, additions(writer, collections=["notes"]))
    assert context.assembled.used["cards"].ids == ["seat"]
    assert context.messages[-1] == CHAT[-1]
    assert (await cards.get(writer, "notes", "seat"))[0].access_count == 1


@pytest.mark.parametrize("missing_ok", [False, True])
async def test_a_block_whose_cards_were_erased_before_it_was_stored_is_taken_back(
    writer, monkeypatch, missing_ok
):
    await sessions.append(writer, "chat", NO_GUARD, CHAT, False, ())
    seat = CardBatch(["seat"], ["The booking has an aisle seat."], [""], [""], [0], [""], [""], {})
    await cards.put(writer, "ann/notes", NO_GUARD, [seat])
    amend = writer.tenant.residents.amend

    async def amend_after_erasure(lease, draft):
        await erasing.erase(writer, "ann/", exact=False, dry_run=False)
        return await amend(lease, draft)

    monkeypatch.setattr(writer.tenant.residents, "amend", amend_after_erasure)
    wanted = additions(writer, collections=["ann/notes"], missing_ok=missing_ok)
    with nullcontext() if missing_ok else pytest.raises(ctxsvc.NotFound):
        assert (await assembly.assemble(writer, "chat", Ask(), wanted)).messages == CHAT
    async with writer.open(Session, "chat") as session:
        assert "aisle" not in repr(session.notes)


async def test_an_append_starts_compression(writer):
    await sessions.create(
        writer, "chat", NO_GUARD, None, checked_settings(strategy="summary"), None
    )
    await sessions.append(writer, "chat", NO_GUARD, CHAT, False, ())
    async with asyncio.timeout(30):
        while (summary := (await sessions.describe(writer, "chat")).notes.summary) is None:
            await asyncio.sleep(0.01)
    assert summary.covers == len(CHAT) - 5


@pytest.mark.parametrize(
    "write",
    [
        lambda call: sessions.append(call, "a", NO_GUARD, CHAT, False, ()),
        lambda call: sessions.delete(call, "a", NO_GUARD),
        lambda call: compression.compress(call, "a", NO_GUARD, None, None),
        lambda call: cards.put(call, "a", NO_GUARD, []),
        lambda call: cards.evict(
            call,
            "a",
            NO_GUARD,
            Trim(below=1, target_tokens=None, limit=None, dry_run=False, where={}),
        ),
        lambda call: prompts.sync(call, "a", NO_GUARD, []),
        lambda call: assembly.assemble(call, "a", Ask(), additions(call)),
    ],
)
async def test_a_reader_cannot_write_whichever_transport_it_came_by(writer, write):
    with pytest.raises(ctxsvc.PermissionDenied):
        await write(Call(writer.tenant, can_write=False))


@pytest.mark.parametrize(("lines", "is_on_loop"), [(20, True), (2000, False)])
async def test_only_a_short_session_is_hashed_on_the_event_loop(
    writer, monkeypatch, lines, is_on_loop
):
    text, threads, find = listing("f", lines), [], handles.fetch

    def watched(*arguments):
        threads.append(threading.current_thread())
        return find(*arguments)

    monkeypatch.setattr(handles, "fetch", watched)
    message = json.dumps({"role": "user", "content": text}).encode()
    await sessions.append(writer, "chat", NO_GUARD, [message], False, ())
    assert await sessions.fetch(writer, "chat", handles.of_text(text), None) == (1, text)
    assert [thread is threading.current_thread() for thread in threads] == [is_on_loop]
