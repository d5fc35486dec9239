import json
import random

import pytest

from ctxsvc._core.json_split import count_containers, split_array
from tests.kernels.json_values import nesting, random_value

PIECES = [*(bytes([byte]) for byte in b'[[]]{},,:""\\\\ \n\t10-a\0\x0c\xff'), b'"a"', b"null"]


def parsed(text):
    return json.loads(text.decode())


def as_whole(text):
    """The array in one spelling, or None if the text is not a JSON array."""
    try:
        value = parsed(text)
    except ValueError:
        return None
    return json.dumps(value) if isinstance(value, list) else None


def by_elements(text):
    found = split_array(text, 1000)
    try:
        return found and json.dumps([parsed(element) for element in found[0]])
    except ValueError:
        return None


def random_array(chance):
    values = [random_value(chance) for _ in range(chance.randrange(5))]
    text = json.dumps(values, indent=chance.choice([None, 0, "\t", "\r "]))
    return values, f" {text}\n".encode()


def test_valid_arrays_give_their_trimmed_elements_and_their_depth():
    chance = random.Random(0)
    for values, text in (random_array(chance) for _ in range(2000)):
        elements, depth = split_array(text, 1000)
        assert by_elements(text) == json.dumps(values)
        assert depth == nesting(values) - 1
        assert all(element == element.strip() for element in elements)


def test_damaged_arrays_are_accepted_exactly_when_json_accepts_them():
    chance = random.Random(1)
    for _ in range(5000):
        _, text = random_array(chance)
        at = chance.randrange(len(text))
        text = text[:at] + chance.choice([b"", *PIECES]) + text[at + chance.randrange(3) :]
        assert by_elements(text) == as_whole(text), text


def test_arbitrary_bytes_are_accepted_exactly_when_json_accepts_them():
    chance = random.Random(2)
    for _ in range(15_000):
        noise = b"".join(chance.choices(PIECES, k=chance.randrange(8)))
        for text in (noise, b"[%b]" % noise, b'["%b"]' % chance.randbytes(3)):
            assert by_elements(text) == as_whole(text), text


@pytest.mark.parametrize(("most", "count"), [(0, 1), (2, 3), (4, 5), (5, 5)])
def test_it_stops_at_one_more_than_the_most(most, count):
    assert len(split_array(b"[1,2,3,4,5]", most)[0]) == count


def test_nesting_is_measured_without_recursion():
    assert split_array(b"[" * 1_000_001 + b"]" * 1_000_001, 1)[1] == 1_000_000


def containers(value):
    if not isinstance(value, dict | list):
        return 0
    return 1 + sum(map(containers, value.values() if isinstance(value, dict) else value))


def test_objects_and_arrays_are_counted_outside_strings_alone():
    chance = random.Random(0)
    for _ in range(500):
        value = [random_value(chance), '[{"\\']
        text = json.dumps(value).encode()
        assert count_containers(text) == containers(value)
        assert count_containers(text[: chance.randrange(len(text))]) <= containers(value)
