"""No request, however it is made, gets UNKNOWN or INTERNAL, or brings the server down."""

import random

import grpc
import pytest

from ctxsvc.testing import Server
from ctxsvc.wire.rpcs import RPCS
from tests.server.probes import ask, code_of, detail, start_call
from tests.server.random_requests import mutated, random_fields, stock, valid_request
from tests.soak import IS_SOAK

ROUNDS = 500 if IS_SOAK else 25
ANSWERS = {
    "OK",
    "INVALID_ARGUMENT",
    "FAILED_PRECONDITION",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "ABORTED",
    "OUT_OF_RANGE",
}


@pytest.fixture(scope="module")
def server():
    """Random names would litter the shared one."""
    with Server() as running:
        yield running
        assert "internal error" not in running.log


def check(server, channel, rpc, request):
    outcome = ask(channel, rpc, request)
    assert code_of(outcome) in ANSWERS, (request, server.log[-1500:])
    assert not isinstance(outcome, grpc.RpcError) or detail(outcome).domain == "ctxsvc"


@pytest.mark.soak
@pytest.mark.parametrize("rpc", RPCS)
def test_random_fields_and_malformed_bytes(server, client, channel, rpc):
    chance, kind = random.Random(rpc), RPCS[rpc].request
    for number in range(ROUNDS):
        if number % 25 == 0:
            stock(client, name := f"{rpc}-{number}")
        fields = valid_request(rpc, name) | random_fields(chance, kind.DESCRIPTOR, 0.3)
        data = kind(**fields).SerializeToString()
        check(server, channel, rpc, fields)
        check(server, channel, rpc, chance.choice([mutated(chance, data), chance.randbytes(9)]))


@pytest.mark.parametrize("rpc", RPCS)
def test_a_call_with_no_request(channel, rpc):
    call = start_call(channel, rpc, [])
    assert call.code().name == ("OK" if RPCS[rpc].takes_stream else "INVALID_ARGUMENT")


@pytest.mark.parametrize("spoiled", [b"hello", b"gpt-4o", b"refund"])
def test_a_select_with_text_that_is_not_utf_8(channel, spoiled):
    messages = {"json": '[{"role": "user", "content": "hello"}]'}
    request = RPCS["Select"].request(
        messages=messages, settings={"model": "gpt-4o"}, query="refund"
    )
    data = request.SerializeToString()
    assert code_of(ask(channel, "Select", data)) == "OK"
    outcome = ask(channel, "Select", data.replace(spoiled, b"\xff" * len(spoiled)))
    assert code_of(outcome) == "INVALID_ARGUMENT"
    assert "check its stubs and its UTF-8" in outcome.details()
