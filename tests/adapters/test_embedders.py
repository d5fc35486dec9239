import sys
import threading
from contextvars import copy_context

import numpy as np
import pytest

from ctxsvc.adapters.models.embedders import SuppliedVectors
from ctxsvc.adapters.models.endpoint_embedder import EndpointEmbedder
from ctxsvc.adapters.models.onnx_embedder import OnnxEmbedder
from ctxsvc.adapters.models.tokenizers import openai_encoding
from ctxsvc.base.cancellation import Abandoned, abandoned
from ctxsvc.base.outside_models import ModelFailure
from ctxsvc.errors import InvalidArgument
from tests.adapters.word_tokenizer import write_word_tokenizer
from tests.mock_endpoint import MockEndpoint, Reply, embeddings_by

MINILM = "Xenova/all-MiniLM-L6-v2"
BY_LENGTH = embeddings_by(lambda text: [len(text), 1])


def test_supplied_vectors_come_back_by_position_with_the_query_last():
    vectors = SuppliedVectors([[1, 2], [3, 4]], [[5, 6]]).embed(["a", "a", "a"])
    assert vectors.dtype == np.float32
    assert vectors.tolist() == [[1, 2], [3, 4], [5, 6]]
    assert SuppliedVectors([], [5, 6]).messages.shape == (0, 2)


@pytest.mark.parametrize(
    ("messages", "query", "field", "row"),
    [
        ([[1, 2], [3]], [1, 2], "messages", 1),
        ([[1, 2], None], [1, 2], "messages", 1),
        ([["1", "2"]], [1, 2], "messages", 0),
        ([[True, False]], [1, 2], "messages", 0),
        ([[1, 2]], [True, False], "query", None),
        ([[1, 2], [3, 1e300]], [1, 2], "messages", 1),
        (np.ones((2, 3)), [1, 2], "messages", None),
        (None, [1, 2], "messages", None),
        ([[1, 2]], [1, np.nan], "query", None),
        ([[1, 2]], "text", "query", None),
        ([[]], [], "query", None),
    ],
)
def test_bad_supplied_vectors_name_the_field_and_row(messages, query, field, row):
    with pytest.raises(InvalidArgument) as fault:
        SuppliedVectors(messages, query)
    assert (fault.value.field, fault.value.row) == (field, row)


def test_an_endpoint_that_answers_with_booleans_has_failed():
    booleans = embeddings_by(lambda text: [True, False])
    with MockEndpoint(booleans) as server, pytest.raises(ModelFailure):
        EndpointEmbedder(server.url, "small").embed(["a"])


def test_an_endpoint_is_sent_batches():
    with MockEndpoint(BY_LENGTH) as server:
        embedder = EndpointEmbedder(server.url, "small", batch_size=2)
        vectors = embedder.embed(["x" * n for n in range(1, 6)])
    assert vectors[:, 0].tolist() == [1, 2, 3, 4, 5]
    assert [len(request.json["input"]) for request in server.requests] == [2, 2, 1]
    assert {(r.path, r.json["model"]) for r in server.requests} == {("/v1/embeddings", "small")}


@pytest.mark.parametrize("word", [" 7", " international"], ids=["many tokens", "many bytes"])
def test_a_batch_stays_within_300_000_tokens_however_they_are_counted(word):
    texts = [f"{n}{word * (3000 + n)}" for n in range(60)]
    with MockEndpoint(BY_LENGTH) as server:
        embedder = EndpointEmbedder(server.url, "small", batch_size=2048, max_text_tokens=8000)
        assert embedder.embed(texts)[:, 0].tolist() == list(map(len, texts))
    assert 2 <= len(server.requests) <= 3
    for sent in (request.json["input"] for request in server.requests):
        assert sum(map(openai_encoding("cl100k_base").count, sent)) <= 300_000
        assert sum(map(len, sent)) / 4 <= 300_000


def test_short_texts_are_sent_without_loading_a_vocabulary(monkeypatch):
    asked = []
    monkeypatch.setattr(
        "ctxsvc.adapters.models.endpoint_embedder.openai_encoding",
        lambda name: asked.append(name) or openai_encoding(name),
    )
    with MockEndpoint(BY_LENGTH) as server:
        embedder = EndpointEmbedder(server.url, "small", max_text_tokens=8)
        assert embedder.embed(["a b c d.", "éééé"])[:, 0].tolist() == [8, 4]
        assert not asked
        assert embedder.embed(["𒀀" * 8])[0, 0] < 8  # few characters, but many tokens


def test_blank_texts_get_zeros_and_are_not_sent():
    with MockEndpoint(BY_LENGTH) as server:
        embedder = EndpointEmbedder(server.url, "small")
        assert embedder.embed(["", "abc", " \n"]).tolist() == [[0, 0], [3, 1], [0, 0]]
        assert embedder.embed(["", ""]).tolist() == [[0, 0], [0, 0]]
    assert all(text.strip() for request in server.requests for text in request.json["input"])


def test_long_and_ill_formed_texts_are_made_sendable():
    with MockEndpoint(BY_LENGTH) as server:
        EndpointEmbedder(server.url, "small").embed(["東京" * 10**6, "a\ud800"])
    long, mended = server.requests[0].json["input"]
    assert 1500 < openai_encoding("cl100k_base").count(long) <= 2000
    assert mended == "a\ufffd"


@pytest.mark.parametrize(
    "data",
    [
        [{"index": 1, "embedding": [2]}, {"index": 0, "embedding": [1]}],
        [{"embedding": [1]}, {"index": 1, "embedding": [2]}],
        [{"embedding": [1]}, {"embedding": [2]}],
    ],
)
def test_vectors_are_put_in_the_order_of_their_texts(data):
    with MockEndpoint(Reply({"data": data})) as server:
        assert EndpointEmbedder(server.url, "small").embed(["a", "b"]).tolist() == [[1], [2]]


@pytest.mark.parametrize(
    "reply",
    [
        Reply(None),
        Reply({"data": []}),
        Reply({"data": ["a", "b"]}),
        Reply({"data": [{"embedding": [1]}]}),
        Reply({"data": [{"index": 1, "embedding": [1]}] * 2}),
        *(embeddings_by(lambda _, bad=bad: bad) for bad in ([], [None], [1e300], "AAAA", [[1]])),
        embeddings_by(lambda text: [1] * len(text)),
    ],
)
def test_a_malformed_reply_is_a_model_failure(reply):
    with MockEndpoint(reply) as server, pytest.raises(ModelFailure, match="vector for each"):
        EndpointEmbedder(server.url, "small").embed(["a", "bb"])


def test_batches_of_different_widths_are_a_model_failure():
    with (
        MockEndpoint(embeddings_by(lambda text: [1] * len(text))) as server,
        pytest.raises(ModelFailure, match="different lengths"),
    ):
        EndpointEmbedder(server.url, "small", batch_size=1).embed(["a", "bb"])


def test_one_deadline_covers_all_batches():
    with (
        MockEndpoint(Reply({"data": [{"embedding": [1]}]}, delay=0.1)) as server,
        pytest.raises(ModelFailure, match="timeout"),
    ):
        EndpointEmbedder(server.url, "small", batch_size=1, timeout=0.4).embed(["a"] * 20)


@pytest.fixture(scope="module")
def minilm_files():
    pytest.importorskip("onnxruntime", reason="the embeddings extra is not installed")
    hub = pytest.importorskip("huggingface_hub", reason="the embeddings extra is not installed")
    try:
        return [hub.hf_hub_download(MINILM, name) for name in ("tokenizer.json", "onnx/model.onnx")]
    except Exception as error:
        pytest.skip(f"the Hugging Face hub did not give {MINILM} ({type(error).__name__})")


@pytest.fixture(scope="module")
def minilm(minilm_files):
    return OnnxEmbedder(MINILM)


def test_a_local_model_puts_like_meanings_together(minilm):
    vectors = minilm.embed(["Rates rose again.", "My puppy is unwell.", "Is the dog sick?"])
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    unrelated, related, _ = vectors @ vectors[-1]
    assert related > unrelated + 0.3


def test_a_vector_does_not_depend_on_its_batch(minilm):
    texts = ["", "\ud800", *(f"note {n} " * (n * 7 % 23) for n in range(20))]
    alone = np.vstack([minilm.embed([text]) for text in texts])
    np.testing.assert_allclose(minilm.embed(texts), alone, atol=1e-5)
    assert minilm.embed([]).shape == (0, 384)


def test_a_long_text_is_embedded_by_its_start(minilm):
    vectors = minilm.embed(["word " * 300, "word " * 300 + "other " * 10**6])
    np.testing.assert_allclose(vectors[0], vectors[1], atol=1e-5)


def test_a_folder_serves_as_well_as_a_name(minilm, minilm_files, tmp_path):
    for name, target in zip(("tokenizer.json", "model.onnx"), minilm_files, strict=True):
        (tmp_path / name).symlink_to(target)
    embedder = OnnxEmbedder(tmp_path, max_text_tokens=600)
    np.testing.assert_allclose(embedder.embed(["hello"]), minilm.embed(["hello"]), atol=1e-5)
    with pytest.raises(ModelFailure, match="max_text_tokens"):
        embedder.embed(["word " * 600])


def test_a_local_model_stops_when_its_caller_has_gone(minilm):
    gone = threading.Event()
    gone.set()
    context = copy_context()
    context.run(abandoned.set, gone)
    with pytest.raises(Abandoned):
        context.run(minilm.embed, ["hello"])


def test_a_folder_without_a_working_model_says_what_is_wrong(tmp_path):
    pytest.importorskip("onnxruntime", reason="the embeddings extra is not installed")
    write_word_tokenizer(tmp_path / "tokenizer.json")
    with pytest.raises(InvalidArgument, match=r"has no onnx/model\.onnx"):
        OnnxEmbedder(tmp_path)
    (tmp_path / "model.onnx").write_text("not a model")
    with pytest.raises(InvalidArgument, match="does not run"):
        OnnxEmbedder(tmp_path)
    with pytest.raises(InvalidArgument, match="is not a folder"):
        OnnxEmbedder(tmp_path / "absent")


def test_a_missing_runtime_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InvalidArgument, match=r"ctxsvc\[embeddings\]"):
        OnnxEmbedder(tmp_path)
