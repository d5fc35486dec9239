"""What the proxy makes of a reply, and that the client's copy does not depend on it."""

import asyncio
import json
import os
import threading
from contextlib import closing

import anthropic
import pytest
from aiohttp import web

from tests.proxy import replies
from tests.proxy.histories import CHAT, chat, claude, responses
from tests.proxy.running import Proxy, eventually
from tests.proxy.test_relaying import COMPRESSORS
from tests.proxy.test_sdk_loops import _no_settings_from_outside, openai_client  # noqa: F401

DOUBLE = 12_000  # a bill that, if it is learned, gets a history of 25 rounds cut


def answering(account, text, coding="", kind="application/json"):
    """Gives the bytes that will be sent, which go in chunks."""
    data = COMPRESSORS.get(coding, bytes)(text.encode())

    async def script(request):
        headers = {"Content-Type": kind, "Content-Encoding": coding or "identity"}
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        for start in range(0, len(data), 999):
            await response.write(data[start : start + 999])
        return response

    account.script = script
    return data


def was_cut(account):
    return b"cut:" in account.received[-1].body


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("has_searched", [False, True])
def test_a_search_between_long_echoes_is_seen(proxy, key, account, has_searched, is_streamed):
    whole, _ = replies.WRITERS["openai_responses"](replies.Turn(1, DOUBLE, 0))
    output = [{"type": "web_search_call", "id": "ws_1"}] * has_searched + whole.pop("output")
    tools = [{"type": "function", "name": "f", "description": "word " * 10_000}]
    whole = {"instructions": "word " * 10_000, "output": output, "tools": tools, **whole}
    events = replies.as_events("", [{"type": "response.completed", "response": whole}])
    answering(account, "".join(events) if is_streamed else json.dumps(whole), "gzip")
    with openai_client(proxy, key) as client:
        for rounds in 25, 26:
            reply = client.responses.create(**responses(rounds), stream=is_streamed)
            assert (list(reply)[-1].response if is_streamed else reply).usage.input_tokens == DOUBLE
    assert was_cut(account) is not has_searched


@pytest.mark.parametrize("is_real", [False, True])
def test_usage_in_a_calls_input_is_not_the_bill(proxy, key, account, is_real):
    whole, _ = replies.WRITERS["anthropic"](replies.Turn(1, DOUBLE if is_real else 3000, 0))
    whole["content"][0]["input"] = {"usage": {"input_tokens": DOUBLE}}
    answering(account, json.dumps(whole))
    with anthropic.Anthropic(base_url=proxy.url, api_key=key, max_retries=0) as client:
        for rounds in 18, 19:
            reply = client.messages.create(**claude(rounds) | {"model": "claude-sonnet-4-6"})
            assert reply.content[0].input == whole["content"][0]["input"]
    assert was_cut(account) is is_real


@pytest.mark.parametrize("coding", ["", *COMPRESSORS])
def test_a_long_stream_passes_unchanged_and_its_usage_is_learned(post, account, coding):
    *_, last = replies.WRITERS["openai_chat"](replies.Turn(1, DOUBLE, 0))[1]
    deltas = [{"choices": [{"delta": {"content": f"{n} " * 500}}]} for n in range(2500)]
    data = answering(account, "".join(replies.as_events("openai_chat", [*deltas, last])), coding)
    assert post(CHAT, chat(25)).body == data and not was_cut(account)
    assert post(CHAT, chat(26)).body == data and was_cut(account)


@pytest.mark.parametrize(
    ("text", "coding"), [("[" * 5000, ""), ('{"usage": {oops}}', ""), ("<html>", "compress")]
)
def test_a_reply_that_cannot_be_parsed_passes_unchanged(post, account, text, coding):
    data = answering(account, text, coding)
    assert post(CHAT, chat(2))[::2] == (200, data)


FAULTY_PARSER = """
import pathlib, time
from ctxsvc.adapters.providers.replies import BaseReply

def take(*_):
    while not pathlib.Path(__file__).with_name("received").exists():
        time.sleep(0.01)
    raise KeyError

BaseReply.take = take
"""


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_stuck_and_faulty_parser_neither_delays_nor_harms_a_reply(
    provider, account, auth, tmp_path, is_streamed
):
    first, rest = b'{"usage": {"prompt_tokens": 5},', b'"choices": []}'
    is_received = threading.Event()

    async def script(request):
        if not is_streamed:
            return web.Response(body=first + rest)
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(first)
        await asyncio.to_thread(is_received.wait, 20)
        await response.write(rest)
        return response

    account.script = script
    (tmp_path / "sitecustomize.py").write_text(FAULTY_PARSER)
    paths = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths}
    with Proxy(provider.url, environment=environment, is_faulty=True) as proxy:
        with closing(proxy.begin(CHAT, chat(2), auth)) as connection:
            reply = connection.getresponse()
            start = reply.read(len(first))  # the parser is stuck until this has come
            (tmp_path / "received").touch()
            is_received.set()
            end = reply.read()
        eventually(lambda: "KeyError" in proxy.log)
    assert (start, end) == (first, rest)
