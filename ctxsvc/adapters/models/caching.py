"""Caches in front of embedders and summarizers, cheap enough to make for each call.

`scope` keeps tenants apart, so that none can tell from a quick answer what another has sent.
"""

import hashlib
import sys
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ctxsvc.adapters.models.embedders import SuppliedVectors, batches_of, is_current
from ctxsvc.adapters.models.endpoint import Refused
from ctxsvc.adapters.models.splitting import Vectors, is_given_up
from ctxsvc.base import tallies
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.outside_models import Embedder, ModelFailure, Summarizer

# What an entry takes beside its value: the key, the tuples and the cache's own node.
_ENTRY_BYTES = 500


class _Entries:
    """One model's answers for one scope."""

    def __init__(self, model: object, cache: ByteCache[Any, Any], scope: str) -> None:
        self._model = model
        self._cache = cache
        self._scope = scope

    def key(self, kind: str, texts: Iterable[str]) -> Hashable:
        digest = hashlib.sha256()
        for text in texts:
            digest.update(text.encode("utf-8", "surrogatepass"))
            digest.update(b"\xff")  # Never in UTF-8, so it marks the end beyond doubt.
        return self._scope, id(self._model), kind, digest.digest()

    def get(self, key: Hashable) -> Any:
        entry = self._cache.get(key)
        return None if entry is None else entry[0]

    def put(self, key: Hashable, value: object, size: int) -> None:
        # The entry keeps the model alive, so that no other can come to have its id.
        self._cache.put(key, (value, self._model), size + _ENTRY_BYTES)

    def forget(self, keys: Iterable[Hashable]) -> None:
        for key in keys:
            self._cache.pop(key)


class CachedEmbedder:
    """Sends `inner` only the texts it has not embedded, so a vector must depend on its text alone.

    `SuppliedVectors` go by position instead, and are passed through.
    """

    def __init__(self, inner: Embedder, cache: ByteCache[Any, Any], scope: str) -> None:
        self._inner = inner
        self._entries = _Entries(inner, cache, scope)

    def embed(self, texts: Sequence[str], /) -> Vectors:
        if isinstance(self._inner, SuppliedVectors):
            return self._inner.embed(texts)
        if not texts:
            return np.empty((0, 0), np.float32)
        keys = {text: self._entries.key("vector", [text]) for text in texts}
        vectors = {text: self._entries.get(key) for text, key in keys.items()}
        misses = [
            text
            for text, vector in vectors.items()
            if vector is None or not is_current(vector, self._inner)
        ]
        tallies.hits["vectors"] += len(vectors) - len(misses)
        tallies.misses["vectors"] += len(misses)
        for places, rows in batches_of(self._inner, misses):
            for place, row in zip(places, rows, strict=True):
                text = misses[place]
                # A view would keep its whole batch in memory.
                vectors[text] = row.copy()
                self._entries.put(keys[text], vectors[text], row.nbytes)
        if len({len(vector) for vector in vectors.values()}) > 1:
            self._entries.forget(keys.values())
            raise ModelFailure("the embedder's vectors changed in length since they were cached")
        if is_given_up(vectors[texts[-1]]):
            # The last text is the query. A caller that has no query splits, as for any refusal.
            raise Refused("it refuses the query", b"", 400)
        return np.array([vectors[text] for text in texts])


class CachedSummarizer:
    """Asks `inner` once for the same passages and size."""

    def __init__(self, inner: Summarizer, cache: ByteCache[Any, Any], scope: str) -> None:
        self._inner = inner
        self._entries = _Entries(inner, cache, scope)

    # A conversation remembers a summary by its summarizer, and a wrapper is made for each call.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, CachedSummarizer) and other._inner is self._inner

    def __hash__(self) -> int:
        return id(self._inner)

    def summarize(self, passages: Sequence[str], max_tokens: int, /) -> str:
        key = self._entries.key(f"summary in {max_tokens}", passages)
        summary: str | None = self._entries.get(key)
        (tallies.misses if summary is None else tallies.hits)["summaries"] += 1
        if summary is None:
            summary = self._inner.summarize(passages, max_tokens)
            if not (isinstance(summary, str) and summary.strip()):
                raise ModelFailure("the summarizer gave no text")
            self._entries.put(key, summary, sys.getsizeof(summary))
        return summary
