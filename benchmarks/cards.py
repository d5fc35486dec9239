"""Scoring and ranking a million cards in process, beside NumPy and numba."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import ctxsvc
from benchmarks import card_peers as peers
from benchmarks.card_peers import NOW
from benchmarks.report import Report
from benchmarks.timing import medians, one_core
from ctxsvc.memory.columns import Columns, Floats, Integers

SIZE = 1_000_000
BOTTOM = 1_000

_same_scores = partial(assert_allclose, rtol=1e-12, atol=1e-300)


def run(report: Report) -> None:
    cards = peers.sample_cards(SIZE)
    with report.table("1M cards, one thread"), one_core():
        _score(report, cards)
        _rank(report, cards)
        _bottom(report, cards)


def _score(report: Report, cards: Columns) -> None:
    tuned = peers.tuned_scorers(cards)
    rivals: dict[str, Callable[[], Floats]] = {
        "ours": lambda: ctxsvc.score_cards(*cards, now=NOW),
        "plain": lambda: peers.plain_scores(cards),
        "numba": lambda: peers.numba_scores(cards),
        **tuned,
    }
    for rival in rivals.values():
        _same_scores(rival(), peers.plain_scores(cards))
    took = medians({**rivals, "bare": lambda: peers.bare_pass(cards)})
    bare = took.pop("bare")
    report.beside_fastest("Score", took)
    report.costlier("Score", took["ours"], "a bare pass", bare)


def _rank(report: Report, cards: Columns) -> None:
    ours = partial(ctxsvc.rank_cards, *cards, now=NOW)
    scores = ctxsvc.score_cards(*cards, now=NOW)
    assert_array_equal(ours().indexes, np.argsort(scores, kind="stable"))
    tuned = peers.tuned_scorers(cards)
    scorer = tuned[min(tuned, key=medians(tuned, rounds=3).__getitem__)]
    took = medians({"ours": ours, "peer": lambda: np.argsort(scorer(), kind="stable")}, rounds=7)
    report.faster("Rank", took["ours"], "NumPy's stable argsort", took["peer"])


def _bottom(report: Report, cards: Columns) -> None:
    def lowest(score: Callable[[], Floats], choose: Callable[[Floats, int], Integers]) -> Floats:
        scores = score()
        return scores[choose(scores, BOTTOM)]

    tuned = {
        f"{name}, {choose.__name__}": partial(lowest, scorer, choose)
        for name, scorer in peers.tuned_scorers(cards).items()
        for choose in (peers.partitioned, peers.sieved)
    }
    rivals: dict[str, Callable[[], Floats]] = {
        "ours": lambda: ctxsvc.rank_cards(*cards, now=NOW, limit=BOTTOM).scores,
        "plain": partial(lowest, partial(peers.plain_scores, cards), peers.partitioned),
        **tuned,
    }
    expected = np.sort(peers.plain_scores(cards))[:BOTTOM]
    for rival in rivals.values():
        _same_scores(rival(), expected)
    took = medians(rivals, rounds=9)
    report.faster("Bottom 1,000", took.pop("ours"), "NumPy at its best", min(took.values()))
