"""A body that stops arriving gives up its place, and one that is only slow does not."""

import http.client
import json
import time
from contextlib import ExitStack, closing

import pytest

from tests.proxy.provider import Provider
from tests.proxy.running import Proxy
from tests.server.probes import MeteredServer, eventually, free_address, user

BODY = json.dumps({"model": "gpt-4o", "messages": [user("Hello. " * 300)]}).encode()
CHAT = "/v1/chat/completions"


def begun(address, path, part):
    connection = http.client.HTTPConnection(address, timeout=60)
    headers = {"Content-Type": "application/json", "Content-Length": len(BODY)}
    connection.request("POST", path, part, headers)
    return closing(connection)


def status_of(address, path):
    with begun(address, path, BODY) as connection:
        return connection.getresponse().status


@pytest.fixture(scope="module", params=["server", "proxy", "proxy, passing it on"])
def target(request):
    if request.param == "server":
        with MeteredServer(http=(address := free_address()), max_calls=2, body_timeout=2):
            yield address, "/v1/fit"
        return
    flags = ["--max-calls", 2, "--body-timeout", 2]
    flags += [] if request.param == "proxy" else ["--max-request-bytes", 1024]
    with closing(Provider()) as provider, Proxy(provider.url, *flags) as proxy:
        yield f"127.0.0.1:{proxy.port}", CHAT


def test_silent_bodies_are_dropped(target):
    with begun(*target, BODY[:100]) as half_sent, begun(*target, b"") as unsent:
        for connection in half_sent, unsent:
            reply = connection.getresponse()
            assert (reply.status, reply.will_close) == (408, True)
            assert b"no more of the request's body came for 2 seconds" in reply.read()
        assert status_of(*target) == 200


def test_an_upload_may_take_longer_than_the_timeout(target):
    with begun(*target, b"") as connection:
        for start in range(0, len(BODY), 80):
            time.sleep(0.1)
            connection.send(BODY[start : start + 80])
        assert connection.getresponse().status == 200


def test_a_server_that_refuses_every_call_is_not_ready():
    address = free_address()
    with MeteredServer(http=address, max_calls=2, body_timeout=600) as server:
        with ExitStack() as stalled:
            for _ in range(2):
                stalled.enter_context(begun(address, "/v1/fit", BODY[:100]))
            eventually(lambda: server.metric("calls_in_progress") == 2)
            statuses = [status_of(address, path) for path in ("/v1/fit", "/readyz", "/healthz")]
            assert statuses == [429, 503, 200]
        eventually(lambda: status_of(address, "/readyz") == 200)
