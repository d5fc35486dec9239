"""A request to compact goes whole if the window holds it, through `fit` and the proxy alike."""

import json

import pytest

import ctxsvc
from tests.proxy.histories import BUDGET, CHAT, TASK, chat, claude, gemini, responses

CLAUDE_CODE = "TEXT ONLY.\n\nYour task is to create a detailed summary of the conversation so far."


def ending(body, key, *messages):
    return body | {key: [*body[key], *messages]}


def user(text):
    return {"role": "user", "content": text}


def beside_a_result():
    body = claude(60)
    body["messages"][-1]["content"].append({"type": "text", "text": CLAUDE_CODE})
    return body


SNAPSHOT = {"role": "user", "parts": [{"text": "Then, generate the updated <state_snapshot>."}]}
REQUESTS = {
    "field": ("/v1/messages", claude(60, compaction={"type": "summarize"})),
    "trigger": ("/v1/responses", ending(responses(60), "input", {"type": "compaction_trigger"})),
    "Claude Code": ("/v1/messages", ending(claude(60), "messages", user(CLAUDE_CODE))),
    "beside a result": ("/v1/messages", beside_a_result()),
    "Codex": (
        "/v1/responses",
        ending(responses(60), "input", user("You are performing a CONTEXT CHECKPOINT COMPACTION.")),
    ),
    "Gemini CLI": (
        "/v1beta/models/gemini-2.5-pro:generateContent",
        ending(gemini(60, model="gemini-2.5-pro"), "contents", SNAPSHOT),
    ),
    "OpenCode": (CHAT, ending(chat(60), "messages", user("Create a new anchored summary from it"))),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_it_passes_the_budget_with_a_warning(post, account, name):
    target, body = REQUESTS[name]
    fitted = ctxsvc.fit(body, BUDGET)
    assert fitted.body == body and fitted.tokens > BUDGET
    assert any("not to the budget of 6,000" in each for each in fitted.warnings)
    assert "asks for a summary" in post(target, body).report
    assert json.loads(account.received[0].body) == body


def test_it_is_cut_to_the_window_if_that_cannot_hold_it(post, account):
    body = ending(chat(60, "gpt-4"), "messages", user(CLAUDE_CODE))
    assert ctxsvc.fit(body, 1000).body == ctxsvc.fit(body).body != body
    account.window = 9000
    reply = post("/v1/responses/compact", responses(60))
    assert reply.status == 200 and "retry=tighter" in reply.report
    assert TASK.encode() in account.received[-1].body


def test_fit_keeps_to_the_budget_if_the_window_is_not_known():
    fitted = ctxsvc.fit(ending(chat(60, "home-made"), "messages", user(CLAUDE_CODE)), BUDGET)
    assert fitted.tokens <= BUDGET and any("held to the budget" in w for w in fitted.warnings)


def test_the_words_count_only_from_the_user_and_since_the_last_reply():
    in_result, in_block = chat(60), claude(60)
    in_result["messages"][-1]["content"] = CLAUDE_CODE
    in_block["messages"][-1]["content"][0]["content"] = CLAUDE_CODE
    answer = {"role": "assistant", "content": "A summary."}
    answered = ending(chat(60), "messages", user(CLAUDE_CODE), answer, user("Go on."))
    for body in in_result, in_block, answered:
        assert ctxsvc.fit(body, BUDGET).tokens <= BUDGET


def test_thinking_that_was_signed_over_a_cut_history_goes():
    body = ending(
        claude(60), "messages", {"role": "assistant", "content": "Done."}, user(CLAUDE_CODE)
    )
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    signed = json.loads(json.dumps(body))
    signed["messages"][-4]["content"].insert(0, thinking)
    assert ctxsvc.fit(signed, BUDGET).body == body
