"""Splitting a text loses nothing, and what is held for a huge one is bounded."""

import json
import random
import re

import pytest

from ctxsvc._core.json_tables import compacted
from ctxsvc._core.pieces import Pieces
from ctxsvc._core.shortening import Shortener
from tests.kernels.pruned_json import dumps, parsed_json
from tests.kernels.test_json_shortening import WORDS, written
from tests.large_results import JSON_SHAPES, SHAPES

HUGE = 2 * 2**20


def members_shown_or_counted(text):
    value = json.loads(text)
    members = value.values() if isinstance(value, dict) else value
    gaps = [re.fullmatch(r"\[… (\d+) (items|keys) cut …\]", str(each)) for each in members]
    return sum(int(gap[1]) if gap else 1 for gap in gaps)


def test_json_stays_json_and_is_whole_with_every_piece():
    chance = random.Random(0)
    for _ in range(300):
        if not isinstance(value := parsed_json(text := written(chance)), str | list | dict):
            continue
        pieces = Pieces(text)
        assert pieces.written([1] * len(pieces), "", False) == dumps(value).decode()
        some = pieces.written([chance.randrange(2) for _ in pieces.texts], "cut:1", True)
        assert type(parsed_json(some)) is type(value)


def test_a_string_in_json_splits_as_plain_text_does():
    chance = random.Random(0)
    for _ in range(100):
        words = chance.sample([*WORDS, "\\n", "\x01"], 3)
        text = "x" + "".join(chance.choices(words, k=chance.randrange(2000)))
        plain, quoted = Pieces(text), Pieces(json.dumps(text))
        assert list(plain.texts) == list(quoted.texts)
        assert text.endswith("".join(plain.texts))
        kept = bytes(chance.randrange(2) for _ in plain.texts)
        assert json.loads(quoted.written(kept, "h", False)) == plain.written(kept, "h", False)


def test_members_read_as_lines_without_escapes():
    members = {f'k"{number}': ["a\nb", 1.5] for number in range(17)}
    lines = [f'k"{number}: ["a\nb",1.5]' for number in range(17)]
    assert list(Pieces(json.dumps(members)).texts) == ["\n".join(lines)]


def test_an_object_that_was_shortened_before_has_one_marker_key():
    members = {"…": "earlier"} | {f"k{number}": "v" * 100 for number in range(20)}
    pieces = Pieces(json.dumps(members))
    text = pieces.written([1] + [0] * (len(pieces) - 1), "", False)
    assert text.startswith('{"…":"[… 16 keys cut …]","k0":') and text.count('"…":') == 1


def test_too_few_flags_are_refused():
    with pytest.raises(ValueError, match="every piece needs a flag"):
        Pieces("word " * 1000).written(b"\1", "", False)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_huge_text_has_few_pieces_which_hold_little(shape):
    text = SHAPES[shape](HUGE)
    pieces = Pieces(text)
    assert 1000 < len(pieces) < 5000
    assert pieces.nbytes < len(text) + 2**20
    whole = pieces.written(b"\1" * len(pieces), "", False)
    assert whole == text or json.loads(whole) == json.loads(text)


@pytest.mark.parametrize("shape", JSON_SHAPES)
def test_every_member_of_huge_json_is_shown_or_counted(shape):
    text = JSON_SHAPES[shape](HUGE // 2)
    pieces, value = Pieces(text), json.loads(text)
    thinned = pieces.written([piece % 50 == 0 for piece in range(len(pieces))], "", False)
    shortened = Shortener(text, "", None).in_characters(20_000)
    assert 15_000 < len(shortened) < 30_000
    assert members_shown_or_counted(thinned) == members_shown_or_counted(shortened) == len(value)
    assert json.loads(compacted(text)) == value
