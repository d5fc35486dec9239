"""The kernels behind the agent strategy's scores, against plain references."""

import math
import random
from array import array

import pytest

from ctxsvc._core.names import Lines, lines_in, names_in, smoothed, use_of

seeds = pytest.mark.parametrize("seed", range(20))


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
    assert list(names_in(text)) == names


@seeds
def test_any_text_gives_names_that_it_holds(seed):
    text = "".join(random.Random(seed).choices("aB1_/.- \n北\ud800🙂", k=400))
    assert all(name in text and len(name) >= 4 for name in names_in(text))
    assert len(lines_in(text)) <= text.count("\n") + 1


def test_a_line_is_the_same_with_a_number_or_other_spaces():
    [plain] = lines_in("def total(rows):\nshort")
    assert list(lines_in("   12\tdef total( rows ):\r\n13:def total(rows):")) == [plain, plain]
    assert list(lines_in("def total(cols):")) != [plain]


@seeds
def test_use_is_shared_among_the_pieces_that_hold_a_name(seed):
    chance = random.Random(seed)
    pieces = [tuple(chance.sample("abcdefg", chance.randrange(5))) for _ in range(12)]
    uses = {name: chance.random() * 9 for name in "abcd"}
    holders = {name: sum(name in piece for piece in pieces) for name in uses}
    expected = [sum(math.sqrt(uses[n] / holders[n]) for n in p if n in uses) for p in pieces]
    assert list(use_of(pieces, uses)) == pytest.approx(expected)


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


@seeds
def test_a_set_of_lines(seed):
    chance = random.Random(seed)
    pool = [chance.getrandbits(64) | 1 for _ in range(5000)]
    lines, plain = Lines(), set()
    for _ in range(6):
        asked = chance.choices(pool, k=chance.randrange(1, 900))
        assert lines.share_of(array("Q", asked)) == sum(map(plain.__contains__, asked)) / len(asked)
        lines.add(array("Q", asked))
        plain.update(asked)
