"""The kernels behind the agent strategy's scores, against plain references."""

import math
import random
from array import array

import pytest

from ctxsvc._core.messages import Entry, Role
from ctxsvc._core.name_weights import NameWeights
from ctxsvc._core.names import smoothed
from ctxsvc._core.piece_scores import PieceScores
from ctxsvc._core.piece_table import PieceTable, ShownNames

seeds = pytest.mark.parametrize("seed", range(20))


def names_in(text):
    """As the note of dropped names would list them."""
    entries = [Entry(Role.MODEL, 0, text)]
    weights = NameWeights().after(entries, [0], [PieceTable(text, 5, [])])
    return weights.most_needed(entries, ShownNames(), 10_000, len)


def is_repeat(earlier, later):
    """Whether a piece scores less because a later result has its lines."""

    def reaches(*texts):
        entries = [Entry(Role.TOOL, 0, text) for text in texts]
        tables = {n: PieceTable(text, 5, [([text], 40)]) for n, text in enumerate(texts)}
        return PieceScores(tables, entries, 2, NameWeights()).reaching(0, 1, 2, 0.8) == b"\1"

    assert reaches(earlier, "")
    return not reaches(earlier, later)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Open src/app_main.py, then call getUser.", ["app_main", "src/app_main.py", "getUser"]),
        ("self.get_user(HB4471) raises HTTPError", ["get_user", "HB4471", "HTTPError"]),
        ("See /etc/hosts or tox.ini.", ["/etc/hosts", "tox.ini"]),
        ("Plain words, e.g. THESE, 2024-01-31, 3/4 and 1.5 are none. Nor_", ["Nor_"]),
        ("予約はHB4471です a_b1 a_b1", ["HB4471", "a_b1"]),
        ("x1" * 40, []),
        ("", []),
    ],
)
def test_names(text, names):
    assert sorted(names_in(text)) == sorted(names)


@seeds
def test_any_text_gives_names_that_it_holds(seed):
    text = "".join(random.Random(seed).choices("aB1_/.- \n北\ud800🙂", k=400))
    assert all(name in text and len(name) >= 4 for name in names_in(text))


def test_a_line_is_the_same_with_a_number_or_other_spaces():
    plain = "def total(rows):"
    assert is_repeat(plain, "   12\tdef total( rows ):\r\n") and is_repeat(plain, f"13:{plain}")
    assert not is_repeat(plain, "def total(cols):") and not is_repeat("short", "short")


@seeds
def test_a_score_is_of_use_recency_and_repeats(seed):
    chance, pool = random.Random(seed), [f"name_{n}" for n in range(7)]
    lines = [f"this is the plain line {'x' * n}" for n in range(9)]
    said = chance.sample(pool, 4)
    results = [
        [(chance.sample(pool, chance.randrange(4)), chance.sample(lines, 2)) for _ in range(4)]
        for _ in range(3)
    ]
    texts = [["\n".join([*own, *names]) for names, own in result] for result in results]
    entries = [Entry(Role.TOOL, 0, "\n".join(each)) for each in texts]
    tables = {n: PieceTable(entries[n].text, 5, [(texts[n], 40)]) for n in range(3)}
    entries.append(Entry(Role.MODEL, 0, " ".join(said)))
    weights = NameWeights().after(entries, [3], [PieceTable(entries[3].text, 5, [])])
    scores = PieceScores(tables, entries, 4, weights)

    held = [name for result in results for names, _ in result for name in names]
    for index, result in enumerate(results):
        use = [sum(math.sqrt(1 / held.count(n)) for n in names if n in said) for names, _ in result]
        later = {line for each in results[index + 1 :] for _, own in each for line in own}
        for piece, (_, own) in enumerate(result):
            near = sum(each * 0.5 ** abs(piece - other) for other, each in enumerate(use))
            expected = (1 + near) / (1 + (4 - index) / 10) * (1 - 0.45 * len(later & {*own}))
            reached = [
                scores.reaching(index, piece + 1, piece + 2, expected * by) for by in (0.999, 1.001)
            ]
            assert reached == [b"\1", b"\0"]


@seeds
def test_smoothing_stays_within_a_group(seed):
    chance = random.Random(seed)
    scores = [chance.random() for _ in range(chance.randrange(30))]
    groups = sorted(chance.randrange(5) for _ in scores)
    expected = [
        sum(score * 0.5 ** abs(i - j) for j, score in enumerate(scores) if groups[j] == group)
        for i, group in enumerate(groups)
    ]
    got = smoothed(array("f", scores), array("q", groups), 0.5)
    assert list(got) == pytest.approx(expected, rel=1e-5)
