"""VectorMatrix are made once, in the background, and follow their texts."""

import asyncio
import math
import threading
import time
import warnings
import zlib
from itertools import cycle

import numpy as np
import pytest

from ctxsvc import Card
from ctxsvc.adapters.stores import open_store
from ctxsvc.search.matrix import HELD, VectorMatrix
from ctxsvc.state.cards.collection import Collection
from ctxsvc.state.cards.stored import Stats, card_item, texts_json
from ctxsvc.state.store import Key, StoredVectors
from ctxsvc.testing import Server
from tests.mock_endpoint import MockEndpoint, Reply, embeddings_by
from tests.server.probes import MeteredServer, eventually, user

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

TEXTS = {f"k{n}": "a kitten" if n == 70 else f"invoice {n}" for n in range(300)}


class Embedder:
    """It knows that a kitten is a cat."""

    def __init__(self):
        self.texts, self.padding, self.fails = [], [], False
        self.most_texts = math.inf
        self.gate = threading.Event()
        self.gate.set()

    def __call__(self, request):
        self.gate.wait(60)
        if self.fails or len(self.texts) >= self.most_texts:
            return Reply(status=401)
        self.texts += request.json["input"]
        return embeddings_by(self._vector)(request)

    def _vector(self, text):
        return [*([3, 0] if "kitten" in text or text == "cat" else [0, 2]), *self.padding]


@pytest.fixture
def embedder():
    with MockEndpoint(model := Embedder()) as endpoint:
        model.settings = {"embedder_url": endpoint.url, "embedder_model": "small"}
        yield model
        model.gate.set()


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    is_file = request.param == "sqlite"
    return f"sqlite:///{tmp_path}/store.db" if is_file else request.getfixturevalue("postgres_url")


def stored(url, kind="collection", model="small"):
    """The keys that have a vector."""

    async def read():
        store = await open_store(url)
        thing = await store.version(Key("default", kind, "x"))
        vectors = await store.vectors(thing.id, model, list(TEXTS))
        await store.close()
        return {list(TEXTS)[place] for place in vectors.places}

    return asyncio.run(read())


def fill(client):
    client.cards("x").put([Card(key, text) for key, text in TEXTS.items()])
    roles = zip(cycle(["user", "assistant"]), TEXTS.values())
    messages = [{"role": role, "content": text} for role, text in roles]
    client.session("x").append(messages, ids=list(TEXTS))


def cats(client):
    return [hit.card.id for hit in client.cards("x").search("cat") if hit.relevance > 0.4]


def recalled(client):
    selection = client.session("x").select(query="cat", max_tokens=90)
    return user("a kitten") in selection.messages, selection.warnings


def is_quiet(search):
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        search()
    return not heard


def test_keywords_serve_until_vectors_are_ready_and_a_restart_embeds_only_the_query(embedder, url):
    embedder.gate.clear()
    with MeteredServer(store=url, **embedder.settings) as server, server.client() as client:
        fill(client)
        assert server.metric("jobs_in_progress") == 2
        with pytest.warns(RuntimeWarning, match="300 texts are not ready yet; keywords were used"):
            assert client.cards("x").search("invoice 7")[0].card.id == "k7"
        assert "not ready yet" in recalled(client)[1][0]
        embedder.gate.set()
        eventually(lambda: stored(url) == stored(url, "session") == TEXTS.keys())
        assert (client.cards("x").info().revision, client.session("x").info().revision) == (1, 1)
        server.kill()
        server.start()
        embedder.texts.clear()
        assert (cats(client), recalled(client)) == (["k70"], (True, []))
        assert embedder.texts == ["cat"]


def test_vectors_follow_their_texts_on_every_replica(embedder, url):
    with (
        MeteredServer(store=url, **embedder.settings) as server,
        server.client() as client,
        Server(store=url) as plain,
        plain.client() as writer,
    ):
        fill(client)
        eventually(server.is_idle)
        assert stored(url) == stored(url, "session") == TEXTS.keys()
        cards, chat, gone = writer.cards("x"), writer.session("x"), list(TEXTS)[:60]
        cards.remove(gone)
        cards.put(
            [Card("k70", "a dog"), Card("k80", "my kitten"), Card("k90", "invoice 90", always=True)]
        )
        cards.record_access("k100")
        chat.remove(gone)
        chat.edit("k70", user("a dog"))
        chat.edit("k80", user("a kitten"))
        assert stored(url) == stored(url, "session") == TEXTS.keys() - {*gone, "k70", "k80"}
        embedder.texts.clear()
        assert (cats(client), recalled(client)) == (["k80"], (True, []))
        assert set(embedder.texts) <= {"cat", "a dog", "my kitten", "a kitten"}
        eventually(lambda: stored(url) == TEXTS.keys() - gone)
        cards.delete()
        assert not stored(url)


def test_another_model_makes_its_own_and_a_failure_is_told(embedder, tmp_path):
    url = f"sqlite:///{tmp_path}/store.db"
    with Server(store=url, **embedder.settings) as server, server.client() as client:
        fill(client)
        eventually(lambda: stored(url) == TEXTS.keys())
    embedder.fails = True
    settings = embedder.settings | {"embedder_model": "large"}
    with Server(store=url, **settings) as server, server.client() as client:
        assert not is_quiet(lambda: cats(client))
        eventually(lambda: "vectors could not be made" in server.log)
        with pytest.warns(RuntimeWarning, match="not ready yet, since the embedder failed .*401"):
            cats(client)
        embedder.fails = False
        eventually(lambda: is_quiet(lambda: cats(client)))
        eventually(lambda: stored(url, model="large") == stored(url) == TEXTS.keys())
        # The model behind the same name changes its width.
        embedder.padding = [0]
        server.restart()
        assert not is_quiet(lambda: cats(client))
        eventually(lambda: is_quiet(lambda: cats(client)))
        assert cats(client) == ["k70"]


def test_a_session_that_cannot_use_vectors_makes_none(embedder):
    with MeteredServer(**embedder.settings) as server, server.client() as client:
        client.session("x").create(strategy="stable")
        client.session("x").append([user("private")])
        client.cards("x").put([Card("later", "shared")])
        eventually(server.is_idle)
        assert embedder.texts == ["shared"]


def test_batches_that_were_finished_before_a_failure_are_kept(embedder, tmp_path):
    url, embedder.most_texts = f"sqlite:///{tmp_path}/store.db", 96
    with Server(store=url, **embedder.settings) as server, server.client() as client:
        client.cards("x").put([Card(key, text) for key, text in TEXTS.items()])
        eventually(lambda: "vectors could not be made" in server.log)
        assert len(stored(url)) == 96


def test_a_model_that_changes_its_width_while_the_server_runs_is_asked_once_more(embedder):
    with Server(**embedder.settings) as server, server.client() as client:
        client.cards("x").put([Card(key, text) for key, text in TEXTS.items()])
        eventually(lambda: len(embedder.texts) == 300 and is_quiet(lambda: cats(client)))
        embedder.padding = [0]
        assert not is_quiet(lambda: client.cards("x").search("a new query"))
        # The old query and the last few cards are still in the cache, at the old width.
        eventually(lambda: embedder.texts.count("invoice 299") > 1)
        eventually(lambda: is_quiet(lambda: cats(client)))
        assert cats(client) == ["k70"] and embedder.texts.count("invoice 0") == 2


@pytest.mark.timed
def test_large_collections_do_not_keep_a_small_one_waiting(embedder):
    embedder.gate.clear()
    with Server(**embedder.settings) as server, server.client() as client:
        for name in "abcd":
            client.cards(name).put([Card(f"k{n}", f"{name} {n}") for n in range(1000)])
        client.cards("small").put([Card("k", "small")])
        time.sleep(0.1)  # for its job to join the line
        embedder.gate.set()
        eventually(lambda: "small" in embedder.texts)
        assert embedder.texts.index("small") < 2500


def test_asking_what_is_lacking_copies_no_vectors():
    """It is asked on the event loop."""
    vectors = VectorMatrix()
    vectors.before(HELD, 1000)
    vectors.put(range(1000), np.ones((1000, 384), np.float32))
    size = vectors.nbytes
    assert vectors.before(HELD, 2000).tolist() == list(range(1000, 2000))
    assert vectors.nbytes - size < 2000
    vectors.forget(1500)
    vectors.keep(np.arange(999, 2000))
    assert vectors.products(np.ones(384, np.float32), 1001).tolist() == [384] + [0] * 1000


def test_only_stored_vectors_of_the_present_text_and_width_are_taken():
    texts = ["odd", "first", "reworded", "wide", " ", "absent", "last"]
    cards, stats = Collection(None, "x"), Stats(0, 0, 0, 0, 0, 0, 0)
    stored_texts = [texts_json(text, "", "", (), "", "") for text in texts]
    cards.apply([card_item(f"k{n}", n, stats, each) for n, each in enumerate(stored_texts)], [])
    floats = {1: [1, 0], 2: [1, 1], 3: [1, 1, 1], 4: [1, 1], 6: [0, 3]}
    bodies = {0: b"12345"} | {row: np.array(each, "<f4").tobytes() for row, each in floats.items()}
    checksums = [zlib.crc32(texts[row].encode()) + (row == 2) for row in bodies]
    sizes, joined = list(map(len, bodies.values())), b"".join(bodies.values())
    cards.take_stored(cards.rows_before(HELD), StoredVectors([*bodies], checksums, sizes, joined))
    assert cards.rows_before(HELD).tolist() == [0, 2, 3, 5]
    assert cards.vectors.products(np.ones(2, np.float32), 7).tolist() == [0, 1, 0, 0, 0, 0, 3]
