"""Whatever a call leaves in a cache or a resident thing counts against that one's bound.

Every text field of every RPC is sent large, and what Python then still holds is measured.
"""

import asyncio
import gc
import tracemalloc
from contextlib import suppress

import pytest

import ctxsvc
from ctxsvc.adapters.stores import open_store
from ctxsvc.server.config import Config
from ctxsvc.server.handlers import HANDLERS
from ctxsvc.server.startup import build_service
from ctxsvc.service.call import Call
from ctxsvc.wire.rpcs import RPCS
from tests.server import awkward
from tests.server.random_requests import valid_request

SIZE = 2**17


@pytest.fixture
async def service(tmp_path, rpc, chat_settings):
    store = await open_store(f"sqlite:///{tmp_path}/store.db")
    made = build_service(
        Config(**chat_settings if rpc == "LearnCards" else {}), store, lambda: 1_800_000_000
    )
    yield made
    await made.close()
    await store.close()


async def serve(service, name, request):
    rpc, handler = RPCS[name], HANDLERS[name]
    if not isinstance(request, bytes):
        request = rpc.request(**request).SerializeToString()
    call = Call(service.tenant("one"), can_write=True, size=len(request))
    decoded = handler.decode(request, rpc.request)

    async def only():
        yield decoded

    with suppress(ctxsvc.Error):
        replies = handler.serve(call, only() if rpc.takes_stream else decoded)
        await (anext(replies, None) if rpc.gives_stream else replies)
    if rpc.gives_stream:
        await replies.aclose()


async def stocked(service, name):
    for rpc, fields in awkward.stocking(name).items():
        await serve(service, rpc, fields)


def stated_sizes(service):
    caches = service.cache, service.residents.idle
    return {(cache, key): size for cache in caches for key, size in cache.sizes().items()}


def in_use():
    return tracemalloc.get_traced_memory()[0]


async def uncounted(service, calls, pause):
    """The most that any entry holds beyond its stated size, or that stays when all have gone.

    Entries go one at a time, so that one which states too much hides no other. The largest go
    first, so that what several share is put down to the one that states the least.
    """
    before = stated_sizes(service)
    tracemalloc.start()
    try:
        for rpc, request in calls:
            await serve(service, rpc, request)
        await asyncio.sleep(pause)  # for the loop and the threads to let go of their last work
        gc.collect()
        worst, entries = 0, sorted(stated_sizes(service).items(), key=lambda each: each[1])
        while entries:
            held, (place, size) = in_use(), entries.pop()
            stated = size - before.get(place, 0)
            place[0].pop(place[1])
            del place
            worst = max(worst, held - in_use() - stated)
        gc.collect()
        return max(worst, in_use())
    finally:
        tracemalloc.stop()


@pytest.fixture(autouse=True)
def quick_collections():
    gc.freeze()


# A stream that carries another RPC's requests holds what that one does.
@pytest.mark.parametrize(
    "rpc", [rpc for rpc in RPCS if awkward.text_paths(rpc) and not HANDLERS[rpc].carries]
)
async def test_no_field_is_held_uncounted(service, rpc):
    await stocked(service, "first")
    await serve(service, rpc, valid_request(rpc, "first"))  # it may import something
    found = {}
    for number, path in enumerate(awkward.text_paths(rpc)):
        for pause in 0.002, 0.05, 0.5:
            await stocked(service, name := f"{number}-{pause}")
            request = awkward.with_text(rpc, path, name, name + " refund" * (SIZE // 7))
            excess = await uncounted(service, [(rpc, request)], pause)
            if reads := awkward.later_reads(rpc, name):
                excess = max(excess, await uncounted(service, reads, pause))
            if excess < SIZE / 2:
                break
        else:
            found[awkward.spelled(rpc, path)] = excess
    assert not found
