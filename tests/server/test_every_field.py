"""No field of any RPC can stall the event loop or swell the server.

Memory is always held to its bound, and CPU time under soak. A call that goes over a bound is tried
again with new values, because a collection of garbage can fall on any call.
"""

import base64
import json
import sys
import zlib
from itertools import count
from typing import NamedTuple

import grpc
import pytest

from ctxsvc.base.inline import INLINE_BYTES
from ctxsvc.service.learning import MOST_PASSAGES
from ctxsvc.testing import Server
from ctxsvc.wire.rpcs import RPCS
from tests.server import awkward
from tests.server.probes import (
    MIB,
    code_of,
    detail,
    loop_seconds,
    memory_of,
    process_seconds,
    reset_peak,
    user,
)
from tests.server.random_requests import stock, valid_request
from tests.soak import IS_SOAK

pytestmark = [pytest.mark.soak, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

RUNS = ["mixed", *awkward.RUNS] if IS_SOAK else ["mixed"]
SMALL = INLINE_BYTES - 4096  # the most that is still worked on by the loop itself
LARGE = 2 * MIB if IS_SOAK else MIB // 4
ITEMS = 100_000 if IS_SOAK else 5000
REQUEST_BYTES = 64 * MIB if IS_SOAK else 8 * MIB

_numbers = count()


class Cost(NamedTuple):
    loop: float  # seconds
    process: float
    memory: float  # bytes by which the peak rose

    def is_within(self, bound):
        is_quick = self.loop <= bound.loop and self.process <= bound.process
        return self.memory <= bound.memory and (is_quick or not IS_SOAK)


SMALL_BOUND = Cost(0.05, 1, 32 * MIB)
# The loop may copy a large value, as grpc itself does, and no more.
LARGE_BOUND = Cost(0.012 + 0.008 * LARGE / MIB, 1 + 12 * LARGE / MIB, 32 * MIB + 100 * LARGE)
ITEMS_BOUND = Cost(0.012 + 3e-6 * ITEMS, 1 + 3e-4 * ITEMS, 32 * MIB + 6000 * ITEMS)
FLOOD_BOUND = Cost(0.012 * REQUEST_BYTES / MIB, 1 + REQUEST_BYTES / MIB / 16, 16 * REQUEST_BYTES)


class Probe:
    def __init__(self, client, usual, with_chat):
        """The last two are each a server and a channel to it. They share a store."""
        self._client, self._usual, self._with_chat = client, usual, with_chat

    def cost(self, rpc, request):
        """Of one call, and its error if it failed."""
        server, channel = self._with_chat if rpc == "LearnCards" else self._usual
        stub = channel.stream_stream(RPCS[rpc].path)
        # A watch never ends. Its events, if it asks for earlier ones, are in its second reply.
        replies = rpc == "WatchSession" and 1 + (not isinstance(request, bytes))
        if not isinstance(request, bytes):
            request = RPCS[rpc].request(**request).SerializeToString()
        before = loop_seconds(server), process_seconds(server), reset_peak(server)
        call, error, self.last_reply = stub(iter([request]), timeout=300), None, b""
        try:
            for number, reply in enumerate(call, 1):
                self.last_reply = reply
                if number == replies:
                    call.cancel()
                    break
        except grpc.RpcError as raised:
            error = raised
        after = loop_seconds(server), process_seconds(server), memory_of(server, "VmHWM")
        assert code_of(error) not in ("INTERNAL", "UNKNOWN", "UNAVAILABLE", "DEADLINE_EXCEEDED")
        return Cost(*(late - early for late, early in zip(after, before, strict=True))), error

    def things_for(self, rpc):
        """The name of a session, a collection and a library that no earlier call has changed."""
        if RPCS[rpc].only_reads:
            return "read"
        name = f"n{next(_numbers)}/"
        if rpc != "CreateSession":
            stock(self._client, name)
        return name

    def excesses(self, rpc, make, bound):
        """Of the call that `make(name)` gives, and of the reads that follow it."""
        lasting = None
        for _ in range(3):
            name = self.things_for(rpc)
            cost, error = self.cost(rpc, make(name))
            costs = {rpc: cost}
            for read, fields in [] if error else awkward.later_reads(rpc, name):
                if rpc == "DeleteSession" and read == "WatchSession":
                    continue  # it would wait for the session to be made again
                suffix = fields.get("session", "").removeprefix(name)
                costs[f"then {read}{suffix}"] = self.cost(read, fields)[0]
            over = {step: cost for step, cost in costs.items() if not cost.is_within(bound)}
            lasting = {step: over[step] for step in over if lasting is None or step in lasting}
            if not lasting:
                break
        return lasting


@pytest.fixture(scope="module")
def probe(tmp_path_factory, chat_settings):
    caches = {"cache_bytes": 16 * MIB, "resident_bytes": 256 * LARGE}
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
    limits = {"max_request_bytes": REQUEST_BYTES, "max_messages": 2 * ITEMS}
    store = f"sqlite:///{tmp_path_factory.mktemp('fields')}/store.db"
    with (
        Server(store=store, **caches, **limits) as server,
        Server(store=store, **caches, **limits, **chat_settings) as learner,
        grpc.insecure_channel(learner.address, options) as to_learner,
        server.client() as client,
        grpc.insecure_channel(server.address, options) as channel,
    ):
        stock(client, "read")
        yield Probe(client, (server, channel), (learner, to_learner))
        assert "internal error" not in server.log + learner.log


def check(found):
    faults = [f"{case}: {step}: {cost}" for case in found for step, cost in found[case].items()]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("rpc", RPCS)
def test_the_request_that_is_varied_is_a_valid_one(probe, rpc):
    """Or else its variations would be refused before they reached anything."""
    name = probe.things_for(rpc)
    assert (
        probe.cost(rpc, RPCS[rpc].request(**valid_request(rpc, name)).SerializeToString())[1]
        is None
    )


@pytest.mark.parametrize("rpc", [rpc for rpc in RPCS if awkward.text_paths(rpc)])
def test_awkward_text_in_each_field(probe, rpc):
    found = {}
    for path in awkward.text_paths(rpc):
        for run in RUNS:
            for size, bound in (SMALL, SMALL_BOUND), (LARGE, LARGE_BOUND):

                def make(name, path=path, run=run, size=size):
                    return awkward.with_text(
                        rpc, path, name, awkward.awkward_text(run, size, next(_numbers))
                    )

                found[awkward.spelled(rpc, path), run, size] = probe.excesses(rpc, make, bound)
    check(found)


REPEATED = {
    awkward.spelled(rpc, path): (rpc, path) for rpc in RPCS for path in awkward.repeated_paths(rpc)
}
# Each item of these is a small call of its own, and other callers have their turns in between.
PACED = {"StreamSession.items", "StreamSelect.requests"}


@pytest.mark.parametrize("case", sorted(REPEATED.keys() - PACED))
def test_many_items_in_each_repeated_field(probe, case):
    rpc, path = REPEATED[case]

    def make(name):
        return awkward.with_items(rpc, path, name, ITEMS)

    # Learning comes back to the loop between its requests to the model, however small they are.
    turns = 0.002 * MOST_PASSAGES if rpc == "LearnCards" else 0
    check({case: probe.excesses(rpc, make, ITEMS_BOUND._replace(loop=ITEMS_BOUND.loop + turns))})


@pytest.mark.parametrize("case", REPEATED)
def test_a_request_full_of_empty_items_is_refused_unparsed(probe, case):
    rpc, path = REPEATED[case]
    request = awkward.flood(path, REQUEST_BYTES - 1024)
    for _ in range(3):
        cost, error = probe.cost(rpc, request)
        if cost.is_within(FLOOD_BOUND):
            break
    assert cost.is_within(FLOOD_BOUND), cost
    field = path[-1]
    is_column = field.type in (field.TYPE_DOUBLE, field.TYPE_FLOAT, field.TYPE_SFIXED64)
    if not is_column:  # which takes no more room parsed than sent
        # In a stream, an item may be refused by itself.
        answer = detail(error) if error else RPCS[rpc].response.FromString(probe.last_reply)
        assert "ERROR_REASON_LIMIT_EXCEEDED" in str(answer)


@pytest.mark.parametrize("rpc", [rpc for rpc in RPCS if awkward.json_paths(rpc)])
def test_json_full_of_empty_objects_is_refused_unparsed(probe, rpc):
    found = {}
    for path in awkward.json_paths(rpc):

        def make(name, path=path):
            return awkward.json_flood(rpc, path, name, REQUEST_BYTES - 4096)

        found[awkward.spelled(rpc, path)] = probe.excesses(rpc, make, FLOOD_BOUND)
    check(found)


def test_the_first_search_of_large_cards(probe):
    def make(name):
        cards = [
            {"id": f"k{n}", "text": awkward.awkward_text("words", LARGE // 8, f"{name}c{n}")}
            for n in range(60)
        ]
        return {"collection": name, "cards": cards}

    check({"cards": probe.excesses("PutCards", make, Cost(0.05 + LARGE_BOUND.loop, 60, 2**31))})


@pytest.mark.parametrize("rpc", ["Select", "CountTokens", "AppendMessages", "EditMessage"])
def test_a_small_pdf_that_inflates(probe, rpc):
    def make(name):
        # Just what it may inflate to, given its size, so that all of it is searched.
        packed = zlib.compress(b"<<" * MIB) + b"%16000d" % next(_numbers)
        head = b"%PDF-1.5 1 0 obj <</Type/ObjStm/Filter/FlateDecode>> stream\n"
        data = (
            "data:application/pdf;base64," + base64.b64encode(head + packed + b"endstream").decode()
        )
        message = user([{"type": "file", "file": {"file_data": data}}])
        fields = valid_request(rpc, name)
        if "json" in fields:
            return fields | {"json": json.dumps(message)}
        return fields | {"messages": {"json": json.dumps([message])}}

    assert RPCS[rpc].request(**make("any")).ByteSize() < INLINE_BYTES
    check({rpc: probe.excesses(rpc, make, SMALL_BOUND._replace(loop=0.02))})
