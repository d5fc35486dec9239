import random

import numpy as np
import pytest

from ctxsvc._core.tags import TagIndex, rank
from tests.kernels.reference import holds

ALPHABETS = ["ab ", "abc  -1", "abcdefghijklmnop ", "aé\u0301я中ก🙂 \n\0_", "a" * 40 + "b "]


def search(texts, tags, vector, whole_words):
    index = TagIndex([text.encode() for text in texts], vector)
    return index.search([tag.encode() for tag in tags], whole_words).tolist()


@pytest.mark.parametrize("vector", [True, False])
@pytest.mark.parametrize("whole_words", [False, True])
@pytest.mark.parametrize("alphabet", ALPHABETS, ids=range(len(ALPHABETS)))
def test_search_agrees_with_a_plain_scan(alphabet, whole_words, vector):
    chance = random.Random(alphabet)
    for size in (0, 1, 2, 9, 40, 250):
        texts = ["".join(chance.choices(alphabet, k=chance.randrange(90))) for _ in range(size)]
        # Cut from the joined texts, so that some tags run from one text into the next.
        joined = " ".join([*texts, alphabet])
        starts = [chance.randrange(len(joined)) for _ in range(24)]
        cuts = [joined[at : at + chance.choice([1, 2, 3, 4, 7, 17, 40])] for at in starts]
        tags = [tag for tag in map(str.strip, cuts + chance.choices(joined.split(), k=6)) if tag]
        expected = [[holds(text, tag, whole_words) for text in texts] for tag in tags]
        assert search(texts, tags, vector, whole_words) == expected


@pytest.mark.parametrize("vector", [True, False])
@pytest.mark.parametrize("size", [63, 64, 65, 511, 512, 513, 1100])
def test_a_word_is_found_at_every_place_in_the_dictionary(size, vector):
    words = [f"<{number}>" for number in range(size)]
    assert np.array_equal(search(words, words, vector, False), np.eye(size))


def test_a_blank_tag_is_refused():
    with pytest.raises(ValueError, match="blank"):
        TagIndex([b"a b"]).search([b" "], False)


@pytest.mark.parametrize(("tags", "size"), [(0, 0), (0, 30), (3, 0), (1, 1), (8, 500), (256, 99)])
def test_rank_orders_by_score_and_then_by_index(tags, size):
    chance = np.random.default_rng(size)
    marks = (chance.random((tags, size)) < chance.random(size) * 1.2).astype(np.uint8)
    weights = chance.integers(0, 11, size, np.uint8)
    expected = np.where(weights == 10, np.inf, marks.sum(axis=0) * weights)
    order, scores = rank(marks, weights, 10)
    assert order.tolist() == sorted(np.flatnonzero(expected), key=lambda index: -expected[index])
    assert np.array_equal(np.array(scores)[weights < 10], expected[weights < 10])
