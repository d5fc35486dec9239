import random

import numpy as np
import pytest

from ctxsvc._core.estimate import SLOTS, Weights, slots

EDGE, LOWER, UPPER, DIGIT, SPACE, BREAK, PUNCTUATION, LETTER, CAPITAL, SYMBOL = range(10)
REPEATS = 1 + 1000 * 12
BLOCKS = REPEATS + 128
SYMBOLS = BLOCKS + 1025
SPELLINGS = SYMBOLS + 2**16
WIDE_SPELLINGS = SPELLINGS + 2**14
WEIGHTS = np.random.default_rng(0).integers(-(2**15), 2**15, SLOTS).astype(np.int16)
ALPHABET = "abXY07 \n\r\t\0{-\x7féÉЖж東—🧠\ud800\udfff\U00020000\U0010ffff"


def class_of(character):
    if not character.isascii():
        return SYMBOL if not character.isalnum() else CAPITAL if character.isupper() else LETTER
    if character.isalnum():
        return LOWER if character.islower() else UPPER if character.isupper() else DIGIT
    return {" ": SPACE, "\n": BREAK, "\r": BREAK}.get(character, PUNCTUATION)


def hashed(symbols, length, shift):
    packed = sum(symbol << 16 * place for place, symbol in enumerate(symbols[: -length - 1 : -1]))
    return ((packed << shift) + length) * 0x9E3779B97F4A7C15 % 2**64 >> 50


def plain_slots(text):
    found, symbols, runs, run = [], [0] * 4, [EDGE] * 3, 0
    for code, kind in [*((ord(c), class_of(c)) for c in text), (0, EDGE)]:
        symbol = ord("0") if kind == DIGIT else (code ^ code >> 16 << 12) & 0xFFFF
        if kind == UPPER and runs[-1] not in (LOWER, UPPER, DIGIT):
            symbol += 32
        symbols.append(symbol)
        run = run + 1 if kind == runs[-1] else 0
        if not run:
            runs.append(kind)
        place = run if run < 12 else 9 + run % 3
        shape = 1 + (runs[-3] * 100 + runs[-2] * 10 + kind) * 12 + place
        if code >= 128:
            found += [shape, BLOCKS + min(code // 128, 1024)]
            found += [SYMBOLS + symbol, WIDE_SPELLINGS + hashed(symbols, 2, 16)]
        elif kind != DIGIT and symbols[-5:] == [symbol] * 5:
            found += [REPEATS + code, 0, 0, 0]
        else:
            found += [shape]
            found += [SPELLINGS + hashed(symbols, n, 32 - 8 * n) for n in (2, 3, 4)]
    return found


@pytest.mark.parametrize("alphabet", [ALPHABET[:14], ALPHABET[:16], ALPHABET[:20], ALPHABET])
def test_slots_and_totals_match_a_plain_reference(alphabet):
    rng, weights = random.Random(0), Weights(WEIGHTS)
    for size in [0, 1, 4000, *(rng.randrange(30) for _ in range(100))]:
        text = "".join(rng.choice(alphabet) * rng.choice([1, 1, 2, 20]) for _ in range(size))
        expected = plain_slots(text)
        assert slots(text).tolist() == expected
        assert weights.total(text) == WEIGHTS[expected].sum(dtype=np.int64)


def test_every_character_stays_within_the_weights():
    text = "".join(map(chr, range(0x110000)))
    found = np.frombuffer(slots(text), np.uint32)
    assert Weights(WEIGHTS).total(text) == WEIGHTS[found].sum(dtype=np.int64)


def test_a_total_can_pass_32_bits():
    assert Weights(np.full(SLOTS, 2**15 - 1, np.int16)).total("x" * 99_999) == 400_000 * 32_767


def test_too_few_weights_are_refused():
    with pytest.raises(ValueError, match=f"give {SLOTS}"):
        Weights(WEIGHTS[1:])
