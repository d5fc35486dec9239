"""An embedder that asks an OpenAI-compatible endpoint."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ctxsvc.adapters.models.embedders import BatchedEmbedder
from ctxsvc.adapters.models.endpoint import Endpoint
from ctxsvc.adapters.models.splitting import PROBE, Batch, BatchLimit, Splitter, Vectors
from ctxsvc.adapters.models.tokenizers import (
    fitting_prefix,
    openai_encoding,
    well_formed,
)
from ctxsvc.base import checks
from ctxsvc.search.vectors import as_vectors

# OpenAI's limit for a request.
_BATCH_TOKENS = 300_000
# Room for 8,192 dimensions in indented JSON.
_REPLY_BYTES_A_TEXT = 2**19


class EndpointEmbedder(BatchedEmbedder):
    """An OpenAI-compatible `/embeddings` route below `url`, such as `https://host/v1`.

    `timeout` is for a whole call, with all its batches and retries. Texts are cut to
    `max_text_tokens` of cl100k. A blank text, which servers refuse, gets a vector of zeros.
    A batch that is refused is split, and the size that worked is used from then on.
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
        self._limit = BatchLimit()
        self._endpoint = Endpoint(
            url,
            "/embeddings",
            api_key=api_key,
            timeout=timeout,
            reply_bytes=self._batch_size * _REPLY_BYTES_A_TEXT,
        )

    def _batches(self, texts: Sequence[str], /) -> Iterator[Batch]:
        deadline, width = self._endpoint.deadline(), 0
        splitter = Splitter(partial(self._embed_batch, deadline=deadline), self._limit)
        for places, vectors in chain.from_iterable(map(splitter.batches, self._requests(texts))):
            if width not in (0, vectors.shape[1]):
                raise self._endpoint.failure("sent vectors of different lengths")
            width = self._width = vectors.shape[1]
            yield places, vectors
        if blank := [place for place, text in enumerate(texts) if not text.strip()]:
            # Even zeros need the model's width.
            width = width or self._embed_batch([PROBE], deadline).shape[1]
            yield blank, np.zeros((len(blank), width), np.float32)

    def _requests(self, texts: Sequence[str]) -> Iterator[dict[int, str]]:
        """What each request sends, by the places of its texts."""
        batch: dict[int, str] = {}
        room = _BATCH_TOKENS
        for place, text in enumerate(texts):
            head, tokens = self._cut(text.strip())
            if head:
                if batch and (tokens > room or len(batch) == self._batch_size):
                    yield batch
                    batch, room = {}, _BATCH_TOKENS
                batch[place] = head
                room -= tokens
        if batch:
            yield batch

    def _cut(self, text: str) -> tuple[str, int]:
        """What is sent of a text, and the most tokens that it may be taken for."""
        # A token has at least a byte, so short texts alone never load the vocabulary.
        most = min(self._max_tokens, _BATCH_TOKENS // self._batch_size)
        if len(text) <= most and (size := len((head := well_formed(text)).encode())) <= most:
            return head, size
        tokenizer = openai_encoding("cl100k_base")
        head = well_formed(fitting_prefix(text, self._max_tokens, tokenizer))
        # OpenAI documents the limit in tokens, but is known to take four bytes for one.
        return head, max(tokenizer.count(head), len(head.encode()) // 4 + 1)

    def _embed_batch(self, texts: list[str], deadline: float) -> Vectors:
        reply = self._endpoint.post(
            {"model": self._model, "input": texts, "encoding_format": "float"}, deadline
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
