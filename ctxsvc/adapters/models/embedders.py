"""Embedders: vectors that the caller has, a local ONNX model, or an OpenAI-compatible endpoint."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctxsvc.adapters.models.endpoint import Endpoint
from ctxsvc.adapters.models.tokenizers import (
    fitting_prefix,
    openai_encoding,
    read_tokenizer,
    well_formed,
)
from ctxsvc.base import checks
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.errors import invalid
from ctxsvc.history.outside_models import ModelFailure

Vectors = NDArray[np.float32]

_ONNX_FILES = ("onnx/model.onnx", "model.onnx")
_ONNX_BATCH = 16
# Room for 8,192 dimensions in indented JSON.
_REPLY_BYTES_A_TEXT = 2**19


def _floats(values: Any) -> Vectors | None:
    """A float32 copy, or None unless the values are numbers in a regular shape."""
    try:
        array = np.asarray(values)
    except (TypeError, ValueError):
        return None
    if array.dtype.kind not in "fiu":
        return None
    with np.errstate(over="ignore"):
        return array.astype(np.float32)


def as_vectors(values: Any, count: int) -> Vectors | None:
    """A model's answer as `count` finite rows of one length, or None if it is not that."""
    rows = _floats(values)
    if rows is None or rows.ndim != 2 or len(rows) != count or not rows.size:
        return None
    return rows if np.isfinite(rows).all() else None


class SuppliedVectors:
    """A vector for each message, in order, and one for the query."""

    def __init__(self, messages: ArrayLike, query: ArrayLike) -> None:
        rows, vector = _floats(messages), _floats(query)
        if vector is not None and vector.ndim == 2 and len(vector) == 1:
            vector = vector[0]  # As a model returns a batch of one.
        if vector is None or vector.ndim != 1 or not vector.size:
            raise invalid("query", "is not a vector; give one list of numbers")
        if not np.isfinite(vector).all():
            raise invalid("query", "has a value that is not a finite float32; replace it")
        if rows is not None and rows.shape == (0,):
            rows = rows.reshape(0, len(vector))
        if rows is None or rows.shape[1:] != vector.shape:
            raise invalid(
                "messages",
                f"needs {len(vector)} numbers for each message, as the query has; "
                "embed both with one model",
                row=_first_misfit(messages, vector),
            )
        if not (finite := np.isfinite(rows).all(axis=1)).all():
            raise invalid(
                "messages",
                "has a value that is not a finite float32; replace it",
                row=int(finite.argmin()),
            )
        self.messages: Vectors = rows
        self.query: Vectors = vector

    def embed(self, texts: Sequence[str], /) -> Vectors:
        """The message rows and then the query's, whatever the texts say."""
        return np.vstack([self.messages, self.query])


def _first_misfit(rows: object, query: Vectors) -> int | None:
    for index, row in enumerate(rows if isinstance(rows, list | tuple) else ()):
        vector = _floats(row)
        if vector is None or vector.shape != query.shape:
            return index
    return None


class OnnxEmbedder:
    """A sentence encoder run in process: the mean of its token vectors, at unit length.

    `name_or_folder` is a folder, or else a model on the Hugging Face hub, with `tokenizer.json`
    and `onnx/model.onnx` or `model.onnx`. It is loaded at once. Texts are cut to `max_text_tokens`.
    """

    def __init__(
        self, name_or_folder: str | os.PathLike[str], *, max_text_tokens: int = 256
    ) -> None:
        if not isinstance(name_or_folder, os.PathLike):
            checks.text("embedder", name_or_folder)
        source = os.fspath(name_or_folder)
        self._max_tokens = checks.whole("max_text_tokens", max_text_tokens, least=8)
        try:
            import onnxruntime
            from tokenizers import Truncation

            tokenizer_file = _model_file(source, ["tokenizer.json"])
            model_file = _model_file(source, _ONNX_FILES)
        except ImportError:
            raise invalid(
                "embedder", "a local model needs more packages; pip install 'ctxsvc[embeddings]'"
            ) from None
        self._tokenizer = read_tokenizer(tokenizer_file)
        self._truncation = Truncation(self._max_tokens)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # Its faults are raised; it need not print them too.
        # Idle threads would otherwise spin on cores that other calls need.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(
                str(model_file), options, providers=["CPUExecutionProvider"]
            )
            self._inputs = {entry.name for entry in self._session.get_inputs()}
            self._width = self._embed_batch(self._token_ids(["width"])).shape[1]
        except Exception as error:  # onnxruntime's errors share no narrower base.
            raise invalid(
                "embedder",
                f"{model_file} does not run as a text encoder ({type(error).__name__}); "
                "give an ONNX export for feature extraction",
            ) from None

    def embed(self, texts: Sequence[str], /) -> Vectors:
        vectors = np.empty((len(texts), self._width), np.float32)
        # Texts of like length share a batch, so that little of it is padding.
        order = sorted(range(len(texts)), key=lambda index: len(texts[index]))
        for start in range(0, len(order), _ONNX_BATCH):
            checkpoint()
            batch = order[start : start + _ONNX_BATCH]
            try:
                vectors[batch] = self._embed_batch(self._token_ids([texts[i] for i in batch]))
            except Exception as error:
                raise ModelFailure(
                    f"the local model failed ({type(error).__name__}); "
                    "check that it takes max_text_tokens tokens"
                ) from None
        return vectors

    def _token_ids(self, texts: list[str]) -> list[list[int]]:
        # Cut first, or megabytes would be tokenized only to be thrown away.
        heads = [well_formed(text[: 32 * self._max_tokens]) for text in texts]
        encodings = self._tokenizer.encode_batch(
            heads, encode_special_tokens=True, truncation=self._truncation
        )
        return [encoding.ids for encoding in encodings]

    def _embed_batch(self, token_ids: list[list[int]]) -> Vectors:
        lengths = np.array([len(ids) for ids in token_ids])
        mask = np.arange(max(1, lengths.max())) < lengths[:, None]
        padded = np.zeros(mask.shape, np.int64)
        padded[mask] = [token for ids in token_ids for token in ids]
        offered = {
            "input_ids": padded,
            "attention_mask": mask.astype(np.int64),
            "token_type_ids": np.zeros_like(padded),
        }
        states = self._session.run(None, {name: offered[name] for name in self._inputs})[0]
        # The sum points the same way as the mean. Some exports have pooled already.
        pooled = (states * mask[:, :, None]).sum(axis=1) if states.ndim == 3 else states
        norms = np.linalg.norm(pooled, axis=1, keepdims=True)
        return np.asarray(pooled / np.maximum(norms, 1e-12), np.float32)


def _model_file(source: str, names: Sequence[str]) -> Path:
    folder = Path(os.path.expanduser(source))
    if os.path.isdir(folder):
        for name in names:
            if (folder / name).is_file():
                return folder / name
        raise invalid("embedder", f"{folder} has no {' or '.join(names)}; add the file")

    from huggingface_hub import hf_hub_download

    for name in names:
        try:
            return Path(hf_hub_download(source, name))
        except Exception as error:  # The hub passes on its HTTP library's errors.
            reason = type(error).__name__
    raise invalid(
        "embedder",
        f"{source!r} is not a folder, and the Hugging Face hub gave no {names[0]} for it "
        f"({reason}); check the name and the network, or give a folder",
    )


class EndpointEmbedder:
    """An OpenAI-compatible `/embeddings` route below `url`, such as `https://host/v1`.

    `timeout` is for a whole call, with all its batches and retries. Texts are cut to
    `max_text_tokens` of cl100k. A blank text, which servers refuse, gets a vector of zeros.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        api_key: str | None = None,
        timeout: float = 30,
        batch_size: int = 32,
        max_text_tokens: int = 2000,
    ) -> None:
        self._model = checks.text("model", model)
        self._batch_size = checks.whole("batch_size", batch_size, least=1, most=2048)
        self._max_tokens = checks.whole("max_text_tokens", max_text_tokens, least=8)
        self._endpoint = Endpoint(
            url,
            "/embeddings",
            api_key=api_key,
            timeout=timeout,
            reply_bytes=self._batch_size * _REPLY_BYTES_A_TEXT,
        )

    def embed(self, texts: Sequence[str], /) -> Vectors:
        if not texts:
            return np.empty((0, 0), np.float32)
        deadline = self._endpoint.deadline()
        filled = [index for index, text in enumerate(texts) if text and not text.isspace()]
        # Even zeros need the model's width.
        sent = [texts[index] for index in filled] or ["width"]
        batches = [
            self._embed_batch(sent[start : start + self._batch_size], deadline)
            for start in range(0, len(sent), self._batch_size)
        ]
        if len({batch.shape[1] for batch in batches}) > 1:
            raise self._endpoint.failure("sent vectors of different lengths")
        vectors = np.zeros((len(texts), batches[0].shape[1]), np.float32)
        vectors[filled] = np.concatenate(batches)[: len(filled)]
        return vectors

    def _embed_batch(self, texts: list[str], deadline: float) -> Vectors:
        tokenizer = openai_encoding("cl100k_base")
        heads = [
            well_formed(fitting_prefix(text.strip(), self._max_tokens, tokenizer)) for text in texts
        ]
        reply = self._endpoint.post(
            {"model": self._model, "input": heads, "encoding_format": "float"}, deadline
        )
        vectors = as_vectors(_embeddings_in_order(reply), len(texts))
        if vectors is None:
            raise self._endpoint.failure("did not send one finite vector for each text")
        return vectors


def _embeddings_in_order(reply: Any) -> list[Any] | None:
    try:
        items = reply["data"]
        # Some servers send no indexes, and some leave out one that is zero.
        indexes = [item.get("index") or 0 for item in items]
        if any(indexes):
            by_index = dict(zip(indexes, items, strict=True))
            items = [by_index[index] for index in range(len(items))]
        return [item["embedding"] for item in items]
    except (AttributeError, LookupError, TypeError):
        return None
