"""The kernels that rank documents for a request, against plain statements of their rules."""

import math
import random
import re
from array import array
from collections import Counter

import numpy as np
import pytest

from ctxsvc._core.matches import widen
from ctxsvc._core.relevance import relevance
from ctxsvc._core.tfidf import Tfidf, Vocabulary
from ctxsvc._core.words import parts, written_words
from ctxsvc.search.words import words

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
WORD = re.compile(rf"[{UNSPACED}]+|[^\W_{UNSPACED}]+[+#]{{0,2}}")
NEW_PART = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


def test_words_and_their_parts_are_those_of_the_patterns():
    draw = random.Random(0)
    for _ in range(2000):
        text = "".join(draw.choices("aabbABB1_+# .éÉ²東京한ก\u0301😀", k=draw.randrange(20)))
        assert written_words(text) == WORD.findall(text)
        assert parts(text) == NEW_PART.split(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("GitHub, C++ and 東京都", ["github", "git", "hub", "c++", "and", "東京", "京都"]),
        ("Go on, cargo to go tomorrow", ["cargo", "to", "go", "tomorrow"]),
        (f"{'x' * 41} Straße", ["strasse"]),
    ],
)
def test_words_as_they_are_searched_for(text, expected):
    assert words(text) == expected


def cosines(documents, request, terms_of):
    def counts(text):
        found = Counter()
        for word in text:
            for term in terms_of(word):
                found[term] += (0.25 if word[0] == "e" else 1) / len(terms_of(word))
        return found

    holders = Counter(term for document in documents for term in counts(document))

    def unit(text):
        squares = {
            term: count * math.log((len(documents) + 1) / (max(1, holders[term]) + 0.5))
            for term, count in counts(text).items()
        }
        return {term: math.sqrt(each / sum(squares.values())) for term, each in squares.items()}

    asked = unit(request)
    return np.array([sum(v * asked.get(t, 0) for t, v in unit(each).items()) for each in documents])


def runs(word):
    return [f" {word} "[at : at + 3] for at in range(len(word))]


@pytest.mark.parametrize("seed", range(20))
def test_likeness_is_the_mean_of_two_cosines(seed):
    draw = random.Random(seed)

    def text():
        return [
            "".join(draw.choices("abce", k=draw.randint(1, 4))) for _ in range(draw.randrange(9))
        ]

    documents, request = [text() for _ in range(seed)], text()
    index = Tfidf(Vocabulary(str, lambda stem: stem[0] == "e"), [[(d, 1)] for d in documents])
    means, is_telling = index.likeness(request)
    both = cosines(documents, request, lambda word: [word]) + cosines(documents, request, runs)
    assert list(means) == pytest.approx(both / 2, abs=1e-6)
    telling = [word for word in request if word[0] != "e"]
    shares_word = [not set(telling).isdisjoint(each) for each in documents]
    assert list(is_telling) == list((cosines(documents, telling, runs) > 0.2) + shares_word)


def test_only_the_first_ten_open_leaders_are_relevant():
    scores, ones = array("d", [0.9, 0.1, *[0.4] * 11, 0.8]), np.ones(14, np.uint8)
    is_open = np.array([0, *ones[1:]], np.uint8)
    assert list(relevance(scores, ones, None, is_open)) == [0, 0, *[0.5] * 9, 0, 0, 1]
    assert not any(relevance(scores, 0 * ones, None, is_open))


def test_rows_that_do_not_agree_are_refused():
    one, two, score = np.ones(1, np.uint8), np.ones(2, np.uint8), np.ones(1)
    tags = np.ones((1, 1), np.uint8)
    with pytest.raises(ValueError, match="each document"):
        relevance(score, two, None, one)
    with pytest.raises(ValueError, match="each prompt"):
        widen(tags, score, one, one, two, 10, [], [])
    with pytest.raises(IndexError):
        widen(tags, score, one, one, one, 10, [1], [])


def test_likeness_is_the_same_after_the_vocabulary_has_begun_again():
    index = Tfidf(Vocabulary(str, str.isdigit), [[(["cat", "dog"], 1)], [(["cats", "7"], 2)]])
    before = index.likeness(["cats", "dog", "7"])
    assert all(before[0])
    index.likeness([f"w{number}" for number in range(60_000)])
    assert index.likeness(["cats", "dog", "7"]) == before
