"""Starting and stopping, the limits, and what the proxy says of itself."""

import json
import os
import re
import socket
import ssl
import time
from contextlib import closing
from urllib.request import Request, urlopen

import pytest
import trustme

from ctxsvc.cli.app import run
from tests.proxy.histories import CHAT, chat, claude
from tests.proxy.running import Proxy, eventually
from tests.proxy.test_relaying import LONG, Trickle


def test_a_life_with_no_budget_from_start_to_drain(provider, auth, account, tmp_path):
    models = tmp_path / "models.toml"
    models.write_text('[[model]]\nnames = ["small"]\ncontext_window = 8000\n')
    flags = "--models", models, "--max-calls", 2, "--max-bytes-in-flight", "150KB"
    with Proxy(f"{provider.url}/v1/", *flags, "--no-cache-breakpoints") as proxy:
        fitted = proxy.call("/chat/completions", chat(60, model="small"), auth).report
        before, after = map(int, re.match(r"fitted; before=(\d+); after=(\d+)", fitted).groups())
        # A call is counted and logged after its reply has gone, and its time last of all.
        eventually(lambda: proxy.metric('call_seconds_count{method="openai_chat",outcome="OK"}'))
        assert proxy.metric('proxy_tokens_total{kind="saved"}') == before - after > 5000
        assert proxy.metric('proxy_requests_total{action="fitted"}') == 1
        fates = [
            proxy.metric(f'messages_total{{fate="{fate}"}}')
            for fate in ("kept", "shortened", "dropped")
        ]
        assert sum(fates) == len(chat(60)["messages"]) > fates[0] > 0
        assert "fits the budget" in proxy.call(CHAT, chat(60), auth).report
        assert [each.target for each in account.received] == [CHAT, CHAT]
        assert proxy.call("/v1/messages", claude(3), auth).report.startswith("unchanged")
        assert "is not known" in proxy.call(CHAT, chat(60, model="home-made"), auth).report
        eventually(lambda: "not held to a budget" in proxy.log)

        account.script = trickle = Trickle()
        with closing(proxy.begin(CHAT, chat(120), auth)) as large:
            eventually(lambda: len(account.received) == 5)
            assert b"bytes in flight" in proxy.call(CHAT, chat(120), auth).body
            with closing(proxy.begin(CHAT, LONG, auth)):
                eventually(lambda: len(account.received) == 6)
                refused = proxy.call(CHAT, chat(1), auth)
                assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
            assert trickle.cancelled.wait(10)

            proxy.stop()
            eventually(lambda: not is_listening(proxy.port))
            trickle.steps.release(3)
            assert large.getresponse().read() == b"data: 1\n\n"
        summary = proxy.process.stdout.read()
        assert "ctxsvc fitted 1 and rewrote 0 of 5 requests. Input cost $" in summary
        assert "1 request was not held to a budget. For the last, " in summary
        assert proxy.process.wait() == 0
        assert "made-up" not in proxy.log and "slow query" not in proxy.log


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_request_that_is_still_arriving_finishes_in_the_drain(provider, auth):
    body = json.dumps(chat(2)).encode()
    with Proxy(provider.url) as proxy:
        with closing(proxy.begin(CHAT, b"", auth | {"Content-Length": len(body)})) as slow:
            eventually(lambda: proxy.metric("calls_in_progress") == 1)
            proxy.stop()
            eventually(lambda: not is_listening(proxy.port))
            time.sleep(0.1)  # or the body might arrive before any connection is closed
            slow.send(body)
            assert slow.getresponse().status == 200
        assert proxy.process.wait(10) == 0


def test_tls_a_network_proxy_and_the_end_of_grace(provider, auth, account, tmp_path):
    authority, pem = trustme.CA(), tmp_path / "both.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.configure_trust(context := ssl.create_default_context())
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    environment["HTTP_PROXY"] = provider.url  # so the name below is never looked up
    flags = "--tls-cert", pem, "--tls-key", pem, "--grace", 0.2
    with Proxy("http://provider.invalid", *flags, environment=environment) as proxy:
        account.script = trickle = Trickle()
        trickle.steps.release()
        with urlopen(Request(proxy.url + CHAT, LONG, auth), context=context, timeout=20):
            assert account.received[0].target == f"http://provider.invalid{CHAT}"
            proxy.stop()
            assert trickle.cancelled.wait(10)
        assert proxy.process.wait(10) == 0


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ("--upstream 127.0.0.1:{}", "not an http or https URL"),
        ("--upstream http://me:secret@127.0.0.1:{}", "has a user or a query"),
        ("--upstream http://127.0.0.1:{}/?key=secret", "has a user or a query"),
        ("--listen 0.0.0.0:0", "--insecure"),
        ("--listen 127.0.0.1:{}", "cannot listen"),
        ("--max-tokens 0", "max_tokens"),
        ("--strategy best", "strategy"),
        (f"--tls-cert {__file__}", "set both"),
    ],
)
def test_a_bad_setting_is_one_line(provider, capsys, monkeypatch, flags, problem):
    monkeypatch.setattr("ctxsvc.proxy.lifecycle.configure_logs", lambda level: None)
    words = flags.format(provider.url.rpartition(":")[2]).split(maxsplit=1)
    assert run(["proxy", "--upstream", provider.url, *words]) == 2
    said = " ".join(capsys.readouterr().err.split())
    assert problem in said and "secret" not in said
