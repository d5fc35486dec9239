"""A real llama-server with a small window, behind the proxy with no flags."""

import json
import os
import socket
import subprocess
import time
from urllib.request import urlopen

import pytest

from tests.proxy.histories import CHAT
from tests.proxy.running import Proxy

PROGRAM, MODEL = os.environ.get("CTXSVC_LLAMA_SERVER"), os.environ.get("CTXSVC_LLAMA_MODEL")
WINDOW = 1024

pytestmark = pytest.mark.skipif(
    not (PROGRAM and MODEL),
    reason="set CTXSVC_LLAMA_SERVER to llama-server, and CTXSVC_LLAMA_MODEL to a GGUF chat model",
)


@pytest.fixture(scope="module")
def llama_url():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} --ctx-size {WINDOW} --threads 1 --parallel 1"
    command = [PROGRAM, "--model", MODEL, *flags.split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 120
            while not is_healthy(url):
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
            yield url
        finally:
            server.kill()


def is_healthy(url):
    try:
        with urlopen(f"{url}/health", timeout=5):
            return True
    except OSError:
        return False


def test_a_long_chat_never_sees_a_refusal(llama_url):
    messages, reports, bills = [], [], []
    with Proxy(llama_url) as proxy:
        for turn in range(80):
            text = f"On day {turn} we walked along the river to the old mill, and had tea. Say OK."
            messages.append({"role": "user", "content": text})
            reply = proxy.call(CHAT, {"model": "local", "messages": messages, "max_tokens": 2})
            assert reply.status == 200, reply.body
            answer = json.loads(reply.body)
            messages.append(answer["choices"][0]["message"])
            reports.append(reply.report)
            bills.append(answer["usage"]["prompt_tokens"])
    assert not any("retry" in report for report in reports)
    assert reports[-1].startswith("fitted") and 0.8 * WINDOW < max(bills) < WINDOW


def test_500_streamed_requests_get_no_502(llama_url):
    messages = [{"role": "user", "content": "Hi"}]
    body = {"model": "local", "messages": messages, "max_tokens": 1, "stream": True}
    with Proxy(llama_url) as proxy:
        replies = [proxy.call(CHAT, body) for _ in range(500)]
    assert [each.status for each in replies if each.status != 200] == []
    assert all(each.body.endswith(b"data: [DONE]\n\n") for each in replies)
