"""One request gives one body, whichever way it comes."""

import json

import httpx
import pytest
from aiohttp import web

import ctxsvc
from ctxsvc.pipeline import defaults
from ctxsvc.testing import Server
from tests.proxy import histories
from tests.proxy.histories import BUDGET, CHAT, PARAMETERS, SYSTEM
from tests.test_docs import ROOT

PAGE = histories.page
TOOL = {"name": "read_log", "description": "Reads a page."}
FUNCTION = TOOL | {"parameters": PARAMETERS}
# For each API: its path, its body after some rounds, its list's key, and its system text and tools.
APIS = {
    "openai_chat": (CHAT, histories.chat, "messages", {}),
    "openai_responses": (
        "/v1/responses",
        histories.responses,
        "input",
        {"instructions": SYSTEM, "tools": [FUNCTION | {"type": "function"}]},
    ),
    "anthropic": (
        "/v1/messages",
        histories.claude,
        "messages",
        {"system": SYSTEM, "tools": [TOOL | {"input_schema": PARAMETERS}]},
    ),
    "gemini": ("/v1beta/models/gemini-2.5-pro:generateContent", histories.gemini, "contents", {}),
}


@pytest.fixture(scope="module")
def server():
    with Server(http="127.0.0.1:0") as running:
        yield running


def page_read_again(number):
    """Every other page repeats the one before it, which gives `lossless` something to point at."""
    return PAGE(number - number % 2)


@pytest.mark.parametrize("format", APIS)
def test_fit_grpc_http_a_session_and_the_proxy_agree(
    server, client, name, post, account, monkeypatch, format
):
    monkeypatch.setattr(histories, "page", page_read_again)

    async def accept_with_no_usage(_):
        return web.json_response({})

    path, body_after, key, beside = APIS[format]
    account.script, sizes = accept_with_no_usage, []
    model = body_after(0).get("model", "gemini-2.5-pro")
    chat = client.session(name)
    chat.create(
        format=format,
        max_tokens=BUDGET,
        model=model,
        save=defaults.PROXY.save,
        strategy=defaults.FIT.strategy,
        cache_breakpoints=defaults.FIT.cache_breakpoints,
        system=SYSTEM if beside else None,
        tools=beside.get("tools"),
    )
    with httpx.Client(base_url=server.url, trust_env=False) as http:
        for rounds in range(70):
            body = body_after(rounds, **beside)
            expected = ctxsvc.fit(body, BUDGET, model=model, save="lossless").body
            chat.append(body[key][chat.info().message_count :])
            post(path, body)
            settings = {"max_tokens": BUDGET, "model": model, "save": "lossless"}
            assert {
                "gRPC": client.fit(body, **settings).body,
                "HTTP": http.post("/v1/fit", json=body, params=settings).json()["body"],
                "session": body | {key: chat.select().messages},
                "proxy": json.loads(account.received[-1].body),
            } == dict.fromkeys(("gRPC", "HTTP", "session", "proxy"), expected)
            sizes.append(len(json.dumps(expected)))
            if rounds == 2:
                unsaved = ctxsvc.fit(body, BUDGET, model=model).body
                assert sizes[-1] < len(json.dumps(unsaved)), "nothing was rewritten"
    assert sizes != sorted(sizes), "it was never cut"


def marked(body):
    return [row for row, each in enumerate(body["messages"]) if "cache_control" in json.dumps(each)]


def test_an_unchanged_request_gets_breakpoints_only_where_they_are_likely_to_pay():
    def with_own(row):
        body = histories.claude(5)
        body["messages"][row]["content"][0]["cache_control"] = {"type": "ephemeral"}
        return body

    assert marked(ctxsvc.fit(histories.claude(0)).body) == []
    assert marked(ctxsvc.fit(histories.claude(5)).body) == [0, 8, 10]
    assert marked(ctxsvc.fit(with_own(9)).body) == [9]
    assert marked(ctxsvc.fit(with_own(2)).body) == [0, 2, 8, 10]


def test_the_docs_have_the_table_of_defaults():
    columns = defaults.SELECT, defaults.INTEGRATIONS, defaults.FIT, defaults.PROXY
    rows = {
        "Strategy": [f"`{each.strategy}`" for each in columns],
        "[Cache breakpoints](#cache-breakpoints)": [
            "On" if each.cache_breakpoints else "Off" for each in columns
        ],
        "[`save`](saving.md)": [f"`{each.save}`" for each in columns],
        "[Searches what was cut](strategies.md#with-no-query)": [
            "Yes" if each.recalls else "Only Assemble" if defaults.ASSEMBLE.recalls else "No"
            for each in columns
        ],
        "With no `max_tokens`": [
            "The model's window" if each.fits_the_window else "No limit" for each in columns
        ],
        "A request that cannot fit": [
            "Goes on as it came" if each.passes_on else "`BudgetTooSmall`" for each in columns
        ],
    }
    page = (ROOT / "docs/fit.md").read_text()
    assert [row for row, cells in rows.items() if " | ".join([row, *cells]) not in page] == []
