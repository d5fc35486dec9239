from dataclasses import dataclass, field

import numpy as np
import pytest

from ctxsvc.adapters.models.caching import CachedEmbedder, CachedSummarizer
from ctxsvc.adapters.models.embedders import SuppliedVectors
from ctxsvc.adapters.models.endpoint_embedder import EndpointEmbedder
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.outside_models import ModelFailure
from tests.mock_endpoint import MockEndpoint, Reply, embeddings_by

BY_LENGTH = embeddings_by(lambda text: [len(text), 1])


@dataclass
class Recorder:
    """Equal to any other with the same history, and unhashable, as a user's own model may be."""

    answers: list = field(default_factory=list)
    width: int = 2
    calls: list = field(default_factory=list)

    def embed(self, texts):
        return self._answer(texts, [[len(text)] * self.width for text in texts])

    def summarize(self, passages, max_tokens):
        return self._answer(passages, f"{len(passages)} in {max_tokens}")

    def _answer(self, texts, usual):
        self.calls.append(list(texts))
        answer = self.answers.pop() if self.answers else usual
        if isinstance(answer, Exception):
            raise answer
        return answer


@pytest.fixture
def cache():
    return ByteCache(2**20)


def test_only_misses_are_embedded_and_once_each(cache):
    model = Recorder()
    CachedEmbedder(model, cache, "t").embed(["a", "bb", "a"])[:] = 0
    for _ in range(2):
        vectors = CachedEmbedder(model, cache, "t").embed(["bb", "cc\ud800", "a", "cc\ud800"])
        assert vectors[:, 0].tolist() == [2, 3, 1, 3]
    assert model.calls == [["a", "bb"], ["cc\ud800"]]


@pytest.mark.parametrize(
    ("fault", "timeout"),
    [pytest.param(Reply(delay=30), 3, marks=pytest.mark.timed), (Reply(status=403), 60)],
    ids=["timeout", "refusal"],
)
def test_batches_that_finished_before_a_failure_are_kept(cache, fault, timeout):
    texts = ["x" * n for n in range(7)]
    with MockEndpoint(BY_LENGTH, BY_LENGTH, fault, BY_LENGTH) as server:
        model = EndpointEmbedder(server.url, "small", batch_size=2, timeout=timeout)
        with pytest.raises(ModelFailure):
            CachedEmbedder(model, cache, "t").embed(texts)
        assert CachedEmbedder(model, cache, "t").embed(texts)[:, 0].tolist() == list(range(7))
    assert [request.json["input"] for request in server.requests[3:]] == [texts[5:]]


def test_a_subclass_is_asked_through_its_own_embed(cache):
    class Prefixed(EndpointEmbedder):
        def embed(self, texts):
            return super().embed([f"query: {text}" for text in texts])

    with MockEndpoint(BY_LENGTH) as server:
        CachedEmbedder(Prefixed(server.url, "small"), cache, "t").embed(["a"])
    assert server.requests[0].json["input"] == ["query: a"]


def test_tenants_models_and_tasks_share_nothing(cache):
    first, second = Recorder(), Recorder()
    for model, scope in [(first, "t"), (first, "u"), (second, "t")] * 2:
        CachedEmbedder(model, cache, scope).embed(["a"])
        CachedSummarizer(model, cache, scope).summarize(["a"], 9)
    assert (len(first.calls), len(second.calls)) == (4, 2)


def test_a_new_model_never_gets_a_discarded_ones_vectors(cache):
    for width in range(1, 30):
        assert CachedEmbedder(Recorder(width=width), cache, "t").embed(["a"]).shape == (1, width)


def test_a_cache_too_small_for_the_call_still_answers():
    small = ByteCache(2000)
    vectors = CachedEmbedder(Recorder(), small, "t").embed(["x" * n for n in range(50)])
    assert vectors[:, 0].tolist() == list(range(50))
    assert 0 < len(small) < 50


@pytest.mark.parametrize("bad", [ModelFailure("down"), [], [[]], [[np.nan]], [[1], [2]], None])
def test_bad_vectors_are_not_cached(cache, bad):
    embedder = CachedEmbedder(Recorder([bad]), cache, "t")
    with pytest.raises(ModelFailure):
        embedder.embed(["a"])
    assert embedder.embed(["a"]).tolist() == [[1, 1]]


def test_a_model_that_changes_width_fails_once(cache):
    model = Recorder()
    embedder = CachedEmbedder(model, cache, "t")
    embedder.embed(["a"])
    model.width = 3
    with pytest.raises(ModelFailure, match="changed in length"):
        embedder.embed(["a", "b"])
    assert embedder.embed(["a", "b"]).shape == (2, 3)


def test_supplied_vectors_keep_their_positions(cache):
    embedder = CachedEmbedder(SuppliedVectors([[1], [2]], [3]), cache, "t")
    assert embedder.embed(["same"] * 3).tolist() == [[1], [2], [3]]


def test_a_summary_is_reused_only_for_the_same_passages_and_size(cache):
    model = Recorder()
    asked = [(["ab"], 9), (["a", "b"], 9), (["ab"], 8)] * 2
    summaries = [CachedSummarizer(model, cache, "t").summarize(*call) for call in asked]
    assert summaries == ["1 in 9", "2 in 9", "1 in 8"] * 2
    assert len(model.calls) == 3


@pytest.mark.parametrize("bad", [ModelFailure("down"), "", " \n", None])
def test_a_failed_or_empty_summary_is_not_cached(cache, bad):
    summarizer = CachedSummarizer(Recorder([bad]), cache, "t")
    with pytest.raises(ModelFailure):
        summarizer.summarize(["a"], 9)
    assert summarizer.summarize(["a"], 9) == "1 in 9"
