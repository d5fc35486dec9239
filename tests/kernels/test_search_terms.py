import random
import re
from itertools import pairwise

import pytest

from ctxsvc._core.terms import Analyzer

STEMS = {"the": "", "cats": "cat"}
HAN = "北京予約"


def terms(text):
    words, runs = Analyzer(lambda word: STEMS.get(word, word)).terms(text)
    return words.tolist(), runs.tolist()


def plain_terms(text):
    words, runs = [], []
    for token in re.findall(f"[{HAN}]+|[A-Za-z0-9]\\w*", text, re.ASCII):
        if token[0] in HAN:
            words += map("".join, pairwise(token))
            for at, character in enumerate(token):
                runs += [character, token[at : at + 2]][: len(token) - at]
            continue
        parts = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", token) if len(token) <= 64 else []
        for part in map(str.lower, parts):
            if stem := STEMS.get(part, part):
                words.append(stem)
                runs += [f" {part}  "[at : at + 4] for at in range(max(1, len(part) - 1))]
        if parts != [token]:
            words.append(token.lower().replace("_", ""))
            runs.append(words[-1])
    return words, runs


def test_hashes_stand_one_to_one_for_the_terms_of_a_plain_reading():
    chance, pairs = random.Random(0), set()
    pieces = [*STEMS, "get", "User", "ID", "x", "42", "_", "q" * 33, *HAN, *"    .-🙂"]
    for _ in range(1500):
        text = "".join(chance.choices(pieces, k=chance.randrange(14)))
        for plain, hashed in zip(plain_terms(text), terms(text), strict=True):
            pairs.update(zip(plain, hashed, strict=True))
    plain, hashed = zip(*pairs, strict=True)
    assert len(pairs) == len(set(plain)) == len(set(hashed))


@pytest.mark.parametrize("spelling", ["getUserId", "GetUserID", "GET_USER_ID", "_get__user_id"])
def test_an_identifier_has_the_same_terms_in_every_style(spelling):
    assert terms(spelling) == terms("get_user_id")


@pytest.mark.parametrize("word", ["naïve", "cafe\u0301", "Привет", "हिन्दी", "مَرْحَبًا"])
def test_accents_and_vowel_signs_do_not_split_a_word(word):
    assert len(terms(word)[0]) == 1
    assert terms(word.upper()) == terms(word)


@pytest.mark.parametrize("sign", ["", " ÷", " —", " 🙂"])
def test_a_token_has_the_same_terms_whatever_was_read_before(sign):
    chance, analyzer = random.Random(0), Analyzer(str)
    tokens = ["Get", "get", "getUser", "get_user", "GETUSER", "naïve", "it’s", "x" * 64, "x" * 65]
    tokens += [HAN, "aB" * 32, "_", "\ud800", "a\0b"]
    alone = {token: Analyzer(str).terms(token) for token in tokens}
    for turn in range(8):
        chosen = chance.choices(tokens, k=100)
        found = analyzer.terms(" ".join(chosen) + sign)
        for kind in (0, 1):
            assert found[kind].tolist() == [term for each in chosen for term in alone[each][kind]]
        # These take the places of others, and in time fill the room for terms.
        analyzer.terms(" ".join(map(str, range(10**9 + turn * 10**4, 10**9 + (turn + 1) * 10**4))))


def test_a_text_is_read_in_its_compatible_form():
    assert terms("ｆｉｌｅ ﬁle") == terms("file file")
