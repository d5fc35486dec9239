"""OpenAI's two APIs on loopback, playing a model that reads logs. It refuses what OpenAI would."""

import json
import re
from contextlib import contextmanager

from openai import AsyncOpenAI

import ctxsvc
from tests.mock_endpoint import MockEndpoint, Reply
from tests.validity import faults

BUDGET = 4000
STEPS = 10
TASK = "Find the slow query. Do not restart the database."
INSTRUCTIONS = "You read logs with care. " * 100


def read_log(page: int) -> str:
    """Gives one page of the database's log."""
    return "".join(f"page {page}, query {n}: {n * 7} ms\n" for n in range(60))


LOGS = [read_log(page) for page in range(STEPS)]


def tokens(body):
    """Of the request as it arrived, whatever the integration took it to be."""
    return ctxsvc.fit(body, max_tokens=10**9).tokens


def messages_of(body):
    return body.get("input") or body["messages"]


def reading(step, body):
    return ("read_log", {"page": step}) if step < STEPS else None


def fetching(step, body):
    """After reading, it asks for the oldest cut that it can see, and then wrongly twice."""
    if step < STEPS:
        return reading(step, body)
    handle = re.search(r"cut:\w+", json.dumps(messages_of(body)))[0]
    asks = [(handle, 1), ("cut:0000000000", 1), (handle, 99), None]
    ask = asks[step - STEPS]
    return ask and ("fetch_cut_text", {"handle": ask[0], "page": ask[1]})


@contextmanager
def provider(script=reading, limit=BUDGET, answer="Done."):
    """Gives a client, and the list of the bodies that were accepted."""
    accepted = []

    def reply(request):
        body, is_chat = request.json, request.path.endswith("/chat/completions")
        problems = faults("openai_chat" if is_chat else "openai_responses", messages_of(body))
        if tokens(body) > limit:
            problems.append(f"{tokens(body)} tokens is over the context length")
        if problems:
            return Reply({"error": {"message": "; ".join(problems)}}, status=400)
        step = len(accepted)
        accepted.append(body)
        whole, events = (_chat if is_chat else _response)(step, script(step, body), answer)
        if not body.get("stream"):
            return Reply(whole)
        stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        return Reply(stream.encode(), headers={"Content-Type": "text/event-stream"})

    with MockEndpoint(reply, records=False) as endpoint:
        yield AsyncOpenAI(base_url=endpoint.url, api_key="none", max_retries=0), accepted


def _chat(step, call, answer):
    message = {"role": "assistant", "content": None if call else answer}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        made = {"index": 0, "id": f"call_{step}", "type": "function", "function": function}
        message["tool_calls"] = [made]
    head = {"id": f"chat_{step}", "created": 1, "model": "gpt-4o"}
    choice = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    whole = head | {"object": "chat.completion", "choices": [choice | {"message": message}]}
    chunk = head | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}
    return whole, [chunk]


def _response(step, call, answer):
    item = {"id": f"item_{step}", "status": "completed"}
    if call:
        item |= {"type": "function_call", "call_id": f"call_{step}", "name": call[0]}
        item |= {"arguments": json.dumps(call[1])}
    else:
        text = {"type": "output_text", "text": answer, "annotations": []}
        item |= {"type": "message", "role": "assistant", "content": [text]}
    whole = {"id": f"resp_{step}", "object": "response", "created_at": 1, "model": "gpt-4o"}
    whole |= {"status": "completed", "output": [item], "tools": [], "tool_choice": "auto"}
    whole |= {"parallel_tool_calls": True}
    place = {"output_index": 0, "content_index": 0, "item_id": item["id"], "logprobs": []}
    events = [
        {"type": "response.created", "response": whole | {"output": [], "status": "in_progress"}},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        *([] if call else [{"type": "response.output_text.delta", "delta": answer, **place}]),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    return whole, [event | {"sequence_number": n} for n, event in enumerate(events)]


def check_requests(bodies):
    """Of a run that read every log."""
    sent = [json.dumps(body) for body in bodies]
    assert len(sent) == STEPS + 1
    assert all(TASK in text and INSTRUCTIONS.strip() in text for text in sent)
    assert all(json.dumps(log) in text for log, text in zip(LOGS, sent[1:], strict=True))
    assert "cut:" in sent[-1] and json.dumps(LOGS[0]) not in sent[-1]
    # Between cuts a request only grows, which is what a provider's cache needs.
    lists = list(map(messages_of, bodies))
    after_a_cut = [at for at in range(STEPS) if "cut:" in sent[at]]
    assert any(lists[at + 1][: len(lists[at])] == lists[at] for at in after_a_cut)


def check_fetches(results):
    """The results of the three calls that `fetching` makes."""
    page, wrong_handle, wrong_page = results
    assert len(page) > 1000 and any(log in page.replace("\n> ", "\n") for log in LOGS)
    assert "Copy it exactly from a marker" in wrong_handle
    assert "give one from 1 to" in wrong_page


def rereading(step, body):
    return ("read_log", {"page": 0}) if step < 3 else None


def whole_logs(bodies):
    """How often the last request of `rereading` has the page in full."""
    return json.dumps(bodies[-1]).count(json.dumps(LOGS[0]))
