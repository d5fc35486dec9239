"""The kernel that shortens JSON by copying spans gives what pruning the parsed value does."""

import json
import random

import pytest

from ctxsvc._core.shortening import Shortener
from tests.kernels.json_values import LEAVES
from tests.kernels.pruned_json import assert_shortened_by_the_rule

SIZES = [0, 23, 24, 25, 47, 60, 100, 170, 300, 700, 10_000]
KEYS = ["…", "", "é", 'a"b', "\n", "\x01", "🙂", "a_rather_long_name", *"abcdefgh"]
WORDS = ["word ", "北京", "e\u0301", "\n", '"', "\\", "/", "\x7f", "\u2028", "🇩🇪"]
USUAL_LEAVES = [leaf for leaf in LEAVES if leaf != "\ud83d"]

ODD_TEXTS = [
    *("[]", "{}", '""', " [ ] ", "\u00a0[1]", "[1]\u00a0", "\ufeff[1]", "[1]\0", '["\0"]', "[\f1]"),
    *("[1,]", "[,1]", "[1 2]", '{"a":1,}', '{"a" 1}', "{1:2}", '{"a":}', "[1}", "[1]]", "[1][2]"),
    *("[", '["a', '["a\\', '["\\u12', '["\\x"]', '["\t"]', "12", "null", ""),
    *("[01]", "[-]", "[1.]", "[.5]", "[1e]", "[1e+]", "[+1]", "[-0, 1.50, 1E+05, 2e-3]", "[1.e3]"),
    *("[tru]", "[truex]", "[-NaN]", "[NaN, Infinity, -Infinity]", "[٣]", f"[1, {'9' * 5000}, 2]"),
    *('["\\/"]', '["\\u0041\\u001F"]', '["\\ud83d"]', '["\ud83d"]', '["\\ud83d\\ude00"]'),
    '{"a": 1, "b": 2, "a": 3}',
    '{"a": 1, "\\u0061": 2}',
    '{"a": "\\ud83d", "a": 1}',
    "{" + ",".join(f'"{n % 90}": {n}' for n in range(100)) + "}",
    *("[" * depth + "]" * depth for depth in (64, 65, 66, 254, 256, 100_000)),
]


def record(chance, depth=3):
    kind = chance.randrange(4 if depth else 2)
    if kind == 0:
        return chance.choice(USUAL_LEAVES)
    if kind == 1:
        return "".join(chance.choices(WORDS, k=chance.choice([1, 5, 60])))
    items = [record(chance, depth - 1) for _ in range(chance.randrange(9))]
    return items if kind == 2 else dict(zip(chance.sample(KEYS, len(items)), items, strict=True))


def written(chance):
    style = {"ensure_ascii": chance.random() < 0.2, "indent": chance.choice([None, 1, "\t"])}
    return json.dumps(record(chance), **style)


@pytest.mark.parametrize("handle", ["", "cut:3fa9c1d2e4"])
def test_any_json_is_shortened_by_the_rule(handle):
    chance = random.Random(handle)
    for _ in range(300):
        assert_shortened_by_the_rule(written(chance), [*SIZES, chance.randrange(400)], handle)


def test_text_that_is_nearly_json_is_told_apart_as_the_parser_does():
    chance = random.Random(0)
    for _ in range(1000):
        text = written(chance)
        at = chance.randrange(len(text))
        put = chance.choice(["", *'{}[]",:\\ 0-.eu\0'])
        assert_shortened_by_the_rule(text[:at] + put + text[at + chance.randrange(2) :], [0, 90])


@pytest.mark.parametrize("text", ODD_TEXTS, ids=lambda text: ascii(text[:20]))
def test_odd_text_is_shortened_by_the_rule(text):
    assert_shortened_by_the_rule(text, SIZES)


@pytest.mark.parametrize("place", range(12))
def test_an_object_that_was_shortened_before_has_one_marker_key(place):
    text = json.dumps({"…" if n == place else f"k{n}": n for n in range(12)}, ensure_ascii=False)
    assert_shortened_by_the_rule(text, range(90))
    assert Shortener(text, "", None).in_characters(40).count('"…":') == 1


def test_no_text_is_counted_twice():
    text, counted = json.dumps([{"id": 10**20 + n} for n in range(40)]), []
    for cap in range(10, 200, 7):
        counted.clear()
        Shortener(text, "", None).in_tokens(cap, len(text), lambda t: counted.append(t) or len(t))
        assert len(counted) == len(set(counted)) > 0
