"""Nothing waits behind a call that is waiting for a model, and no stale work is stored."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

import ctxsvc
from ctxsvc import Card
from tests.mock_endpoint import MockEndpoint, Reply, chat_reply, embeddings_by
from tests.server.probes import MeteredServer, eventually, user
from tests.sessions.talk import turns

# It is how a search says that it fell back to keywords.
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

PADDING = " was said at some length about the invoice." * 8
SUMMARIZED = {"strategy": "summary", "options": {"summary": {"summary_threshold": 6}}}


class Models:
    """An embedder that knows a kitten is a cat, and a summarizer."""

    def __init__(self):
        self.asked, self.meanwhile, self.fails = [], None, False
        self.may_answer = threading.Event()
        self.may_answer.set()

    @staticmethod
    def is_query(request):
        """Most texts that are embedded in the background must not set off more writes."""
        return request.json["input"][-1].startswith(("cat", "my kitten", "new "))

    def __call__(self, request):
        self.asked.append(request)
        self.may_answer.wait(300)
        if self.meanwhile and ("messages" in request.json or self.is_query(request)):
            self.meanwhile()
        if self.fails:
            return Reply(status=401)
        if "input" not in request.json:
            return chat_reply("The model's words.")
        is_feline = lambda text: "kitten" in text or "cat" in text.split()  # noqa: E731
        return embeddings_by(lambda text: [is_feline(text) + 0.0, 1.0 - is_feline(text)])(request)


@pytest.fixture(scope="module")
def running():
    models = Models()
    with MockEndpoint(models) as endpoint:
        settings = {
            f"{kind}_{name}": value
            for kind in ("embedder", "summarizer")
            for name, value in {"url": endpoint.url, "model": "gpt-4o", "timeout": 60}.items()
        }
        with MeteredServer(**settings) as server:
            yield models, server
            assert "internal error" not in server.log


@pytest.fixture
def server(running):
    return running[1]


@pytest.fixture
def models(running):
    models, server = running
    yield models
    models.may_answer.set()
    models.__init__()
    eventually(server.is_idle)  # or the next test would see this one's jobs
    models.asked.clear()


@pytest.fixture
def things(server, client, models, name):
    """Each says its own name, since the server remembers what a model has answered."""
    chat, cards = client.session(name), client.cards(name)
    chat.append(turns(13, padding=f" {name}{PADDING}"))
    texts = {"pet": "a kitten", "bill": "an invoice"}
    cards.put([Card(key, f"{text} {name}{PADDING}", created_at=0) for key, text in texts.items()])
    eventually(server.is_idle)  # their vectors are made in the background
    assert len(models.asked) == 2
    models.asked.clear()
    return chat, cards


WAITS = {
    "search": lambda client, chat, cards: cards.search(uuid.uuid4().hex),
    "compact": lambda client, chat, cards: cards.compact(below=9),
    "a dry run": lambda client, chat, cards: cards.compact(below=9, dry_run=True),
    "recall": lambda client, chat, cards: chat.select(query=uuid.uuid4().hex, max_tokens=300),
    "summary": lambda client, chat, cards: chat.select(**SUMMARIZED),
    "compress": lambda client, chat, cards: chat.compress(keep_recent=2),
    "assemble cards": lambda client, chat, cards: client.assemble(
        session=chat.name, cards=cards.name, query=uuid.uuid4().hex, strategy="stable"
    ),
    "assemble a summary": lambda client, chat, cards: client.assemble(
        session=chat.name, **SUMMARIZED
    ),
    "assemble a list": lambda client, chat, cards: client.assemble(
        [user(uuid.uuid4().hex)], cards=cards.name
    ),
}


@pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)
def test_reads_and_writes_go_on_while_a_model_hangs(server, client, models, things, name, wait):
    models.may_answer.clear()
    with ThreadPoolExecutor(6) as pool, server.client() as other:
        try:
            waiting = [pool.submit(wait, client, *things) for _ in range(6)]
            eventually(lambda: len(models.asked) == 6)  # so none is in line behind another
            assert other.cards(name).get("pet").id == "pet"
            other.cards(name).record_access(["bill"])
            assert other.session(name).info().message_count == 13
            other.session(name).update(max_tokens=5000)
            assert not any(each.done() for each in waiting)
        finally:
            models.may_answer.set()
        assert not any("failed" in str(getattr(each.result(), "warnings", "")) for each in waiting)


def test_a_search_ends_by_meaning_while_cards_keep_coming(models, things):
    cards = things[1]
    models.meanwhile = lambda: cards.put([Card(key := uuid.uuid4().hex, f"new {key}")])
    found = cards.search("cat")
    models.meanwhile = None
    assert found[0].card.id == "pet" and cards.info().card_count > 3


def test_a_model_that_fails_is_asked_once(client, models, things, name):
    models.fails = True
    context = client.assemble(session=name, cards=name, query="invoice", max_tokens=600)
    assert "keywords were used" in context.warnings[0]
    assert len(models.asked) == 1


def test_compaction_never_stores_the_summary_of_a_text_that_has_gone(models, things, name):
    cards = things[1]

    def rewrite():
        models.meanwhile = None
        cards.put([Card("pet", "A short one.")])

    models.meanwhile = rewrite
    cards.compact(below=9)
    assert (cards.get("pet").text, cards.get("pet").summary) == ("A short one.", "")
    assert cards.get("bill").summary == "The model's words."
    assert sum("messages" in each.json for each in models.asked) == 2


def test_compress_gives_up_on_a_message_that_keeps_being_edited(models, things):
    chat = things[0]
    first = chat.records()[0].id
    models.meanwhile = lambda: chat.edit(first, user(f"{uuid.uuid4().hex}{PADDING}"))
    with pytest.raises(ctxsvc.RevisionConflict, match="changed during each of 3 tries"):
        chat.compress(keep_recent=2)
    summaries = [each for each in models.asked if "messages" in each.json]
    assert (len(summaries), chat.info().summary) == (3, None)


def test_a_selection_ends_while_what_it_summarizes_keeps_being_edited(models, things):
    chat = things[0]
    first = chat.records()[0].id
    models.meanwhile = lambda: chat.edit(first, user(f"{uuid.uuid4().hex}{PADDING}"))
    selection = chat.select(**SUMMARIZED)
    assert "kept changing" in selection.warnings[0]
    assert "invoice" in selection.summary.text


def test_a_library_is_free_while_a_request_is_embedded_and_keeps_its_vectors(server, models, name):
    prompts = [ctxsvc.Prompt("pets", "x", summary=f"a cat {name}"), ctxsvc.Prompt("bills", "x")]
    with server.client() as client:
        library, seen = client.library(name), []
        library.put(prompts)
        models.meanwhile = lambda: seen.append(library.info().prompt_count)
        match = library.match(query="my kitten")
        assert [entry.name for entry in match.full_content] == ["pets"] and seen == [2]
        before = len(models.asked)
        assert client.match_prompts([], prompts, "my kitten") == match
        assert not library.match(query="thanks!").full_content
        assert [each.json["input"] for each in models.asked[before:]] == [["thanks!"]]
        models.fails = True
        match = library.match(query="my bills")
        assert [entry.name for entry in match.full_content] == ["bills"]
        assert "the embedder failed" in match.warnings[0]
