"""Embedders that take only so many texts, or so much text, or not every text."""

import time
import warnings
from dataclasses import dataclass, field

import pytest

import ctxsvc
from ctxsvc.adapters.models.embedders import batches_of
from ctxsvc.adapters.models.endpoint_embedder import EndpointEmbedder
from ctxsvc.base.outside_models import ModelFailure
from ctxsvc.testing import Server
from tests.mock_endpoint import MockEndpoint, Reply, embeddings_by

TEXTS = ["x" * size for size in range(1, 65)]


def refusing(is_refused, status=400, vector_of=lambda text: [len(text), 1]):
    def step(request):
        refused = is_refused(request.json["input"])
        return Reply({"error": "no"}, status) if refused else embeddings_by(vector_of)(request)

    return MockEndpoint(step)


def sizes(endpoint):
    return [len(request.json["input"]) for request in endpoint.requests]


@pytest.mark.parametrize("status", [400, 413, 422])
def test_a_refused_batch_is_split_and_the_size_remembered(status):
    with refusing(lambda texts: len(texts) > 10, status) as endpoint:
        embedder = EndpointEmbedder(endpoint.url, "m")
        assert embedder.embed(TEXTS)[:, 0].tolist() == list(range(1, 65))
        assert sizes(endpoint) == [32, 1, 16, *[8] * 8]
        endpoint.requests.clear()
        embedder.embed(TEXTS)
        assert sizes(endpoint) == [8] * 8


def test_a_size_that_long_texts_lowered_grows_again():
    with refusing(lambda texts: sum(map(len, texts)) > 100, 413) as endpoint:
        embedder = EndpointEmbedder(endpoint.url, "m", batch_size=2)
        assert embedder.embed(["x" * 90, "x" * 91])[:, 0].tolist() == [90, 91]
        embedder.embed(["x"] * 110)
        assert sizes(endpoint)[-1] == 2


@pytest.mark.parametrize(
    ("status", "asked"), [(401, [32]), (403, [32]), (404, [32]), (503, [32] * 3), (400, [32, 1])]
)
def test_a_fault_that_is_not_of_the_input_splits_nothing(status, asked):
    with refusing(lambda _: True, status) as endpoint:
        with pytest.raises(ModelFailure, match=str(status)):
            EndpointEmbedder(endpoint.url, "m").embed(TEXTS)
        assert sizes(endpoint) == asked


def test_a_text_that_is_too_long_is_embedded_by_its_start():
    with refusing(lambda texts: max(map(len, texts)) > 600, 413) as endpoint:
        vectors = EndpointEmbedder(endpoint.url, "m").embed(["a", "x" * 2000, "abc"])
    assert vectors[:, 0].tolist() == [1, 500, 3]


def test_one_refused_text_costs_few_requests_and_no_smaller_batches():
    with refusing(lambda texts: TEXTS[4] in texts) as endpoint:
        vectors = EndpointEmbedder(endpoint.url, "m").embed(TEXTS)
    assert vectors[:, 0].tolist() == [0 if size == 5 else size for size in range(1, 65)]
    assert (len(endpoint.requests), sizes(endpoint)[-1]) == (15, 32)


def test_an_endpoint_that_refuses_every_real_text_is_soon_left_alone():
    with refusing(lambda texts: "x" in texts[0]) as endpoint:
        with pytest.raises(ModelFailure, match="one text after another"):
            EndpointEmbedder(endpoint.url, "m").embed(TEXTS)
        assert len(endpoint.requests) < 25


@dataclass
class TakesTen:
    error: Exception
    sizes: list = field(default_factory=list)

    def embed(self, texts):
        self.sizes.append(len(texts))
        if len(texts) > 10:
            raise self.error
        return [[len(text), 1] for text in texts]


def test_a_callers_own_embedder_is_split_too():
    embedder = TakesTen(ValueError("at most 10 texts"))
    for turn in ("one", "two"):
        embedder.sizes.clear()
        messages = [{"role": "user", "content": f"{turn} {text}"} for text in TEXTS]
        options = {"strategy": "relevance", "query": "x", "embedder": embedder}
        assert ctxsvc.select(messages, max_tokens=200, **options).warnings == []
    assert 1 < max(embedder.sizes) <= 10


class APITimeoutError(Exception):
    pass


class AuthenticationError(Exception):
    status_code = 401


@pytest.mark.parametrize("error", [ConnectionError(), APITimeoutError(), AuthenticationError()])
def test_a_callers_own_embedder_is_asked_once_in_an_outage(error):
    embedder = TakesTen(error)
    with pytest.raises(type(error)):
        list(batches_of(embedder, TEXTS))
    assert embedder.sizes == [64]


def test_a_server_searches_by_meaning_past_a_small_limit_and_a_refused_card():
    def vector_of(text):
        return [1, 0] if text in ("Owns a spaniel.", "dog") else [0, 1]

    with (
        refusing(lambda texts: len(texts) > 10 or "Refused." in texts, 400, vector_of) as endpoint,
        Server(embedder_url=endpoint.url, embedder_model="m") as server,
        server.client() as client,
    ):
        cards = client.cards("c")
        texts = ["Refused.", *(f"Fact {number}." for number in range(100)), "Owns a spaniel."]
        cards.put(ctxsvc.Card(text, text) for text in texts)
        for _ in range(600):  # until the vectors have been made in the background
            with warnings.catch_warnings(record=True) as said:
                warnings.simplefilter("always")
                hits = cards.search("dog", limit=1)
            if not said:
                break
            time.sleep(0.05)
        assert [hit.card.id for hit in hits] == ["Owns a spaniel."]
        assert cards.search("refused", limit=1)[0].relevance > 0


def test_a_refused_card_among_a_few_is_not_sent_again_and_again():
    with (
        refusing(lambda texts: "Refused." in texts) as endpoint,
        Server(embedder_url=endpoint.url, embedder_model="m") as server,
        server.client() as client,
    ):
        cards = client.cards("c")
        cards.put([ctxsvc.Card("a", "Taken."), ctxsvc.Card("b", "Refused.")])
        for number in range(30):
            assert cards.search(f"query {number}")[0].card.id == "a"
            time.sleep(0.01)  # lets the job in the background have its turn
        with pytest.warns(RuntimeWarning, match="refuses the query"):
            assert cards.search("Refused.")[0].card.id == "b"
        assert sum("Refused." in request.json["input"] for request in endpoint.requests) <= 8
        assert "vectors could not be made" not in server.log
