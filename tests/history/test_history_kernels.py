"""The window, similarity and BM25 kernels against plain references."""

import math
import random
import re
from array import array
from itertools import pairwise

import numpy as np
import pytest

from ctxsvc._core.bm25 import Bm25
from ctxsvc._core.similarity import WordSets
from ctxsvc._core.window import Window

NEEDED, TAKEN = 5, 6
seeds = pytest.mark.parametrize("seed", range(40))


class PlainWindow:
    def __init__(self, costs, before, after, size, distant_needs):
        self.distant_needs = distant_needs
        self.costs, self.links, self.size, self.taken = costs, (before, after), size, set()

    @property
    def used(self):
        return sum(self.costs[item] for item in self.taken)

    def take(self, item, limit):
        group, waiting = set(), [item]
        while waiting:
            item = waiting.pop()
            is_new = item not in group and item not in self.taken
            if 0 <= item < self.size and self.costs[item] >= 0 and is_new:
                group.add(item)
                waiting += [links[item] for links in self.links]
                waiting += [
                    needed for distant_array, needed in self.distant_needs if distant_array == item
                ]
        if group and self.used + sum(self.costs[item] for item in group) > limit:
            return False
        self.taken |= group
        return True

    def take_all(self, items, limit):
        before = set(self.taken)
        if not all(self.take(item, limit) for item in items):
            self.taken = before
            return False
        return True

    def take_pair(self, item, partners, limit):
        is_new = partners and item < self.size and item not in self.taken
        return self.take_all([item, partners[item]] if is_new else [item], limit)

    def fill(self, items, limit, partners):
        items = list(items)
        while items and self.take_pair(items[-1], partners, limit):
            items.pop()
        return len(items)


@seeds
def test_window(seed):
    chance = random.Random(seed)
    count = chance.choice((1, 8, 60, 700))
    size = count - chance.randrange(2)
    costs = array("q", chance.choices((-1, 0, 1, 5, 20, 90), k=count))
    before, after = (
        array("q", [chance.randrange(count) if chance.random() < 0.3 else -1 for _ in costs])
        for _ in range(2)
    )
    distant_needs = sorted(
        (chance.randrange(count), chance.randrange(count)) for _ in range(seed % 3 * count // 8)
    )
    packed = array("q", [item << 32 | needed for item, needed in distant_needs])
    marks = bytearray(size)
    window, plain = (
        Window(costs, before, after, marks, NEEDED, packed),
        PlainWindow(costs, before, after, size, distant_needs),
    )
    limit = chance.randrange(15 * count)

    required = chance.randrange(-1, count)
    window.require(required, TAKEN)
    plain.take(required, math.inf)
    items = array("q", chance.sample(range(count), count // 2))
    partners = array("q", [chance.choice((-1, chance.randrange(count))) for _ in costs])
    partners = partners if seed % 2 else None
    few = array("q", chance.choices(range(count), k=3))
    assert window.take_all(few, limit // 8, TAKEN) == plain.take_all(few, limit // 8)
    looked_at = chance.randrange(count)
    left = window.fill(items, limit // 4, TAKEN, partners, looked_at)
    assert left == plain.fill(items[:looked_at], limit // 4, partners)
    assert window.taken() == sorted(plain.taken)

    scores = array("f", [chance.randrange(-3, 20) for _ in costs])
    alone, floor = array("f", chance.choices((0, 0.4, 0.5), k=count)), chance.choice((0, 7))
    window.fill_best(scores, limit, TAKEN, floor, partners, alone)
    for item in sorted(range(size), key=lambda item: (scores[item], item), reverse=True):
        if (
            scores[item] >= max(1, floor)
            and not plain.take_pair(item, partners, limit)
            and alone[item] >= 0.5
        ):
            plain.take(item, limit)
    assert window.taken() == sorted(plain.taken) == [i for i, mark in enumerate(marks) if mark]
    assert window.used == plain.used
    marks_of_broken = bytearray(mark or costs[i] < 0 for i, mark in enumerate(marks))
    assert Window(costs, before, after, marks_of_broken, NEEDED).marked() == window.taken()


def test_a_window_refuses_columns_that_are_too_short():
    one, two = array("q", [1]), array("q", [1, 1])
    with pytest.raises(ValueError, match="a value for each item"):
        Window(two, one, two, bytearray(2), NEEDED).require(0, TAKEN)


def test_a_window_refuses_marks_that_were_cut_short_and_scores_of_another_type():
    two, marks = array("q", [1, 1]), bytearray(2)
    window = Window(two, two, two, marks, NEEDED)
    with pytest.raises(ValueError, match="type f"):
        window.fill_best(two, 9, TAKEN)
    del marks[1:]
    with pytest.raises(ValueError, match="cut short"):
        window.require(1, TAKEN)


def plain_words(text):
    spaced = re.findall(r"[^\W北京天気]{3,}", text.lower())
    pairs = [a + b for run in re.findall("[北京天気]+", text) for a, b in pairwise(run)]
    return {*spaced, *pairs}


@seeds
def test_jaccard(seed):
    chance = random.Random(seed)
    query, *texts = (
        "".join(chance.choices("aAbÉé1_  -🙂北京天気", k=chance.randrange(80))) for _ in range(30)
    )
    sets, out = WordSets(), np.empty(len(texts))
    for text in texts:
        sets.append(text)
    sets.jaccard(query, out)
    asked = plain_words(query)
    expected = [len(asked & each) / max(1, len(asked | each)) for each in map(plain_words, texts)]
    assert out.tolist() == expected


def plain_bm25(documents, query, reach):
    """Each document also counts the terms of those within `reach`, at 0.7 to the distance."""
    fades = {step: 0.7 ** abs(step) for step in range(-reach, reach + 1)}

    def spread(values):
        rows = range(len(values))
        return np.array(
            [sum(f * values[i + s] for s, f in fades.items() if i + s in rows) for i in rows]
        )

    lengths = [len(document) for document in documents]
    average = max(1, sum(lengths) * sum(fades.values())) / len(documents)
    damping = 1.2 * (0.25 + 0.75 * spread(lengths) / average)
    scores = np.zeros(len(documents))
    for term in query:
        holders = sum(term in document for document in documents)
        counts = spread([min(255, document.count(term)) for document in documents])
        rarity = math.log(1 + (len(documents) - holders + 0.5) / (holders + 0.5))
        scores += rarity * counts / (counts + damping)
    return scores / (scores.max() or 1)


@seeds
def test_bm25(seed):
    chance = random.Random(seed)

    def document():
        return array(
            "Q", chance.choices(range(chance.choice((1, 30))), k=chance.choice((0, 3, 20, 300)))
        )

    documents, index = [document() for _ in range(chance.choice((1, 3, 50)))], Bm25()
    for number, terms in enumerate(documents):
        index.write(number, terms)
    number = chance.randrange(len(documents))
    index.clear(number, documents[number])
    documents[number] = document()
    index.write(number, documents[number])

    query = array("Q", chance.sample(range(40), 4))
    for score, reach in ((index.score, 0), (index.score_nearby, 4)):
        assert np.array(score(query)) == pytest.approx(
            plain_bm25(documents, query, reach), abs=1e-5
        )


@seeds
def test_a_rare_term_is_scored_around_its_documents_as_a_common_one_is(seed):
    chance, index = random.Random(seed), Bm25()
    documents = [array("Q", [0] * chance.randrange(9)) for _ in range(200)]
    for term in (1, 2):
        for number in {0, 199, *chance.sample(range(200), 2), *chance.sample(range(50, 58), 3)}:
            documents[number].extend([term] * chance.randint(1, 3))
    for number, terms in enumerate(documents):
        index.write(number, terms)
    query = array("Q", [1, 0, 2])
    expected = plain_bm25(documents, query, 4)
    assert np.array(index.score_nearby(query)) == pytest.approx(expected, abs=1e-5)
    index.write(200, array("Q", [3]))
    assert max(index.score_nearby(array("Q", [3]))) == 1
    assert max(index.score_nearby(array("Q", [3]), 200)) == 0


def test_a_count_stops_at_its_most_and_begins_again_when_the_document_is_rewritten():
    index, query = Bm25(), array("Q", [7])
    for number, count in enumerate((255, 600, 1)):
        index.write(number, array("Q", [7] * count + [8] * (600 - count)))
    most, more, one = index.score(query)
    assert most == more == 1 > one
    index.clear(2, array("Q", [7] + [8] * 599))
    assert index.holders(7) == 2
    index.write(2, array("Q", [7] + [8] * 599))
    assert list(index.score(query)) == [most, more, one]
