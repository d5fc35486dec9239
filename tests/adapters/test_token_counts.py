import random
import sys

import pytest
from rs_bpe.bpe import openai as reference

from ctxsvc.adapters.models.tokenizers import (
    Estimate,
    TokenizerFile,
    fitting_prefix,
    openai_encoding,
)
from ctxsvc.errors import InvalidArgument
from tests.adapters.word_tokenizer import write_word_tokenizer

FRAGMENTS = [
    *("hello", " world", "HTTPServer", "don't", "snake_case", "1234567", "3.14", '{"a": [1]}'),
    *(" ", "    ", "\n", "\r\n", "\t", "\0", "naïve", "東京都", "Привет", "नमस्ते", "🧠", "👩‍💻"),
    *("<|endoftext|>", "<|start|>"),
]
O200K = openai_encoding("o200k_base")


def texts():
    rng = random.Random(1)
    sizes = [0, 1, 8000, *(rng.randrange(60) for _ in range(200))]
    return ["".join(rng.choices(FRAGMENTS, k=size)) for size in sizes]


@pytest.mark.parametrize(
    ("name", "second"),
    [
        ("o200k_base", reference.o200k_base),
        ("o200k_harmony", reference.o200k_base),
        ("cl100k_base", reference.cl100k_base),
    ],
)
def test_openai_counts_agree_with_a_second_tokenizer(name, second):
    ours, theirs = openai_encoding(name), second()
    assert ours.exact
    assert [ours.count(text) for text in texts()] == [theirs.count(text) for text in texts()]


@pytest.mark.parametrize("repeats", [1, 10_000])
def test_surrogates_count_as_a_json_reader_sees_them(repeats):
    assert O200K.count("a\ud800b" * repeats) == O200K.count("a\ufffdb" * repeats)
    assert O200K.count("\ud83e\udde0" * repeats) == O200K.count("🧠" * repeats)


def test_an_unknown_encoding_lists_the_known_ones():
    with pytest.raises(InvalidArgument, match="o200k_base"):
        openai_encoding("p50k_base")


def test_an_estimate_scales_the_higher_encoding():
    estimate = Estimate(1.5)
    assert not estimate.exact
    assert estimate.count("") == 0
    assert estimate.count("one two three") == 5
    hindi = "नमस्ते दुनिया"
    assert estimate.count(hindi) >= 1.5 * reference.cl100k_base().count(hindi)


def test_the_digit_allowance_covers_a_token_for_each_digit():
    estimate = Estimate(1, single_digits=True)
    assert all(length <= estimate.count("7" * length) <= length + 1 for length in range(40))
    assert estimate.count("no digits \ud800") == Estimate(1).count("no digits \ud800")


def test_cutting_again_and_again_fits_each_part_and_loses_nothing():
    for text in [*texts()[:40], "x" * 5000, " " * 5000]:
        parts, start = [], 0
        while start < len(text):
            parts.append(fitting_prefix(text, 20, O200K, start=start))
            start += len(parts[-1])
        assert "".join(parts) == text
        assert all(O200K.count(part) <= 20 for part in parts)


def test_a_cut_falls_between_words():
    assert set(fitting_prefix("elephant " * 100, 20, O200K).split()) == {"elephant"}


@pytest.fixture
def saved_tokenizer(tmp_path):
    return write_word_tokenizer(tmp_path / "tokenizer.json")


def test_a_tokenizer_file_neither_truncates_nor_pads(saved_tokenizer):
    tokenizer = TokenizerFile(saved_tokenizer)
    assert tokenizer.exact
    assert [tokenizer.count("a " * n) for n in (0, 1, 100)] == [0, 1, 100]


def test_a_tokenizer_file_counts_special_strings_and_surrogates_as_text(saved_tokenizer):
    tokenizer = TokenizerFile(saved_tokenizer)
    assert tokenizer.count("<s>") == 3
    assert tokenizer.count("a \ud800") == 2


def test_a_missing_or_wrong_tokenizer_file_is_named(tmp_path):
    path = tmp_path / "tokenizer.json"
    with pytest.raises(InvalidArgument, match=r"tokenizer\.json is not a file"):
        TokenizerFile(path)
    path.write_text("{}")
    with pytest.raises(InvalidArgument, match=r"tokenizer\.json cannot be read"):
        TokenizerFile(path)


def test_a_missing_package_names_the_extra(saved_tokenizer, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(InvalidArgument, match=r"ctxsvc\[embeddings\]"):
        TokenizerFile(saved_tokenizer)
