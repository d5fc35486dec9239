"""How well each message answers a query."""

from array import array

from ctxsvc.base.outside_models import Embedder
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.search.meaning import similarities
from ctxsvc.search.scores import above_median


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
    rows = conversation.index(end).signals(query, asked_in, asked_at)
    if embedder is not None:
        # Vectors that a caller supplies are for every message.
        texts = [entry.text for entry in conversation.entries]
        if (meaning := similarities(embedder, texts, query, warnings)) is not None:
            meaning = meaning[:end]
            if asked_in >= 0:
                meaning[asked_in] = 0
            rows["meaning"] = array("f", above_median(meaning).tobytes())
    return rows
