"""A huge result takes no more memory than the sizing page allows for it."""

import gzip
import http.client
from contextlib import closing

import pytest

from tests.large_results import SHAPES, request_with
from tests.proxy.provider import Provider
from tests.proxy.running import Proxy
from tests.server.probes import MIB, MeteredServer, free_address, memory_of, reset_peak
from tests.server.test_stalled_bodies import CHAT
from tests.soak import IS_SOAK

SIZE = 24 * MIB
WORKING_SPACE = 64 * MIB
TIMES = dict.fromkeys(SHAPES, 8) | {"one emoji": 12}
ASKED = [("agent", "off"), ("agent", "bold"), ("stable", "lossless"), ("recall", "off")]

only_in_a_soak = pytest.mark.skipif(not IS_SOAK, reason="make soak runs it")


def post(address, path, body, **headers):
    with closing(http.client.HTTPConnection(address, timeout=300)) as connection:
        connection.request("POST", path, body, {"Content-Type": "application/json", **headers})
        return connection.getresponse().status


def assert_bounded(process, address, path, shape):
    assert post(address, path, request_with("Loads the code. " * 20_000)) == 200
    body, before = request_with(SHAPES[shape](SIZE)), reset_peak(process)
    assert post(address, path, body) == 200
    assert memory_of(process, "VmHWM") - before <= TIMES[shape] * len(body) + WORKING_SPACE


@pytest.mark.soak
@only_in_a_soak
@pytest.mark.parametrize(("strategy", "save"), ASKED)
@pytest.mark.parametrize("shape", SHAPES)
def test_in_the_server(shape, strategy, save):
    with MeteredServer(http=(address := free_address())) as server:
        path = f"/v1/fit?max_tokens=30000&strategy={strategy}&save={save}"
        assert_bounded(server, address, path, shape)


@pytest.mark.soak
@only_in_a_soak
@pytest.mark.parametrize("shape", SHAPES)
def test_in_the_proxy(shape):
    with closing(Provider()) as provider, Proxy(provider.url, "--max-tokens", 30_000) as proxy:
        assert_bounded(proxy.process, f"127.0.0.1:{proxy.port}", CHAT, shape)


def test_the_proxy_counts_a_compressed_body_at_its_inflated_size():
    body, in_flight = request_with("word " * 20_000), []

    async def note(request):
        in_flight.append(proxy.metric("bytes_in_flight"))

    with closing(Provider()) as provider, Proxy(provider.url, "--max-tokens", 2000) as proxy:
        provider.accounts[""].script = note
        assert proxy.call(CHAT, gzip.compress(body), {"Content-Encoding": "gzip"}).status == 200
    assert in_flight[-1] == len(body)  # the earlier calls asked for the window
