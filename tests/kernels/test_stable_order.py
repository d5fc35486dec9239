import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ctxsvc._core.exposure import INSTRUCTION_SETS, Scorer
from ctxsvc._core.lowest import Lowest
from ctxsvc._core.ranking import Sorter
from tests.kernels.reference import DISTRIBUTIONS, NOW, cards_scoring, order_of


@pytest.mark.parametrize("parts", [1, 2, 7])
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_the_sort_is_stable_however_its_work_is_divided(distribution, parts):
    random = np.random.default_rng(0)
    for size in (1, 2, 24, 25, 255, 256, 1025, 4097, 70_000):
        scores = DISTRIBUTIONS[distribution](random, size)
        ordered, indexes = np.empty(size), np.empty(size, np.int64)
        sorter = Sorter(scores, ordered, indexes, parts)
        with ThreadPoolExecutor(parts) as pool:
            for step in (sorter.count, sorter.split, sorter.finish):
                list(pool.map(step, random.permutation(parts)))
        assert_array_equal(indexes, order_of(scores))
        assert_array_equal(ordered, scores[indexes])


@pytest.mark.parametrize(
    ("step", "part"), [("count", 0), ("count", 2), ("count", -1), ("split", 0), ("finish", 1)]
)
def test_a_step_out_of_turn_is_refused(step, part):
    sorter = Sorter(np.ones(9), np.empty(9), np.empty(9, np.int64), 2)
    sorter.count(0)
    with pytest.raises(ValueError, match="in that order"):
        getattr(sorter, step)(part)


@pytest.mark.parametrize("instructions", INSTRUCTION_SETS)
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_the_lowest_are_the_start_of_the_stable_order(distribution, instructions):
    random, scorer = np.random.default_rng(1), Scorer(0, 0, 1, 1, 0, NOW, instructions)
    for _ in range(40):
        size = int(random.choice([1, 31, 33, 1024, 1025, 5000, 20_000]))
        scores = DISTRIBUTIONS[distribution](random, size)
        limit = int(random.choice([0, 1, 7, 1000, size // 5, size - 1, size, 2**62]))
        below = random.choice([math.inf, math.inf, random.choice(scores), 0.5, 0, -1])
        skip = (random.random(size) < random.choice([0, 0, 0.3, 1])).astype(np.uint8) * 2
        edges = np.unique([0, size, *random.integers(size, size=random.integers(4))])

        lowest = Lowest(limit, below)
        for chunk in random.permutation(len(edges) - 1):
            start, stop = edges[chunk : chunk + 2]
            skipped = skip[start:stop] if skip.any() else None
            assert lowest.add(scorer, *cards_scoring(scores[start:stop]), start, skipped)
        kept, indexes = np.empty(len(lowest)), np.empty(len(lowest), np.int64)
        lowest.read(kept, indexes)
        assert_array_equal(np.sort(indexes), np.sort(order_of(scores, limit, below, skip)))
        assert_array_equal(kept, scores[indexes])


@pytest.mark.parametrize("limit", [0, 5])
@pytest.mark.parametrize("row", [0, 4000, 9999])
def test_a_row_is_checked_even_if_it_could_not_be_among_the_lowest(limit, row):
    dwell = np.ones(10_000)
    dwell[row] = math.inf
    scorer = Scorer(0, 0, 1, 1, 0, NOW, INSTRUCTION_SETS[0])
    assert not Lowest(limit, math.inf).add(scorer, *cards_scoring(dwell), 0)
