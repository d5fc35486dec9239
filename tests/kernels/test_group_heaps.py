"""The kernels of a grouped ranking, against a dict and a sort."""

import math

import numpy as np
import pytest

from ctxsvc._core.groups import GroupLowest
from ctxsvc._core.numbering import Numbering


def numbered(numbering, keys, is_text):
    nulls = np.array([key is None for key in keys], np.uint8)
    if is_text:
        values = np.cumsum([0, *(len(key or b"") for key in keys)])
        text = np.frombuffer(b"".join(filter(None, keys)), np.uint8).copy()
    else:
        values, text = np.array([key or 0 for key in keys], np.int64), None
    numbers, new_rows = np.empty((2, len(keys)), np.int64)
    new = numbering.add(values, text, nulls if nulls.any() else None, numbers, new_rows)
    return numbers.tolist(), [keys[row] for row in new_rows[:new]]


@pytest.mark.parametrize("is_text", [False, True])
def test_keys_are_numbered_in_order_of_first_sight(is_text):
    random = np.random.default_rng(0)
    if is_text:
        pool = [None, *(b"\0" * size for size in range(20))]
        pool += [random.bytes(size) for size in random.integers(1, 40, 3000)]
    else:
        pool = [None, 0, -1, 2**63 - 1, -(2**63), *(number << 40 for number in range(3000))]
    numbering, known = Numbering(7), {}
    batches = [[pool[at] for at in random.integers(0, len(pool), n)] for n in (0, 1, 257, 9000)]
    for keys in [pool[1:2], *batches, pool]:
        before = len(known)
        numbers = [known.setdefault(key, len(known)) for key in keys]
        assert numbered(numbering, keys, is_text) == (numbers, list(known)[before:])
    assert len(numbering) == len(known)


def kept(lowest, ranked):
    groups, indexes = np.empty((2, len(lowest)), np.int64)
    lowest.read(groups, scores := np.empty(len(lowest)), indexes, ranked)
    return list(zip(groups.tolist(), scores.tolist(), indexes.tolist(), strict=True))


@pytest.mark.parametrize("limit", [0, 1, 2, 10, 17, 300, 2**62])
@pytest.mark.parametrize("below", [math.inf, 1.0, 0.0])
@pytest.mark.parametrize("group_count", [1, 40, 2000])
def test_each_group_keeps_what_a_sort_would(limit, below, group_count):
    random = np.random.default_rng(limit % 1000)
    groups, indexes = random.integers(0, group_count, 3000), random.permutation(3000)
    scores = random.choice([0, 1, math.inf, *random.random(30) * 2], 3000)
    lowest = GroupLowest(limit, below)
    for rows in (slice(0, 0), slice(0, 1100), slice(1100, None)):
        kept(lowest, ranked=True)  # reading must not disturb it
        lowest.add(groups[rows], scores[rows], indexes[rows], group_count)
    by_group = {}
    for row in sorted(zip(groups.tolist(), scores.tolist(), indexes.tolist(), strict=True)):
        if row[1] < below or below == math.inf:
            by_group.setdefault(row[0], []).append(row)
    expected = [row for rows in by_group.values() for row in rows[:limit]]
    assert sorted(kept(lowest, ranked=False)) == kept(lowest, ranked=True) == expected


def test_arrays_that_do_not_fit_are_refused():
    one, two, text = np.zeros(1, np.int64), np.zeros(2, np.int64), np.zeros(3, np.uint8)
    for call in (
        lambda: GroupLowest(1, 1).add(one + 1, np.zeros(1), one, 1),
        lambda: GroupLowest(1, 1).add(one - 1, np.zeros(1), one, 1),
        lambda: GroupLowest(1, 1).add(one, np.zeros(2), one, 1),
        lambda: GroupLowest(1, 1).read(one, np.zeros(1), one, True),
        lambda: Numbering(0).add(two, None, None, one, one),
        lambda: Numbering(0).add(one, None, text, one, one),
        lambda: Numbering(0).add(np.array([0, 4]), text, None, one, one),
        lambda: Numbering(0).add(np.array([2, 1]), text, None, one, one),
    ):
        with pytest.raises(ValueError, match=r"must|out of range"):
            call()
