"""How well each message answers a query."""

from array import array

import numpy as np
from numpy.typing import NDArray

from ctxsvc._core.names import smoothed
from ctxsvc.base.outside_models import Embedder
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.search.meaning import similarities
from ctxsvc.search.scores import above_median

_FADE = 0.85  # a subject lasts for many messages
# The shares of `meaning`: a message's own nearness, that of its surroundings, and its new words.
_OWN, _AROUND, _NEW = 0.25, 0.5, 0.25


def signals(
    conversation: Conversation,
    end: int,
    query: str,
    embedder: Embedder | None,
    warnings: list[str],
    newest: int | None = None,
) -> dict[str, "array[float]"]:
    """A row for each signal that applies, with a value for each of the first `end` messages.

    `newest` is the request that asks, if that is not the last.
    """
    if newest is None:
        newest = conversation.requests[-1] if conversation.requests else -1
    asked_in = newest if 0 <= newest < end and query in conversation.entries[newest].text else -1
    asked_at = conversation.entries[newest].timestamp if newest >= end else None
    index = conversation.index(end)
    rows = index.signals(query, asked_in, asked_at)
    if embedder is not None:
        # Vectors that a caller supplies are for every message.
        texts = [entry.text for entry in conversation.entries]
        if (meaning := similarities(embedder, texts, query, warnings)) is not None:
            meaning = meaning[:end]
            if asked_in >= 0:
                meaning[asked_in] = 0
            meaning = _in_context(meaning, index.novelty(conversation.entries))
            rows["meaning"] = array("f", meaning.tobytes())
    return rows


def _in_context(nearness: NDArray[np.float32], novelty: "array[float]") -> NDArray[np.float32]:
    """One short message says little to an embedder, and a subject's facts come as it is opened."""
    groups = np.zeros(len(nearness), np.int64)
    sums, weights = (smoothed(row, groups, _FADE) for row in (nearness, np.ones_like(nearness)))
    near = _OWN * above_median(nearness) + _AROUND * above_median(np.divide(sums, weights))
    return np.asarray(near + _NEW * np.array(novelty) * (near > 0), np.float32)
