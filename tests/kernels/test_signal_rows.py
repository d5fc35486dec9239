from array import array
from itertools import product

import numpy as np
import pytest

from ctxsvc._core.signals import add_up, members, near_best, pick, taken_from, within
from ctxsvc._core.terms import distinct


@pytest.mark.parametrize("seed", range(20))
def test_rows_are_marked_weighted_and_picked_as_numpy_would(seed):
    chance = np.random.default_rng(seed)
    size = int(chance.integers(1, 70))
    times = np.where(chance.random(size) < 0.2, np.nan, chance.integers(0, 20, size))
    groups = chance.integers(-1, 5, size)
    given = chance.random(size, np.float32)
    in_spans = ((times >= 2) & (times < 5)) | ((times >= 11) & (times < 12))
    expected = np.array([given * 2, in_spans * 0.5, np.isin(groups, [0, 3])], np.float32)

    rows = {
        "given": array("f", given),
        "time": within(array("d", times), [(2, 5), (11, 12)]),
        "group": members(array("i", groups), [0, 3]),
    }
    weights = {"unused": 9, "group": 1, "time": 0.5, "given": 2}
    items = sorted(chance.choice(size, size // 2, replace=False).tolist())

    assert add_up(rows, weights, size).tolist() == expected.sum(axis=0).tolist()
    assert pick(rows, weights, items).tolist() == expected[:, items].T.ravel().tolist()


@pytest.mark.parametrize("seed", range(40))
def test_items_near_the_best_are_those_that_a_sort_finds(seed):
    chance = np.random.default_rng(seed)
    scores = (chance.integers(0, 17, chance.choice((0, 1, 9, 300))) / 16).astype(np.float32)
    ranked = sorted(scores.tolist(), reverse=True)
    for count, reach, share in product((0, 1, 5, 1000), (0, 1 / 8), (0, 1 / 4)):
        expected = [
            item
            for item, score in enumerate(scores)
            if count and score >= ranked[:count][-1] - reach and score > ranked[0] * share
        ]
        assert near_best(scores, count, reach, share).tolist() == expected


@pytest.mark.parametrize("row", [array("f", [1]), array("d", [1, 2]), None])
def test_a_row_of_another_length_or_type_is_refused(row):
    with pytest.raises(ValueError, match="type f"):
        add_up({"a": row}, {"a": 1}, 2)


@pytest.mark.parametrize("size", [0, 1, 40, 256, 257])
def test_distinct_terms_keep_their_first_order(size):
    terms = np.random.default_rng(size).integers(0, 30, size).tolist()
    assert distinct(array("Q", terms)).tolist() == list(dict.fromkeys(terms))


def test_a_row_is_taken_from_its_sources():
    taken = taken_from(array("f", [0.5, 1, 2]), array("i", [-1, 0, 2, 3]))
    assert list(taken) == [0, 0.5, 2, 0]
