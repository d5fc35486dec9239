import math
import time
from datetime import timedelta

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ctxsvc
from ctxsvc.memory import cores
from ctxsvc.memory.exposure import scorer
from ctxsvc.memory.ranking import StreamRanker, rank
from tests.kernels.reference import DAY, NOW, exposures, order_of, random_cards

CUTOFFS = [(None, None), (0, None), (9, None), (3000, None), (None, 1.0), (9, 1.0), (None, 0.0)]


@pytest.fixture
def three_cores(monkeypatch):
    """So that the work is divided, and unevenly, on any machine."""
    monkeypatch.setattr(cores, "core_count", lambda: 3)
    return 3 * cores.ROWS_PER_THREAD + 2


def assert_ranks(ranking, scores, *cutoffs):
    assert_array_equal(ranking.indexes, order_of(scores, *cutoffs))
    assert_array_equal(ranking.scores, scores[ranking.indexes])


def test_the_default_formula():
    scores = ctxsvc.score_cards([0, 0, 9], [None, NOW + DAY, NOW - 7 * DAY], [0, 0, 2], now=NOW)
    assert_allclose(scores, [0, 0.4, 0.4 * math.log(10) + 0.2 + 0.4], rtol=1e-12)


def test_every_option_reaches_the_kernel():
    exposure = ctxsvc.Exposure(
        frequency_weight=1,
        recency_weight=3,
        dwell_weight=0,
        half_life=timedelta(days=2),
        frequency_half_life=timedelta(days=900),
    )
    cards = random_cards(0, 500)
    scores = ctxsvc.score_cards(*cards, now=NOW, exposure=exposure)
    assert_allclose(scores, exposures(cards, exposure), rtol=1e-12)


def test_now_is_the_clock_unless_given():
    assert_allclose(ctxsvc.score_cards([0], [time.time() - 7 * DAY], [0]), [0.2], rtol=1e-3)


def test_old_hits_fade_only_with_a_frequency_half_life():
    cards = [50, 0], [NOW - 365 * DAY, NOW - 60], [0, 0]
    fading = ctxsvc.Exposure(frequency_half_life=30 * DAY)
    assert ctxsvc.rank_cards(*cards, now=NOW).indexes.tolist() == [1, 0]
    assert ctxsvc.rank_cards(*cards, now=NOW, exposure=fading).indexes.tolist() == [0, 1]


@pytest.mark.parametrize("size", [0, 1, 100, 4095, 4096, 30_000])
def test_every_cutoff_gives_the_start_of_the_stable_order(size):
    cards = random_cards(size, size)
    scores = ctxsvc.score_cards(*cards, now=NOW)
    edges = [(size // 8, None), (size // 8 + 1, None), (size + 1, math.inf), (None, 0.4)]
    for limit, below in CUTOFFS + edges:
        ranking = ctxsvc.rank_cards(*cards, now=NOW, limit=limit, below=below)
        assert_ranks(ranking, scores, limit, below)


@pytest.mark.parametrize("size", [0, 50, 9000])
def test_skipped_rows_are_left_out(size):
    cards, skip = random_cards(1, size), (np.arange(size) % 3).astype(np.uint8)
    scores = ctxsvc.score_cards(*cards, now=NOW)
    for cutoffs in CUTOFFS:
        assert_ranks(rank(cards, scorer(None, NOW), *cutoffs, skip), scores, *cutoffs, skip)


@pytest.mark.parametrize("limit", [None, 500])
def test_scores_that_overflow_rank_last(limit):
    cards = np.zeros(5000, int), np.full(5000, NOW), np.where(np.arange(5000) % 20, 1e308, 1)
    options = {"now": NOW, "exposure": ctxsvc.Exposure(dwell_weight=10)}
    scores = ctxsvc.score_cards(*cards, **options)
    assert scores[1] == math.inf
    assert_ranks(ctxsvc.rank_cards(*cards, limit=limit, **options), scores, limit)


def test_a_batch_spread_over_cores_gives_the_same_answers(three_cores):
    cards = random_cards(2, three_cores)
    parts = [cards.rows(start, start + 50_000) for start in range(0, cards.size, 50_000)]
    scores = np.hstack([ctxsvc.score_cards(*part, now=NOW) for part in parts])
    assert_array_equal(ctxsvc.score_cards(*cards, now=NOW), scores)
    skip = (np.arange(cards.size) % 7 == 0).astype(np.uint8)
    for cutoffs in [(None, None), (20_000, None), (None, 1.0), (20_000, None, skip)]:
        assert_ranks(rank(cards, scorer(None, NOW), *cutoffs), scores, *cutoffs)


@pytest.mark.parametrize("limit", [None, 5])
def test_the_first_bad_row_is_named_whichever_core_reads_it(three_cores, limit):
    cards = random_cards(3, three_cores)
    cards.dwell[[200_000, -1]] = -1
    with pytest.raises(ctxsvc.InvalidArgument, match=r"^dwell\[200000\]"):
        ctxsvc.rank_cards(*cards, limit=limit)


@pytest.mark.parametrize(("limit", "below"), CUTOFFS)
def test_a_stream_is_ranked_as_its_chunks_joined_would_be(limit, below):
    cards, ranker = random_cards(4, 30_000), StreamRanker(scorer(None, NOW), limit, below)
    scores = ctxsvc.score_cards(*cards, now=NOW)
    for stop in (0, 1, 1, 700, 5000, 29_999, 30_000):
        ranker.add(cards.rows(ranker.rows, stop))
        assert_ranks(ranker.ranking(), scores[:stop], limit, below)
        assert ranker.held == len(order_of(scores[:stop], limit, below))


def test_a_stream_counts_a_bad_row_from_its_own_start():
    ranker, cards = StreamRanker(scorer(None, NOW), 3, None), random_cards(5, 10)
    ranker.add(cards)
    cards.access_count[4] = -2
    with pytest.raises(ctxsvc.InvalidArgument, match=r"^access_count\[14\]: is -2"):
        ranker.add(cards)
