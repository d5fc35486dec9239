import random

import numpy as np
import pytest

from ctxsvc._core.keys import KeyTable


@pytest.mark.parametrize("alphabet", ["a", "a\0 ", "0123456789abcdef", "é中🙂 "], ids=range(4))
def test_a_key_is_found_by_the_last_number_that_it_was_given(alphabet):
    chance, table, numbers, given = random.Random(alphabet), KeyTable(), {}, []
    for _ in range(10_000):
        key = "".join(chance.choices(alphabet, k=chance.randrange(26)))
        assert table.find(key) == numbers.get(key, -1)
        numbers[key] = len(given)
        given.append(key)
        assert table.append(key) == numbers[key]
    assert table.keys(np.arange(len(table))) == given
    assert table.nbytes > sum(len(key.encode()) for key in numbers)


@pytest.mark.parametrize("number", [-1, 1, 2**40])
def test_a_number_that_was_never_given_is_refused(number):
    table = KeyTable()
    table.append("only")
    with pytest.raises(IndexError):
        table.keys(np.array([number]))
