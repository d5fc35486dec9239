"""A huge result takes no more memory than the sizing page allows for it."""

import gzip
import http.client
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import orjson
import pytest

import ctxsvc
from tests.large_results import REQUESTS, SHAPES, gemini_request_with, request_with
from tests.proxy.provider import Provider
from tests.proxy.running import Proxy
from tests.server.probes import MIB, MeteredServer, free_address, memory_of, reset_peak
from tests.server.test_stalled_bodies import CHAT
from tests.soak import IS_SOAK

SIZE = 32 * MIB
ASKED = [("agent", "off"), ("agent", "bold"), ("stable", "lossless"), ("recall", "off")]
GEMINI = "/v1beta/models/gemini-2.5-pro:generateContent"
WARMING = request_with("Loads the code. " * 20_000), gemini_request_with('"Loads the code."')

only_in_a_soak = pytest.mark.skipif(not IS_SOAK, reason="make soak runs it")


def post(address, path, body, **headers):
    with closing(http.client.HTTPConnection(address, timeout=300)) as connection:
        connection.request("POST", path, body, {"Content-Type": "application/json", **headers})
        assert connection.getresponse().status == 200


def messages_and_model(body):
    fields = orjson.loads(body)
    return fields.get("messages") or fields["contents"], fields["model"]


def assert_bounded(process, send, *bodies):
    for body in WARMING:
        send(body)
    before = reset_peak(process)
    with ThreadPoolExecutor(len(bodies)) as callers:
        list(callers.map(send, bodies))
    times = (memory_of(process, "VmHWM") - before) / sum(map(len, bodies))
    print(f"{times:.1f} times")
    assert times <= 8


@pytest.mark.soak
@only_in_a_soak
@pytest.mark.parametrize(("strategy", "save"), ASKED)
@pytest.mark.parametrize("shape", REQUESTS)
def test_in_a_fit(shape, strategy, save):
    with MeteredServer(http=(address := free_address())) as server:
        path = f"/v1/fit?max_tokens=30000&strategy={strategy}&save={save}"
        assert_bounded(server, lambda body: post(address, path, body), REQUESTS[shape](SIZE))


@pytest.mark.soak
@only_in_a_soak
def test_six_at_once():
    shapes = ["rows", "rows with an emoji", "tiny values", "wide", "rows as a value", "deep"]
    with MeteredServer(http=(address := free_address())) as server:
        bodies = [REQUESTS[shape](12 * MIB) for shape in shapes]
        assert_bounded(
            server, lambda body: post(address, "/v1/fit?max_tokens=30000", body), *bodies
        )


@pytest.mark.soak
@only_in_a_soak
@pytest.mark.parametrize("shape", REQUESTS)
def test_in_the_proxy(shape):
    def send(body):
        post(f"127.0.0.1:{proxy.port}", GEMINI if b'"contents"' in body[:50] else CHAT, body)

    with closing(Provider()) as provider, Proxy(provider.url, "--max-tokens", 30_000) as proxy:
        assert_bounded(proxy.process, send, REQUESTS[shape](SIZE))


@pytest.mark.soak
@only_in_a_soak
@pytest.mark.parametrize("shape", REQUESTS)
def test_in_a_selection(shape):
    def send(body):
        messages, model = messages_and_model(body)
        client.select(messages, model=model, max_tokens=30_000, strategy="agent")

    with MeteredServer() as server, ctxsvc.Client(server.address, timeout=300) as client:
        assert_bounded(server, send, REQUESTS[shape](SIZE))


@pytest.mark.soak
@only_in_a_soak
@pytest.mark.parametrize("shape", REQUESTS)
def test_in_a_session(shape):
    def send(body):
        (messages, model), session = messages_and_model(body), client.session(f"s{len(body)}")
        session.create(model=model)
        session.append(messages)
        session.select(max_tokens=30_000, strategy="agent")

    with MeteredServer() as server, ctxsvc.Client(server.address, timeout=300) as client:
        assert_bounded(server, send, REQUESTS[shape](SIZE))


def test_the_proxy_counts_a_compressed_body_at_its_inflated_size():
    body, in_flight = request_with("word " * 20_000), []

    async def note(request):
        in_flight.append(proxy.metric("bytes_in_flight"))

    with closing(Provider()) as provider, Proxy(provider.url, "--max-tokens", 2000) as proxy:
        provider.accounts[""].script = note
        assert proxy.call(CHAT, gzip.compress(body), {"Content-Encoding": "gzip"}).status == 200
    assert in_flight[-1] == len(body)  # the earlier calls asked for the window


def test_the_proxy_counts_the_values_of_a_large_body():
    body, in_flight = gemini_request_with(SHAPES["tiny values"](MIB)), []

    async def note(request):
        in_flight.append(proxy.metric("bytes_in_flight"))

    with closing(Provider()) as provider, Proxy(provider.url, "--max-tokens", 2000) as proxy:
        provider.accounts[""].script = note
        assert proxy.call(GEMINI, body).status == 200
    assert in_flight[-1] == pytest.approx(len(body) + 32 * MIB // 2, abs=5000)
