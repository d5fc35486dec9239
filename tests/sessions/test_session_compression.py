"""Summaries are made beside the originals, and text that is taken back leaves no trace."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import ctxsvc
from ctxsvc.testing import Server
from tests.mock_endpoint import MockEndpoint, chat_reply
from tests.sessions.talk import eventually, first, turns, user

PADDING = " was said at some length about the invoice." * 6
OPTIONS = {"summary": {"summary_threshold": 6, "keep_recent": 2}}


class Model:
    """Summarizes a text as the marks that it holds, such as "m0 m1"."""

    def __init__(self):
        self.sources, self.answer = [], None
        self.may_answer = threading.Event()
        self.may_answer.set()

    def __call__(self, request):
        self.sources.append(source := request.json["messages"][-1]["content"])
        self.may_answer.wait(120)
        marks = [word for word in source.split() if word[0] == "m" and word[1:].isdecimal()]
        return chat_reply(" ".join(marks) if self.answer is None else self.answer)


@pytest.fixture(scope="module")
def summarizing():
    model = Model()
    with MockEndpoint(model) as endpoint:
        settings = {"summarizer_url": endpoint.url, "summarizer_model": "gpt-4o"}
        with Server(**settings, summarizer_input_tokens=500) as server, server.client() as client:
            yield model, client
            assert "internal error" not in server.log


@pytest.fixture
def model(summarizing):
    summarizing[0].__init__()
    yield summarizing[0]
    summarizing[0].may_answer.set()


@pytest.fixture
def chat(summarizing, name):
    return summarizing[1].session(name)


def said(chat, count, start=0):
    """Each session says its own name, since the server remembers summaries by their source."""
    return turns(count, start, f" {chat.name}{PADDING}")


def test_the_boundary_holds_across_compressions(chat, model):
    chat.append(said(chat, 6, 1))
    assert chat.compress(keep_recent=4).summary == ctxsvc.Summary("m1 m2", covers=2, made_at=6)
    chat.append(said(chat, 2, 7))
    summary = chat.compress(keep_recent=2).summary
    assert (summary.text, summary.covers) == ("m1 m2 m3 m4 m5 m6", 6)
    assert model.sources[1].startswith("m1 m2\n")
    assert chat.messages() == said(chat, 8, 1)


def test_a_summary_that_gains_nothing_is_refused_and_not_asked_for_again(chat, model):
    chat.append([{"role": "system", "content": PADDING * 2}, *turns(2)])
    model.answer = "It goes on and on. " * 6
    for _ in range(3):
        compressed = chat.compress(keep_recent=1)
        assert compressed.summary is None
        assert "no smaller" in compressed.warnings[-1]
    assert len(model.sources) == 1


def test_an_empty_reply_is_never_stored_and_long_input_goes_in_pieces(chat, model):
    chat.append(said(chat, 14))
    model.answer = ""
    compressed = chat.compress(keep_recent=13)
    assert "invoice" in compressed.summary.text
    assert "summarizer failed" in compressed.warnings[0]
    model.__init__()
    assert chat.compress(keep_recent=0).summary.text.endswith(
        " ".join(f"m{n}" for n in range(1, 14))
    )
    assert len(model.sources) > 2


def test_the_background_covers_each_message_once_and_selections_reuse_it(chat, model):
    chat.create(strategy="summary", options=OPTIONS)
    for message in said(chat, 25):
        chat.append(message)
    eventually(lambda: not chat.should_compress())
    asked, selection = len(model.sources), chat.select()
    covers = selection.summary.covers
    assert selection.summary == chat.info().summary
    assert selection.summary.text.split() == [f"m{n}" for n in range(covers)]
    assert selection.messages[1:] == said(chat, 25)[covers:]
    assert len(model.sources) == asked


def test_an_adaptive_selection_finds_its_summary_ready(chat, model):
    chat.create(strategy="adaptive")
    chat.append(said(chat, 31))
    eventually(lambda: chat.info().summary)
    chat.append(said(chat, 22, 31))  # 27 after the summary, which should_compress lets pass
    eventually(lambda: chat.info().summary.covers == 48)
    asked = len(model.sources)
    assert chat.select().summary == chat.info().summary
    assert len(model.sources) == asked


@pytest.mark.parametrize("in_background", [True, False])
def test_a_slow_model_holds_up_no_write_and_never_stores_text_that_has_gone(
    chat, model, in_background
):
    model.may_answer.clear()
    chat.create(strategy="summary" if in_background else "stable", options=OPTIONS)
    ids = chat.append(said(chat, 7)).ids
    with ThreadPoolExecutor() as pool:
        if not in_background:
            pool.submit(chat.compress, keep_recent=2)
        eventually(lambda: model.sources)
        chat.edit(ids[0], said(chat, 1, 98)[0])
        model.may_answer.set()
    assert eventually(lambda: chat.info().summary).text == "m98 m1 m2 m3 m4"


def test_a_tool_round_is_not_split_by_the_boundary(client, name):
    call = {"id": "x", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    result = {"role": "tool", "tool_call_id": "x", "content": PADDING}
    chat = client.session(name)
    chat.append([*turns(3, 0, PADDING), {"role": "assistant", "tool_calls": [call]}, result])
    assert chat.compress(keep_recent=1).summary.covers == 3


def test_text_that_is_taken_back_leaves_no_trace(tmp_path):
    secret = user("The passphrase is zanzibar.")
    erasures = {
        "edit": lambda chat: chat.edit("secret", user("Never mind.")),
        "remove": lambda chat: chat.remove("secret"),
        "rewind": lambda chat: chat.rewind(None),
        "delete": lambda chat: chat.delete(),
        "expire": lambda chat: server.clock.advance(60),
    }
    with Server(store=f"sqlite:///{tmp_path}/store.db") as server, server.client() as client:
        for how, erase in erasures.items():
            chat = client.session(how)
            chat.append(secret, ids=["secret"])
            chat.append(turns(8, 1, PADDING))
            chat.update(ttl=60 if how == "expire" else 0)
            assert "zanzibar" in chat.compress(keep_recent=2).summary.text
            assert 0 in chat.select(query="zanzibar", max_tokens=400).kept
            erase(chat)
            if how != "delete":
                assert "zanzibar" not in repr(first(2, chat.watch(after_revision=0)))
            if how == "expire":
                chat.create()
            chat.append(turns(8, 9, PADDING))
            recalled = chat.select(query="zanzibar", max_tokens=400, explain=True)
            assert not any(each.parts.get("message") for each in recalled.decisions)
            assert "zanzibar" not in repr([recalled, chat.info(), chat.compress(), chat.records()])
        server.stop()
    held = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"Never mind." in held
    assert b"zanzibar" not in held
