import email.utils
import socket
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest

from ctxsvc.adapters.models.endpoint import Endpoint
from ctxsvc.base.cancellation import Abandoned, abandoned
from ctxsvc.base.outside_models import ModelFailure
from ctxsvc.errors import InvalidArgument
from tests.mock_endpoint import MockEndpoint, Reply

GOOD = Reply({"ok": True})


def post(url, payload=None, *, api_key=None, timeout=120):
    endpoint = Endpoint(url, "/route", api_key=api_key, timeout=timeout, reply_bytes=10_000)
    return endpoint.post(payload or {}, endpoint.deadline())


@pytest.mark.parametrize("ending", ["", "/", "/route"])
def test_the_route_goes_below_the_base_and_the_key_in_a_header(ending):
    with MockEndpoint(GOOD) as server:
        assert post(f"{server.url}{ending}?version=1", {"a": 1}, api_key="key\n") == {"ok": True}
    [request] = server.requests
    assert (request.path, request.json) == ("/v1/route?version=1", {"a": 1})
    assert request.headers["Authorization"] == "Bearer key"


@pytest.mark.parametrize(
    ("path", "key", "own_header"),
    [
        ("/openai/deployments/small", "key", "key"),
        ("/models?api-version=2024-10-21", "key", "key"),
        ("/openai/deployments/small?api-version=2024-10-21", "eyJhbGci.eyJhdWQi.c2ln", None),
        ("/openai/v1", "key", None),
    ],
)
def test_azure_gets_a_key_in_its_own_header_but_not_a_token(path, key, own_header):
    with MockEndpoint(GOOD) as server:
        post(server.url.removesuffix("/v1") + path, api_key=key)
    headers = server.requests[0].headers
    assert (headers["api-key"], headers["Authorization"]) == (own_header, f"Bearer {key}")


def test_credentials_in_the_url_are_sent_and_cookies_are_not():
    with MockEndpoint(Reply({}, headers={"Set-Cookie": "a=b"})) as server:
        post(server.url.replace("//", "//me:p%40ss@"))
        post(server.url)
    first, second = (request.headers for request in server.requests)
    assert first["Authorization"] == "Basic bWU6cEBzcw=="
    assert (second["Authorization"], second["Cookie"]) == (None, None)


@pytest.mark.parametrize(
    "fault",
    [
        Reply(status=500),
        Reply(hang_up=True),
        Reply(status=429, headers={"Retry-After": "soon"}),
        Reply(status=503, headers={"Retry-After": "nan"}),
    ],
)
def test_a_passing_fault_is_retried(fault):
    with MockEndpoint(fault, GOOD) as server:
        assert post(server.url) == {"ok": True}
    assert len(server.requests) == 2


def test_retries_are_bounded():
    with MockEndpoint(Reply(status=500)) as server, pytest.raises(ModelFailure, match="500"):
        post(server.url)
    assert len(server.requests) == 3


def test_a_refused_connection_is_a_model_failure():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ModelFailure, match="could not be reached"):
            post(f"http://127.0.0.1:{deaf.getsockname()[1]}")


@pytest.mark.parametrize(
    "headers",
    [
        {"retry-after-ms": "600"},
        {"x-ms-retry-after-ms": "600"},
        {"retry-after-ms": "600.5", "Retry-After": "3600"},
        {"retry-after-ms": "nan", "Retry-After": "0.6"},
    ],
)
def test_a_wait_in_milliseconds_comes_first(headers):
    with MockEndpoint(Reply(status=429, headers=headers), GOOD) as mock:
        post(mock.url)
    assert mock.requests[1].time - mock.requests[0].time >= 0.59


def date_in(seconds):
    return email.utils.formatdate(time.time() + seconds, usegmt=True)


@pytest.mark.parametrize("header", [lambda: "1", lambda: date_in(2)], ids=["seconds", "date"])
def test_retry_after_is_honoured(header):
    with MockEndpoint(lambda _: Reply(status=429, headers={"Retry-After": header()}), GOOD) as mock:
        post(mock.url)
    assert mock.requests[1].time - mock.requests[0].time >= 0.99


@pytest.mark.parametrize(
    "header", ["3600", "9" * 400, date_in(86_400)], ids=["hour", "huge", "date"]
)
def test_a_wait_past_the_deadline_is_not_begun(header):
    with (
        MockEndpoint(Reply(status=429, headers={"Retry-After": header}), GOOD) as server,
        pytest.raises(ModelFailure, match=r"429.*past the deadline"),
    ):
        post(server.url)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "slow",
    [
        {"delay": 600},
        pytest.param({"drip": 0.05}, marks=pytest.mark.timed),
        pytest.param({"drip": 0.05, "drip_headers": True}, marks=pytest.mark.timed),
    ],
    ids=str,
)
def test_the_deadline_holds_against_a_slow_server(slow):
    with MockEndpoint(GOOD, Reply("x" * 100, **slow)) as server:
        post(server.url)
        with pytest.raises(ModelFailure, match=r"timeout of 0\.3 s"):
            post(server.url, timeout=0.3)
        assert "delay" in slow or server.client_left.wait(4)


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (Reply(b""), "not JSON"),
        (Reply(b"<html>secret"), "not JSON"),
        (Reply("secret" * 5000), "more than 10,000 bytes"),
        (Reply({"error": "bad key: secret"}, status=401), "401; check the API key"),
        (Reply({"error": "secret"}, status=400), "400"),
        (Reply(status=307, headers={"Location": "/secret"}), "redirect"),
    ],
)
def test_a_lasting_fault_is_not_retried_and_gives_nothing_away(reply, problem):
    with MockEndpoint(reply, GOOD) as server:
        url = server.url.replace("//", "//me:secret@") + "/secret?key=secret"
        arguments = {"payload": {"text": "secret"}, "api_key": "secret"}
        with pytest.raises(ModelFailure, match=problem) as failure:
            post(url, **arguments)
    assert len(server.requests) == 1
    assert "secret" not in "".join(traceback.format_exception(failure.value)) + repr(failure.value)


@pytest.mark.parametrize(
    "reply", [Reply({}, delay=600), Reply(status=429, headers={"Retry-After": "50"})]
)
def test_a_caller_who_leaves_ends_the_wait(reply):
    gone = threading.Event()
    context = copy_context()
    context.run(abandoned.set, gone)

    def leave_soon(request):
        threading.Timer(0.1, gone.set).start()
        return reply

    with MockEndpoint(leave_soon) as server, pytest.raises(Abandoned):
        context.run(post, server.url)
    assert len(server.requests) == 1


def test_threads_each_get_their_own_reply():
    payloads = [{"n": n} for n in range(40)]
    with MockEndpoint(lambda request: Reply(request.json)) as server, ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda payload: post(server.url, payload), payloads)) == payloads


async def test_it_can_be_called_from_a_thread_with_a_running_loop():
    with MockEndpoint(GOOD) as server:
        assert post(server.url) == {"ok": True}


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("url", "secret/v1"),
        ("url", "ftp://secret"),
        ("url", "http://127.0.0.1:secret"),
        ("url", "http://127.0.0.1:99999/secret"),
        ("url", None),
        ("api_key", "secret\nsecret"),
        ("timeout", 0),
    ],
)
def test_bad_settings_are_named_but_not_quoted(field, value):
    settings = {"url": "http://127.0.0.1", "api_key": None, "timeout": 1} | {field: value}
    with pytest.raises(InvalidArgument, match=f"^{field}: ") as fault:
        Endpoint(route="/route", reply_bytes=1, **settings)
    assert "secret" not in str(fault.value)


def test_importing_the_adapters_loads_no_heavy_package():
    code = (
        "import sys, ctxsvc.adapters.models.caching, ctxsvc.adapters.models.summarizers;"
        "print({'httpx', 'onnxruntime', 'tokenizers', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
