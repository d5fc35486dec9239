"""Scoring and ranking a million cards in process, beside NumPy and numba."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import ctxsvc
from benchmarks import card_peers as peers
from benchmarks.card_peers import HALF_LIFE, NOW
from benchmarks.report import Report
from benchmarks.timing import medians, one_core
from ctxsvc._core.exposure import INSTRUCTION_SETS, Scorer
from ctxsvc.memory import ranking
from ctxsvc.memory.columns import Columns, Floats, Integers

SIZE = 1_000_000
BOTTOM = 1_000

_same_scores = partial(assert_allclose, rtol=1e-12, atol=1e-300)


def run(report: Report) -> None:
    cards = peers.sample_cards(SIZE)
    with report.table("score 1M cards, one thread"), one_core():
        _score(report, "Score", cards)
        _score(report, "Score, counts beyond any table", peers.sample_cards(SIZE, huge_counts=True))
        _narrower_instructions(report, cards)
    with report.table("rank 1M cards, one thread"), one_core():
        _rank(report, cards)
        _bottom(report, "Bottom 1,000", cards, plain=4, best=2.5)
        # Without the cards that tie at 0, which let the bar fall at once.
        used = _reordered(cards, np.resize(np.flatnonzero(cards.access_count), SIZE))
        _bottom(report, "Bottom 1,000, every card used", used, plain=4, best=2.5)
        ascending = ctxsvc.rank_cards(*used, now=NOW).indexes
        orders = {
            "ascending": ascending,
            "descending": ascending[::-1],
            "all equal": np.zeros(SIZE, np.int64),
        }
        for name, order in orders.items():
            _bottom(report, f"Bottom 1,000, {name}", _reordered(used, order), plain=2, best=2)
    with report.table("1M cards, all cores"):
        _all_cores(report, cards)


def _reordered(cards: Columns, order: Integers) -> Columns:
    return Columns(cards.access_count[order], cards.last_accessed[order], cards.dwell[order])


def _score(report: Report, work: str, cards: Columns) -> None:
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
    best = min(tuned, key=took.__getitem__)
    report.faster(work, took["ours"], "plain NumPy", took["plain"], 6)
    report.faster(work, took["ours"], best, took[best], 3)
    report.faster(work, took["ours"], "numba", took["numba"])
    report.costlier(work, took["ours"], "a bare pass", took["bare"], 2.5)


def _narrower_instructions(report: Report, cards: Columns) -> None:
    rivals = {
        name: partial(ranking.score, cards, Scorer(0.4, 0.4, 0.2, HALF_LIFE, 0, NOW, name))
        for name in INSTRUCTION_SETS[1:]
    }
    for rival in rivals.values():
        _same_scores(rival(), peers.plain_scores(cards))
    took = medians({**rivals, "plain": lambda: peers.plain_scores(cards)}, rounds=7)
    for name in rivals:
        report.faster(f"Score, held to {name}", took[name], "plain NumPy", took["plain"])


def _rank(report: Report, cards: Columns) -> None:
    ours = partial(ctxsvc.rank_cards, *cards, now=NOW)
    scores = ctxsvc.score_cards(*cards, now=NOW)
    assert_array_equal(ours().indexes, np.argsort(scores, kind="stable"))
    tuned = peers.tuned_scorers(cards)
    scorer = tuned[min(tuned, key=medians(tuned, rounds=3).__getitem__)]
    took = medians({"ours": ours, "peer": lambda: np.argsort(scorer(), kind="stable")}, rounds=7)
    report.faster("Rank, stable", took["ours"], "best NumPy, stable argsort", took["peer"], 5)


def _bottom(report: Report, work: str, cards: Columns, *, plain: float, best: float) -> None:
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
    fastest = min(tuned, key=took.__getitem__)
    report.faster(work, took["ours"], "plain NumPy, argpartition", took["plain"], plain)
    report.faster(work, took["ours"], fastest, took[fastest], best)


def _all_cores(report: Report, cards: Columns) -> None:
    def pinned(call: Callable[[], object]) -> None:
        with one_core():
            call()

    calls: dict[str, Callable[[], Floats]] = {
        "Score": lambda: ctxsvc.score_cards(*cards, now=NOW),
        "Rank, stable": lambda: ctxsvc.rank_cards(*cards, now=NOW).scores,
        "Bottom 1,000": lambda: ctxsvc.rank_cards(*cards, now=NOW, limit=BOTTOM).scores,
    }
    for work, call in calls.items():
        spread = call()
        with one_core():
            assert_array_equal(call(), spread)
        took = medians({"all": call, "one": partial(pinned, call)})
        target = 1.4 if work == "Rank, stable" else None
        report.faster(work, took["all"], "ourselves on one thread", took["one"], target)
