from array import array

import numpy as np
import pytest

from ctxsvc._core.signals import add_up, mark_members, mark_within, pick
from ctxsvc._core.terms import distinct


@pytest.mark.parametrize("seed", range(20))
def test_rows_are_marked_weighted_and_picked_as_numpy_would(seed):
    chance = np.random.default_rng(seed)
    size = int(chance.integers(1, 70))
    times = np.where(chance.random(size) < 0.2, np.nan, chance.integers(0, 20, size))
    groups = chance.integers(-1, 5, size)
    rows = chance.random((5, size), np.float32)
    within = ((times >= 2) & (times < 5)) | ((times >= 11) & (times < 12))
    expected = np.array([rows[0] * 2, within * 0.5, np.isin(groups, [0, 3])], np.float32)

    mark_within(array("d", times), [(2, 5), (11, 12)], rows[1])
    mark_members(array("i", groups), [0, 3], rows[2])
    add_up(rows, [2, 0.5, 1])
    items = sorted(chance.choice(size, size // 2, replace=False).tolist())
    indexes, values = pick(rows, 3, items)

    assert (rows[3] == expected.sum(axis=0)).all()
    assert indexes.tolist() == items
    assert (values == expected[:, items].T).all()


@pytest.mark.parametrize("size", [0, 1, 40, 256, 257])
def test_distinct_terms_keep_their_first_order(size):
    terms = np.random.default_rng(size).integers(0, 30, size).tolist()
    assert distinct(array("Q", terms)).tolist() == list(dict.fromkeys(terms))
