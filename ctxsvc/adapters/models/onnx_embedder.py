"""An embedder that runs a local ONNX model."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctxsvc.adapters.models.embedders import BatchedEmbedder
from ctxsvc.adapters.models.onnx_folder import declared_pooling, model_file
from ctxsvc.adapters.models.splitting import Batch, Vectors
from ctxsvc.adapters.models.tokenizers import (
    read_tokenizer,
    well_formed,
)
from ctxsvc.base import checks
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.base.outside_models import ModelFailure
from ctxsvc.errors import invalid
from ctxsvc.search.vectors import at_unit_length

_ONNX_FILES = ("onnx/model.onnx", "model.onnx")
_ONNX_OUTPUTS = ("sentence_embedding", "last_hidden_state", "token_embeddings")
_ONNX_BATCH = 16


class OnnxEmbedder(BatchedEmbedder):
    """A sentence encoder run in process, pooled as it declares, at unit length.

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

            tokenizer_file = model_file(source, ["tokenizer.json"])
            graph_file = model_file(source, _ONNX_FILES)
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
                str(graph_file), options, providers=["CPUExecutionProvider"]
            )
            self._inputs = {entry.name for entry in self._session.get_inputs()}
            outputs = [entry.name for entry in self._session.get_outputs()]
            self._output = next((name for name in _ONNX_OUTPUTS if name in outputs), outputs[0])
            states, _ = self._run(self._token_ids(["width"]))
            if states.ndim not in (2, 3):
                raise ValueError("the output is not vectors")
        except Exception as error:  # onnxruntime's errors share no narrower base.
            raise invalid(
                "embedder",
                f"{graph_file} does not run as a text encoder ({type(error).__name__}); "
                "give an ONNX export for feature extraction",
            ) from None
        self._width = states.shape[-1]
        # Some exports have pooled already.
        self._pool = declared_pooling(source) if states.ndim == 3 else None

    def _batches(self, texts: Sequence[str], /) -> Iterator[Batch]:
        # Texts of like length share a batch, so that little of it is padding.
        order = sorted(range(len(texts)), key=lambda index: len(texts[index]))
        for start in range(0, len(order), _ONNX_BATCH):
            checkpoint()
            batch = order[start : start + _ONNX_BATCH]
            try:
                vectors = self._embed_batch(self._token_ids([texts[i] for i in batch]))
            except Exception as error:
                raise ModelFailure(
                    f"the local model failed ({type(error).__name__}); "
                    "check that it takes max_text_tokens tokens"
                ) from None
            yield batch, vectors

    def _token_ids(self, texts: list[str]) -> list[list[int]]:
        # Cut first, or megabytes would be tokenized only to be thrown away.
        heads = [well_formed(text[: 32 * self._max_tokens]) for text in texts]
        encodings = self._tokenizer.encode_batch(
            heads, encode_special_tokens=True, truncation=self._truncation
        )
        return [encoding.ids for encoding in encodings]

    def _embed_batch(self, token_ids: list[list[int]]) -> Vectors:
        states, mask = self._run(token_ids)
        pooled = np.asarray(self._pool(states, mask) if self._pool else states, np.float32)
        return at_unit_length(pooled)

    def _run(self, token_ids: list[list[int]]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """The model's output, and which of its places are not padding."""
        lengths = np.array([len(ids) for ids in token_ids])
        mask = np.arange(max(1, lengths.max())) < lengths[:, None]
        padded = np.zeros(mask.shape, np.int64)
        padded[mask] = [token for ids in token_ids for token in ids]
        offered = {
            "input_ids": padded,
            "attention_mask": mask.astype(np.int64),
            "token_type_ids": np.zeros_like(padded),
            "position_ids": np.tile(np.arange(mask.shape[1], dtype=np.int64), (len(mask), 1)),
        }
        [states] = self._session.run([self._output], {name: offered[name] for name in self._inputs})
        return states, mask
