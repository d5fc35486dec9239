"""Passing over cards by their floors never changes a ranking."""

import numpy as np
import pytest

import ctxsvc
from ctxsvc import Card, Exposure
from ctxsvc.memory import ranking
from ctxsvc.memory.columns import Columns
from ctxsvc.memory.exposure import scorer

NOW = 1_800_000_000.0
WEIGHTS = [
    Exposure(),
    Exposure(frequency_half_life=86_400),
    Exposure(recency_weight=0),
    Exposure(frequency_weight=0, dwell_weight=1e-42),
    Exposure(dwell_weight=1e300),
]


def some_cards(chance, size, least_count):
    counts = chance.integers(least_count, 30, size)
    times = np.where(counts == 0, np.nan, NOW - chance.exponential(3e6, size))
    return Columns(counts, times, np.where(counts == 0, 0, chance.integers(0, 40, size) / 8))


@pytest.mark.parametrize("exposure", WEIGHTS)
@pytest.mark.parametrize("least_count", [0, 1])
def test_floors_change_no_ranking(exposure, least_count):
    chance = np.random.default_rng(least_count)
    cards = some_cards(chance, 60_000, least_count)
    skip = (chance.random(cards.size) < 0.1).astype(np.uint8)
    scores = ctxsvc.score_cards(*cards, now=NOW, exposure=exposure)
    floors = ranking.floors_of(cards, exposure)
    order = scores.argsort(kind="stable")
    order = order[skip[order] == 0]
    for limit, below in [
        (1, None),
        (50, None),
        (3000, None),
        (None, scores[order[200]]),
        (0, None),
    ]:
        ranked = ranking.rank(cards, scorer(exposure, NOW), limit, below, skip, floors)
        expected = order if below is None else order[scores[order] < below]
        assert ranked.indexes.tolist() == expected[:limit].tolist()


def test_a_collections_floors_follow_its_writes_and_weights(client, name):
    columns = some_cards(np.random.default_rng(2), 12_000, 1)
    rows = enumerate(zip(*(column.tolist() for column in columns), strict=True))
    cards = client.cards(name)
    cards.put(Card(str(n), "", access_count=c, last_accessed=t, dwell=d) for n, (c, t, d) in rows)
    assert cards.rank(limit=5, now=NOW).scores[0] > 0
    cards.put([Card("6000", "", access_count=0, last_accessed=0, dwell=0)])
    assert cards.rank(limit=5, now=NOW).ids[0] == "6000"
    columns.access_count[6000] = columns.last_accessed[6000] = columns.dwell[6000] = 0
    cards.configure(exposure=(exposure := Exposure(frequency_weight=0, dwell_weight=0)))
    expected = ctxsvc.rank_cards(*columns, now=NOW, limit=5, exposure=exposure).indexes
    assert cards.rank(limit=5, now=NOW).ids == list(map(str, expected))
