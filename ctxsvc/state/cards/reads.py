"""Ranking and search over a resident collection."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctxsvc._core.exposure import Scorer
from ctxsvc._core.signals import near_best, within
from ctxsvc.base.inline import leave_loop, spend
from ctxsvc.memory import ranking
from ctxsvc.memory.card import Card
from ctxsvc.memory.columns import Columns, Floats, Integers
from ctxsvc.memory.exposure import scorer
from ctxsvc.memory.metadata import Filter
from ctxsvc.memory.ranking import Ranking
from ctxsvc.search.bm25 import query_terms
from ctxsvc.search.dates import told_spans
from ctxsvc.search.meaning import similarities
from ctxsvc.search.scores import above_median, best_first, fused
from ctxsvc.state.cards.collection import Collection, exposure_of
from ctxsvc.state.cards.stored import ALWAYS, REPLACED
from ctxsvc.state.vectors import VectorsOf

EXPOSURE_BONUS = 0.05  # the most that exposure can add to a relevance of 0 to 1
_QUERY_COST = 16  # of each of its characters, as bytes of text
_WEAK_MATCH = 0.25  # of the best relevance
_DATE_SHARE = 1 / 3  # of the relevance, if the query names a date that some card has
_FEW_CARDS = 16  # with no more than this, the median card may well be a match


class CardMatches(NamedTuple):
    rows: Integers
    relevance: NDArray[np.float32]
    bonus: Floats


def rank(
    collection: Collection,
    now: float,
    limit: int | None,
    below: float | None,
    where: Filter,
    among: NDArray[np.bool_] | None = None,
) -> Ranking:
    skip = collection.left_out(where) if where or collection.deleted_rows else None
    if among is not None:
        skip = (~among).view(np.uint8) | collection.left_out(where)
    formula = _formula(collection, now)
    return ranking.rank(collection.columns(), formula, limit, below, skip, collection.floors())


def _formula(collection: Collection, now: float) -> Scorer:
    return scorer(exposure_of(collection.meta), now, is_stored=True)


def always_rows(collection: Collection) -> Integers:
    return np.flatnonzero(collection.flagged(ALWAYS) & ~collection.flagged(REPLACED))


def cards_if_few(collection: Collection, most: int) -> list[Card] | None:
    """Every card that can be found, unless there are more than `most`."""
    rows = np.flatnonzero(_findable(collection))
    if len(rows) > most:
        return None
    found = zip(collection.keys_of(rows), rows.tolist(), strict=True)
    return [collection.card(key, row) for key, row in found]


def search(
    collection: Collection,
    query: str,
    now: float,
    limit: int,
    warnings: list[str],
    *,
    left_out: NDArray[Any] | None = None,
    strong_only: bool = False,
) -> CardMatches:
    """Best first. With `strong_only`, sharing a few letters with the query is not enough."""
    spend(len(collection.texts) + _QUERY_COST * len(query))
    if collection.scope.embedder is not None:
        leave_loop()
    relevance = _relevance(collection, query, warnings, strong_only)
    if (dated := _dated(collection, query, now, strong_only)) is not None:
        relevance += _DATE_SHARE * (dated - relevance)
    if left_out is not None:
        relevance[left_out != 0] = 0
    hopeful = near_best(relevance, limit, EXPOSURE_BONUS, _WEAK_MATCH if strong_only else 0)
    rows = np.frombuffer(hopeful, np.int64)
    relevance = relevance[rows]
    columns = Columns(*(column[rows] for column in collection.columns()))  # type: ignore[arg-type]
    exposure = ranking.score(columns, _formula(collection, now))
    bonus = EXPOSURE_BONUS - EXPOSURE_BONUS / (1 + exposure)
    best = best_first(relevance + bonus)[:limit]
    return CardMatches(rows[best], relevance[best], bonus[best])


def _relevance(
    collection: Collection, query: str, warnings: list[str], needs_word: bool
) -> NDArray[np.float32]:
    if not collection.texts:
        return np.empty(0, np.float32)
    meaning = None
    if collection.scope.embedder is not None and query.strip():
        # First, since the work begins again once the model has been asked.
        meaning = similarities(
            VectorsOf(collection, collection.scope.embedder), (), query, warnings
        )
    if meaning is not None and np.count_nonzero(meaning) > _FEW_CARDS:
        meaning = above_median(meaning)
    index, terms = collection.index(), query_terms(query)
    keywords = fused(index.by_words(terms), None if needs_word else index.by_runs(terms))
    return fused(keywords, meaning)


def _dated(
    collection: Collection, query: str, now: float, must_tell_apart: bool
) -> NDArray[np.bool_] | None:
    """The cards that were stated when the query says, if there are any."""
    if not (spans := told_spans(query, 0, now)):
        return None
    findable = _findable(collection)
    dated = (np.array(within(collection.stated_times(), spans)) > 0) & findable
    # Or else "today" would make a match of every card in a collection that was filled today.
    if must_tell_apart and np.array_equal(dated, findable):
        return None
    return dated if dated.any() else None


def _findable(collection: Collection) -> NDArray[np.bool_]:
    return np.asarray((collection.column("flags") & REPLACED | collection.column("deleted")) == 0)


def most_exposed(
    collection: Collection, now: float, limit: int, but: Integers
) -> tuple[Integers, Floats]:
    """Rows that can be found and their exposures, highest first, and among equals the newest."""
    scores = ranking.score(collection.columns(), _formula(collection, now))
    scores[~_findable(collection)] = -np.inf
    scores[but] = -np.inf
    # The best of a sample set a bar that few others pass, which spares sorting them all.
    sample = np.sort(scores[:: max(1, len(scores) // (256 * limit))])
    bar = max(sample[-limit] if len(sample) >= limit else -np.inf, np.finfo(float).min)
    rows = np.concatenate([np.flatnonzero(scores == bar)[-limit:], np.flatnonzero(scores > bar)])
    best = rows[scores[rows].argsort(kind="stable")[::-1][:limit]]
    return best, scores[best]
