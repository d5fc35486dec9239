import json

import pytest

import ctxsvc
from tests.proxy.running import Proxy
from tests.tools.catalogs import body_of, say


@pytest.fixture(scope="module")
def proxy(provider):
    with Proxy(provider.url, "--tool-tokens", 2000) as running:
        yield running


@pytest.mark.parametrize("order", [list, reversed])
def test_tools_are_deferred_where_the_provider_searches(post, account, order):
    body = body_of("anthropic", [say("anthropic", "Archive the glacier.")], "claude-sonnet-4-5")
    body = dict(order((body | {"max_tokens": 100}).items()))
    reply = post("/v1/messages", body)
    assert reply.status == 200 and reply.report.startswith("fitted")
    assert "tool_tokens" in reply.report
    assert json.loads(account.received[-1].body) == ctxsvc.fit(body, tool_tokens=2000).body != body


def test_tools_are_left_alone_where_nothing_could_answer_a_search(post, account):
    body = body_of("openai_chat", [say("openai_chat", "Archive the glacier.")])
    assert post("/v1/chat/completions", body).report.startswith("unchanged")
    assert json.loads(account.received[-1].body) == body
