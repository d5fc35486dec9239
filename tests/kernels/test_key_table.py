import random

import numpy as np
import pytest

from ctxsvc._core.keys import KeyTable


@pytest.mark.parametrize("alphabet", ["a", "a\0 ", "0123456789abcdef", "é中🙂 "], ids=range(4))
def test_keys_are_numbered_as_a_dict_would_number_them(alphabet):
    chance, table, numbers = random.Random(alphabet), KeyTable(), {}
    for _ in range(10_000):
        key = "".join(chance.choices(alphabet, k=chance.randrange(26)))
        assert table.find(key) == numbers.get(key, -1)
        assert table.add(key) == numbers.setdefault(key, len(numbers))
    assert len(table) == len(numbers)
    assert table.keys(np.arange(len(table))) == list(numbers)
    assert table.nbytes > sum(len(key.encode()) for key in numbers)


@pytest.mark.parametrize("number", [-1, 1, 2**40])
def test_a_number_that_was_never_given_is_refused(number):
    table = KeyTable()
    table.add("only")
    with pytest.raises(IndexError):
        table.keys(np.array([number]))
