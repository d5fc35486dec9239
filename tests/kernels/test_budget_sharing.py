import random
from array import array

import pytest

from ctxsvc._core.sharing import fill, total_size, without, without_weak


def row(*values):
    return array("q", values)


def test_fill_passes_over_what_does_not_fit():
    assert fill(row(3, 2, 1, 0), row(30, 30, 61, 20), 80) == (row(3, 1, 0), {}, 0)


def test_an_excerpt_takes_its_turn_at_the_room():
    asked = []

    def excerpt_of(index, room):
        asked.append((index, room))
        return ("part", 40) if index == 2 else ("", 0)

    filled = fill(row(3, 2, 1, 4, 0), row(30, 30, 61, 20, 20), 80, excerpt_of)
    assert filled == (row(3, 2, 4), {2: "part"}, 0)
    assert asked == [(2, 60), (1, 20)]


def test_excerpts_are_tried_only_so_often():
    asked = []
    fill(row(*range(50)), row(9) * 50, 5, lambda index, _: asked.append(index) or ("", 0))
    assert asked == list(range(32))


def test_the_room_of_a_good_match_goes_only_to_one_half_as_good_or_asked_for():
    strength, is_asked_for = array("d", [1, 0.5, 0.4, 0.1]), bytes([0, 0, 0, 1])
    order, sizes = row(0, 1, 2, 3), row(50, 1, 1, 1)
    assert without_weak(order, sizes, 49, strength, is_asked_for) == row(0, 1, 3)
    assert without_weak(order, sizes, 53, strength, is_asked_for) == order


@pytest.mark.parametrize("seed", range(20))
def test_without_keeps_the_order(seed):
    chance = random.Random(seed)
    order, unwanted = (chance.sample(range(12), chance.randrange(8)) for _ in range(2))
    assert list(without(row(*order), row(*unwanted))) == [i for i in order if i not in unwanted]
    assert total_size(row(*order), row(*range(12))) == sum(order)


def test_indexes_outside_the_rows_are_refused():
    for index in (-1, 1):
        with pytest.raises(IndexError):
            fill(row(index), row(5), 9)
        with pytest.raises(IndexError):
            total_size(row(index), row(5))
        with pytest.raises(IndexError):
            without_weak(row(index), row(5), 9, array("d", [1]), b"\0")
    with pytest.raises(IndexError):
        without(row(0), row(-1))
    with pytest.raises(ValueError, match="each prompt"):
        without_weak(row(0), row(5), 9, array("d"), b"")
    with pytest.raises(ValueError, match="type q"):
        without(array("i", [0]), row())
